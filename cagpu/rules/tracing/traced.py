"""`Traced`: what a step function is given in place of an array. It records what is done to it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import partial, partialmethod, reduce
from typing import Any, NoReturn

import numpy as np

from cagpu.arrays import computed, to_numpy
from cagpu.rules.graph import Node
from cagpu.rules.tracing.memory import NO_MEMORY
from cagpu.rules.tracing.recording import GRID, Nodes, TraceError

_METHODS = ("clip", "round", "take", "choose", "sum", "mean", "max", "min", "any", "all")
_FOR_NEIGHBOURS = (
    "Read a neighbour with np.roll(x, shift, axis), or add several with ca.neighbour_sum. What "
    "lies beyond the edge is then chosen by the run's boundary=."
)
_SUPPORTED = (
    "A step may use operators, NumPy's elementwise functions, np.where, np.clip, np.roll, "
    "ca.neighbour_sum, astype, `new[mask] = value` and TABLE[x]."
)


class NeedsValueError(TraceError):
    """Python has asked for the value of something that depends on some `sources`."""

    sources: frozenset[str]


class TypeOf:
    """What `dtype` gives if the type depends on the inputs. It can only be passed on."""

    def __init__(self, model: Traced) -> None:
        self.model = model

    def __eq__(self, other: object) -> NoReturn:
        raise TraceError("This type is known only when the rule runs. Use astype, and do not ask.")


class Recording(Nodes):
    """The nodes of one step function, for a grid with `ndim` axes.

    `functions` says what to call in place of each of NumPy's.
    """

    def __init__(self, ndim: int, functions: Mapping[Any, Callable[..., Any]]) -> None:
        super().__init__()
        self.ndim, self.functions = ndim, functions

    def add(self, op: str, *operands: Any, detail: Any = None) -> Traced:
        """Record an operation on stand-ins, numbers and arrays."""
        masks = {each.mask for each in operands if isinstance(each, Traced) and each.is_grid}
        if len(masks) > 1 or (masks - {None} and op in ("roll", "neighbour_sum")):
            raise TraceError(
                "Cells that one mask has picked are mixed with others. Compute on whole grids, and "
                "choose with np.where."
            )
        node = Node(op, tuple(map(self.position_of, operands)), detail)
        return Traced(self, self.record(node), masks.pop() if masks else None)

    def position_of(self, value: Any) -> int:
        if isinstance(value, Traced):
            if value.recording is not self:
                raise TraceError("This value was kept from the tracing of another step.")
            return value.position
        if isinstance(value, list | tuple) and any(isinstance(each, Traced) for each in value):
            return self.add("stack", *value).position
        is_array = hasattr(value, "shape") and not isinstance(value, np.ndarray | np.generic)
        return self.constant(to_numpy(computed(value)) if is_array else value)

    def traced(self, value: Any) -> Traced:
        """A stand-in for anything that can be an operand."""
        return value if isinstance(value, Traced) else Traced(self, self.position_of(value))

    @property
    def shape(self) -> tuple[Traced, ...]:
        return tuple(self.add("length", detail=axis) for axis in range(self.ndim))

    def is_shape(self, lengths: Any) -> bool:
        """Whether something is `x.shape`."""
        lengths = lengths if isinstance(lengths, tuple | list) else [lengths]
        positions = [each.position if isinstance(each, Traced) else None for each in lengths]
        return positions == [each.position for each in self.shape]


class Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """The value of a node. Assigning to it moves it to another node, so that its aliases follow.

    After `x[mask]` it has that `mask`, and stands for the whole grid of which only those cells may
    be used.
    """

    def __init__(self, recording: Recording, position: int, mask: int | None = None) -> None:
        self.recording, self.position, self.mask = recording, position, mask
        self.is_input = False

    @property
    def is_grid(self) -> bool:
        """Whether it differs from cell to cell, whatever the inputs are."""
        return GRID in self.recording.sources[self.position] or self.mask is not None

    @property
    def shape(self) -> tuple[Traced, ...]:
        if self.mask is not None:
            raise TraceError(
                "The number of cells under a mask is not known. Draw and compute for the whole "
                "grid, with x.shape, and choose with np.where."
            )
        if not self.is_grid:
            self.refuse("This asks for a shape", "For that of the grid, write x.shape.")
        return self.recording.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        if self.is_grid:
            return reduce(operator.mul, self.shape)
        return self.recording.add("reduce", self, detail="size")

    @property
    def dtype(self) -> np.dtype | TypeOf:
        if self.recording.nodes[self.position].op == "cell":
            return np.dtype(np.int32)
        return np.dtype(bool) if self.recording.is_bool[self.position] else TypeOf(self.copy())

    def copy(self, order: Any = None) -> Traced:
        return Traced(self.recording, self.position, self.mask)

    def astype(self, dtype: Any, copy: bool = True) -> Traced:
        if isinstance(dtype, TypeOf):
            return self.cast_like(dtype.model)
        if np.dtype(dtype).kind not in "biuf":
            raise TraceError(f"Cells hold bools, whole numbers or reals, not {np.dtype(dtype)}.")
        return self.recording.add("cast", self, detail=np.dtype(dtype).name)

    def cast_like(self, model: Traced, casting: str = "unsafe") -> Traced:
        """This value in the type of another."""
        same_cells = Traced(self.recording, model.position, self.mask)
        return self.recording.add("cast_like", self, same_cells, detail=casting)

    def fill(self, value: Any) -> None:
        self[...] = value

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if any(getattr(each, "handles_traced", False) for each in operands):
            return NotImplemented
        name = ufunc.__name__
        if ufunc is np.divmod:
            return np.floor_divide(*operands), np.remainder(*operands)
        if method != "__call__" or ufunc.signature or name not in vars(np):
            called = name if method == "__call__" else f"{name}.{method}"
            raise TraceError(f"{called} cannot be compiled. {_SUPPORTED}")
        (target,) = options.pop("out", [None])
        if options or ufunc.nout > 1:
            raise TraceError(
                f"np.{name} cannot be compiled with {', '.join(options) or 'two results'}. Use "
                "astype and np.where."
            )
        if name == "multiply" and not self.is_grid and {list, tuple} & set(map(type, operands)):
            self.refuse("Python repeats a list by one number", "Make the list an array.")
        result = self.recording.add("ufunc", *operands, detail=name)
        if target is None:
            return result
        if not isinstance(target, Traced) or target.is_input:
            raise TraceError(
                "This changes an array that is not the step's own. Make one with np.zeros_like(x) "
                f"or .copy(). {NO_MEMORY}"
            )
        target.position = result.cast_like(target, "same_kind").position
        return target

    def _in_place(self, ufunc: Any, other: Any) -> Traced:
        """`self += other` and the like. That changes an array, but replaces a number."""
        if self.is_grid:
            return ufunc(self, other, out=self)
        # Which it is, only a run knows. It matters if the old value is used again.
        old = self.recording.add("number_only", self)
        result = ufunc(old if self.is_input else self, other)
        self.position = old.position
        return result

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in self.recording.functions:
            return self.recording.functions[function](*arguments, **options)
        moves_cells = function in (np.pad, np.convolve, np.concatenate, np.diff, np.gradient)
        advice = _FOR_NEIGHBOURS if moves_cells else _SUPPORTED
        raise TraceError(f"np.{function.__name__} cannot be compiled. {advice}")

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return partial(self.recording.functions[getattr(np, name)], self)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        if not self.is_grid:
            self.refuse(f".{name} needs a real array", _SUPPORTED)
        raise TraceError(f".{name} cannot be compiled. {_SUPPORTED}")

    def __getitem__(self, index: Any) -> Any:
        indices = index if isinstance(index, tuple) else (index,)
        if _takes_everything(indices):
            return self
        if index is None and self.is_grid:
            return self.recording.functions[np.stack]([self])
        if self._is_mask(index):
            return Traced(self.recording, self.position, self._mask_of(index).position)
        if self.is_grid or any(each is None or isinstance(each, slice) for each in indices):
            raise TraceError(f"Part of a grid cannot be taken by index. {_FOR_NEIGHBOURS}")
        return self.recording.add("index", self, *indices)

    def __setitem__(self, index: Any, value: Any) -> None:
        if self.is_input:
            raise TraceError(f"A step cannot change an input. Change a .copy(). {NO_MEMORY}")
        if _takes_everything(index if isinstance(index, tuple) else (index,)):
            index = np.ones_like(self, bool)
        if not isinstance(index, Traced) and not self._is_mask(index):
            raise TraceError(
                "Only `new[mask] = value` can be compiled. For a row or a region, take a parameter "
                "`position` and write new[position[0] == 0] = value."
            )
        mask, value = self._mask_of(index), self.recording.traced(value)
        if value.is_grid and value.mask not in (None, mask.position):
            raise TraceError("The two sides have different masks. Use one, or np.where.")
        whole = Traced(self.recording, value.position).cast_like(self)
        self.position = self.recording.add("where", mask, whole, self).position

    def _is_mask(self, index: Any) -> bool:
        if isinstance(index, Traced):
            return self.is_grid or self.recording.is_bool[index.position]
        return isinstance(index, np.ndarray) and index.dtype == bool and self.is_grid

    def _mask_of(self, index: Any) -> Traced:
        if self.mask is not None or getattr(index, "mask", None) is not None:
            raise TraceError("Masks cannot be nested. Join them with &.")
        if isinstance(index, Traced):
            return self.recording.add("mask", index)
        # Each use of an array has its own node, but two uses of one mask must be equal.
        nodes = self.recording.nodes
        first_use = nodes.index(nodes[self.recording.constant(index)])
        return self.recording.add("mask", Traced(self.recording, first_use))

    def __bool__(self) -> NoReturn:
        self.refuse(
            "Python's `if`, `and`, `or`, `not`, `min` and `max` need one truth value",
            "Write np.where(condition, a, b), &, |, ~, np.minimum or np.maximum.",
        )

    def __index__(self) -> NoReturn:
        self.refuse(
            "Python needs one number here",
            "Use NumPy on whole grids: np.exp for math.exp, astype for int, np.array(values)[x] "
            "for a list, and a parameter `position` for coordinates.",
        )

    __int__ = __float__ = __len__ = __iter__ = __round__ = __index__

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        self.refuse(
            "This call needs a real array",
            f"{_SUPPORTED} For a convolution, pass its weights to ca.neighbour_sum.",
        )

    def __format__(self, form: str) -> str:
        return format(self.__index__() if form else repr(self), form)

    def refuse(self, need: str, advice: str) -> NoReturn:
        """Say that something needs this value now. Tracing may begin again, with its defaults."""
        sources = self.recording.sources[self.position]
        if self.is_grid:
            problem = f"{need}, but each cell has its own. {advice}"
        else:
            names = " and ".join(sorted(sources))
            problem = f"{need}, but {names} is known only when the rule runs. {advice}"
            if all(name.isidentifier() for name in sources):
                problem += f" Or give {names} a default, which then cannot be changed."
            if "the length" in sources:
                problem += " Take a parameter `position` for coordinates, and `rng` for chance."
        error = NeedsValueError(problem)
        error.sources = sources
        raise error

    def __repr__(self) -> str:
        return "<a traced array>"


for _name, _ufunc in {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}.items():
    setattr(Traced, f"__i{_name}__", partialmethod(Traced._in_place, _ufunc))


def _takes_everything(indices: tuple[Any, ...]) -> bool:
    return all(each is ... or (isinstance(each, slice) and each == slice(None)) for each in indices)
