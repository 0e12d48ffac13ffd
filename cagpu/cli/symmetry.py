"""`cagpu symmetry`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import cagpu
from cagpu.cli.options import (
    BackendOption,
    JsonOption,
    PaletteOption,
    SeedOption,
    legend_lines,
    list_from,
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
    iterations: Annotated[int, typer.Option(help="How long the swarm searches.")] = 100,
    recruitment: Annotated[
        str, typer.Option(help="For the swarm: passive, context_free or context_sensitive.")
    ] = "passive",
    sampling: Annotated[str, typer.Option(help="For the swarm: informed or uniform.")] = "informed",
    seed: SeedOption = None,
    palette: PaletteOption = None,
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
    source = cagpu.read_pattern(pattern, palette=list_from(palette))
    backend = backend_named(backend).name
    if source.cells.ndim != 2:
        raise ValueError(
            f"{pattern} has shape {source.cells.shape}; give one grid of rows and columns."
        )
    topology = source.topology
    is_torus = bool(topology and topology.boundary == "periodic" and all(topology.shape))
    if swarm and topology and not is_torus:
        raise ValueError(f"--swarm searches a whole torus, but {pattern} lies on :{topology}.")

    cells = np.atleast_2d(source.on_its_topology()[0]) if topology else source.cells
    is_in_empty_space = not topology and not boundary
    if is_in_empty_space:
        # A torus twice as wide keeps the pattern from meeting its own image round the back.
        side = 2 * max(cells.shape) + 2 * (radius or 1)
        grid = cagpu.asarray(source.place((side, side)), backend)
    else:
        grid = cagpu.asarray(cells, backend)
    boundary = boundary or ("periodic" if is_torus or is_in_empty_space else "open")

    if swarm:
        search = cagpu.diffusion_search(
            grid, kind, iterations=iterations, recruitment=recruitment, sampling=sampling, seed=seed
        )
        centres = search.centres[:top]
    else:
        centres = cagpu.find_symmetry(grid, kind, radius=radius, boundary=boundary, top=top)
    centres = _relative_to_middle(centres, outer=grid.shape, inner=cells.shape)
    if plot:
        cagpu.plot.save(plot, lambda ax: cagpu.plot.centres(cells, centres, ax=ax))

    background = 0 if is_in_empty_space else np.bincount(cells.ravel()).argmax()
    group = cagpu.symmetry_group(
        cells ^ np.uint8(background),  # renumbers the states so that the background is 0
        boundary=boundary if is_torus else "open",
    )
    facts = {
        "centres": [asdict(centre) for centre in centres],
        "group": group,
        "colours": source.legend,
        "backend": backend,
    }
    if centres:
        lines = [*map(str, centres), f"group {group}"]
    else:
        lines = ["No centre: the grid is uniform, or no agent found one."]
    report(as_json, facts, "\n".join([*lines, *legend_lines(source.legend)]))


def _relative_to_middle(
    centres: list[Any], *, outer: tuple[int, ...], inner: tuple[int, ...]
) -> list[Any]:
    """Centres of a grid of shape `outer`, as positions in the `inner` cells in its middle."""
    top = (outer[0] - inner[0]) // 2
    left = (outer[1] - inner[1]) // 2
    moved = []
    for centre in centres:
        row, column = centre.position
        moved.append(replace(centre, position=(row - top, column - left)))
    return moved
