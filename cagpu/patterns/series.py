"""Series of numbers in tables, with a row for each step and perhaps names, dates and remarks."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cagpu.files import LineError, naming, read_text
from cagpu.patterns import fields
from cagpu.patterns.layout import Layout, layout_of, require_only_steps
from cagpu.patterns.times import Timeline, timeline_of

Label = str | int
"""A column's name or, where it has none, its number from 1."""


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """What a table's own text may leave open. None lets the text decide, or else is an error."""

    header: bool | None = None
    """Whether a doubtful row above the steps holds names."""
    decimal: str | None = None
    """The mark before a fraction: "." or ","."""
    keep_order: bool = False
    """Take the rows as they stand, whatever their dates say."""


class Series:
    """A table whose rows are steps. Titles above it, comments and blank lines are passed over.

    Attributes
    ----------
    labels : list of str or int
        The name of each column or, where it has none, its number from 1.
    has_names : bool
    channels : list of int
        The columns that hold numbers, apart from an index. They are counted from 0.
    timeline : Timeline
        When its steps are. If the newest comes first, the rows are read from the last.
    """

    def __init__(self, path: Path, dialect: Dialect) -> None:
        self.path = path
        with naming(path):
            table, layout = _split_and_lay_out(read_text(path), dialect)
            require_only_steps(table, layout)
            self.timeline = Timeline()
            if not dialect.keep_order:
                filled = layout.steps[~table.is_blank[layout.steps]]
                self.timeline = timeline_of(table, filled, layout.names, layout.date_column)
        self._table = table
        self._steps = layout.steps
        self.channels = layout.channels
        self.has_names = any(layout.names)
        self.labels: list[Label] = [name or number for number, name in enumerate(layout.names, 1)]

    def column_of(self, label: Label) -> int:
        """Find a column by name in any letter case, or else by number from 1."""
        if isinstance(label, str):
            names = [str(each).casefold() for each in self.labels]
            count = names.count(label.casefold())
            if count > 1:
                raise ValueError(
                    f"{self.path}: {count} columns are called {label!r}. Give a number."
                )
            if count == 1:
                return names.index(label.casefold())
        if str(label).isdecimal() and 1 <= int(label) <= len(self.labels):
            return int(label) - 1
        known = ", ".join(map(str, self.labels))
        raise ValueError(f"{self.path}: it has no column {label!r}; it has {known}.")

    def values(self, columns: Sequence[int], steps: int | None = None, *, gaps: bool) -> np.ndarray:
        """The numbers `[step, column]`, oldest first. With `gaps`, a missing one is NaN.

        An empty row at the end, or in a single column, may be a gap or just spacing. It is a gap
        only if that gives the table so many `steps`.
        """
        rows = self._rows_for(steps)
        advice = ". Mend it, or choose other columns"
        if not self.has_names and not self._table.is_number[rows[0], columns].all():
            advice = ". If the line holds names, pass header=True"
        with naming(self.path):
            values = self._table.numbers(rows, np.array(columns), advice)
            is_missing = ~np.isfinite(values)
            if not gaps and is_missing.any():
                row, column = np.argwhere(is_missing)[0]
                raise LineError(
                    self._table.lines[rows[row]],
                    f"column {self.labels[columns[column]]} has no finite number here, and only "
                    "targets may be missing. Fill it in, or remove the line",
                )
        return values[::-1] if self.timeline.is_newest_first else values

    @property
    def filled_steps(self) -> int:
        """The number of steps, if every empty row that may be spacing is."""
        return len(self._filled_rows())

    def _filled_rows(self) -> np.ndarray:
        table, rows = self._table, self._steps
        if table.delimiter is None:  # a line with "" is how pandas writes a gap, and stays
            return rows[table.widths[rows] > 0]
        last = np.flatnonzero(~table.is_blank[rows])[-1]
        return rows[: last + 1]

    def _rows_for(self, steps: int | None) -> np.ndarray:
        """The rows to read. Empty ones are among them only if that makes them so many `steps`."""
        rows, filled = self._steps, self._filled_rows()
        if steps and len(filled) < steps <= len(rows) and rows[steps - 1] >= filled[-1]:
            return rows[:steps]
        is_adjacent = np.diff(filled) == 1
        if self._table.delimiter is None and is_adjacent.any() and not is_adjacent.all():
            line = self._table.lines[filled[is_adjacent.argmin()] + 1]
            warnings.warn(
                f"{self.path}: line {line.number} is blank, and is passed over. If it stands for "
                "a step whose value is missing, fill that in.",
                stacklevel=3,
            )
        return filled


def _split_and_lay_out(text: str, dialect: Dialect) -> tuple[fields.Fields, Layout]:
    """Split a table into fields, but not at the commas of a single column such as 0,64."""
    table = fields.split(text, decimal=dialect.decimal)
    layout = layout_of(table, dialect.header)
    if dialect.decimal or not _could_be_one_column(table, layout.steps):
        return table, layout
    if layout.heading is not None:
        if table.widths[layout.heading] == 1:
            table = fields.split(text, single_column=True)
            return table, layout_of(table, dialect.header)
        # "Temperature, C" may be one name, unless the numbers too have a space after the comma.
        heading, last = table.lines[layout.heading], table.lines[layout.steps[-1]]
        if not re.fullmatch(r'[^"]*, [^"]*', heading.text) or ", " in last.text:
            return table, layout
    raise LineError(
        table.lines[layout.steps[0]],
        "this could be one number with a decimal comma, or two. Pass decimal=',' for one, or "
        "decimal='.' for two",
    )


def _could_be_one_column(table: fields.Fields, rows: np.ndarray) -> bool:
    """Whether each row is a whole number and digits after a comma, and these are not just bits."""
    if table.delimiter != "," or table.widths[rows].max() != 2:
        return False
    is_whole = table.matches(r"[-+]?\d+|")[rows, 0]
    is_fraction = table.matches(r"\d+(e[-+]?\d+)?|")[rows, 1]
    are_bits = table.matches("[01]|")[rows, :2].all()
    has_fractions = not table.is_empty[rows, 1].all()
    return bool((is_whole & is_fraction).all() and has_fractions and not are_bits)
