"""Copy a step function so that what it has captured can be traced too.

NumPy tells a stand-in about most calls, but not about `TABLE[x]`, `np.zeros(x.shape)` or
`np.array([a, b])`. So the copy sees its arrays as `_Table`s, and `np` as a `_Module`. Generators of
random numbers become `_Refused`, since whatever they gave would recur in every step.
"""

import builtins
import copy
import enum
import random
from functools import partial
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NoReturn

import numpy as np

from cagpu.rules.tracing.functions import FUNCTIONS, recording_of, reduced
from cagpu.rules.tracing.memory import MOST_ITEMS, Memory, codes_in
from cagpu.rules.tracing.recording import TraceError, is_users
from cagpu.rules.tracing.traced import Traced

OWN_DRAWS = (
    "Random numbers from NumPy or Python would be the same in every step. Give the function a "
    "parameter `rng`, and write rng.random(x.shape)."
)
_VALUES = (type, int, float, str, tuple, enum.Enum, np.ndarray)


class Capture:
    """The copies for one call of a step. Its `memory` watches the variables that they can reach."""

    def __init__(self) -> None:
        self.memory = Memory()
        self._seen: dict[int, tuple[Any, Any]] = {}
        """By its id: a value, which is so kept alive, and what is seen in its place."""
        own = {"isinstance": _isinstance, "len": _len, "__import__": self._import}
        self._builtins = vars(builtins) | own

    def traceable(self, step: Any) -> Any:
        """A copy of a function, a method, a `partial` or another callable object."""
        if isinstance(step, partial):
            keywords = {name: self.seen(value) for name, value in step.keywords.items()}
            return partial(self.traceable(step.func), *map(self.seen, step.args), **keywords)
        if isinstance(step, MethodType):
            return MethodType(self.traceable(step.__func__), self.seen(step.__self__))
        if isinstance(step, FunctionType):
            return self._copy_of_function(step)
        call = type(step).__call__
        return self.traceable(MethodType(call, step)) if isinstance(call, FunctionType) else step

    def seen(self, value: Any) -> Any:
        """What a traced function sees in place of a value. Most values stay as they are."""
        if id(value) not in self._seen:
            self._seen[id(value)] = value, value  # in case it holds itself
            in_its_place = self._in_place_of(value)
            self._seen[id(value)] = self._seen[id(in_its_place)] = value, in_its_place
        return self._seen[id(value)][1]

    def _in_place_of(self, value: Any) -> Any:
        if type(value) is np.ndarray:
            table = value.view(_Table)
            table.flags.writeable = False
            return table
        if _draws(value):
            return _Refused()
        if isinstance(value, ModuleType):
            return _Module(value, self) if value is np or is_users(value.__name__) else value
        home = getattr(value, "__module__", None) or ""
        if isinstance(value, type):
            has_tables = any(type(v) is np.ndarray or _draws(v) for v in vars(value).values())
            return _Module(value, self) if has_tables and is_users(home) else value
        if isinstance(value, np.ufunc) or (callable(value) and home.partition(".")[0] == "numpy"):
            return _NumPyFunction(value)
        if isinstance(value, partial) or (
            isinstance(value, FunctionType | MethodType) and is_users(home)
        ):
            # It is copied when it is called, since functions may name each other in a circle.
            return lambda *arguments, **options: self.traceable(value)(*arguments, **options)
        is_object = type(value) is SimpleNamespace or is_users(type(value).__module__)
        if is_object and not isinstance(value, _VALUES):
            return self._copy_of_object(value)
        return self._copy_of_collection(value)

    def _copy_of_function(self, function: FunctionType) -> FunctionType:
        code, known = function.__code__, function.__globals__
        names = {name for each in codes_in(code) for name in each.co_names if name in known}
        own_globals = known | {name: self.seen(known[name]) for name in names}
        own_globals["__builtins__"] = self._builtins
        closure = tuple(map(self._copy_of_cell, code.co_freevars, function.__closure__ or ()))
        defaults = tuple(map(self.seen, function.__defaults__ or ()))
        own = FunctionType(code, own_globals, function.__name__, defaults, closure)
        own.__kwdefaults__ = function.__kwdefaults__
        self.memory.add_code(code)
        for name in names:
            self.memory.watch(name, partial(own_globals.get, name))
        return own

    def _copy_of_cell(self, name: str, cell: CellType) -> CellType:
        try:
            value = cell.cell_contents
        except ValueError:  # the variable has no value yet
            return cell
        if name != "__class__" and self.seen(value) is not value:  # `super` needs the class itself
            cell = CellType(self.seen(value))
        self.memory.watch(name, lambda: cell.cell_contents)
        return cell

    def _copy_of_collection(self, value: Any) -> Any:
        """A copy of a list, a tuple or a dict, if anything in it is seen otherwise."""
        if type(value) not in (list, tuple, dict) or len(value) > MOST_ITEMS:
            return value
        items = list(value.values() if type(value) is dict else value)
        seen = list(map(self.seen, items))
        if all(new is old for new, old in zip(seen, items, strict=True)):
            return value
        return dict(zip(value, seen, strict=True)) if type(value) is dict else type(value)(seen)

    def _copy_of_object(self, value: Any) -> Any:
        """A copy whose attributes and methods are seen otherwise as they are asked for."""
        kind: Any = type(value)
        asked = set()

        def attribute(instance: Any, name: str) -> Any:
            raw = kind.__getattribute__(instance, name)
            if name.startswith("__"):
                return raw
            if name not in asked and not callable(raw) and name in _stored_in(instance):
                asked.add(name)
                self.memory.watch(name, lambda: self.seen(kind.__getattribute__(instance, name)))
            return self.seen(raw)

        def call(instance: Any, *arguments: Any, **options: Any) -> Any:
            return self.traceable(kind.__call__)(instance, *arguments, **options)

        members = {"__slots__": (), "__getattribute__": attribute}
        try:
            own_kind = type(
                kind.__name__, (kind,), members | ({"__call__": call} if callable(value) else {})
            )
            own = own_kind(**vars(value)) if kind is SimpleNamespace else copy.copy(value)
            object.__setattr__(own, "__class__", own_kind)
        except TypeError:  # it comes from a library, and cannot be copied so
            return value
        return value if own is value else own

    def _import(self, *arguments: Any, **options: Any) -> Any:
        return self.seen(builtins.__import__(*arguments, **options))


def _stored_in(instance: Any) -> set[str]:
    """The attributes of an object, but for properties, which give a new value each time."""
    kind = type(instance)
    return {name for name in dir(instance) if not isinstance(getattr(kind, name, None), property)}


def _draws(value: Any) -> bool:
    """Whether something is a module, a generator or a function that gives random numbers."""
    if isinstance(value, ModuleType):
        return value.__name__ in ("random", "numpy.random")
    if isinstance(value, random.Random):
        return True
    owner = value.__self__ if isinstance(value, MethodType | BuiltinMethodType) else None
    home = getattr(value, "__module__", None) if callable(value) else type(value).__module__
    return isinstance(owner, random.Random) or str(home).startswith("numpy.random")


def _isinstance(value: Any, kinds: Any) -> bool:
    if isinstance(value, Traced) and not value.is_grid:
        value.refuse("This asks for a type", "Make a rule for each kind of input.")
    return isinstance(np.empty(0) if isinstance(value, Traced) else value, kinds)


def _len(value: Any) -> Any:
    return value.shape[0] if isinstance(value, Traced) else len(value)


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
    """A module, or a class with tables or generators of its own."""

    def __init__(self, module: Any, capture: Capture) -> None:
        self._module, self._capture = module, capture

    def __getattr__(self, name: str) -> Any:
        return self._capture.seen(getattr(self._module, name))

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._capture.seen(self._module(*arguments, **options))

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, self._module)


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
        if recording_of(array):
            return reduced(self._function, array, *arguments, **options)
        return self._function.reduce(array, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)


class _Refused:
    def __getattr__(self, name: str) -> NoReturn:
        raise TraceError(OWN_DRAWS)

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TraceError(OWN_DRAWS)
