"""What NumPy's functions do in a step that is being traced. Most become simpler operations."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from cagpu.rules.graph import REDUCTIONS
from cagpu.rules.tracing.recording import TraceError
from cagpu.rules.tracing.traced import Recording, Traced

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""What to call in place of each NumPy function."""


class GridStack(np.lib.mixins.NDArrayOperatorsMixin):
    """Grids that were stacked along a new first axis, as for `np.sum(shifted, axis=0)`."""

    handles_traced = True

    def __init__(self, grids: Sequence[Any]) -> None:
        self.grids = list(grids)

    def __len__(self) -> int:
        return len(self.grids)

    def __iter__(self) -> Iterator[Traced]:
        return iter(self.grids)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, int | np.integer | slice):
            raise TraceError(
                "To let each cell pick one of some grids, use np.choose(which, grids)."
            )
        return GridStack(self.grids[index]) if isinstance(index, slice) else self.grids[index]

    def __setitem__(self, index: int, value: Any) -> None:
        self[operator.index(index)][...] = value

    @property
    def shape(self) -> tuple[Any, ...]:
        return len(self), *self.grids[0].shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getattr__(self, name: str) -> Any:
        function = getattr(np, name, None) if not name.startswith("_") else None
        if function not in FUNCTIONS:
            raise AttributeError(name)
        return partial(FUNCTIONS[function], self)

    def astype(self, dtype: Any) -> "GridStack":
        return GridStack([grid.astype(dtype) for grid in self])

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method == "reduce":
            return reduced(ufunc, *operands, **options)
        if method != "__call__" or options:
            raise TraceError(f"np.{ufunc.__name__} cannot be compiled in this form on a stack.")
        rows = [each if isinstance(each, GridStack) else [each] * len(self) for each in operands]
        return GridStack([ufunc(*column) for column in zip(*rows, strict=True)])

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return self.grids[0].__array_function__(function, types, arguments, options)


def recording_of(values: Any, depth: int = 3) -> Recording | None:
    """That of the first stand-in among some values, which may be nested."""
    if isinstance(values, Traced):
        return values.recording
    if isinstance(values, list | tuple | GridStack) and depth:
        return next(filter(None, (recording_of(each, depth - 1) for each in values)), None)
    return None


def _recording(*values: Any) -> Recording:
    recording = recording_of(values)
    assert recording
    return recording


def _in_place_of(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(own: Callable[..., Any]) -> Callable[..., Any]:
        FUNCTIONS.update(dict.fromkeys(functions, own))
        return own

    return register


@_in_place_of(np.where)
def _where(condition: Any, *choices: Any) -> Traced:
    if len(choices) != 2:
        raise TraceError("np.where needs both its choices here. Use the condition as a mask.")
    return _recording(condition, choices).add("where", condition, *choices)


@_in_place_of(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Traced:
    if isinstance(a, GridStack):
        raise TraceError("Roll each grid of a stack by itself, in a loop.")
    a = _recording(a, shift, axis).traced(a)
    ndim = a.recording.ndim
    if axis is None and ndim > 1:
        raise TraceError("np.roll without an axis rolls the flattened grid. Name the axis.")
    offset = [0] * ndim
    shifts, axes = (
        list(map(operator.index, _listed(each))) for each in (shift, 0 if axis is None else axis)
    )
    for own_shift, own_axis in np.broadcast(shifts, axes):
        if not -ndim <= own_axis < ndim:
            raise TraceError(f"axis is {own_axis}, but the rule has ndim={ndim}.")
        offset[own_axis] -= int(own_shift)
    return a.recording.add("roll", a, detail=tuple(offset)) if any(offset) else a.copy()


def _listed(numbers: Any) -> Sequence[Any]:
    return numbers if isinstance(numbers, list | tuple) or np.ndim(numbers) else [numbers]


@_in_place_of(np.clip)
def _clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, min: Any = None, max: Any = None
) -> Traced:
    for bound in (a_min, min):
        a = a if bound is None else np.maximum(a, bound)
    for bound in (a_max, max):
        a = a if bound is None else np.minimum(a, bound)
    if out is None:
        return a
    out[...] = a
    return out


@_in_place_of(np.round, np.around)
def _round(a: Traced, decimals: int = 0) -> Traced:
    scale = 10.0 ** abs(decimals)
    rounded = np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale
    return rounded.cast_like(a)


@_in_place_of(np.select)
def _select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Traced:
    result = default
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = _where(condition, choice, result)
    return result


@_in_place_of(np.choose)
def _choose(a: Any, choices: Sequence[Any]) -> Traced:
    recording = _recording(a, choices)
    which = recording.add("index", np.arange(len(choices)), recording.traced(a).astype(int))
    return _select([which == n for n in range(1, len(choices))], choices[1:], choices[0])


@_in_place_of(np.take)
def _take(a: Any, indices: Any) -> Traced:
    recording = _recording(a, indices)
    return recording.add("index", a, recording.traced(indices).astype(int))


@_in_place_of(np.take_along_axis)
def _take_along_axis(arr: GridStack, indices: GridStack, axis: int) -> GridStack:
    _require_first_axis("take_along_axis", arr, axis)
    return GridStack([_choose(which, arr) for which in indices])


@_in_place_of(np.isin)
def _isin(element: Traced, test_elements: Any, invert: bool = False) -> Any:
    values = test_elements if recording_of(test_elements) else np.ravel(test_elements).tolist()
    found = reduce(
        operator.or_, (element == value for value in values), np.zeros_like(element, bool)
    )
    return ~found if invert else found


@_in_place_of(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Traced:
    recording = _recording(a, fill_value)
    filled = recording.add("filled", fill_value)
    return filled.astype(recording.traced(a).dtype if dtype is None else dtype)


@_in_place_of(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    if (
        isinstance(shape, tuple)
        and type(shape[0]) is int
        and _recording(shape, fill_value).is_shape(shape[1:])
    ):
        return GridStack([_full(shape[1:], fill_value, dtype) for _ in range(shape[0])])
    if not recording_of(shape) and dtype is None:  # a table or weights
        return np.ones(shape, bool) * fill_value
    filled = _for_shape(shape, fill_value).add("filled", fill_value)
    return filled if dtype is None else filled.astype(dtype)


def _for_shape(shape: Any, *others: Any) -> Recording:
    recording = _recording(shape, others)
    if not recording.is_shape(shape):
        for length in _listed(shape) if not isinstance(shape, Traced) else [shape]:
            if (
                isinstance(length, Traced)
                and "the length" not in recording.sources[length.position]
            ):
                operator.index(length)  # it may be fixed at a default
        raise TraceError("A new array must have the grid's shape. Write x.shape.")
    return recording


for _name, _value in {"zeros": 0, "empty": 0, "ones": 1}.items():
    FUNCTIONS[getattr(np, _name)] = lambda shape, dtype=float, value=_value: _full(
        shape, value, dtype
    )
    FUNCTIONS[getattr(np, f"{_name}_like")] = lambda a, dtype=None, value=_value: _full_like(
        a, value, dtype
    )


@_in_place_of(np.indices)
def _indices(dimensions: Any) -> GridStack:
    recording = _for_shape(dimensions)
    return GridStack([recording.add("position", detail=axis) for axis in range(recording.ndim)])


@_in_place_of(np.asarray, np.asanyarray, np.ascontiguousarray)
def _asarray(a: Any, dtype: Any = None) -> Any:
    if isinstance(a, list | tuple):
        a = _stack(a)
    return a if dtype is None else a.astype(dtype)


@_in_place_of(np.array, np.copy)
def _array(a: Any, dtype: Any = None, copy: bool = True) -> Any:
    return _asarray(a.copy() if isinstance(a, Traced) else a, dtype)


@_in_place_of(np.stack)
def _stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    recording = _recording(arrays)
    parts = [_stack(each) if isinstance(each, list | tuple) and recording_of(each) else each
             for each in arrays]  # fmt: skip
    if any(isinstance(each, GridStack) for each in parts) or axis != 0:
        raise TraceError("Grids can be stacked only once, along axis 0.")
    if any(isinstance(each, Traced) and each.is_grid for each in parts):
        return GridStack([recording.traced(each).copy() for each in parts])
    return recording.add("stack", *parts)


def reduced(ufunc: Any, array: Any, axis: Any = 0, dtype: Any = None) -> Traced:
    """`ufunc.reduce` over some grids."""
    grids = _require_first_axis(ufunc.__name__, array, axis)
    if ufunc in (np.add, np.multiply):  # which widen their numbers
        grids = [np.int64(0) + grid for grid in grids]
    result = reduce(ufunc, grids)
    return result if dtype is None else result.astype(dtype)


def _require_first_axis(name: str, array: Any, axis: Any) -> list[Any]:
    if not isinstance(array, list | tuple | GridStack) or axis != 0:
        raise TraceError(
            f"{name} over a grid cannot be compiled, since a cell sees only its neighbours. Add "
            "those with ca.neighbour_sum, or take axis=0 of a list of grids. A total of the whole "
            "grid can be passed in inputs=, between steps."
        )
    return list(array)


def _reduction(name: str, ufunc: Any, a: Any, axis: Any = None, dtype: Any = None) -> Traced:
    name = name.removeprefix("a") if name in ("amax", "amin") else name
    if isinstance(a, Traced) and not a.is_grid and name in REDUCTIONS and axis is None:
        return a.recording.add("reduce", a, detail=name)
    grids = _require_first_axis(name, a, axis)
    if name in ("any", "all", "count_nonzero"):
        grids = [grid != 0 for grid in grids]
    result = reduced(ufunc, grids, dtype=dtype)
    return result / len(grids) if name == "mean" else result


for _name, _ufunc in {
    **dict.fromkeys(("sum", "mean", "count_nonzero"), np.add),
    **dict.fromkeys(("max", "amax"), np.maximum),
    **dict.fromkeys(("min", "amin"), np.minimum),
    "prod": np.multiply,
    "any": np.logical_or,
    "all": np.logical_and,
}.items():
    FUNCTIONS[getattr(np, _name)] = partial(_reduction, _name, _ufunc)


def _best(is_better: Any, a: Any, axis: Any = None) -> Traced:
    """The index of the first of the best grids, for each cell."""
    best, *others = _require_first_axis("argmax or argmin", a, axis)
    index = _recording(a).traced(0)
    for number, other in enumerate(others, 1):
        replaces = is_better(other, best)
        index, best = _where(replaces, number, index), _where(replaces, other, best)
    return index


FUNCTIONS[np.argmax] = partial(_best, np.greater)
FUNCTIONS[np.argmin] = partial(_best, np.less)
FUNCTIONS[np.shape] = operator.attrgetter("shape")
FUNCTIONS[np.ndim] = operator.attrgetter("ndim")
FUNCTIONS[np.size] = operator.attrgetter("size")
FUNCTIONS[np.isscalar] = lambda element: not element.ndim
FUNCTIONS[np.astype] = lambda x, dtype, copy=True: x.astype(dtype)
