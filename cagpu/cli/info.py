"""`cagpu info`."""

import platform
from dataclasses import asdict
from functools import partial
from typing import Annotated

import numpy as np
import typer

import cagpu
from cagpu.cli import checking
from cagpu.cli.options import BackendOption, JsonOption, report
from cagpu.evolution.arguments import prepare
from cagpu.evolution.bound import bound_rules
from cagpu.patterns.classics import CLASSICS
from cagpu.rules.lowering import lower
from cagpu.rules.notations import named
from cagpu_backends.cuda.source import emit_kernel, fits_registers, fusable_steps
from cagpu_backends.dispatch import NAMES, backend_named, why_unusable
from cagpu_backends.layout import WORD
from cagpu_backends.protocol import Backend


def info(
    cuda_source: Annotated[
        str | None,
        typer.Option(
            metavar="RULE", help="Print a rule's CUDA C++ for a large torus. Needs no GPU."
        ),
    ] = None,
    names: Annotated[
        bool, typer.Option("--names", help="List the built-in rules and patterns.")
    ] = False,
    check: Annotated[
        bool,
        typer.Option("--check", help="Run each kind of kernel against the CPU, and time it."),
    ] = False,
    backend: BackendOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Show the backends and their devices, or why one cannot run."""
    if (cuda_source is not None) + names + check > 1:
        raise ValueError("Give only one of --cuda-source, --names and --check.")
    if cuda_source is not None:
        _show_source(cagpu.rule(cuda_source), as_json)
    elif names:
        _show_names(as_json)
    elif check:
        _check(backend_named(backend), as_json)
    else:
        _show_backends(backend_named(backend), as_json)


def _show_source(rule: cagpu.Rule, as_json: bool) -> None:
    spec, state = prepare(np.zeros((2,) * (rule.ndim - 1) + (WORD,), np.uint8), rule, seed=0)
    (bound,) = bound_rules(spec, state.cells.space)
    lowered = lower(bound.updates, "rows", can_hold=fits_registers)
    arguments = lowered.program, lowered.packing, ("periodic",) * rule.ndim
    kernel = emit_kernel(*arguments, fusable_steps(*arguments))
    facts = {"rule": str(rule), "steps": kernel.steps, "source": kernel.source}
    report(as_json, facts, kernel.source)


def _show_names(as_json: bool) -> None:
    rules = {name: str(cagpu.rule(name)) for name in (*named.NOTATIONS, *named.MODELS)}
    lines = [f"{name:20}{text}" for name, text in rules.items()]
    lines += "", f"Patterns: {', '.join(CLASSICS)}"
    report(as_json, {"rules": rules, "patterns": list(CLASSICS)}, "\n".join(lines))


def _show_backends(chosen: Backend, as_json: bool) -> None:
    version, backends = cagpu.__version__, {}
    lines = [f"cagpu {version} on Python {platform.python_version()}; it will use {chosen.name}."]
    for name in NAMES:
        reason = why_unusable(name)
        devices = [] if reason else backend_named(name).devices()
        backends[name] = {"usable": not reason, "devices": devices, "reason": reason}
        lines.append(f"  {name:6}{f'unusable: {reason}' if reason else '; '.join(devices)}")
    facts = {"version": version, "backend": chosen.name, "backends": backends}
    report(as_json, facts, "\n".join(lines))


def _check(backend: Backend, as_json: bool) -> None:
    """Print each job's line as soon as it is done, and end with status 1 if any has failed."""
    devices, verdicts = backend.devices(), []
    say = (lambda line: None) if as_json else partial(print, flush=True)
    say(f"Checking {backend.name} on {'; '.join(devices)}")
    for verdict in checking.check(backend.name):
        verdicts.append(verdict)
        line = f"  {verdict.job:30}"
        if verdict.seconds and verdict.cells_a_second:
            line += (
                f"{verdict.seconds * 1e3:9.2f} ms {verdict.cells_a_second / 1e6:14,.2f} M cells/s"
            )
        say(f"{line}  {' '.join(verdict.fault.split()) if verdict.fault else 'ok'}")
    failed = sum(bool(verdict.fault) for verdict in verdicts)
    summary = f"{failed} of {len(verdicts)} jobs failed."
    if not failed:
        summary = "All ran." if backend.is_host else "All agree with the CPU."
    facts = {"backend": backend.name, "devices": devices, "failed": failed}
    report(as_json, facts | {"jobs": list(map(asdict, verdicts))}, summary)
    if failed:
        raise typer.Exit(1)
