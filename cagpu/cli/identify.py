"""`cagpu identify`: find a rule from frames in files, and save it or forecast with it."""

import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import cagpu
from cagpu.cli.options import (
    BackendOption,
    JsonOption,
    PaletteOption,
    SeedOption,
    boundary_from,
    legend_lines,
    list_from,
    report,
    require_picture,
)
from cagpu.outputs import require_writable
from cagpu_backends.dispatch import backend_named

if TYPE_CHECKING:
    from cagpu.identification.loading import History
    from cagpu.identification.result import Identified

# The most patterns whose table and probabilities go into the JSON.
_MOST_LISTED = 4096
# A second try with two lags looks no farther, since it must not take long.
_SECOND_ORDER_RADIUS = 1


def identify(
    frames: Annotated[
        list[Path],
        typer.Argument(
            help=".npy, .npz, an animation, a space-time picture, a raster with a band for each "
            "frame, a folder of numbered frames, or a file for each frame, oldest first."
        ),
    ],
    radius: Annotated[
        int | None, typer.Option(help="Consider the cells this near. [default: widen as needed]")
    ] = None,
    ndim: Annotated[
        int | None, typer.Option(help="Space axes, if others after time are a batch.")
    ] = None,
    states: Annotated[
        int | None, typer.Option(help="The number of states. [default: as the frames show]")
    ] = None,
    boundary: Annotated[
        str | None, typer.Option(help="periodic, fixed, reflect or edge. [default: unknown]")
    ] = None,
    nodata: Annotated[
        float | None, typer.Option(help="The value of missing cells, besides a raster's own.")
    ] = None,
    drivers: Annotated[
        list[str] | None,
        typer.Option(
            "--input",
            metavar="NAME=FILE",
            help="A driver, such as slope=slope.tif, or roads=all.tif:2 for a band. Repeatable.",
        ),
    ] = None,
    lags: Annotated[
        int | None,
        typer.Option(help="The frames that a rule may read. [default: 1, or 2 if a picture needs]"),
    ] = None,
    method: Annotated[str, typer.Option(help="auto, incremental or known.")] = "auto",
    tolerance: Annotated[
        float, typer.Option(help="The share of errors at which incremental stops.")
    ] = 0,
    scale: Annotated[
        int | None,
        typer.Option(min=1, help="Pixels along a cell's side. [default: as the picture shows]"),
    ] = None,
    palette: PaletteOption = None,
    out: Annotated[
        Path | None, typer.Option(help="Save the rule in a .npz file, for `cagpu run --rule`.")
    ] = None,
    stochastic: Annotated[
        bool, typer.Option("--stochastic", help="Save probabilities, not the likeliest outcomes.")
    ] = False,
    forecast: Annotated[
        Path | None,
        typer.Option(help="Write what follows the last frame: .tif or .asc for rasters, or .npy."),
    ] = None,
    steps: Annotated[int, typer.Option(min=1, help="The steps to forecast.")] = 1,
    allocation: Annotated[
        str, typer.Option(help="drawn, or ranked to put the changes where they are likeliest.")
    ] = "drawn",
    quantity: Annotated[
        str | None,
        typer.Option(
            help="For ranked: classes' cells at the end, as 2=41000,3=25000; or the cells that "
            "change. [default: as the observed rates give]"
        ),
    ] = None,
    seed: SeedOption = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the neighbourhood in a .png, .svg or .pdf file.")
    ] = None,
    backend: BackendOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Find the rule, and the cells that it reads, from observed frames."""
    from cagpu.cli.forecasts import Forecast, drivers_from
    from cagpu.identification.loading import Reading, files_of, read_history
    from cagpu.identification.maps import read_inputs, split_band
    from cagpu.rules.saved import require_rule_name

    input_paths = drivers_from(drivers or [])
    sources = [split_band(path)[0] for path in (*files_of(frames), *input_paths.values())]
    require_writable(out, forecast, plot, inputs=sources)
    require_picture(plot, inputs=sources)
    if out:
        require_rule_name(out)
    elif stochastic:
        raise ValueError("--stochastic goes with --out.")
    device = backend_named(backend)
    history = read_history(frames, Reading(scale=scale, palette=list_from(palette), nodata=nodata))
    wanted = Forecast.from_options(forecast, steps, allocation, quantity, seed, history, lags or 1)
    inputs = read_inputs(input_paths, history.site)
    # Maps are fitted with the wide windows that come with inputs, even if they have none.
    is_land = history.site is not None and method == "auto" and lags in (None, 1)

    def on_device(array: Any) -> Any:
        """A memory map stays as it is on NumPy, and is then read a few frames at a time."""
        if array is None or device.name == "numpy":
            return array
        return cagpu.asarray(array, device.name)

    def fit(history: "History", lags: int, radius: int | None = radius) -> "Identified":
        return cagpu.identify(
            on_device(history.frames),
            mask=on_device(history.mask),
            radius=radius,
            ndim=ndim,
            states=states,
            boundary=boundary and boundary_from(boundary),
            nodata=history.nodata,
            inputs=inputs if inputs or is_land else None,
            lags=lags,
            method=method,
            tolerance=tolerance,
        )

    found = fit(history, 1 if lags is None else lags)
    runs_up = False
    # A picture does not say which way its time runs, nor whether its rule is of second order.
    if found.error_rate and history.order_is_guessed and history.frames.ndim == 2:
        upwards = replace(history, frames=history.frames[::-1].copy())
        other = fit(upwards, found.lags)
        if not other.error_rate:
            history, found = upwards, other
            runs_up = True
    may_look_back = lags is None and method == "auto" and not (wanted or inputs)
    if found.error_rate and history.order_is_guessed and may_look_back and len(history.frames) > 3:
        other = fit(history, lags=2, radius=radius or _SECOND_ORDER_RADIUS)
        found = found if other.error_rate else other

    lines = [str(found), *_lines_on_reading(history, found, runs_up)]
    facts = {
        **_facts_of(found),
        **_facts_of_reading(history, found, runs_up),
        "backend": device.name,
    }
    if wanted:
        facts["forecast"], line = wanted.write(found, history, inputs, on_device)
        lines.append(line)
    if out:
        cagpu.write_rule(out, found.stochastic_rule if stochastic else found.rule)
        lines.append(f"Saved in {out}: {_what_is_saved(found, stochastic)}")
    if plot:
        cagpu.plot.save(plot, lambda ax: cagpu.plot.neighbourhood(found, ax=ax))
    report(as_json, facts, "\n".join(lines))


def _what_is_saved(found: "Identified", stochastic: bool) -> str:
    if not found.error_rate:
        return "the rule"
    if stochastic:
        return "the probabilities"
    return "the likeliest outcomes (--stochastic saves the probabilities)"


def _lines_on_reading(history: "History", found: "Identified", runs_up: bool) -> Iterator[str]:
    """How pictures or maps became cells."""
    yield from legend_lines(history.legend)
    if history.scale:
        yield f"Scale: {history.scale} pixel(s) along the side of a cell"
    if history.lattice:
        yield f"Lattice: {history.lattice}"
    if runs_up:
        yield "Time: it runs up the picture, since only that way is there an exact rule"
    if history.order_is_guessed:
        other = found.reversed_notation
        reversed_colours = ",".join(reversed(history.legend.values()))
        consequence = f"the rule is {other}" if other else "the states are reversed"
        yield f"Other way round: with --palette '{reversed_colours}' {consequence}"
    if history.site:
        yield f"Maps: {len(history.frames)} of {history.site}"


def _facts_of_reading(history: "History", found: "Identified", runs_up: bool) -> dict[str, Any]:
    lattice = None
    if history.lattice:
        rulers = (history.lattice.rows, history.lattice.columns)
        lattice = {
            "shape": [ruler.count for ruler in rulers],
            "pitch": [round(ruler.pitch, 3) for ruler in rulers],
            "start": [round(ruler.start, 1) for ruler in rulers],
        }
    return {
        "colours": history.legend,
        "scale": history.scale,
        "lattice": lattice,
        "time_runs_up": runs_up,
        "reversed_rule": found.reversed_notation if history.order_is_guessed else None,
    }


def _facts_of(found: "Identified") -> dict[str, Any]:
    """A result as JSON, which has null for NaN and for tables that are too long."""
    table = probabilities = None
    blocks = found.blocks
    if blocks is None and len(found.classes) ** len(found.offsets) <= _MOST_LISTED:
        table = found.table.tolist()
        rows = found.probabilities.tolist()
        probabilities = [None if math.isnan(row[0]) else row for row in rows]
    return {
        "rule": found.notation,
        "agrees_with": found.agrees_with,
        "lags": found.lags,
        "offsets": found.offsets,
        "inputs": found.inputs,
        "classes": found.classes,
        "table": table,
        "probabilities": probabilities,
        "blocks": None if blocks is None else blocks.tolist(),
        "error_rate": found.error_rate,
        "errors_by_frame": list(map(_number_or_none, found.errors_by_frame.tolist())),
        "left_out": found.left_out,
        "samples": found.samples,
        "seen_patterns": found.seen_patterns,
        "held_out": asdict(found.held_out) if found.held_out else None,
        "misread_rate": _number_or_none(found.misread_rate),
        "bic": found.bic,
    }


def _number_or_none(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else value
