"""Grids as tables of numbers: CSV and its relatives."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from cagpu.files import LineError
from cagpu.patterns import fields
from cagpu.patterns.pattern import Pattern

SUFFIXES = (".csv", ".tsv")
_ALL_STATES = "# states"
# So many numbers in a row count up by chance in one table of 81 at most.
_SURELY_LABELS = 4


def read(text: str, *, gaps: bool = False) -> np.ndarray:
    """Read a table of cells, below any titles and names. With `gaps`, a missing cell is NaN."""
    lines = [line for line in map(str.strip, text.split("\n")) if line]
    numbers = _plain_numbers([line for line in lines if not fields.SKIPPED.match(line)])
    if numbers is None:
        numbers = _any_numbers(fields.split(text), gaps)
    if _ALL_STATES not in lines and (doubt := _doubt(numbers, lines)):
        raise ValueError(f"{doubt}. If they are states, add the line '{_ALL_STATES}'")
    return numbers


def _plain_numbers(lines: list[str]) -> np.ndarray | None:
    """Most tables hold nothing but digits, and NumPy reads those before pandas is imported."""
    if lines and not "".join(lines).encode().translate(None, b"0123456789;\t|, "):
        delimiter = (fields.delimiter_of(lines) or " ").strip(" ") or None
        with suppress(ValueError, OverflowError):
            return np.loadtxt(lines, int, delimiter=delimiter, ndmin=2)
    return None


def _any_numbers(table: fields.Fields, gaps: bool) -> np.ndarray:
    filled = np.flatnonzero(~table.is_blank)
    if not table.is_number.any():
        raise ValueError("it holds no numbers")
    first = int(table.is_value.any(axis=1).argmax())
    # pandas heads its index with an empty field, and numbers columns that have no names.
    labels = ["", *map(str, range(table.widths[first] - 1))]
    if (
        len(labels) > 1
        and table.text[first, : len(labels)].tolist() == labels
        and first < filled[-1]
    ):
        first += 1
    rows = filled[filled >= first]
    if gaps:  # a row of empty fields is then a row of missing cells
        rows = rows[0] + np.flatnonzero(table.widths[rows[0] : rows[-1] + 1])
    columns = np.arange(np.flatnonzero(~table.is_empty[rows].all(axis=0))[-1] + 1)
    header = filled[filled < first][-1:]
    has_index = (len(header) and table.is_empty[header[0], 0]) or table.is_word[rows, 0].all()
    if has_index and len(columns) > 1:
        columns = columns[1:]
    numbers = table.numbers(rows, columns)
    if not gaps and np.isnan(numbers).any():
        row = rows[np.isnan(numbers).any(axis=1).argmax()]
        raise LineError(table.lines[row], "a cell is missing; fill it in")
    return numbers


def _doubt(numbers: np.ndarray, lines: Iterable[str]) -> str | None:
    """Why some of the numbers may not be states, if they may not."""
    if numbers.shape[1] == 1 and any(re.fullmatch(r"0\d+|[01]{2,}", line) for line in lines):
        return "each number could be a row of digits; put commas between cells"
    for name, table in (("row", numbers), ("column", numbers.T)):
        first, rest = table[0], table[1:]
        counts_up = first[0] in (0, 1) and (np.diff(first.astype(float)) == 1).all()
        if (
            counts_up
            and rest.size
            and (len(first) >= _SURELY_LABELS or first[-1] > rest.max() + 1.0)
        ):
            return f"its first {name} looks like labels (0, 1, 2, ...); leave out header and index"
    return None


def write(file: BinaryIO, pattern: Pattern) -> None:
    """Write the cells alone, with commas."""
    if _doubt(pattern.cells, map(str, pattern.cells[:, 0])):
        file.write(f"{_ALL_STATES}\n".encode())
    texts = np.array([b"%d," % state for state in range(int(pattern.cells.max()) + 1)])
    for row in pattern.cells:
        file.write(texts.take(row).tobytes().replace(b"\0", b"")[:-1] + b"\n")
