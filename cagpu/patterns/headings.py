"""Find the parts of a table of series: its titles, its row of names, and its columns of numbers."""

from dataclasses import dataclass

import numpy as np

from cagpu.files import LineError
from cagpu.patterns.fields import Fields

_DATE = (
    r"\d{4}[-/.,]\d\d?\b.*|\d\d?[-/., ]+\w{1,9}[-/., ]+\d{2,4}\b.*"  # 2024-01, 31 Jan 2024
    r"|[a-z]{3,9}[-,. ]+(\d\d?[,. ]+)?\d{4}\b.*"  # Jan 2024, January 31, 2024
)


@dataclass(frozen=True, kw_only=True)
class Parts:
    """Places in a table, counted from 0."""

    heading: int | None
    """The fullest row above the steps: the names, or else a title."""
    has_names: bool
    steps: np.ndarray
    """The rows that are steps. In a single column they include the blank lines."""
    channels: list[int]
    """The columns of numbers, apart from an index."""
    dates: int | None
    """The first column of dates."""


def parts_of(table: Fields, header: bool | None) -> Parts:
    """`header` says whether the first row is one of names, where that row alone cannot tell."""
    filled = np.flatnonzero(~table.is_blank)
    lower = filled[len(filled) // 2 :]  # no title or name lies so far down
    is_date = table.matches(_DATE) & table.is_word
    date_columns = np.flatnonzero(2 * is_date[lower].sum(axis=0) > len(lower))
    is_channel = table.is_value[lower].sum(axis=0) >= table.is_word[lower].sum(axis=0)
    channels = np.flatnonzero(is_channel & table.is_value.any(axis=0))
    if not table.is_number[:, channels].any():
        raise ValueError("it has no column of numbers")

    is_step = table.is_value[:, channels].any(axis=1)
    is_step |= is_date[:, date_columns].any(axis=1) & (table.widths > channels[-1])
    above = _rows_above(table, int(is_step.argmax()), header)
    # Of several rows, such as group names, names and units, the names are the fullest.
    heading = max(above[::-1], key=lambda row: (~table.is_empty[row]).sum(), default=None)
    is_named = ~table.is_empty[heading] if heading is not None else np.zeros(len(is_channel), bool)
    if channels[0] == 0 and len(channels) > 1 and not is_named[0] and is_named[channels[1:]].all():
        channels = channels[1:]  # pandas's index
    has_names = bool(is_named[channels].all())

    start = above[-1] + 1 if above else 0
    if above and not has_names:  # below a title, empty rows are spacing
        start = int(is_step.argmax())
    steps = np.arange(start, len(table.widths))
    if table.delimiter is not None:
        steps = steps[table.widths[steps] > 0]
    if table.is_blank[steps].all():
        raise ValueError("it has names, but no rows of numbers")
    return Parts(
        heading=heading,
        has_names=has_names,
        steps=steps,
        channels=channels.tolist(),
        dates=int(date_columns[0]) if len(date_columns) else None,
    )


def _rows_above(table: Fields, first_value: int, header: bool | None) -> list[int]:
    """The rows of titles and names, given the first row that holds a number or a gap."""
    above = np.flatnonzero(~table.is_blank[:first_value]).tolist()
    if header is False:
        return []
    if header and (not above or table.widths[above].max() < table.widths[first_value]):
        return [*above, first_value]
    if not above and _is_from_pandas(table, first_value):
        return [first_value]
    # In a single column, text with a digit right below the name is a value that went wrong.
    is_below_name = table.delimiter is None and above[-2:] == [first_value - 2, first_value - 1]
    if is_below_name and not header and any(map(str.isdigit, table.text[above[-1], 0])):
        return above[:-1]
    return above


def _is_from_pandas(table: Fields, row: int) -> bool:
    """Whether a row is the 0, 1, 2 with which pandas heads columns that have no names."""
    texts = table.text[row, : table.widths[row]].tolist()
    counting = list(map(str, range(len(texts))))
    if len(texts) > 1 and texts == ["", *counting[:-1]]:
        return True
    if texts != counting:
        return False
    # Among bits and small counts, such a row is as usual as any other.
    recurs = (table.text[row + 1 :] == table.text[row]).all(axis=1).any()
    if recurs and not table.matches(r".*[.e].*")[table.is_number].any():
        return False
    raise LineError(
        table.lines[row],
        "this could be the names that pandas gives to columns, or the first step. Pass "
        "header=True or header=False",
    )
