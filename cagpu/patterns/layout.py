"""Find the parts of a table of series: its names, its steps, and its columns of numbers.

From the top, such a table has titles and notes, a row of names, perhaps units, and the steps.
"""

import re
from dataclasses import dataclass

import numpy as np

from cagpu.files import LineError
from cagpu.patterns import times
from cagpu.patterns.fields import Fields, counts_up, names_an_index

_METRIC = r"[kMGhcmµun]?(m|s|g|Pa|Wh?|V|A|Hz|J|N|[lL]|mol|bar)"
_SYMBOL = rf"({_METRIC}|°?[CFK]|deg ?[CF]?|min|h|d)\^?[23²³]?"
_UNIT = re.compile(rf"{_SYMBOL}([/ ]{_SYMBOL})*|[\[(].*[\])]|[-%°$€£]?|pp[mb]|USD|EUR|units?")
_TOTAL = r"(grand |sub)?totals?|sum|summe|gesamt"


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where the parts of a table are. Rows and columns are counted from 0."""

    heading: int | None
    """The row of names, or else of a title."""
    names: list[str]
    """The name of each column. They are all "" unless every channel has one."""
    steps: np.ndarray
    """The rows that are steps. They may include blank ones, which are gaps or mere spacing."""
    channels: list[int]
    """The columns of numbers, apart from an index."""
    date_column: int | None


def layout_of(table: Fields, header: bool | None) -> Layout:
    """`header` says whether the steps have names above them, where the table cannot tell."""
    if not table.is_number.any():
        raise ValueError("it has no column of numbers")
    is_date = table.matches(times.DATE) & ~table.is_number
    date_column = _date_column(table, is_date)
    is_dated = np.zeros(len(is_date), bool) if date_column is None else is_date[:, date_column]

    headings = _heading_rows(table, is_dated, date_column, header)
    heading = max(headings, key=lambda row: _rank(table, row), default=None)
    steps = _step_rows(table, headings, is_dated)
    names = _names(table, heading, steps)
    channels = _channels(table, steps, names, is_date)
    if not all(names[column] for column in channels):
        names = [""] * len(names)
        if headings:  # below a title, empty rows are spacing
            steps = steps[table.is_blank[steps].argmin() :]
    elif date_column is None and not header:
        below_names = [row for row in headings if row > (heading or 0)]
        steps = np.append(_empty_steps(table, below_names, channels), steps)
    return Layout(
        heading=heading, names=names, steps=steps, channels=channels, date_column=date_column
    )


def _date_column(table: Fields, is_date: np.ndarray) -> int | None:
    """The first column that is mostly dates in the lower half, where no title or name lies."""
    rows = np.flatnonzero(table.holds_values)
    lower = rows[len(rows) // 2 :]
    columns = np.flatnonzero(2 * is_date[lower].sum(axis=0) >= len(lower))
    return int(columns[0]) if len(columns) else None


def _heading_rows(
    table: Fields, is_dated: np.ndarray, date_column: int | None, header: bool | None
) -> list[int]:
    """The last block of rows of text above the steps. Whatever lies above it is passed over."""
    if header is False:
        return []
    if date_column is None:
        first_values = int(table.holds_values.argmax())
        rows = np.flatnonzero(~table.is_blank[:first_values]).tolist()
    else:  # notes above the names may then hold numbers too
        first_values = int((is_dated & table.holds_values).argmax())
        rows = [
            row
            for row in np.flatnonzero(~(table.is_blank | is_dated)[:first_values]).tolist()
            if times.names_a_time(table.text[row, date_column])
            or not (table.is_amount[row].any() or table.is_failure[row, date_column])
        ]

    below = rows[-1] + 1 if rows else 0
    next_row = below + int(table.is_blank[below:].argmin())
    has_room_for_names = bool(rows) and table.widths[rows].max() >= table.widths[next_row]
    if table.is_numbered_header(next_row) or (header and not has_room_for_names):
        return [next_row]
    if not rows:
        _require_no_column_numbers(table, next_row)
    breaks = np.flatnonzero(np.diff(rows) > 1)
    return rows[breaks[-1] + 1 :] if len(breaks) else rows


def _require_no_column_numbers(table: Fields, row: int) -> None:
    """Without an index, a row that numbers the columns, as pandas's 0,1,2 does, is like a step."""
    texts = table.text[row, : table.widths[row]].tolist()
    if not counts_up(texts):
        return
    # Among bits and small counts, such a row is as usual as any other.
    recurs = (table.text[row + 1 :] == table.text[row]).all(axis=1).any()
    has_fractions = table.matches(r".*[.,e].*")[table.is_number].any()
    could_be_from_pandas = texts[0] == "0" and (has_fractions or not recurs)
    if could_be_from_pandas or (texts[:3] == ["1", "2", "3"] and has_fractions):
        raise LineError(
            table.lines[row],
            "this could number the columns, as pandas does, or be the first step. Pass "
            "header=True or header=False",
        )


def _rank(table: Fields, row: int) -> tuple[int, bool]:
    """Among titles, group names, names and units, the names differ the most, and name the dates."""
    is_word = ~(table.is_gap[row] | table.is_failure[row])
    texts = set(table.text[row, is_word])
    widest_below = table.widths[row + 1 :].max(initial=0)
    is_sentence = table.delimiter == " " and table.widths[row] > widest_below
    variety = 0 if is_sentence else len(texts)
    return variety, any(map(times.names_a_time, texts))


def _step_rows(table: Fields, headings: list[int], is_dated: np.ndarray) -> np.ndarray:
    """The rows below the headings, but for those that are surely no steps."""
    rows = np.arange(headings[-1] + 1 if headings else 0, len(table.widths))
    if is_dated.any():  # words below the last date or number are a footer
        last = np.flatnonzero(is_dated | table.holds_values)[-1]
        rows = rows[(rows <= last) & ~table.is_blank[rows]]
    elif table.delimiter is not None:
        rows = rows[table.widths[rows] > 0]
    if table.is_blank[rows].all():
        raise ValueError("it has names, but no rows of numbers")
    return rows


def _names(table: Fields, heading: int | None, steps: np.ndarray) -> list[str]:
    """What the heading says above each column."""
    nothing = [""] * table.text.shape[1]
    if heading is None:
        return nothing
    names = table.text[heading].tolist()
    missing = table.widths[steps].max() - table.widths[heading]
    if table.delimiter == " " and missing < 0:  # a title, or names that have spaces in them
        return nothing
    # R's write.table and pandas's to_string leave out the name of the index.
    steps = steps[~table.is_blank[steps]]
    has_index = counts_up(table.text[steps, 0].tolist()) or not table.is_amount[steps, 0].any()
    if missing == 1 and has_index and table.delimiter != ",":
        return ["", *names[:-1]]
    return names


def _channels(table: Fields, steps: np.ndarray, names: list[str], is_date: np.ndarray) -> list[int]:
    """The columns that hold a number, or are mostly meant to. Other text in them is an error."""
    steps = steps[table.holds_values[steps]]
    is_time = is_date | table.matches(times.CLOCK)
    is_meant = (table.is_amount & ~is_time) | (table.is_failure & table.matches("#.+"))
    is_mostly_meant = 2 * is_meant[steps].sum(axis=0) > len(steps)
    is_mostly_time = 2 * is_time[steps].sum(axis=0) > len(steps)
    is_channel = (table.is_number[steps].any(axis=0) | is_mostly_meant) & ~is_mostly_time
    channels = np.flatnonzero(is_channel).tolist()
    if not channels:
        raise ValueError("it has no column of numbers")
    others = channels[1:]
    has_index = names_an_index(names[0]) and others and all(names[each] for each in others)
    return others if channels[0] == 0 and has_index else channels


def _empty_steps(table: Fields, rows: list[int], channels: list[int]) -> np.ndarray:
    """Of the rows of text below the names, those that are steps, such as "Monday,n/a".

    Without dates, only its words tell a row of units from a step whose values went wrong.
    """
    steps = [row for row in rows if not all(map(_UNIT.fullmatch, table.text[row]))]
    for row in steps:
        if not table.is_gap[row, channels].all():
            raise LineError(
                table.lines[row],
                "this could be a second row of names, or a step that holds no number. Pass "
                "header=True for the one, or else fill in its numbers",
            )
    return np.array(steps, int)


def require_only_steps(table: Fields, layout: Layout) -> None:
    """Refuse a row of totals, a row of text between the steps, or more fields than names."""
    rows = layout.steps[~table.is_blank[layout.steps]]
    if _is_total(table, rows):
        raise LineError(table.lines[rows[-1]], "a row of totals is no step; remove it")

    has_only_gaps = table.is_gap[np.ix_(rows, layout.channels)].all(axis=1)
    is_wide_enough = table.widths[rows] > layout.channels[-1]
    is_text = ~table.holds_values[rows] & ~(has_only_gaps & is_wide_enough)
    if is_text.any() and layout.date_column is None:
        raise LineError(
            table.lines[rows[is_text.argmax()]],
            "there is no number in this line. If it is a step, fill it in. If it is a note, remove "
            "it. If it holds the names, remove the lines above it",
        )

    if layout.heading is None or table.widths[layout.heading] == 1:
        return
    last_named = max((column for column, name in enumerate(layout.names) if name), default=0)
    named = max(table.widths[layout.heading], last_named + 1)
    is_wider = ~table.is_empty[rows, named:].all(axis=1)
    if is_wider.any():
        raise LineError(
            table.lines[rows[is_wider.argmax()]],
            f"it has more fields than the {named} names. If its numbers have decimal commas, put "
            "semicolons between the fields",
        )


def _is_total(table: Fields, rows: np.ndarray) -> bool:
    """Whether the last row is called a total, or is the only one to lack a label."""
    earlier, last = rows[:-1], rows[-1]
    labels = table.text[earlier, 0]
    label = table.text[last, 0]
    if not label and len(labels) > 1 and not (table.is_gap | table.is_number)[earlier, 0].any():
        return True
    is_summary = re.match(rf"({_TOTAL}|average|mean)\b", label, re.IGNORECASE)
    if is_summary and label not in labels:
        return True
    return any(re.fullmatch(f"({_TOTAL}):?", text, re.IGNORECASE) for text in table.text[last, 1:])
