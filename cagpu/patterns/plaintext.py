"""Plaintext (.cells): rows of . and O, after comments that begin with !."""

import re
from typing import BinaryIO

import numpy as np

from cagpu.files import Line, LineError
from cagpu.patterns.contents import Contents
from cagpu.patterns.pattern import Pattern, empty_cells

ROW = re.compile(r"[.Oo*X]*")


def read(lines: list[Line]) -> Contents:
    """Read the rows. An empty line between them is a row."""
    rows = [line for line in lines if not line.text.startswith(("!", "#"))]
    filled = [i for i, row in enumerate(rows) if row.text]
    if not filled:
        raise ValueError("it has no cells; it may have been cut short")
    return Contents(block(rows[filled[0] : filled[-1] + 1]))


def block(rows: list[Line]) -> np.ndarray:
    """Read rows of dead and live cells, which may be short."""
    cells = empty_cells((len(rows), max((len(row.text) for row in rows), default=0)))
    for cell_row, row in zip(cells, rows, strict=True):
        if not ROW.fullmatch(row.text):
            raise LineError(row, "a row holds only . for dead cells, and O or * for live ones")
        cell_row[: len(row.text)] = np.frombuffer(row.text.encode(), np.uint8) != ord(".")
    return cells


def write(file: BinaryIO, pattern: Pattern) -> None:
    """Write the cells alone."""
    characters = np.pad(
        np.frombuffer(b".O", np.uint8)[pattern.cells], ((0, 0), (0, 1)), constant_values=ord("\n")
    )
    file.write(np.ascontiguousarray(characters).data)
