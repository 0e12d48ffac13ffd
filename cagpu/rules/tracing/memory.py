"""Notice a step that remembers something from one call to the next, which no rule could do."""

import dis
from collections import deque
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from cagpu.rules.tracing.recording import TraceError, line_of

MOST_ITEMS = 1000
"""Larger collections are data, which is not looked into."""
_MOST_DEPTH = 3
NO_MEMORY = (
    "A compiled step cannot remember anything. For the time, take a parameter `generation`. Keep "
    "whatever else a cell remembers in its state, as in state + 2 * age."
)


class Memory:
    """The variables outside a step that it can reach, and the code that may use them."""

    def __init__(self) -> None:
        self._watched: list[tuple[str, Callable[[], Any], Any]] = []
        self._codes: set[CodeType] = set()

    def watch(self, name: str, read: Callable[[], Any]) -> None:
        """Note what a variable holds now."""
        self._watched.append((name, read, _contents(read())))

    def add_code(self, code: CodeType) -> None:
        self._codes.update(codes_in(code))

    def require_none(self) -> None:
        """Refuse a variable that has changed, unless changing it is all that the step does with it.

        So a step may count its calls.
        """
        for name, read, before in self._watched:
            if not _is_same(before, _contents(read())):
                places = sorted(self._places_of(name), key=str)
                if len(places) != 1:
                    line = line_of(*places[-1][:2]) if places else "In the step"
                    raise TraceError(f"The step changes {name}. {NO_MEMORY}", line)

    def _places_of(self, name: str) -> set[tuple[Any, ...]]:
        """Where a name is mentioned. In `name += 1`, the load and the store have one place."""
        return {
            (code.co_filename, *each.positions)
            for code in self._codes
            for each in dis.get_instructions(code)
            if each.argval == name and each.positions and _uses_a_variable(each.opname)
        }


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the functions within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def _uses_a_variable(operation: str) -> bool:
    return operation.endswith(("_GLOBAL", "_DEREF", "_ATTR", "_METHOD"))


def _contents(value: Any, depth: int = _MOST_DEPTH) -> list[Any]:
    """A value, and what it holds if it is a collection."""
    is_collection = isinstance(value, list | tuple | dict | deque | set)
    if not is_collection or not depth or len(value) > MOST_ITEMS:
        return [value]
    items = value.values() if isinstance(value, dict) else value
    return [value, *(part for item in items for part in _contents(item, depth - 1))]


def _is_same(before: list[Any], after: list[Any]) -> bool:
    return len(before) == len(after) and all(a is b for a, b in zip(before, after, strict=True))
