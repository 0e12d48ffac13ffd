"""Grids as tables of numbers: CSV and its relatives."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from cagpu.files import LineError, numbered_lines
from cagpu.patterns import fields
from cagpu.patterns.pattern import Pattern

SUFFIXES = (".csv", ".tsv")
_ALL_STATES = "# states"
# So many numbers in a row count up by chance in one table of 81 at most.
_SURELY_LABELS = 4
_COORDINATES = ({"x", "y"}, {"row", "col"}, {"row", "column"})


def read(text: str, *, gaps: bool = False) -> np.ndarray:
    """Read cells `[row, column]`, below any titles and names. With `gaps`, missing ones are NaN."""
    lines = fields.table_lines(text)
    lines = lines.take(np.flatnonzero(list(map(len, lines.texts))))
    numbers = _plain_numbers(lines)
    if numbers is None:
        table = fields.split(text)
        rows, columns = _rows_and_columns(table)
        numbers = table.numbers(rows, columns)
        lines = table.lines.take(rows)
        is_incomplete = np.isnan(numbers).any(axis=1)
        if not gaps and is_incomplete.any():
            raise LineError(lines[is_incomplete.argmax()], "a cell is missing; fill it in")
    _require_one_grid(lines)
    doubt = _doubt(numbers, map(str.strip, lines.texts))
    if doubt and _ALL_STATES not in map(str.strip, text.split("\n")):
        raise ValueError(f"{doubt}. If they are states, add the line '{_ALL_STATES}'")
    return numbers


def has_comments(text: str) -> bool:
    """Whether `read` passes over any words: comments, titles, names or labels."""
    written = [line.text for line in numbered_lines(text) if line.text not in ("", _ALL_STATES)]
    if _has_only_digits(written):
        return False
    table = fields.split(text)
    rows, columns = _rows_and_columns(table)
    has_other_fields = np.count_nonzero(~table.is_empty) > len(rows) * len(columns)
    uncommented = [line.strip() for line in table.lines.texts if line.strip()]
    return bool(has_other_fields) or uncommented != written


def _has_only_digits(texts: list[str]) -> bool:
    """Whether lines hold nothing but digits and delimiters."""
    return not "".join(texts).encode().translate(None, b"0123456789;\t|, ")


def _plain_numbers(lines: fields.Lines) -> np.ndarray | None:
    """Most tables hold nothing but digits, and NumPy reads those without a string for each."""
    texts = [line.strip() for line in lines.texts]
    if texts and all(texts) and _has_only_digits(texts):
        delimiter = fields.delimiter_of(texts)
        with suppress(ValueError, OverflowError):
            return np.loadtxt(
                texts, int, delimiter=None if delimiter == " " else delimiter, ndmin=2
            )
    return None


def _rows_and_columns(table: fields.Fields) -> tuple[np.ndarray, np.ndarray]:
    """Where the cells are: below the names, beside an index, and inside any empty margins."""
    if not table.is_number.any():
        raise ValueError("it holds no numbers")
    first = int(table.holds_values.argmax())
    if table.is_numbered_header(first):
        first += 1
    filled = np.flatnonzero(~table.is_blank)
    above, below = filled[filled < first], filled[filled >= first]
    rows = np.arange(below[0], below[-1] + 1)
    rows = rows[table.widths[rows] > 0]  # a row of empty fields is a row of missing cells
    width = np.flatnonzero(~table.is_empty[rows].all(axis=0))[-1] + 1

    names = [name.lower() for name in table.text[above[-1], :width]] if len(above) else []
    if len(names) <= 3 and set(names[:2]) in _COORDINATES:
        raise LineError(
            table.lines[above[-1]],
            "it lists the positions of cells. Give a grid of states, or a Life 1.06 file",
        )
    is_named_index = bool(names) and fields.names_an_index(names[0])
    is_value = table.is_amount | table.is_gap | table.is_failure
    has_index = width > 1 and (is_named_index or not is_value[rows, 0].any())
    return rows, np.arange(1 if has_index else 0, width)


def _require_one_grid(lines: fields.Lines) -> None:
    """Refuse rows that blank lines or comments divide into blocks of one height, like frames."""
    starts = np.flatnonzero(np.diff(lines.numbers) > 1) + 1
    if not len(starts):
        return
    heights = np.diff([0, *starts, len(lines.numbers)])
    if heights[0] > 1 and (heights[:-1] == heights[0]).all():
        is_cut_short = len(heights) > 2 and heights[-1] < heights[0]
        if heights[-1] == heights[0] or is_cut_short:
            raise LineError(
                lines[starts[0]],
                f"another block of {heights[0]} rows begins here, like a second frame. Give each "
                "frame a file of its own or, for one grid, remove the lines between its rows",
            )


def _doubt(numbers: np.ndarray, lines: Iterable[str]) -> str | None:
    """Why some of the numbers may not be states, if they may not."""
    if numbers.shape[1] == 1 and any(re.fullmatch(r"0\d+|[01]{2,}", line) for line in lines):
        return "each number could be a row of digits; put commas between cells"
    for name, table in (("row", numbers), ("column", numbers.T)):
        if len(table) > 1 and _look_like_labels(table[0].astype(float), table[1:]):
            return f"its first {name} looks like labels (0, 1, 2, ...); leave out header and index"
    return None


def _look_like_labels(first: np.ndarray, others: np.ndarray) -> bool:
    """Whether numbers count from 0 or 1, or go in even steps beyond all the `others`."""
    steps = set((first[1:] - first[:-1]).tolist())
    if len(steps) > 1 or 0 in steps:
        return False
    counts = first[0] in (0, 1) and steps <= {1}
    if counts and len(first) >= _SURELY_LABELS:
        return True
    excess = first.max() - np.fmax.reduce(others, axis=None)
    if len(first) < 3:
        return bool(counts and excess > 1)
    return bool(excess > (0 if counts else 1))


def write(file: BinaryIO, pattern: Pattern) -> None:
    """Write the cells alone, with commas."""
    if _doubt(pattern.cells, map(str, pattern.cells[:, 0])):
        file.write(f"{_ALL_STATES}\n".encode())
    # NumPy pads the shorter texts with zero bytes.
    texts = np.array([b"%d," % state for state in range(int(pattern.cells.max()) + 1)])
    for row in pattern.cells:
        line = texts.take(row).tobytes().replace(b"\0", b"")
        file.write(line.removesuffix(b",") + b"\n")
