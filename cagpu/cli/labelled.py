"""Tables with a row for each sequence and perhaps its class, for `cagpu reservoir --classify`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cagpu.files import LineError, naming, read_text
from cagpu.patterns import fields
from cagpu.patterns.series import Dialect, Label

_CLASS_NAME = re.compile(r"label|class|target|category|y", re.IGNORECASE)
# Such numbers name a row or its source. As a step they could give the class away.
_IDENTIFIER_NAME = re.compile(r"(?i:(.*[-_. ])?id|index|unnamed: 0(\.\d+)?)|.*[a-z]I[dD]")


class SequenceTable:
    """A table whose rows are sequences. Short rows, and gaps at their ends, are shorter sequences.

    Attributes
    ----------
    labels : list of str or int
        The name of each column or, where it has none, its number from 1.
    has_names : bool
    """

    def __init__(self, path: Path, dialect: Dialect, *, expected_rows: int | None = None) -> None:
        """`expected_rows` settles whether a list of classes has a name on top."""
        self.path = path
        with naming(path):
            table = fields.split(read_text(path), decimal=dialect.decimal)
            width = table.text.shape[1]
            self._table = replace(table, widths=np.full_like(table.widths, width))
            rows = _without_titles(self._table, np.flatnonzero(~self._table.is_blank))
            if expected_rows is not None:
                self.has_names = len(rows) == expected_rows + 1 and dialect.header is not False
            elif dialect.header is None:
                self.has_names = _starts_with_names(self._table, rows)
            else:
                self.has_names = dialect.header
            self._rows = rows[1:] if self.has_names else rows
            if not len(self._rows):
                raise ValueError("it has no rows of numbers")
        names = table.text[rows[0]].tolist() if self.has_names else [""] * width
        self._identifiers = {i for i, name in enumerate(names) if _IDENTIFIER_NAME.fullmatch(name)}
        if self.has_names and fields.names_an_index(names[0]):
            self._identifiers.add(0)
        self.labels: list[Label] = [name or number for number, name in enumerate(names, 1)]

    def column_of(self, label: Label) -> int:
        """Find a column by name in any letter case, or else by number from 1."""
        names = [each.casefold() if isinstance(each, str) else None for each in self.labels]
        if isinstance(label, str) and label.casefold() in names:
            return names.index(label.casefold())
        if str(label).isdecimal() and 1 <= int(label) <= len(self.labels):
            return int(label) - 1
        raise ValueError(f"{self.path}: it has no column {label!r}; it has {span_of(self.labels)}.")

    def columns_of(self, chosen: Sequence[Label]) -> list[int]:
        """Find columns, of which FIRST:LAST is a range with both ends. Either may be left out."""
        columns: list[int] = []
        for label in chosen:
            first, is_range, last = str(label).partition(":")
            if not is_range or label in self.labels:
                columns.append(self.column_of(label))
                continue
            start = self.column_of(first) if first else 0
            stop = self.column_of(last) + 1 if last else len(self.labels)
            if start >= stop:
                raise ValueError(f"{self.path}: column {first!r} comes after column {last!r}.")
            columns += range(start, stop)
        return columns

    def number_columns(self) -> list[int]:
        """The columns that hold a number or nothing at all, apart from indices and identifiers."""
        has_number = self._table.is_number[self._rows].any(axis=0)
        is_empty = self._table.is_gap[self._rows].all(axis=0)
        columns = np.flatnonzero(has_number | is_empty).tolist()
        return [column for column in columns if column not in self._identifiers]

    def evident_class_column(self) -> int:
        """The only column with a name such as "label", or the only one of text, or the only one."""
        named = [i for i, label in enumerate(self.labels) if _CLASS_NAME.fullmatch(str(label))]
        everything = range(len(self.labels))
        others = sorted(set(everything) - self._identifiers)
        of_text = set(others) - set(self.number_columns())
        of_repeated_text = [column for column in of_text if self._repeats(column)]
        for candidates in (named, of_repeated_text, others, everything):
            if len(candidates) == 1:
                return candidates[0]
        raise ValueError(
            f"{self.path}: say which column holds the classes, such as --targets 1 for the first."
        )

    def classes(self, column: int, *, as_text: bool) -> np.ndarray:
        """The class of each row: whole numbers if all are numbers, unless `as_text`."""
        table, rows = self._table, self._rows
        are_numbers = (table.is_number | table.is_gap)[rows, column].all()
        is_missing = (table.is_gap if are_numbers else table.is_empty)[rows, column]
        self._refuse(is_missing, f"column {self.labels[column]} has no class here")
        if as_text or not are_numbers:
            return table.text[rows, column].astype(str)
        numbers = table.numbers(rows, np.array([column]))[:, 0]
        is_whole = (np.abs(numbers) < 2**53) & (numbers == np.round(numbers))
        self._refuse(
            ~is_whole,
            f"column {self.labels[column]} holds no class, which is text or a whole number. "
            "Choose another with --targets",
        )
        return numbers.astype(int)

    def sequences(self, columns: list[int]) -> np.ndarray:
        """The numbers of some columns as `[sequence, time, 1]`, with NaN after a sequence ends."""
        if not columns:
            raise ValueError(f"{self.path}: it has no column of numbers besides the classes.")
        with naming(self.path):
            advice = ". Mend it, or choose other --columns"
            values = self._table.numbers(self._rows, np.array(columns), advice)
        is_gap = np.isnan(values)
        has_hole = is_gap[:, 0] | (is_gap[:, :-1] & ~is_gap[:, 1:]).any(axis=1)
        self._refuse(
            has_hole | np.isinf(values).any(axis=1),
            "a step has no finite number, and only the end of a row may be empty. Fill it in",
        )
        return values[..., None]

    def _repeats(self, column: int) -> bool:
        """Whether two rows have the same field. Classes do, unlike dates or the names of files."""
        return len(set(self._table.text[self._rows, column])) < len(self._rows)

    def _refuse(self, is_wrong: np.ndarray, cause: str) -> None:
        """Name the line of the first sequence that is wrong, if any is."""
        if is_wrong.any():
            with naming(self.path):
                raise LineError(self._table.lines[self._rows[is_wrong.argmax()]], cause)


def span_of(labels: Sequence[Label]) -> str:
    """Some columns in few words."""
    if len(labels) <= 4:
        return ", ".join(map(str, labels))
    return f"{labels[0]}, {labels[1]} ... {labels[-1]}"


def _without_titles(table: fields.Fields, rows: np.ndarray) -> np.ndarray:
    """Drop the first of some rows while each is a lone text above a wider table, and no class."""
    is_filled = ~table.is_empty[rows]
    is_wide = is_filled[:, 1:].any(axis=1)
    first = 0
    while first < is_wide.argmax():
        text = table.text[rows[first], 0]
        is_class = _CLASS_NAME.fullmatch(text) or text in table.text[rows[first + 1 :], 0]
        if is_class or table.is_number[rows[first], 0]:
            break
        first += 1
    return rows[first:]


def _is_axis(table: fields.Fields, rows: np.ndarray) -> bool:
    """Whether the first of some rows could number the steps, or give their times or wavelengths.

    Its first and last numbers are passed over, since either may stand above the classes.
    """
    columns = np.flatnonzero(table.is_number[rows[0]])[1:-1]
    if len(columns) > 1 and fields.counts_up(table.text[rows[0], columns].tolist()):
        return True
    if len(columns) < 6 or not table.is_number[np.ix_(rows[:2], columns)].all():
        return False
    strides = np.diff(np.nan_to_num(table.numbers(rows[:2], columns), posinf=0, neginf=0))
    is_even = np.ptp(strides, axis=1) < 0.02 * np.abs(strides[:, 0])
    return is_even.tolist() == [True, False]


def _starts_with_names(table: fields.Fields, rows: np.ndarray) -> bool:
    """Whether the first of some rows holds names. If they are numbers, that may be in doubt."""
    if not len(rows):
        return False
    first, others = rows[0], rows[1:]
    is_word = ~(table.is_number | table.is_gap)[first]
    words = table.text[first, is_word].tolist()
    stands_over_numbers = is_word & table.is_number[others].any(axis=0)
    recurs = (table.text[others] == table.text[first]).any(axis=0)
    if (stands_over_numbers & ~recurs).any() or any(map(_CLASS_NAME.fullmatch, words)):
        return not (is_word & recurs).any()

    is_axis = _is_axis(table, rows)
    # A word that stands alone above classes is their name, or else a class with one sequence.
    columns_of_classes = (
        table.text[others, column] for column in np.flatnonzero(is_word & ~recurs)
    )
    heads_classes = any(0 < 2 * len(set(each)) <= len(each) for each in columns_of_classes)
    if is_axis and heads_classes:
        return True
    if is_axis or heads_classes:
        raise LineError(
            table.lines[first],
            "this could name the columns, or be the first sequence. Pass header=True or "
            "header=False",
        )
    return False
