"""`cagpu run`."""

import signal
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

import cagpu
from cagpu.cli.inputs import inputs_from, read_map
from cagpu.cli.options import (
    BackendOption,
    JsonOption,
    PaletteOption,
    SeedOption,
    legend_lines,
    report,
)
from cagpu.cli.results import Output, has_comments
from cagpu.cli.starts import Start, steps_left
from cagpu.outputs import require_writable
from cagpu.rules.resolve import with_inputs


def run(
    pattern: Annotated[
        str | None, typer.Argument(help="A pattern file, a name such as acorn, or an apgcode.")
    ] = None,
    random: Annotated[
        str | None, typer.Option(metavar="SHAPE", help="Start from a soup, such as 480x640.")
    ] = None,
    rule: Annotated[
        str | None,
        typer.Option(help="A notation, a name or a .rule file. [default: the pattern's, or Life]"),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=0, help="[default: 100, or a checkpoint's own]")
    ] = None,
    density: Annotated[
        float | None, typer.Option(help="The soup's share of live cells. [default: 0.5]")
    ] = None,
    seed: SeedOption = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input",
            metavar="NAME=VALUE",
            help="A rule's input: a number, or a map in a .npy or .csv file. May be repeated.",
        ),
    ] = None,
    size: Annotated[
        str | None,
        typer.Option(metavar="SHAPE", help="Put the pattern in the middle of such a grid."),
    ] = None,
    boundary: Annotated[
        str | None,
        typer.Option(
            help="periodic, fixed, reflect, edge or unbounded; or one an axis, with commas."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write .rle, .cells, .csv, .npy, .png, .gif or .mp4.")
    ] = None,
    every: Annotated[
        int | None,
        typer.Option(
            min=1, help="Steps between the frames of an animation, or the rows of a 1-D picture."
        ),
    ] = None,
    scale: Annotated[int, typer.Option(min=1, help="Pixels along the side of a cell.")] = 1,
    palette: PaletteOption = None,
    memory_limit: Annotated[
        float | None,
        typer.Option(metavar="GIB", min=0, max=2**30, help="For an unbounded grid. [default: 2]"),
    ] = None,
    checkpoint: Annotated[
        Path | None,
        typer.Option(help="Save here now and then, and when stopped; resume if it exists."),
    ] = None,
    checkpoint_every: Annotated[float, typer.Option(metavar="SECONDS", min=0)] = 60,
    backend: BackendOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Run a pattern or a soup. A pattern runs on the unbounded plane unless it names a topology."""
    resumed = checkpoint if checkpoint and checkpoint.is_file() else None
    _require_one_start(pattern, random, checkpoint)
    may_replace_pattern = steps == 0 and not checkpoint and not has_comments(pattern)
    given = inputs_from(inputs or [])
    maps = {name: path for name, path in given.items() if isinstance(path, Path)}
    sources = [None if may_replace_pattern else pattern, rule, *maps.values()]
    require_writable(out, checkpoint, inputs=sources)
    start = Start.from_options(
        pattern=pattern,
        random=random,
        rule=rule,
        density=density,
        seed=seed,
        inputs=given | {name: read_map(path) for name, path in maps.items()},
        size=size,
        boundary=boundary,
        palette=palette,
    )
    limits = {} if memory_limit is None else {"memory_limit": max(1, int(memory_limit * 2**30))}
    sim = start.resume(resumed, backend, limits) if resumed else start.begin(backend, limits)
    steps = steps_left(sim, steps, checkpoint)
    output = Output(path=out, sim=sim, scale=scale) if out else None
    _require_fitting(output, every, checkpoint)

    began = time.perf_counter()
    if output and output.is_film:
        output.write_film(steps, every)
    else:
        _advance(sim, steps, checkpoint, checkpoint_every)
        if output:
            output.write_last_grid()

    seed_matters = random or resumed or sim.rule.is_random
    facts = {
        "generation": sim.generation,
        "population": cagpu.to_numpy(sim.population()).tolist(),
        "backend": sim.backend,
        "rule": str(with_inputs(sim.rule, sim.inputs)),
        "shape": sim.shape,
        "origin": sim.origin,
        "boundary": sim.boundary,
        "seed": sim.seed if seed_matters else None,
        "seconds": time.perf_counter() - began,
        "out": str(out) if out else None,
        "colours": start.pattern.legend if start.pattern else {},
    }
    report(as_json, facts, _summary(facts))


def _require_one_start(pattern: str | None, random: str | None, checkpoint: Path | None) -> None:
    """A run starts from a pattern or from a soup. With neither, it must have a checkpoint."""
    advice = "Give a pattern, such as acorn or gun.rle, or else --random 512x512."
    if (pattern and random) or not (pattern or random or checkpoint):
        raise ValueError(advice)
    if checkpoint and not (pattern or random or checkpoint.is_file()):
        raise ValueError(f"{advice} There is no {checkpoint} to resume.")


def _require_fitting(output: Output | None, every: int | None, checkpoint: Path | None) -> None:
    """--every is only for a film, and --checkpoint only for other runs."""
    is_film = output is not None and output.is_film
    if is_film and checkpoint:
        raise ValueError(
            "--checkpoint keeps one grid, so it cannot go with an animation or a space-time "
            "picture."
        )
    if every and not is_film:
        raise ValueError("--every goes with a .gif, an .mp4, or the .png of a 1-D rule.")


def _advance(sim: cagpu.Simulation, steps: int, checkpoint: Path | None, interval: float) -> None:
    """SIGTERM, which a cloud sends before it takes a machine back, then saves as Ctrl-C does."""
    usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        sim.advance(steps, checkpoint=checkpoint, interval=interval)
    finally:
        signal.signal(signal.SIGTERM, usual)


def _summary(facts: dict[str, Any]) -> str:
    line = "{rule}: generation {generation}, population {population}, shape {shape}"
    line += ", {seconds:.2f} s on {backend}"
    if facts["seed"] is not None:
        line += ", seed {seed}"
    return "\n".join([line.format(**facts), *legend_lines(facts["colours"])])
