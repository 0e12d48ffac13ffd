"""Pictures of centres of symmetry, and of the swarms that seek them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from cagpu.arrays import to_numpy
from cagpu.plot.figures import Axes, axes_or_new, literal
from cagpu.plot.grids import grid as draw_grid
from cagpu.symmetry.maps import MIRRORS, map_names, representative

_GREEN, _RED, _ORANGE = "#00c060", "#e03030", "#e69f00"


def centres(grid: Any, found: Iterable[Any], *, ax: Axes | None = None) -> Axes:
    """Draw centres over a grid, with their mirror lines and scores.

    Parameters
    ----------
    grid : array of shape (rows, columns)
    found : list of centres
        From `find_symmetry`, or the `centres` of a search. All but the first are drawn faintly.
    ax : matplotlib Axes, optional
        Where to draw; a new figure by default.
    """
    ax = draw_grid(grid, ax=ax)
    ax.set_autoscale_on(False)
    for rank, centre in enumerate(found):
        y, x = centre.position
        alpha = 1 if rank == 0 else 0.5
        for name in map_names(centre.symmetry):
            if name in MIRRORS:
                down, across = MIRRORS[name]
                ax.axline((x, y), (x + across, y + down), color=_ORANGE, linewidth=1, alpha=alpha)
        ax.plot(x, y, "o", color=_ORANGE, markeredgecolor="black", alpha=alpha)
        ax.annotate(
            f"{centre.score:.2f}",
            xy=(x, y),
            xytext=(6, 6),
            textcoords="offset points",
            color=_ORANGE,
            bbox={"facecolor": "black", "alpha": 0.7, "pad": 1, "linewidth": 0},
        )
    return ax


def agents(grid: Any, search: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a swarm over its grid: active agents as green discs, inactive ones as red crosses.

    A marker grows with the number of agents at its place.

    Parameters
    ----------
    grid : array of shape (rows, columns)
    search
        The result of `diffusion_search` or `Swarm.search` on that grid.
    ax : matplotlib Axes, optional
        Where to draw; a new figure by default.
    """
    ax = draw_grid(grid, ax=ax)
    ax.set_autoscale_on(False)
    active = to_numpy(search.active)
    positions = _positions_to_draw(search, np.shape(grid))
    for chosen, colour, marker, label in (
        (~active, _RED, "x", "inactive"),
        (active, _GREEN, "o", "active"),
    ):
        places, counts = np.unique(positions[chosen], axis=0, return_counts=True)
        rows, columns = places.T
        areas = 8 + 400 * counts / len(active)
        ax.scatter(columns, rows, s=areas, c=colour, marker=marker, linewidths=0.8, label=label)
    legend = ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.06), ncols=2, frameon=False)
    for handle in legend.legend_handles:
        handle.set_sizes([30])  # type: ignore[union-attr]
    return ax


def _positions_to_draw(search: Any, shape: Any) -> np.ndarray:
    """The positions `[agent, 2]`, with active agents moved to the listed centre of their map.

    An agent may hold that map at another position, such as half a torus away.
    """

    def maps_at(positions: np.ndarray) -> np.ndarray:
        rows, columns = (2 * positions.T).astype(int)
        return np.column_stack(representative(search.symmetry, shape, rows, columns))

    positions = to_numpy(search.positions).copy()
    active = to_numpy(search.active)
    held_maps = maps_at(positions)
    for centre in search.centres:
        holds_it = (held_maps == maps_at(np.array([centre.position]))).all(axis=1)
        positions[active & holds_it] = centre.position
    return positions


def activity(search: Any, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the share of active agents against the iteration.

    Parameters
    ----------
    search
        The result of `diffusion_search` or `Swarm.search`. A batch gives a line for each grid.
    label : str, optional
        Its name in a legend.
    ax : matplotlib Axes, optional
        Where to draw; a new figure by default.
    """
    ax = axes_or_new(ax)
    shares = to_numpy(search.activity)
    iterations = np.arange(1, len(shares) + 1)
    ax.plot(iterations, shares.reshape(len(shares), -1), label=label and literal(label))
    ax.set(xlabel="iteration", ylabel="share of active agents", ylim=(0, 1.02))
    if label:
        ax.legend(frameon=False)
    return ax


def symmetry_map(scores: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the result of `cagpu.symmetry_map`. Each pixel shows the best centre that it covers.

    Parameters
    ----------
    scores : array of shape (2 * rows, 2 * columns)
    ax : matplotlib Axes, optional
        Where to draw; a new figure by default.
    """
    values = to_numpy(scores)
    if values.ndim != 2:
        raise ValueError(f"scores has shape {values.shape}; draw the map of one grid.")
    # A peak is a single entry, which would be lost if matplotlib shrank a large image.
    block = 2 * max(1, max(values.shape) // 400)
    values = np.pad(values, [(0, -side % block) for side in values.shape], constant_values=np.nan)
    height, width = values.shape
    blocks = values.reshape(height // block, block, width // block, block)
    best = np.fmax.reduce(blocks, axis=(1, 3))

    ax = axes_or_new(ax)
    # The axes count cells, and an entry is half a cell wide.
    extent = (-0.25, width / 2 - 0.25, height / 2 - 0.25, -0.25)
    image = ax.imshow(best, vmin=0, vmax=1, interpolation="nearest", extent=extent)
    ax.figure.colorbar(image, ax=ax, label="score", shrink=0.8)
    return ax
