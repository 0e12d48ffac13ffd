"""The fields of a table in text: CSV and its relatives, as spreadsheets and programs save them."""

import csv
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from cagpu.files import Line, LineError

_DELIMITERS = ";\t|,"
_NO_DELIMITER = "\x1f"  # for the csv module, which needs one even for a single column

# Lines. A spreadsheet writes ####, #N/A or #DIV/0! in place of a value, and # may head an index.
_HASH_VALUE = re.compile(
    r'"?#(#{2,}(?=\s*$| +[-+]?\d)|#*(?="? *[,;\t|])|N/?[AVD]\b|(?i:error)\b|[A-Z][^\s,;]*[!?])'
)
_HASH_WORD = re.compile(r'"?#[^\W\d]\w*"? *([,;\t|]|$)')
_COMMENT = re.compile(r'"?(#|sep=|```)')
_TRAILING_COMMENT = re.compile(r' +#(?!\S*$)[^,;\t|"]*$| +#[a-z]*$')

# Fields, in any letter case.
_GAP = r"|#?n/?a|[-+]?nan|null|none|<na>"
_NUMBER = r"[-+]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)(e[-+]?\d+)?|[-+]?inf(inity)?"
_AMOUNT = (
    "[-+(<>=~$€£¥≤≥ ]*[.,]?\\d([\\d.,'\u2019 ]*\\d)?"  # signs, then digits in groups
    " ?([de][-+]?\\d+)?"  # an exponent
    "[-%$€£°*)]* ?([a-zµ]{1,4}(/[a-z]{1,4})?)?"  # a unit
)
_FAILURE = "#\\S+|[-\u2013\u2014?.*_]+|err(or)?|missing|no data|offline|invalid"
_INDEX_NAME = r"|#|unnamed: 0|index|row"
_EITHER_NUMBER = re.compile(rf"[-+]?[.,]?\d([\d.,]*\d)?(e[-+]?\d+)?{_GAP}", re.IGNORECASE)


@dataclass(frozen=True)
class Fields:
    """A table of text. Its arrays are indexed by `[row, column]`, unless they say otherwise."""

    text: np.ndarray
    """The fields without the space around them. A short row is filled up with ""."""
    widths: np.ndarray
    """`[row]`: the number of fields, which is 0 for a blank line."""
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
        """`[row]`: whether all its fields are empty."""
        return np.asarray(self.is_empty.all(axis=1))

    @cached_property
    def is_gap(self) -> np.ndarray:
        """Empty, or a word for a missing value, such as n/a."""
        return self.matches(_GAP)

    @cached_property
    def is_number(self) -> np.ndarray:
        return self._where(self._in_english, _NUMBER)

    @cached_property
    def is_amount(self) -> np.ndarray:
        """A number, or one in a form that is not read: 12%, -$5, <0.1, 1'200 or 3 km/h."""
        return self.is_number | self._where(self._in_english, _AMOUNT)

    @cached_property
    def is_failure(self) -> np.ndarray:
        """What stands where a value went wrong, such as #DIV/0!, ERR or a dash."""
        return self.matches(_FAILURE) & ~self.is_gap

    @cached_property
    def holds_values(self) -> np.ndarray:
        """`[row]`: whether it has an amount, or nothing but gaps and failures. Names do not."""
        has_no_words = (self.is_gap | self.is_failure).all(axis=1)
        return np.asarray(self.is_amount.any(axis=1) | (has_no_words & ~self.is_blank))

    def matches(self, pattern: str) -> np.ndarray:
        """Where a regular expression matches the whole field, in any letter case."""
        return self._where(self._flat, pattern)

    def is_numbered_header(self, row: int) -> bool:
        """Whether a row numbers the columns beside an index, as pandas's `,0,1,2` does."""
        corner, *labels = self.text[row, : self.widths[row]]
        index = self.text[row + 1 :, 0][~self.is_blank[row + 1 :]]
        if not (names_an_index(corner) and len(index) and counts_up(labels)):
            return False
        return labels[0] == "0" or (len(labels) > 1 and counts_up(index.tolist()))

    def numbers(self, rows: np.ndarray, columns: np.ndarray, advice: str = "") -> np.ndarray:
        """The numbers `[row, column]` of a part of the table, with NaN for gaps.

        Any other field is an error, which ends with the `advice`.
        """
        part = np.ix_(rows, columns)
        width = columns.max() + 1
        is_short = (self.widths[rows] < width) & ~self.is_blank[rows]
        if is_short.any():
            row = rows[is_short.argmax()]
            cause = f"it has {self.widths[row]} field(s), but other rows have {width}"
            raise LineError(self.lines[row], cause)
        is_number = self.is_number[part]
        is_wrong = ~(is_number | self.is_gap[part])
        if is_wrong.any():
            row, column = np.argwhere(is_wrong)[0]
            field = self.text[rows[row], columns[column]]
            raise LineError(self.lines[rows[row]], f"{field!r:.40} is no number{advice}")
        places = np.add.outer(rows * self.text.shape[1], columns)[is_number]
        digits = self._in_english.iloc[places].str.replace(",", "", regex=False)
        values = np.full(is_number.shape, np.nan)
        values[is_number] = digits.to_numpy(object).astype(float)
        return values

    def _where(self, flat: Any, pattern: str) -> np.ndarray:
        found = flat.str.fullmatch(f"(?:{pattern})", case=False)
        return found.to_numpy(bool).reshape(self.text.shape)

    @cached_property
    def _flat(self) -> Any:
        return _strings(self.text.ravel())

    @cached_property
    def _in_english(self) -> Any:
        """All fields, row after row, with plain minus signs and a point before a fraction."""
        swaps = {"\u2212": "-", "\u00a0": "", "\u202f": ""}
        if self.decimal == ",":
            swaps |= {",": "\0", ".": ",", "\0": "."}
        flat = self._flat
        for old, new in swaps.items():
            flat = flat.str.replace(old, new, regex=False)
        return flat


def names_an_index(name: str) -> bool:
    """Whether the name of a first column shows that it only labels the rows."""
    return bool(re.fullmatch(_INDEX_NAME, name, re.IGNORECASE))


def counts_up(texts: list[str]) -> bool:
    """Whether there are fields, and they are consecutive whole numbers."""
    if not texts or not re.fullmatch(r"[0-9]{1,18}", texts[0]):
        return False
    return all(text == str(number) for number, text in enumerate(texts, int(texts[0])))


def table_lines(text: str) -> list[Line]:
    """The lines of a text that are no comments. Tabs at their ends stay, as they bound fields."""
    texts = [line.strip(" ") for line in text.removesuffix("\n").split("\n")]
    lines = []
    has_begun = False
    for index, line in enumerate(texts):
        if _is_comment(texts, index, has_begun):
            continue
        if "#" in line:
            line = _TRAILING_COMMENT.sub("", line)
        has_begun = has_begun or bool(line)
        lines.append(Line(index + 1, line))
    return lines


def _is_comment(texts: list[str], index: int, has_begun: bool) -> bool:
    """Tell a comment from a row that begins with #. Inside a table, a lone #word is a field."""
    line = texts[index]
    if not _COMMENT.match(line):
        return False
    if set(line) == {"#"} and len(line) > 2:  # a value, unless it rules off a comment
        neighbours = texts[max(index - 1, 0) : index + 2]
        return any(re.match(r"#+ +\S", each) for each in neighbours)
    return not (_HASH_VALUE.match(line) or (has_begun and _HASH_WORD.match(line)))


def split(text: str, *, decimal: str | None = None, single_column: bool = False) -> Fields:
    """Split text from `read_text`, leaving out comments. By default the fields show `decimal`."""
    lines = table_lines(text)
    texts = [line.text for line in lines]
    if not any(map(str.strip, texts)):
        raise ValueError("it holds no numbers")
    delimiter = None if single_column else delimiter_of(texts, decimal)
    rows, last_lines = _csv_rows(lines, delimiter)

    widths = np.array(list(map(len, rows)))
    if len(rows) * widths.max() > 20 * widths.sum() + 10**6:  # padding would exhaust the memory
        raise LineError(last_lines[widths.argmax()], "it has far more fields than the other rows")
    padded = np.full((len(rows), widths.max()), "", object)
    padded[np.arange(widths.max()) < widths[:, None]] = list(chain.from_iterable(rows))
    flat = _strings(padded.ravel()).str.strip()
    return Fields(
        text=flat.to_numpy(object).reshape(padded.shape),
        widths=widths,
        lines=last_lines,
        delimiter=delimiter,
        decimal=decimal or _decimal_of(flat, delimiter),
    )


def _csv_rows(lines: list[Line], delimiter: str | None) -> tuple[list[list[str]], list[Line]]:
    """The fields of each row, and the line on which it ends: a quoted field may span several."""
    texts = (line.text if delimiter == "\t" else line.text.strip() for line in lines)
    reader = csv.reader(texts, delimiter=delimiter or _NO_DELIMITER, skipinitialspace=True)
    rows, last_lines = [], []
    try:
        for row in reader:
            rows.append(row)
            last_lines.append(lines[reader.line_num - 1])
    except csv.Error as error:
        raise LineError(lines[reader.line_num - 1], str(error)) from None
    return rows, last_lines


def delimiter_of(lines: list[str], decimal: str | None = None) -> str | None:
    """What stands between the fields in most of the last lines; None if nothing does."""
    filled = [line for line in lines if line.strip()]
    # The first lines may be titles, unless there are too few lines for that.
    sample = filled[len(filled) // 2 :][-20:] if len(filled) > 2 else filled
    is_quoted = any('"' in line for line in sample)
    sample = [re.sub(r'"[^"]*"', "0", line.strip()) for line in sample]
    common = [
        each
        for each in (*_DELIMITERS, " ")
        if 2 * sum(each in line for line in sample) >= len(sample)
        and (each != decimal or is_quoted)
    ]
    if len(common) == 1:
        return common[0]
    words = " ".join(sample).split()
    if common == [",", " "] and all(map(_EITHER_NUMBER.fullmatch, words)):
        return " "  # as in 0,5 1,5
    # Remarks may hold the other marks. The delimiter is the one that sets the most digits free.
    marks = [each for each in common if each != " "] or common
    return max(marks, key=lambda mark: _digits_in_numbers(sample, mark), default=None)


def _digits_in_numbers(lines: list[str], delimiter: str) -> int:
    fields = (field.strip() for line in lines for field in line.split(delimiter))
    amounts = "".join(field for field in fields if re.fullmatch(_AMOUNT, field, re.IGNORECASE))
    return sum(map(str.isdigit, amounts))


def _decimal_of(flat: Any, delimiter: str | None) -> str:
    """The mark that the numbers show to come before a fraction. In 1,200 it could be either."""
    flat = flat.str.replace("[-+\u2212\u00a0\u202f]", "", regex=True)
    marked = flat[flat.str.fullmatch(r"\d*[.,][\d.,]+(e\d+)?", case=False)]
    could_be_thousands = marked.str.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}")
    telling = marked[~could_be_thousands]
    # pandas 2 anchors alternatives only if they are in brackets.
    if telling.str.fullmatch(r"([\d.]*,\d+(e\d+)?|\d{1,3}(\.\d{3}){2,})", case=False).any():
        return ","
    if telling.str.fullmatch(r"([\d,]*\.\d+(e\d+)?|\d{1,3}(,\d{3}){2,})", case=False).any():
        return "."
    # Semicolons are the custom where a point marks thousands. Elsewhere it marks a fraction.
    doubtful = marked[could_be_thousands & (marked.str.contains(",") | (delimiter == ";"))]
    if doubtful.empty:
        return "."
    raise ValueError(
        f"the mark in {doubtful.iloc[0]} could show a fraction or thousands. Say which mark comes "
        "before a fraction: decimal=',' or decimal='.'"
    )


def _strings(values: np.ndarray) -> Any:
    """Fields in a pandas Series, which matches them all at once."""
    import pandas as pd

    return pd.Series(values, dtype="string[pyarrow]")
