"""A digest of a user's code and of the plain values that it reads.

It only decides how many rows are run again. Equal digests prove nothing, since a function may
read a file or a library's model; nor do unequal ones, since other code may give the same results.
"""

import dis
import hashlib
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

# Values that are looked at. Past so many, a measure has led into something large, such as a cache.
_MOST_VALUES = 100_000
_LITERALS = (str, bytes, int, float, complex, slice, range, np.generic, type(None))
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def outline_of(measures: list[Any]) -> str:
    """The digest of some measures. It changes when a user edits one, or a value that it reads."""
    found, values, seen = hashlib.sha256(), list(measures), dict[int, Any]()
    for count, value in enumerate(values):  # breadth first, so the nearest values always count
        if isinstance(value, _LITERALS):
            found.update(repr(value).encode())
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            found.update(value.tobytes())
        elif id(value) not in seen and count < _MOST_VALUES:
            seen[id(value)] = value
            values += _parts_of(value)
    return found.hexdigest()[:32]


def _parts_of(value: Any) -> list[Any]:
    """What a value holds or reads. Of a library's code, only the name counts."""
    match value:
        case tuple() | list():
            return [len(value), *value]
        case set() | frozenset():
            return sorted(repr(each) for each in value if isinstance(each, (*_LITERALS, tuple)))
        case dict():
            return list(value.items())
        case partial():
            return [value.func, value.args, value.keywords]
        case MethodType():
            return [value.__func__, value.__self__]
        case staticmethod() | classmethod():
            return [value.__func__]
        case property():
            return [value.fget]
        case CodeType():
            return [value.co_code, value.co_names, value.co_consts]
        case FunctionType() if value.__code__.co_filename.startswith(_LIBRARIES):
            return [value.__qualname__, getattr(value, "__wrapped__", None)]
        case FunctionType():
            return _read_by(value)
        case ModuleType():
            file = getattr(value, "__file__", None)
            return _attributes(value) if file and not file.startswith(_LIBRARIES) else []
        case type():
            return [value.__name__, *value.__bases__, *_attributes(value)]
    return [type(value), *_attributes(value)]


def _attributes(value: Any) -> list[tuple[str, Any]]:
    """An object's own attributes, without those that only Python sets."""
    items = getattr(value, "__dict__", {}).items()
    return [(name, each) for name, each in items if callable(each) or not name.startswith("__")]


def _read_by(function: FunctionType) -> list[Any]:
    """A function's code, and the values that it reads but does not assign, such as a counter."""
    code = function.__code__
    instructions = list(_instructions(code))
    read = {each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_DEREF")}
    assigned = {each.argval for each in instructions if each.opname.startswith("STORE_")}
    scope = dict(function.__globals__)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            scope[name] = cell.cell_contents
    values = map(scope.get, sorted(read - assigned))
    return [code, function.__defaults__, function.__kwdefaults__, *values]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _instructions(each)
