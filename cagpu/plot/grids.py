"""Grids, histories and galleries on matplotlib axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cagpu.arrays import check_int
from cagpu.pixels.views import View, colours_for, view_of
from cagpu.plot.figures import Axes, axes_or_new, literal
from cagpu_backends.layout import ceil_div

# More pixels than a figure shows.
_MOST_PIXELS = 1024
# In a gallery, in sides of a grid: the space between two grids, and a line of a label.
_GAP, _LINE = 0.06, 0.1


def grid(cells: Any, *, palette: Any = None, window: Any = None, ax: Axes | None = None) -> Axes:
    """Draw a grid, a Pattern or a Simulation. A huge one is averaged down on its device.

    Parameters
    ----------
    cells : array of shape (rows, columns) or (columns,), Pattern or Simulation
    palette : a list of colours, a rule, or a matplotlib colour map or its name, optional
    window : a slice for each axis, such as ``np.s_[100:200, :50]``, optional
    ax : matplotlib Axes, optional
        By default those of a new figure. They are returned.
    """
    from matplotlib.colors import ListedColormap, NoNorm

    view = view_of(cells, window)
    colours, states = colours_for(palette, [view]), view.count_states()
    (top, left), (height, width) = view.origin, view.shape
    ax = axes_or_new(ax)
    extent = (left - 0.5, left + width - 0.5, top + height - 0.5, top - 0.5)
    ax.imshow(
        view.picture(colours, _MOST_PIXELS),
        # The picture is already coloured. These two give a colour bar the states.
        cmap=ListedColormap(colours[:states] / 255),
        norm=NoNorm(0, states - 1),
        extent=extent,
        interpolation="nearest" if max(view.shape) <= 200 else "antialiased",
    )
    ax.locator_params(integer=True, min_n_ticks=1)
    return ax


def space_time(
    frames: Any, *, palette: Any = None, window: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw the history of a one-dimensional grid, with time running down.

    Parameters
    ----------
    frames : array of shape (time, cells)
    palette, window, ax : optional
        As in `grid`.
    """
    ax = grid(frames, palette=palette, window=window, ax=ax)
    ax.set(xlabel="cell", ylabel="frame")
    return ax


def slices(
    cells: Any, *, axis: int = 0, count: int = 8, palette: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw evenly spaced slices of a three-dimensional grid.

    Parameters
    ----------
    cells : array with three axes, or Simulation
    axis : int
        The one across which to cut.
    count : int
        The most slices to draw.
    palette, ax : optional
        As in `grid`.
    """
    cells = getattr(cells, "grid", cells)
    shape = tuple(np.shape(cells))
    if len(shape) != 3 or axis not in range(-3, 3):
        raise ValueError(
            f"Slices need three axes and one of them, not shape {shape} and axis {axis!r}."
        )
    cells = cells if hasattr(cells, "shape") else np.asarray(cells)
    places = np.linspace(0, shape[axis] - 1, check_int("count", count, 1))
    indices = np.unique(places.round().astype(int)).tolist()
    parts = [cells[(*[slice(None)] * (axis % 3), index)] for index in indices]
    return gallery(parts, [f"slice {index}" for index in indices], palette=palette, ax=ax)


def gallery(
    grids: Any,
    labels: Sequence[object] | None = None,
    *,
    columns: int | None = None,
    palette: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw grids side by side, each under its label.

    Parameters
    ----------
    grids : array of shape (count, rows, columns), or a list of what `grid` takes
    labels : list, optional
    columns : int, optional
        The grids in a row of the figure.
    palette, ax : optional
        As in `grid`.
    """
    views: list[View] = [view_of(each, None) for each in grids]
    if not views or (labels is not None and len(labels) != len(views)):
        raise ValueError(
            f"Give one grid or more, and a label for each or none; there are {len(views)} grids."
        )
    if columns is None:
        columns = min(len(views), max(4, math.isqrt(len(views))))
    rows = ceil_div(len(views), check_int("columns", columns, 1))
    lines = 0 if labels is None else max(str(label).count("\n") + 1 for label in labels)
    height = min(1, max(view.shape[0] / view.shape[1] for view in views))
    pitch = height + _GAP + _LINE * lines
    ax = axes_or_new(ax, figsize=(2.2 * columns, 2.2 * rows * pitch))
    shared = colours_for(palette, views)
    for number, view in enumerate(views):
        row, column = divmod(number, columns)
        left, top = column * (1 + _GAP), row * pitch + _LINE * lines
        tall, wide = np.divide(view.shape, max(view.shape))
        colours = colours_for(palette, [view]) if view.rule or views[0].rule else shared
        picture = view.picture(colours, _MOST_PIXELS // 2)
        ax.imshow(
            picture,
            extent=(left, left + wide, top + tall, top),
            interpolation="nearest" if max(view.shape) <= 100 else "antialiased",
        )
        corners = np.add([(0, 0), (wide, 0), (wide, tall), (0, tall)], (left, top))
        ax.fill(*corners.T, fill=False, color="grey", linewidth=0.6, clip_on=False)
        if labels is not None:
            ax.text(left, top - 0.02, literal(labels[number]), fontsize=8, va="bottom")
    ax.set(xlim=(0, columns * (1 + _GAP) - _GAP), ylim=(rows * pitch - _GAP, 0))
    ax.set_axis_off()
    return ax
