"""Macrocell (.mc): a quadtree whose equal squares are written once."""

import re
from dataclasses import dataclass

import numpy as np

from cagpu.files import Line, LineError
from cagpu.patterns import plaintext
from cagpu.patterns.contents import Contents, integers, tagged
from cagpu.patterns.pattern import empty_cells
from cagpu.windows import corner_of, hull, live_window, shape_of, shifted
from cagpu_backends.dispatch import backend_of
from cagpu_backends.protocol import Window

# Squares up to this level are held as arrays. Higher levels paint faster, and take more memory.
_HELD_LEVEL = 5
_MOST_LEVEL = 1000


@dataclass(frozen=True)
class _Square:
    """A square of side `2**level`: its cells, or else its quarters with their corners."""

    level: int
    live: Window | None
    """The least window that holds its live cells."""
    cells: np.ndarray | None = None
    quarters: tuple[tuple[int, int, "_Square"], ...] = ()


def read(lines: list[Line]) -> Contents:
    """Read the nodes, then paint the live part of the last."""
    squares: list[_Square] = []
    unused: set[int] = set()
    for line in lines:
        if line.text and not line.text.startswith(("#", "[")):
            squares.append(_leaf(line) if line.text[0] in ".*$" else _node(line, squares))
            if line.text[0].isdigit() and squares[-1].level > 1:
                unused -= set(integers(line, 5)[1:])
            unused.add(len(squares))
    if len(unused) > 1 and not tagged(lines, "#FRAMES"):  # a timeline has a root for each frame
        raise ValueError(f"it was cut short: its last node does not hold node {min(unused)}")
    rule = next(iter(tagged(lines, "#R")), None)
    generation = next((integers(line, 1)[0] for line in tagged(lines, "#G")), 0)
    if not squares or not (live := squares[-1].live):
        return Contents(empty_cells((1, 1)), rule, None, generation)
    (top, left), half = corner_of(live), 1 << squares[-1].level - 1
    cells = empty_cells(shape_of(live))
    waiting = [(-top, -left, squares[-1])]
    while waiting:
        row, column, square = waiting.pop()
        waiting += [
            (row + down, column + across, quarter) for down, across, quarter in square.quarters
        ]
        if square.cells is not None and square.live:
            cells[shifted(square.live, (row, column))] = square.cells[square.live]
    return Contents(cells, rule, (top - half + 1, left - half), generation)


def _held(cells: np.ndarray) -> _Square:
    live = live_window(backend_of(), cells)
    return _Square(len(cells).bit_length() - 1, live, cells)


def _leaf(line: Line) -> _Square:
    if not re.fullmatch(r"([.*]{0,8}\$){0,7}[.*]{0,8}\$?", line.text):
        raise LineError(
            line, "a leaf is eight rows at most, of eight . or * at most, each ending in $"
        )
    rows = line.text.removesuffix("$").split("$")
    return _held(
        plaintext.block([line._replace(text=row.ljust(8, ".")) for row in [*rows, *[""] * 7][:8]])
    )


def _node(line: Line, squares: list[_Square]) -> _Square:
    level, *children = integers(line, 5)
    if (
        not 1 <= level <= _MOST_LEVEL
        or min(children) < 0
        or max(children) > (255 if level == 1 else len(squares))
    ):
        raise LineError(line, "its level, or one of its states or earlier nodes, is out of range")
    if level == 1:
        return _held(np.array(children, np.uint8).reshape(2, 2))
    if any(squares[child - 1].level != level - 1 for child in children if child):
        raise LineError(line, f"its quarters must have level {level - 1}")
    half = 1 << level - 1
    quarters = [
        (i // 2 * half, i % 2 * half, squares[n - 1])
        for i, n in enumerate(children)
        if n and squares[n - 1].live
    ]
    if level <= _HELD_LEVEL:
        cells = np.zeros((2 * half, 2 * half), np.uint8)
        for row, column, quarter in quarters:
            cells[row : row + half, column : column + half] = np.asarray(quarter.cells)
        return _held(cells)
    live = hull(each.live and shifted(each.live, (row, column)) for row, column, each in quarters)
    return _Square(level, live, None, tuple(quarters))
