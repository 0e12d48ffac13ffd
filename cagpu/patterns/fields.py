"""The fields of a table in text: CSV and its relatives, as spreadsheets and programs save them."""

import csv
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cagpu.files import Line, LineError
from cagpu.patterns.outlines import Outlines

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
    "[-%$€£°*)]* ?([a-zµ\u03bc\u212a]{1,4}(/[a-z]{1,4})?)?"  # a unit, perhaps micro or kelvin
)
_FAILURE = "#\\S+|[-\u2013\u2014?.*_]+|err(or)?|missing|no data|offline|invalid"
_INDEX_NAME = r"|#|unnamed: 0|index|row"
_EITHER_NUMBER = re.compile(rf"[-+]?[.,]?\d([\d.,]*\d)?(e[-+]?\d+)?{_GAP}", re.IGNORECASE)

# Tables for `str.translate`. Spaces that do not break may group the digits of a number.
_UNSIGNED = str.maketrans("", "", "-+\u2212\u00a0\u202f")
_TO_ENGLISH_BY_DECIMAL = {
    ".": str.maketrans("\u2212", "-", "\u00a0\u202f"),
    ",": str.maketrans("\u2212,.", "-.,", "\u00a0\u202f"),
}


@dataclass(frozen=True)
class Lines:
    """Some lines of a file. There may be millions, so each becomes a `Line` only when asked for."""

    numbers: np.ndarray
    texts: list[str]

    def __getitem__(self, index: int | np.integer) -> Line:
        return Line(int(self.numbers[index]), self.texts[index])

    def take(self, indices: np.ndarray) -> Self:
        """The lines at some indices."""
        return type(self)(self.numbers[indices], [self.texts[each] for each in indices.tolist()])


@dataclass(frozen=True)
class Fields:
    """A table of text. Its arrays are indexed by `[row, column]`, unless they say otherwise."""

    text: np.ndarray
    """The fields without the space around them. A short row is filled up with ""."""
    outlines: Outlines
    widths: np.ndarray
    """`[row]`: the number of fields, which is 0 for a blank line."""
    lines: Lines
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
        return self._in_english.matches(_NUMBER)

    @cached_property
    def is_amount(self) -> np.ndarray:
        """A number, or one in a form that is not read: 12%, -$5, <0.1, 1'200 or 3 km/h."""
        return self.is_number | self._in_english.matches(_AMOUNT)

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
        """Where a regular expression matches a field's whole outline, in any letter case."""
        return self.outlines.matches(pattern)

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
        spelled = " ".join(self.text[part][is_number].tolist())
        in_english = spelled.translate(_TO_ENGLISH_BY_DECIMAL[self.decimal])
        values = np.full(is_number.shape, np.nan)
        values[is_number] = np.array(in_english.replace(",", "").split(), float)
        return values

    @cached_property
    def _in_english(self) -> Outlines:
        """The outlines with plain minus signs, and a point before a fraction."""
        return self.outlines.translate(_TO_ENGLISH_BY_DECIMAL[self.decimal])


def names_an_index(name: str) -> bool:
    """Whether the name of a first column shows that it only labels the rows."""
    return bool(re.fullmatch(_INDEX_NAME, name, re.IGNORECASE))


def counts_up(texts: list[str]) -> bool:
    """Whether there are fields, and they are consecutive whole numbers."""
    if not texts or not re.fullmatch(r"[0-9]{1,18}", texts[0]):
        return False
    return all(text == str(number) for number, text in enumerate(texts, int(texts[0])))


def table_lines(text: str) -> Lines:
    """The lines of a text that are no comments. Tabs at their ends stay, as they bound fields."""
    texts = [line.strip(" ") for line in text.removesuffix("\n").split("\n")]
    numbers, kept = [], []
    has_begun = False
    for index, line in enumerate(texts):
        if _COMMENT.match(line) and _is_comment(texts, index, has_begun):
            continue
        if "#" in line:
            line = _TRAILING_COMMENT.sub("", line)
        has_begun = has_begun or bool(line)
        numbers.append(index + 1)
        kept.append(line)
    return Lines(np.array(numbers, int), kept)


def _is_comment(texts: list[str], index: int, has_begun: bool) -> bool:
    """Tell a comment from a row that begins with #. Inside a table, a lone #word is a field."""
    line = texts[index]
    if set(line) == {"#"} and len(line) > 2:  # a value, unless it rules off a comment
        neighbours = texts[max(index - 1, 0) : index + 2]
        return any(re.match(r"#+ +\S", each) for each in neighbours)
    return not (_HASH_VALUE.match(line) or (has_begun and _HASH_WORD.match(line)))


def split(text: str, *, decimal: str | None = None, single_column: bool = False) -> Fields:
    """Split text from `read_text`, leaving out comments. By default the fields show `decimal`."""
    lines = table_lines(text)
    if not any(map(str.strip, lines.texts)):
        raise ValueError("it holds no numbers")
    delimiter = None if single_column else delimiter_of(lines.texts, decimal)
    flat, widths, last_lines = _csv_fields(lines, delimiter)

    if len(widths) * widths.max() > 20 * len(flat) + 10**6:  # padding would exhaust the memory
        raise LineError(last_lines[widths.argmax()], "it has far more fields than the other rows")
    padded = np.full((len(widths), widths.max()), "", object)
    is_given = np.arange(widths.max()) < widths[:, None]
    padded[is_given] = np.fromiter(map(str.strip, flat), object)
    outlines = Outlines.of(padded)
    return Fields(
        text=padded,
        outlines=outlines,
        widths=widths,
        lines=last_lines,
        delimiter=delimiter,
        decimal=decimal or _decimal_of(padded, outlines, delimiter),
    )


def _csv_fields(lines: Lines, delimiter: str | None) -> tuple[list[str], np.ndarray, Lines]:
    """All the fields in turn, and for each row its width and the line on which it ends.

    A quoted field may span several lines.
    """
    texts = lines.texts if delimiter == "\t" else map(str.strip, lines.texts)
    reader = csv.reader(texts, delimiter=delimiter or _NO_DELIMITER, skipinitialspace=True)
    flat, widths, ends = [], [], []
    try:
        for row in reader:
            flat += row
            widths.append(len(row))
            ends.append(reader.line_num - 1)
    except csv.Error as error:
        raise LineError(lines[reader.line_num - 1], str(error)) from None
    return flat, np.array(widths), lines.take(np.array(ends))


def delimiter_of(lines: list[str], decimal: str | None = None) -> str | None:
    """What stands between the fields in most of the last lines; None if nothing does."""
    filled = list(filter(str.strip, lines))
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


def _decimal_of(text: np.ndarray, outlines: Outlines, delimiter: str | None) -> str:
    """The mark that the numbers show to come before a fraction. In 1,200 it could be either."""
    unsigned = outlines.translate(_UNSIGNED)
    could_be_thousands = unsigned.matches(r"[1-9]\d{0,2}[.,]\d{3}")
    is_telling = unsigned.matches(r"\d*[.,][\d.,]+(e\d+)?") & ~could_be_thousands
    if unsigned.matches(r"[\d.]*,\d+(e\d+)?|\d{1,3}(\.\d{3}){2,}")[is_telling].any():
        return ","
    if unsigned.matches(r"[\d,]*\.\d+(e\d+)?|\d{1,3}(,\d{3}){2,}")[is_telling].any():
        return "."
    # Semicolons are the custom where a point marks thousands. Elsewhere it marks a fraction.
    doubtful = text[could_be_thousands & (unsigned.matches(".*,.*") | (delimiter == ";"))]
    if not len(doubtful):
        return "."
    raise ValueError(
        f"the mark in {doubtful[0]} could show a fraction or thousands. Say which mark comes "
        "before a fraction: decimal=',' or decimal='.'"
    )
