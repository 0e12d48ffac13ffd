"""`cagpu info`."""

import platform
from typing import Annotated

import typer

import cagpu
from cagpu.cli.options import BackendOption, JsonOption, report
from cagpu.patterns.classics import CLASSICS
from cagpu.rules.lowering import lower
from cagpu.rules.notations import named
from cagpu_backends.cuda.source import emit_kernel, fusable_steps
from cagpu_backends.dispatch import NAMES, backend_named, why_unusable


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
    backend: BackendOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Show the backends and their devices, or why one cannot run."""
    if cuda_source is not None:
        rule = cagpu.rule(cuda_source)
        lowered = lower([rule.update], "rows")
        arguments = lowered.program, lowered.packing, ("periodic",) * rule.ndim
        kernel = emit_kernel(*arguments, fusable_steps(*arguments))
        report(
            as_json,
            {"rule": str(rule), "steps": kernel.steps, "source": kernel.source},
            kernel.source,
        )
    elif names:
        rules = {name: str(cagpu.rule(name)) for name in (*named.NOTATIONS, *named.MODELS)}
        lines = [
            *(f"{name:20}{text}" for name, text in rules.items()),
            "",
            f"Patterns: {', '.join(CLASSICS)}",
        ]
        report(as_json, {"rules": rules, "patterns": list(CLASSICS)}, "\n".join(lines))
    else:
        chosen, backends = backend_named(backend).name, {}
        lines = [
            f"cagpu {cagpu.__version__} on Python {platform.python_version()}; it will use "
            f"{chosen}."
        ]
        for name in NAMES:
            reason = why_unusable(name)
            devices = [] if reason else backend_named(name).devices()
            backends[name] = {"usable": not reason, "devices": devices, "reason": reason}
            lines.append(f"  {name:6}{f'unusable: {reason}' if reason else '; '.join(devices)}")
        report(
            as_json,
            {"version": cagpu.__version__, "backend": chosen, "backends": backends},
            "\n".join(lines),
        )
