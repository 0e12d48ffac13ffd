"""Series of numbers in tables, with a row for each step and perhaps names, dates and remarks."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cagpu.files import LineError, naming, read_text
from cagpu.patterns import fields
from cagpu.patterns.headings import parts_of

_TOTALS = ("total", "totals", "grand total", "sum", "average", "mean")


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """What a table's own text may leave open. None lets the text decide, or else is an error."""

    header: bool | None = None
    """Whether the first row holds the names of the columns."""
    decimal: str | None = None
    """The mark before a fraction: "." or ","."""
    keep_order: bool = False
    """Take the rows as they stand, whatever their dates say."""


class Series:
    """A table whose rows are steps. Titles above it, comments and blank lines are passed over.

    Attributes
    ----------
    names : list of str
        The name of each column or, where it has none, its number from 1.
    has_names : bool
    channels : list of int
        The columns that hold numbers, apart from an index.
    is_newest_first : bool
        Whether its dates fall, so that its rows are read from the last.
    """

    def __init__(self, path: Path, dialect: Dialect) -> None:
        self.path = path
        with naming(path):
            text = read_text(path)
            self._table = fields.split(text, decimal=dialect.decimal)
            self._parts = parts_of(self._table, dialect.header)
            if not dialect.decimal and self._is_split_at_decimal_commas():
                self._table = fields.split(text, single_column=True)
                self._parts = parts_of(self._table, dialect.header)
            self._require_sound_rows()
            self.is_newest_first = not dialect.keep_order and self._runs_backwards()
        self.has_names, self.channels = self._parts.has_names, self._parts.channels
        width = self._table.text.shape[1]
        names = self._table.text[self._parts.heading] if self.has_names else [""] * width
        self.names = [name or str(number) for number, name in enumerate(names, 1)]

    def columns_named(self, names: Sequence[str]) -> list[int]:
        """Find columns by name in any letter case, or by number from 1."""
        known, found = [name.casefold() for name in self.names], []
        for name in names:
            if (count := known.count(name.casefold())) > 1:
                raise ValueError(
                    f"{self.path}: {count} columns are called {name!r}. Give a number."
                )
            if count:
                found.append(known.index(name.casefold()))
            elif name.isdecimal() and 1 <= int(name) <= len(known):
                found.append(int(name) - 1)
            else:
                raise ValueError(
                    f"{self.path}: it has no column {name!r}; it has {', '.join(self.names)}."
                )
        return found

    def values(self, columns: Sequence[int], steps: int | None = None, *, gaps: bool) -> np.ndarray:
        """The numbers `[step, column]`, oldest first. With `gaps`, a missing one is NaN.

        An empty row at the end, or in a single column, may be a gap or just spacing. It is a gap
        only if that gives the table so many `steps`.
        """
        rows = self._rows_for(steps)
        with naming(self.path):
            advice = "" if self.has_names else ". If the line holds names, pass header=True"
            values = self._table.numbers(rows, np.array(columns), advice)
            if not gaps and not (is_finite := np.isfinite(values)).all():
                row, column = np.argwhere(~is_finite)[0]
                raise LineError(
                    self._table.lines[rows[row]],
                    f"column {self.names[columns[column]]} has no finite number here, and only "
                    "targets may be missing. Fill it in, or remove the line",
                )
        return values[::-1] if self.is_newest_first else values

    @property
    def filled_steps(self) -> int:
        """The number of steps if every empty row that may be spacing is."""
        return len(self._filled_rows())

    def _filled_rows(self) -> np.ndarray:
        table, rows = self._table, self._parts.steps
        if table.delimiter is None:  # a line with "" is how pandas writes a gap, and stays
            return rows[table.widths[rows] > 0]
        return rows[: np.flatnonzero(~table.is_blank[rows])[-1] + 1]

    def _rows_for(self, steps: int | None) -> np.ndarray:
        rows, filled = self._parts.steps, self._filled_rows()
        if steps and len(filled) < steps <= len(rows) and rows[steps - 1] >= filled[-1]:
            return rows[:steps]
        is_next = np.diff(filled) == 1
        if self._table.delimiter is None and is_next.any() and not is_next.all():
            line = self._table.lines[filled[is_next.argmin()] + 1]
            warnings.warn(
                f"{self.path}: line {line.number} is blank, and is passed over. If it stands for "
                "a step whose value is missing, fill that in.",
                stacklevel=3,
            )
        return filled

    def _is_split_at_decimal_commas(self) -> bool:
        """Whether lines such as 0,64 are one number each."""
        table, rows, heading = self._table, self._parts.steps, self._parts.heading
        if table.delimiter != "," or table.widths[rows].max() != 2 or self._parts.has_names:
            return False
        is_whole, is_fraction = table.matches(r"[-+]?\d+|"), table.matches(r"\d+(e[-+]?\d+)?|")
        are_bits = table.matches("[01]|")[rows, :2].all()
        if are_bits or not (is_whole[rows, 0] & is_fraction[rows, 1]).all():
            return False
        if table.is_empty[rows, 1].all():
            return False
        if heading is not None:
            return table.widths[heading] == 1
        raise LineError(
            table.lines[rows[0]],
            "this could be one number with a decimal comma, or two. Pass decimal=',' for one, or "
            "decimal='.' for two",
        )

    def _require_sound_rows(self) -> None:
        table, rows, heading = self._table, self._parts.steps, self._parts.heading
        last = rows[~table.is_blank[rows]][-1]
        if any(text.lower().rstrip(":") in _TOTALS for text in table.text[last]):
            raise LineError(table.lines[last], "a row of totals is no step; remove it")
        if heading is None or table.widths[heading] == 1:
            return
        is_wider = ~table.is_empty[rows, table.widths[heading] :].all(axis=1)
        if is_wider.any():
            raise LineError(
                table.lines[rows[is_wider.argmax()]],
                f"it has more fields than the {table.widths[heading]} names. If its numbers have "
                "decimal commas, put semicolons between the fields",
            )

    def _runs_backwards(self) -> bool:
        """Check the dates, if there are any, and say whether the newest comes first."""
        table, rows, column = self._table, self._parts.steps, self._parts.dates
        if column is None:
            return False
        rows = rows[~table.is_empty[rows, column]]
        readings = _readings_of(table.text[rows, column])
        whole = [dates for dates in readings if not dates.hasnans]
        if any(dates.is_monotonic_increasing for dates in whole):
            return False
        if any(dates.is_monotonic_decreasing for dates in whole):
            return True
        if not whole:
            row = min(readings, key=lambda dates: dates.isna().sum()).isna().argmax()
            cause = "its date cannot be read. If the line holds names, pass header=True. Otherwise"
        else:
            row = max(int(np.argmax(dates[1:] < dates[:-1])) + 1 for dates in whole)
            cause = "its date is out of order. Sort the rows, or"
        raise LineError(
            table.lines[rows[row]], f"{cause} pass keep_order=True to take the rows as they stand"
        )


def _readings_of(texts: np.ndarray) -> list[Any]:
    """The dates with the month first and with the day first; NaT where they cannot be read so."""
    import pandas as pd

    def read(**options: Any) -> list[Any]:
        return [
            pd.to_datetime(texts, errors="coerce", utc=True, dayfirst=dayfirst, **options)
            for dayfirst in (False, True)
        ]

    with warnings.catch_warnings(action="ignore", category=UserWarning):
        readings = read()
        # Dates that differ in form are read one by one, which is slow.
        return read(format="mixed") if all(dates.hasnans for dates in readings) else readings
