"""A digest of a function's code and of the plain values that it reads.

It only decides how many rows are run again. Equal digests prove nothing, since a function may
read a file or a model; nor do unequal ones, since other code may give the same results.
"""

import dis
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from cagpu.sweeps.identity import digest

# How many references are followed from a measure.
_DEPTH = 8
_LITERALS = (str, bytes, int, float, complex, slice, range, np.generic, type(None))


def outline_of(measures: list[Any]) -> str:
    """The digest of some measures. It changes when a user edits one, or a number in it."""
    return digest([_facts(each, None, _DEPTH) for each in measures])


def _facts(value: Any, home: str | None, depth: int) -> Any:
    """Describe a value in JSON. Functions are followed only within the module `home`."""
    inner = partial(_facts, home=home, depth=depth - 1)
    if isinstance(value, _LITERALS):
        return repr(value)
    if not depth or isinstance(value, ModuleType):
        return None
    match value:
        case tuple():
            return list(map(inner, value))
        case dict():
            return {str(key): repr(v) for key, v in value.items() if isinstance(v, _LITERALS)}
        case partial():
            return inner((value.func, value.args, value.keywords))
        case MethodType():
            return inner((value.__func__, value.__self__))
        case CodeType():
            return [value.co_code.hex(), value.co_names, inner(value.co_consts)]
        case FunctionType() if home in (None, value.__module__):
            return _facts(_read_by(value), value.__module__, depth)
        case type():
            return inner(dict(vars(value)))
    attributes = getattr(value, "__dict__", {})
    return inner((type(value).__call__, dict(attributes))) if attributes else None


def _read_by(function: FunctionType) -> tuple[Any, ...]:
    """A function's code, and the values that it reads but does not assign, such as a counter."""
    code = function.__code__
    instructions = list(_instructions(code))
    read = {each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_DEREF")}
    assigned = {each.argval for each in instructions if each.opname.startswith("STORE_")}
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    scope = function.__globals__ | {name: cell.cell_contents for name, cell in cells}
    values = map(scope.get, sorted(read - assigned))
    return code, function.__defaults__, function.__kwdefaults__, *values


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _instructions(each)
