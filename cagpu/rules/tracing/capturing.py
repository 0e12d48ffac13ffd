"""Copy a step function so that what it has captured can be traced too.

NumPy tells a stand-in about most calls, but not about `TABLE[x]`, `np.zeros(x.shape)` or
`np.array([a, b])`. So the copy sees its arrays as `_Table`s, and `np` as a `_Module`. Generators of
random numbers become `_Refused`, since whatever they gave would recur in every step.
"""

import copy
import random
from collections.abc import Iterator
from functools import partial
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NoReturn

import numpy as np

from cagpu.rules.tracing.functions import recording_of, reduced
from cagpu.rules.tracing.recording import TraceError, is_users
from cagpu.rules.tracing.traced import FUNCTIONS

OWN_DRAWS = (
    "Random numbers from NumPy or Python would be the same in every step. Give the function a "
    "parameter `rng`, and write rng.random(x.shape)."
)
# Larger collections, and those that lie deeper, are data in which no table is looked for.
_MOST_ITEMS = 1000
_MOST_DEPTH = 3


def traceable(step: Any) -> Any:
    """A copy of a function, a method, a `partial` or another callable object."""
    if isinstance(step, partial):
        keywords = {name: seen_as(value) for name, value in step.keywords.items()}
        return partial(traceable(step.func), *map(seen_as, step.args), **keywords)
    if isinstance(step, MethodType):
        return MethodType(traceable(step.__func__), seen_as(step.__self__))
    if not isinstance(step, FunctionType):
        call = type(step).__call__
        return traceable(MethodType(call, step)) if isinstance(call, FunctionType) else step
    known = step.__globals__
    own_globals = known | {n: seen_as(known[n]) for n in _names_in(step.__code__) if n in known}
    closure = tuple(map(_seen_cell, step.__closure__ or ()))
    defaults = tuple(map(seen_as, step.__defaults__ or ()))
    own = FunctionType(step.__code__, own_globals, step.__name__, defaults, closure)
    own.__kwdefaults__ = step.__kwdefaults__
    return own


def seen_as(value: Any, depth: int = _MOST_DEPTH) -> Any:
    """What a traced function sees in place of a value. Most values stay as they are."""
    if type(value) is np.ndarray:
        return value.view(_Table)
    if _draws(value):
        return _Refused()
    if isinstance(value, ModuleType):
        return _Module(value) if value is np or is_users(value.__name__) else value
    if callable(value) and not isinstance(value, type):
        home = getattr(value, "__module__", None) or ""
        if isinstance(value, np.ufunc) or home.partition(".")[0] == "numpy":
            return _NumPyFunction(value)
        if isinstance(value, partial) or (isinstance(value, FunctionType) and is_users(home)):
            # It is copied when it is called, since functions may name each other in a circle.
            return lambda *arguments, **options: traceable(value)(*arguments, **options)
    return _seen_collection(value, depth - 1) if depth else value


def _seen_collection(value: Any, depth: int) -> Any:
    """A copy of a list, tuple, dict or object, if anything in it is seen otherwise."""
    if type(value) in (list, tuple) and len(value) <= _MOST_ITEMS:
        items = [seen_as(each, depth) for each in value]
        return (
            value if all(a is b for a, b in zip(items, value, strict=True)) else type(value)(items)
        )
    if type(value) is dict and len(value) <= _MOST_ITEMS:
        entries = {key: seen_as(each, depth) for key, each in value.items()}
        return value if all(entries[key] is each for key, each in value.items()) else entries
    is_object = type(value) is SimpleNamespace or is_users(type(value).__module__)
    if is_object and not isinstance(value, type) and hasattr(value, "__dict__"):
        attributes = _seen_collection(vars(value), depth)
        if attributes is not vars(value):
            value = copy.copy(value)
            vars(value).update(attributes)
    return value


def _seen_cell(cell: CellType) -> CellType:
    try:
        value = cell.cell_contents
    except ValueError:  # the variable has no value yet
        return cell
    seen = seen_as(value)
    return cell if seen is value else CellType(seen)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _draws(value: Any) -> bool:
    """Whether something is a module, a generator or a function that gives random numbers."""
    if isinstance(value, ModuleType):
        return value.__name__ in ("random", "numpy.random")
    if isinstance(value, random.Random):
        return True
    owner = value.__self__ if isinstance(value, MethodType | BuiltinMethodType) else None
    home = getattr(value, "__module__", None) if callable(value) else type(value).__module__
    return isinstance(owner, random.Random) or str(home).startswith("numpy.random")


class _Table(np.ndarray):
    """An array that cells can index."""

    def __getitem__(self, index: Any) -> Any:
        recording = recording_of(index)
        return recording.traced(self)[index] if recording else super().__getitem__(index)

    def take(self, indices: Any, *arguments: Any, **options: Any) -> Any:
        if recording_of(indices):
            return FUNCTIONS[np.take](self, indices, *arguments, **options)
        return super().take(indices, *arguments, **options)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if not array.ndim else array.view(_Table)


class _Module:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return seen_as(getattr(self._module, name))


class _NumPyFunction:
    """Hands a call to the tracer if a stand-in is anywhere among its arguments."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        function = self._function
        if function in FUNCTIONS and recording_of([*arguments, *options.values()], depth=4):
            function = FUNCTIONS[function]
        result = function(*arguments, **options)
        return result.view(_Table) if type(result) is np.ndarray else result

    def reduce(self, array: Any, *arguments: Any, **options: Any) -> Any:
        function = (
            partial(reduced, self._function) if recording_of(array) else self._function.reduce
        )
        return function(array, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)


class _Refused:
    def __getattr__(self, name: str) -> NoReturn:
        raise TraceError(OWN_DRAWS)

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TraceError(OWN_DRAWS)
