"""How well a forecast of a classified map places its changes."""

import math
from typing import Any

import numpy as np

from cagpu.arrays import check_int, computed, handed_back, moved_to
from cagpu.identification.classes import fill_missing
from cagpu_backends.dispatch import backend_of
from cagpu_backends.tensors import tensor_device


def figure_of_merit(
    before: Any,
    observed: Any,
    forecast: Any,
    *,
    nodata: float | None = None,
    ndim: int | None = None,
) -> Any:
    """The changes that were forecast rightly, over the cells that changed or were forecast to.

    This is Pontius's figure of merit. A change to the wrong class is not right. It runs from 0,
    which "nothing changes" gets, to 1. It is NaN if no cell changed and none was forecast to.

    Parameters
    ----------
    before : array of shape (*batch, *space)
        The map from which the forecast began, with any class codes.
    observed : array
        The later map. It broadcasts against `before`, with the same space.
    forecast : array
        What was forecast for that; or a batch of forecasts.
    nodata : number, optional
        A cell counts for nothing if it has this value in any map, or is NaN or masked there.
    ndim : int, optional
        The number of space axes: by default 2, or 1 for a single row.

    Returns
    -------
    float, or for a batch an array of shape (*batch)

    Examples
    --------
    >>> figure_of_merit([1, 1, 1, 1], [2, 2, 1, 1], [2, 1, 2, 1])
    0.3333333333333333
    """
    backend = backend_of(before, observed, forecast)
    given = {"before": before, "observed": observed, "forecast": forecast}
    with backend.active():
        maps = []
        present: Any = True
        for name, values in given.items():
            values = computed(values)
            if not isinstance(values, np.ma.MaskedArray):
                values = moved_to(backend, values, name)
            values, missing = fill_missing(backend, values, nodata, filler=0)
            is_number = values == values
            maps.append((values, is_number if missing is None else is_number & ~missing))
        axes = _space_axes([values.shape for values, _ in maps], ndim)
        for _, is_present in maps:
            present = present & is_present

        old, real, predicted = (values for values, _ in maps)
        changed = present & (real != old)
        hits = backend.to_numpy((changed & (predicted == real)).sum(axis=axes))
        involved = backend.to_numpy((changed | (present & (predicted != old))).sum(axis=axes))
        if not hits.ndim:
            return int(hits) / int(involved) if involved else math.nan
        with np.errstate(invalid="ignore"):
            return handed_back(moved_to(backend, hits / involved), tensor_device(forecast))


def _space_axes(shapes: list[tuple[int, ...]], ndim: int | None) -> tuple[int, ...]:
    """The last axes, which all the maps must share."""
    fewest = min(map(len, shapes))
    ndim = min(fewest, 2) if ndim is None else check_int("ndim", ndim, 1)
    if not 1 <= ndim <= fewest or len({shape[-ndim:] for shape in shapes}) > 1:
        raise ValueError(
            f"The maps have the shapes {', '.join(map(str, shapes))}; they need the same last "
            f"{max(ndim, 1)} axes."
        )
    return tuple(range(-ndim, 0))
