"""Plaintext (.cells): rows of . and O, after comments that begin with !."""

import re
from typing import BinaryIO

import numpy as np

from cagpu.files import Line, LineError
from cagpu.patterns.contents import RawPattern
from cagpu.patterns.pattern import Pattern, empty_cells

_COMMENT_MARKS = ("!", "#")
_ROW = re.compile(r"[.Oo*X]*")
_HASHES_OR_COMMENT = re.compile(r"[.#]*|!.*")


def is_plaintext(body: list[str]) -> bool:
    """Tell plaintext from RLE, by the lines that are not blank and do not begin with #."""
    has_comment = body[0].startswith("!") and body != ["!"]  # a lone ! is an empty RLE
    is_drawn = all(map(_ROW.fullmatch, body[:2])) and not any("$" in line for line in body)
    return has_comment or is_drawn


def is_drawn_with_hashes(lines: list[Line]) -> bool:
    """Whether # stands for live cells, and so begins no comment."""
    is_drawing = all(_HASHES_OR_COMMENT.fullmatch(line.text) for line in lines)
    return is_drawing and any("." in line.text for line in lines)


def read_hashes(lines: list[Line]) -> RawPattern:
    """Read rows of . and #."""
    return read([line.with_text(line.text.replace("#", "O")) for line in lines])


def read(lines: list[Line]) -> RawPattern:
    """Read the rows. An empty line between them is a row."""
    rows = [line for line in lines if not line.text.startswith(_COMMENT_MARKS)]
    filled = [index for index, row in enumerate(rows) if row.text]
    if not filled:
        raise ValueError("it has no cells; it may have been cut short")
    return RawPattern(block(rows[filled[0] : filled[-1] + 1]))


def has_comments(lines: list[Line]) -> bool:
    """Whether `read` or `read_hashes` passes over any line."""
    marks = ("!",) if is_drawn_with_hashes(lines) else _COMMENT_MARKS
    return any(line.text.startswith(marks) for line in lines)


def block(rows: list[Line]) -> np.ndarray:
    """Read rows of dead and live cells, which may be short, as `[row, column]`."""
    width = max((len(row.text) for row in rows), default=0)
    cells = empty_cells((len(rows), width))
    for cell_row, row in zip(cells, rows, strict=True):
        if not _ROW.fullmatch(row.text):
            raise LineError(row, "a row holds only . for dead cells, and O or * for live ones")
        cell_row[: len(row.text)] = np.frombuffer(row.text.encode(), np.uint8) != ord(".")
    return cells


def write(file: BinaryIO, pattern: Pattern) -> None:
    """Write the cells alone, which are 0 or 1."""
    height, width = pattern.cells.shape
    lines = np.full((height, width + 1), ord("\n"), np.uint8)
    lines[:, :-1] = ord(".") + pattern.cells * (ord("O") - ord("."))
    file.write(lines.data)
