"""`cagpu identify`: find a rule from frames in files."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import cagpu
from cagpu.cli.options import (
    BackendOption,
    JsonOption,
    PaletteOption,
    boundary_from,
    legend_lines,
    list_from,
    report,
    require_picture,
)
from cagpu_backends.dispatch import backend_named

if TYPE_CHECKING:
    from cagpu.identification.result import Identified

# The most patterns whose table and probabilities go into the JSON.
_MOST_LISTED = 4096


def identify(
    frames: Annotated[
        list[Path],
        typer.Argument(
            help=".npy, .npz, an animated GIF, a space-time picture, a folder of numbered frames, "
            "or a file for each frame, oldest first."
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
    nodata: Annotated[float | None, typer.Option(help="The value of missing cells.")] = None,
    lags: Annotated[int, typer.Option(help="The frames that a rule may read.")] = 1,
    method: Annotated[str, typer.Option(help="auto, incremental or known.")] = "auto",
    tolerance: Annotated[
        float, typer.Option(help="The share of errors at which incremental stops.")
    ] = 0,
    scale: Annotated[
        int | None,
        typer.Option(min=1, help="Pixels along a cell's side. [default: as the picture shows]"),
    ] = None,
    palette: PaletteOption = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the neighbourhood in a .png, .svg or .pdf file.")
    ] = None,
    backend: BackendOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Find the rule, and the cells that it reads, from observed frames."""
    from cagpu.identification.loading import Reading, files_of, read_history

    require_picture(plot, inputs=files_of(frames))
    device = backend_named(backend)
    reading = Reading(scale=scale, palette=list_from(palette), nodata=nodata)
    history = read_history(frames, reading)

    def on_device(array: Any) -> Any:
        """A memory map stays as it is on NumPy, and is then read a few frames at a time."""
        if array is None or device.name == "numpy":
            return array
        return cagpu.asarray(array, device.name)

    found = cagpu.identify(
        on_device(history.frames),
        mask=on_device(history.mask),
        radius=radius,
        ndim=ndim,
        states=states,
        boundary=boundary and boundary_from(boundary),
        nodata=nodata,
        lags=lags,
        method=method,
        tolerance=tolerance,
    )
    if plot:
        cagpu.plot.save(plot, lambda ax: cagpu.plot.neighbourhood(found, ax=ax))
    facts = {
        **_facts_of(found),
        "colours": history.legend,
        "scale": history.scale,
        "backend": device.name,
    }
    lines = [str(found), *legend_lines(history.legend)]
    if history.scale:
        lines.append(f"Scale: {history.scale} pixel(s) along the side of a cell")
    report(as_json, facts, "\n".join(lines))


def _facts_of(found: "Identified") -> dict[str, Any]:
    """A result as JSON, which has null for NaN and for tables that are too long."""
    table = probabilities = None
    if len(found.classes) ** len(found.offsets) <= _MOST_LISTED:
        table = found.table.tolist()
        rows = found.probabilities.tolist()
        probabilities = [None if math.isnan(row[0]) else row for row in rows]
    misread_rate = found.misread_rate
    if misread_rate is not None and math.isnan(misread_rate):
        misread_rate = None
    return {
        "rule": found.notation,
        "offsets": found.offsets,
        "classes": found.classes,
        "table": table,
        "probabilities": probabilities,
        "error_rate": found.error_rate,
        "samples": found.samples,
        "held_out": asdict(found.held_out) if found.held_out else None,
        "misread_rate": misread_rate,
        "bic": found.bic,
    }
