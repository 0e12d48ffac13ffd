"""`cagpu symmetry`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import cagpu
from cagpu.cli.options import (
    BackendOption,
    JsonOption,
    SeedOption,
    legend_lines,
    report,
    require_picture,
)
from cagpu_backends.dispatch import backend_named


def symmetry(
    pattern: Annotated[
        str, typer.Argument(help="A pattern file, a picture, an array, or a built-in name.")
    ],
    kind: Annotated[
        str,
        typer.Option(
            "--symmetry",
            help="point, quarter_turn, horizontal, vertical, diagonal, antidiagonal or four_axes.",
        ),
    ] = "point",
    radius: Annotated[
        int | None, typer.Option(help="Compare only the cells this near to a centre.")
    ] = None,
    boundary: Annotated[
        str | None,
        typer.Option(help="periodic or open. [default: periodic for a torus or an array]"),
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many centres to list.")] = 5,
    swarm: Annotated[
        bool, typer.Option("--swarm", help="Use diffusion search, on a torus.")
    ] = False,
    iterations: int = 100,
    recruitment: str = "passive",
    sampling: str = "informed",
    seed: SeedOption = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the centres in a .png, .svg or .pdf file.")
    ] = None,
    backend: BackendOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Find where a pattern is symmetric. Positions are row and column in its cells."""
    require_picture(plot, inputs=[pattern])
    if swarm and (radius or boundary not in (None, "periodic")):
        raise ValueError(
            "--swarm searches a whole torus, and takes neither --radius nor --boundary open."
        )
    found, backend = cagpu.read_pattern(pattern), backend_named(backend).name
    if found.cells.ndim != 2:
        raise ValueError(
            f"{pattern} has shape {found.cells.shape}; give one grid of rows and columns."
        )
    wraps = bool(
        found.topology and found.topology.boundary == "periodic" and all(found.topology.shape)
    )
    cells = np.atleast_2d(found.on_its_topology()[0]) if found.topology else found.cells
    # On the empty plane, a torus twice as wide keeps the pattern from meeting its own image round
    # it.
    if swarm and found.topology and not wraps:
        raise ValueError(
            f"--swarm searches a whole torus, but {pattern} lies on :{found.topology}."
        )
    on_plane = not found.topology and not boundary
    side = 2 * max(cells.shape) + 2 * (radius or 1)
    grid = cagpu.asarray(found.place((side, side)) if on_plane else cells, backend)
    if swarm:
        centres = cagpu.diffusion_search(
            grid, kind, iterations=iterations, recruitment=recruitment, sampling=sampling, seed=seed
        ).centres[:top]
    else:
        boundary = boundary or ("periodic" if wraps or on_plane else "open")
        centres = cagpu.find_symmetry(grid, kind, radius=radius, boundary=boundary, top=top)
    corner = [(n - m) // 2 for n, m in zip(grid.shape, cells.shape, strict=True)]
    centres = [
        replace(each, position=(each.position[0] - corner[0], each.position[1] - corner[1]))
        for each in centres
    ]
    if plot:
        cagpu.plot.save(plot, lambda ax: cagpu.plot.centres(cells, centres, ax=ax))
    ground = 0 if on_plane else np.bincount(cells.ravel()).argmax()
    group = cagpu.symmetry_group(
        cells ^ np.uint8(ground), boundary="periodic" if wraps and boundary != "open" else "open"
    )
    lines = (
        [*map(str, centres), f"group {group}"]
        if centres
        else ["No centre: the grid is uniform, or no agent found one."]
    )
    report(
        as_json,
        {
            "centres": list(map(asdict, centres)),
            "group": group,
            "colours": found.legend,
            "backend": backend,
        },
        "\n".join([*lines, *legend_lines(found.legend)]),
    )
