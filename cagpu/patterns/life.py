"""Life 1.05, which has blocks of rows, and Life 1.06, which lists the live cells."""

import re

import numpy as np

from cagpu.files import Line
from cagpu.patterns import plaintext
from cagpu.patterns.contents import RawPattern, integers, tagged
from cagpu.patterns.pattern import from_points

_POSITION = re.compile(r"-?\d+\s+-?\d+")


def read_blocks(lines: list[Line]) -> RawPattern:
    """Read Life 1.05, in which a line "#P x y" begins a block and places its top left corner."""
    corners = [(0, 0)]
    blocks: list[list[Line]] = [[]]
    for line in lines:
        for position in tagged([line], "#P"):
            corners.append(_point(position) if position.text else (0, 0))
            blocks.append([])
        if line.text and not line.text.startswith("#"):
            blocks[-1].append(line)
    points = [
        np.argwhere(plaintext.block(rows)) + corner
        for corner, rows in zip(corners, blocks, strict=True)
    ]
    return _with_rule(np.concatenate(points), lines)


def read_points(lines: list[Line]) -> RawPattern:
    """Read Life 1.06, which has a line "x y" for each live cell."""
    uncommented = (line.with_text(line.text.partition("#")[0]) for line in lines)
    points = [_point(line) for line in uncommented if line.text]
    return _with_rule(np.array(points, np.int64).reshape(-1, 2), lines)


def _point(line: Line) -> tuple[int, int]:
    """Read "x y" as a row and a column."""
    x, y = integers(line, 2)
    return y, x


def _with_rule(points: np.ndarray, lines: list[Line]) -> RawPattern:
    """Join live cells `[cell, (row, column)]` to the rule. "#R" may give a position instead."""
    rules = [
        line for line in tagged(lines, "#R") if line.text and not _POSITION.fullmatch(line.text)
    ]
    cells, origin = from_points(points)
    return RawPattern(cells, rule=rules[0] if rules else None, origin=origin)
