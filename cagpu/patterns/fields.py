"""The fields of a table in text: CSV and its relatives, as spreadsheets and programs save them."""

import csv
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from cagpu.files import Line, LineError

DELIMITERS = ";\t|,"
# A spreadsheet's error, such as #N/A or #DIV/0!, is a field and no comment.
_ERROR = r"N/?[AVD]\b|[A-Z][^\s,;a-z]*[!?]"
SKIPPED = re.compile(rf' *"?(#(?!{_ERROR})|sep=|```)')
_COMMENT = re.compile(rf' +#(?!{_ERROR})[^,;\t|"]*$')
_GAP = r"|#?n/?a|[-+]?nan|null|none|<na>"
_NUMBER = r"[-+]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)(e[-+]?\d+)?|[-+]?inf(inity)?"
# What its writer meant as a number, or in place of one: 12%, $5, (3), #DIV/0!, or a dash.
_ALMOST = r"[$€£(]?[-+]?\d+([.,]\d{3})*([.,]\d+)? ?[-%€$°a-z)]{0,3}|#\S+|[-?.*_]+|missing|error"
_WITH_COMMA = "[-+\u2212]?[\\d.\u00a0\u202f]+,[\\d,.]+(e[-+]?\\d+)?"
_THOUSANDS = r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?"


@dataclass(frozen=True)
class Fields:
    """A table of text. Its arrays are indexed by `[row, column]`."""

    text: np.ndarray
    """The fields without the space around them. A short row is filled up with ""."""
    widths: np.ndarray
    """The number of fields in each row: 0 for a blank line."""
    lines: list[Line]
    """The line on which each row ends."""
    delimiter: str | None
    """None if there is a single column."""
    decimal: str
    """The mark before a fraction: a point or a comma."""

    @cached_property
    def is_empty(self) -> np.ndarray:
        return self.text == ""

    @cached_property
    def is_blank(self) -> np.ndarray:
        """For each row, whether all its fields are empty."""
        return np.asarray(self.is_empty.all(axis=1))

    @cached_property
    def is_gap(self) -> np.ndarray:
        """Empty, or a word for a missing value."""
        return self.matches(_GAP)

    @cached_property
    def is_number(self) -> np.ndarray:
        return self.matches(_NUMBER)

    @cached_property
    def is_word(self) -> np.ndarray:
        """Text that was not meant as a number: a name, a remark or a date."""
        return ~(self.is_gap | self.is_number | self.matches(_ALMOST))

    @cached_property
    def is_value(self) -> np.ndarray:
        """A number, or something written in place of one."""
        return ~(self.is_word | self.is_empty)

    def matches(self, pattern: str) -> np.ndarray:
        """Where a regular expression matches the whole field, in any letter case."""
        found = self._flat.str.fullmatch(f"(?:{pattern})", case=False)
        return found.to_numpy(bool).reshape(self.text.shape)

    def numbers(self, rows: np.ndarray, columns: np.ndarray, advice: str = "") -> np.ndarray:
        """The numbers in some rows and columns, with NaN for gaps. Anything else is an error."""
        part = np.ix_(rows, columns)
        is_short = (self.widths[rows] <= columns.max()) & ~self.is_blank[rows]
        if is_short.any():
            row = rows[is_short.argmax()]
            cause = f"it has {self.widths[row]} field(s), but other rows have {columns.max() + 1}"
            raise LineError(self.lines[row], cause)
        if (is_wrong := ~(self.is_number | self.is_gap)[part]).any():
            row, column = np.argwhere(is_wrong)[0]
            field = self.text[rows[row], columns[column]]
            raise LineError(self.lines[rows[row]], f"{field!r:.40} is no number{advice}")
        places = np.add.outer(rows * self.text.shape[1], columns)[self.is_number[part]]
        digits = self._flat.iloc[places].str.replace(",", "", regex=False)
        values = np.full((len(rows), len(columns)), np.nan)
        values[self.is_number[part]] = digits.to_numpy(object).astype(float)
        return values

    @cached_property
    def _flat(self) -> Any:
        """All fields in a pandas Series, with numbers spelled as in English."""
        flat = _series(self.text.ravel())
        swaps = {"\u2212": "-", "\u00a0": "", "\u202f": ""}
        if self.decimal == ",":
            swaps |= {",": "\0", ".": ",", "\0": "."}
        for old, new in swaps.items():
            flat = flat.str.replace(old, new, regex=False)
        return flat


def split(text: str, *, decimal: str | None = None, single_column: bool = False) -> Fields:
    """Split text from `read_text`, leaving out comments. By default the fields show `decimal`."""
    lines = [
        Line(number, _COMMENT.sub("", line) if "#" in line else line)
        for number, line in enumerate(text.removesuffix("\n").split("\n"), 1)
        if not SKIPPED.match(line)
    ]
    texts = [line.text.strip(" ") if line.text.strip() else "" for line in lines]
    if not any(texts):
        raise ValueError("it holds no numbers")
    delimiter = None if single_column else delimiter_of(texts, decimal)
    if delimiter != "\t":
        texts = [each.strip() for each in texts]
    reader = csv.reader(texts, delimiter=delimiter or "\x1f", skipinitialspace=True)
    try:
        rows, ends = zip(*((row, lines[reader.line_num - 1]) for row in reader), strict=True)
    except csv.Error as error:
        raise LineError(lines[reader.line_num - 1], str(error)) from None
    widths = np.array(list(map(len, rows)))
    if len(rows) * widths.max() > 20 * widths.sum() + 10**6:
        raise LineError(ends[widths.argmax()], "it has far more fields than the other rows")
    padded = np.full((len(rows), widths.max()), "", object)
    padded[np.arange(widths.max()) < widths[:, None]] = list(chain.from_iterable(rows))
    flat = _series(padded.ravel()).str.strip()
    fields = flat.to_numpy(object).reshape(len(rows), -1)
    return Fields(fields, widths, list(ends), delimiter, decimal or _decimal_of(flat, delimiter))


def delimiter_of(lines: list[str], decimal: str | None = None) -> str | None:
    """What stands between the fields in most of the last lines; None if nothing does."""
    filled = [line for line in lines if line]
    # The first lines may be titles, unless there are too few lines for that.
    sample = filled[len(filled) // 2 :][-20:] if len(filled) > 2 else filled
    is_quoted = any('"' in line for line in sample)
    sample = [re.sub(r'"[^"]*"', "x", line.strip()) for line in sample]
    for each in (*DELIMITERS, " "):
        is_common = 2 * sum(each in line for line in sample) >= len(sample)
        if is_common and (each != decimal or is_quoted):
            return each
    return None


def _decimal_of(flat: Any, delimiter: str | None) -> str:
    commas = flat[flat.str.fullmatch(_WITH_COMMA, case=False)]
    if commas.empty:
        return "."
    if not commas.str.fullmatch(_THOUSANDS).all():
        return ","
    if flat.str.fullmatch(r"[-+]?[\d,]+\.\d+|.*\d,\d{3},\d{3}").any():
        return "."
    if delimiter == ";":
        return ","
    raise ValueError(
        f"the comma in {commas.iloc[0]} could mark a fraction or thousands. Say which mark comes "
        "before a fraction: decimal=',' or decimal='.'"
    )


def _series(values: np.ndarray) -> Any:
    import pandas as pd

    return pd.Series(values, dtype="string[pyarrow]")
