"""Macrocell (.mc): a quadtree whose equal squares are written once.

Each line is a node, and nodes are numbered from 1. A leaf draws 8 x 8 cells of two states. Any
other node gives its level and its four quarters: the numbers of earlier nodes, with 0 for an empty
one, or at level 1 the states of four cells. The last node is the whole pattern.
"""

import re
from dataclasses import dataclass

import numpy as np

from cagpu.files import Line, LineError
from cagpu.patterns import plaintext
from cagpu.patterns.contents import RawPattern, integers, tagged
from cagpu.patterns.pattern import empty_cells
from cagpu.windows import corner_of, hull, live_window, shape_of, shifted
from cagpu_backends.dispatch import backend_of
from cagpu_backends.protocol import Window

# Squares up to this level are held as arrays. Higher levels paint faster, and take more memory.
_HELD_LEVEL = 5
_MOST_LEVEL = 1000
_LEAF = re.compile(r"([.*]{0,8}\$){0,7}[.*]{0,8}\$?")
_LEAF_SIDE = 8


@dataclass(frozen=True)
class _Square:
    """A square of side `2**level`: its cells, or else its quarters that have live cells."""

    level: int
    live: Window | None
    """The least window that holds its live cells."""
    cells: np.ndarray | None = None
    quarters: tuple[tuple[int, int, "_Square"], ...] = ()
    """Each with the row and column of its corner."""


def read(lines: list[Line]) -> RawPattern:
    """Read the nodes, then paint the live part of the last."""
    root = _root(lines)
    rules = tagged(lines, "#R")
    rule = rules[0] if rules else None
    generations = tagged(lines, "#G")
    generation = integers(generations[0], 1)[0] if generations else 0
    if root is None or root.live is None:
        return RawPattern(empty_cells((1, 1)), rule, generation=generation)
    top, left = corner_of(root.live)
    half = 2 ** (root.level - 1)
    origin = (top - half + 1, left - half)  # Golly puts the root's middle between rows 0 and 1
    return RawPattern(_paint(root, root.live), rule, origin, generation)


def _root(lines: list[Line]) -> _Square | None:
    """Read all nodes, and return the last. It must hold all the others."""
    squares: list[_Square] = []
    unused: set[int] = set()
    for line in lines:
        if not line.text or line.text.startswith(("#", "[")):
            continue
        if line.text[0] in ".*$":
            squares.append(_leaf(line))
        else:
            level, *children = integers(line, 5)
            squares.append(_node(line, level, children, squares))
            if level > 1:
                unused -= set(children)
        unused.add(len(squares))
    if len(unused) > 1 and not tagged(lines, "#FRAMES"):  # a timeline has a root for each frame
        raise ValueError(f"it was cut short: its last node does not hold node {min(unused)}")
    return squares[-1] if squares else None


def _paint(root: _Square, window: Window) -> np.ndarray:
    """The cells of a window that holds all live cells of the root."""
    cells = empty_cells(shape_of(window))
    top, left = corner_of(window)
    waiting = [(-top, -left, root)]
    while waiting:
        row, column, square = waiting.pop()
        for down, across, quarter in square.quarters:
            waiting.append((row + down, column + across, quarter))
        if square.cells is not None and square.live:
            cells[shifted(square.live, (row, column))] = square.cells[square.live]
    return cells


def _square_of(cells: np.ndarray) -> _Square:
    level = len(cells).bit_length() - 1
    return _Square(level, live_window(backend_of(), cells), cells)


def _leaf(line: Line) -> _Square:
    if not _LEAF.fullmatch(line.text):
        raise LineError(
            line, "a leaf is eight rows at most, of eight . or * at most, each ending in $"
        )
    rows = line.text.removesuffix("$").split("$")
    rows += [""] * (_LEAF_SIDE - len(rows))
    return _square_of(plaintext.block([line.with_text(row.ljust(_LEAF_SIDE, ".")) for row in rows]))


def _node(line: Line, level: int, children: list[int], squares: list[_Square]) -> _Square:
    """Join four children, in reading order. `squares` are the nodes before this one."""
    highest_child = 255 if level == 1 else len(squares)
    if not 1 <= level <= _MOST_LEVEL or min(children) < 0 or max(children) > highest_child:
        raise LineError(line, "its level, or one of its states or earlier nodes, is out of range")
    if level == 1:
        return _square_of(np.array(children, np.uint8).reshape(2, 2))
    if any(squares[child - 1].level != level - 1 for child in children if child):
        raise LineError(line, f"its quarters must have level {level - 1}")
    half = 2 ** (level - 1)
    corners = [(0, 0), (0, half), (half, 0), (half, half)]
    quarters = [
        (row, column, squares[child - 1])
        for (row, column), child in zip(corners, children, strict=True)
        if child and squares[child - 1].live
    ]
    if level <= _HELD_LEVEL:
        cells = np.zeros((2 * half, 2 * half), np.uint8)
        for row, column, quarter in quarters:
            cells[row : row + half, column : column + half] = np.asarray(quarter.cells)
        return _square_of(cells)
    live = hull(each.live and shifted(each.live, (row, column)) for row, column, each in quarters)
    return _Square(level, live, quarters=tuple(quarters))
