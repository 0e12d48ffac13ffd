"""`neighbour_sum`, on arrays and in a step function that is being traced."""

import operator
from typing import Any

import numpy as np

from cagpu.arrays import check_int, handed_back, moved_to
from cagpu.rules.array_sums import sum_on_torus
from cagpu.rules.checks import on_host, require_middle
from cagpu.rules.neighbourhoods import named_weights
from cagpu.rules.tracing.functions import GridStack
from cagpu.rules.tracing.traced import Traced
from cagpu_backends.dispatch import backend_of
from cagpu_backends.tensors import tensor_device

_MOST_WHOLE_WEIGHT = 1 << 28


def neighbour_sum(x: Any, neighbourhood: Any = "moore", radius: int = 1, *, ndim: int = 2) -> Any:
    """Add up each cell's neighbours, on a torus. In `Rule.from_step`, the run's boundary holds.

    Parameters
    ----------
    x : array of shape (..., *space)
        Bools, whole numbers or reals, on any backend.
    neighbourhood : {"moore", "vonneumann", "circular"}, or array with an odd length along each axis
        A name leaves out the centre. An array holds a weight for each cell, the centre included.
        Its middle lies on the cell, and it is not flipped.
    radius : int
        That of a named neighbourhood, up to 500. Sums of whole numbers take no longer for a wide
        square than for a narrow one.
    ndim : int
        The space axes of a named neighbourhood.

    Returns
    -------
    array with the shape of `x`
        Whole sums are int32, or wider if `x` is.

    Examples
    --------
    >>> neighbour_sum([0, 1, 0, 0, 1], ndim=1)
    array([2, 0, 1, 1, 0])
    >>> neighbour_sum([0, 1, 0, 0, 1], [1, -2, 1])
    array([ 2, -2,  1,  1, -2])
    """
    if isinstance(x, GridStack):
        return GridStack([neighbour_sum(each, neighbourhood, radius, ndim=ndim) for each in x])
    radius, ndim = (operator.index(n) if isinstance(n, Traced) else n for n in (radius, ndim))
    if isinstance(neighbourhood, str):
        name = "".join(filter(str.isalpha, neighbourhood.lower()))
        named = name, check_int("radius", radius, 1), check_int("ndim", ndim, 1)
        weights = named_weights(*named)
    elif radius != 1:
        raise ValueError(f"radius is {radius!r}, but an array of weights has a size of its own.")
    elif isinstance(neighbourhood, Traced):
        return neighbourhood.recording.add("neighbour_sum", x, neighbourhood)
    else:
        named, weights = None, checked_weights(on_host("neighbourhood", neighbourhood))
    axes = x.recording.ndim if isinstance(x, Traced) else np.ndim(x)
    if axes < weights.ndim:
        raise ValueError(
            f"The neighbourhood has {weights.ndim} axes, but the cells have {axes}. "
            + (f"Pass ndim={axes} to neighbour_sum." if named else "Give weights with no more.")
        )
    if isinstance(x, Traced):
        return x.recording.add("neighbour_sum", x, *([] if named else [weights]), detail=named)
    backend = backend_of(x)
    with backend.active():
        return handed_back(
            sum_on_torus(backend.xp, moved_to(backend, x, "x"), weights), tensor_device(x)
        )


def checked_weights(weights: np.ndarray) -> np.ndarray:
    """Check an array of weights. Whole ones come back as int32."""
    require_middle("The array of weights", weights.shape)
    if weights.dtype.kind == "f":
        return weights
    if max(-int(weights.min()), int(weights.max())) > _MOST_WHOLE_WEIGHT:
        raise ValueError(f"Whole weights lie within ±{_MOST_WHOLE_WEIGHT:,}; make them real.")
    return weights.astype(np.int32)
