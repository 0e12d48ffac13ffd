"""Pictures of what `identify` found."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cagpu.plot.figures import Axes, axes_or_new

_UNUSED = "#d9d9d9"
_USED = "#0072b2"
# The corners of a cell around its middle, with a little room between neighbours.
_SQUARE = 0.46 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


def neighbourhood(found: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the cells that a Rule reads, or those that `identify` chose among its candidates.

    Further axes, and lags, are drawn as slices side by side. A dot marks the cell itself.

    Parameters
    ----------
    found : Rule, or the result of `identify`
        Its `offsets` are blue, and its other candidates grey.
    ax : matplotlib Axes, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    matplotlib Axes
    """
    from matplotlib.collections import PolyCollection

    ax = axes_or_new(ax)
    has_lags = getattr(found, "lags", 1) > 1
    used = set(found.offsets)
    candidates = list(getattr(found, "candidates", found.offsets))
    centre = (0,) * len(candidates[0])
    # The last two numbers of an offset are its row and column, and any others name its slice.
    slices = sorted({offset[:-2] for offset in (*candidates, centre)})
    slice_width = np.ptp([offset[-1] for offset in (*candidates, centre)]) + 2

    def position(offset: Sequence[int]) -> tuple[int, int]:
        x = offset[-1] + slice_width * slices.index(tuple(offset[:-2]))
        y = offset[-2] if len(offset) > 1 else 0
        return x, y

    squares = [_SQUARE + position(offset) for offset in candidates]
    colours = [_USED if offset in used else _UNUSED for offset in candidates]
    ax.add_collection(PolyCollection(squares, facecolors=colours))
    ax.plot(*position(centre), "o", color="black", markeredgecolor="white")
    ax.autoscale()
    ax.set(aspect="equal", title=f"{len(found.offsets)} of {len(candidates)} cells")
    ax.locator_params(integer=True, min_n_ticks=1)
    ax.yaxis.set_inverted(True)
    if len(slices) > 1:
        kind = "lag" if has_lags else "slice"
        names = [f"{kind} {', '.join(map(str, each))}" for each in slices]
        ax.set_xticks(slice_width * np.arange(len(slices)), names)
    elif has_lags:
        ax.set_ylabel("lag")
    return ax


def bic(found: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the BIC of each size of neighbourhood, above its least.

    Parameters
    ----------
    found : the result of `identify`
        From ``method="incremental"`` on noisy data, since no other has a BIC.
    ax : matplotlib Axes, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    matplotlib Axes
    """
    if not found.bic:
        raise ValueError("There is no BIC curve: only method='incremental' on noisy data has one.")
    ax = axes_or_new(ax)
    least = min(found.bic.values())
    excess = [value - least for value in found.bic.values()]
    ax.plot(list(found.bic), excess, "o-", color=_USED)
    ax.set_yscale("symlog", linthresh=100)
    ax.set(xlabel="cells", ylabel=f"BIC above {least:,.0f}")
    ax.locator_params(axis="x", integer=True)
    return ax
