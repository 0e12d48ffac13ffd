"""Axes to draw on, and figures as files."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cagpu.files import PathLike
from cagpu.outputs import writing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:
    Axes = Any


def axes_or_new(ax: Axes | None, **options: Any) -> Axes:
    """The axes that were given, or those of a new figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained", **options)[1]


def literal(text: object) -> str:
    """Keep matplotlib from reading text as mathematics."""
    return str(text).replace("$", r"\$")


def save(
    path: PathLike, draw: Callable[[Axes], object], *, size: tuple[float, float] | None = None
) -> None:
    """Draw on a figure that needs no display, and write it whole or not at all.

    Parameters
    ----------
    path : path
        Its suffix names the format.
    draw : function of matplotlib Axes
    size : (width, height) in inches, optional
    """
    from matplotlib.figure import Figure

    figure = Figure(figsize=size, layout="constrained")
    draw(figure.subplots())
    with writing(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=150, bbox_inches="tight")
