"""The order in time of a table's rows, as its dates and times show it."""

import re
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cagpu.files import LineError
from cagpu.patterns.fields import Fields

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"({'|'.join(_MONTHS)})[a-z]*"
DATE = "|".join(
    [
        r"\d{4}[-/]\d\d?\b.*|\d{4}\.\d\d?\.\d.*",  # 2024-01, 2024-01-31 12:00, 2024.01.31
        r"\d{8}[ t]\d\d.*",  # 20240131T1200
        r"\d\d?[-/.] ?\d\d?[-/.] ?\d{2,4}\b.*",  # 31/1/24
        r"([a-z]{3,9},? )?\d\d?[-/. ]+[^-/.,\d ]{3,9}[-/., ]+\d{2,4}\b.*",  # 31 Jan 2024
        r"\d\d?[-/]\d{4}",  # 03/2024
        rf"([a-z]{{3,9}},? )?{_MONTH}[-,./ ]+\d.*|\d\d?[- ]{_MONTH}",  # Mar-24, March 3, 2024
        r"\d{4}[- ]?[qmw]\d\d?|q\d[- ]\d{4}",  # 2024Q3, 2024M03, 2024-W05, Q3 2024
    ]
)
CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?|\d\d? ?[ap]m"
# The names of columns that tell the time in numbers, from the longest unit to the shortest.
_TIME_NAMES = (
    *("year", "quarter", "month", "week", "date", "datum", "day"),
    *("datetime", "timestamp", "hour", "time", "minute", "second"),
)
# Forms that pandas does not find by itself.
_FORMATS = ("%b-%y", "%b %y", "%b-%d", "%b %d", "%d-%b", "%d %b", "%YM%m")
_QUARTER = re.compile(r"q(\d)", re.IGNORECASE)
_KEEP_ORDER = "pass keep_order=True to take the rows as they stand"


@dataclass(frozen=True)
class Timeline:
    """When the steps of a table are."""

    is_newest_first: bool = False
    readings: list[np.ndarray] = field(default_factory=list)
    """The time of each step, oldest first, in each way that the dates can be read: 01/02/2024
    has two. Empty if the table does not tell the time."""

    def first_difference(self, other: "Timeline") -> int | None:
        """The first step, from 0, that another table puts at another time, if there is one."""
        differences = [
            np.flatnonzero((own != others).reshape(len(own), -1).any(axis=1))
            for own in self.readings
            for others in other.readings
            if (own.shape, own.dtype.kind) == (others.shape, others.dtype.kind)
        ]
        if not differences or not all(map(len, differences)):
            return None
        return max(int(steps[0]) for steps in differences)


def names_a_time(name: str) -> bool:
    """Whether a column's name is one such as "date", "Year" or "time (s)"."""
    return _unit_of(name) in _TIME_NAMES


def _unit_of(name: str) -> str:
    return re.sub(r" *[(\[].*", "", name.lower())


def timeline_of(
    table: Fields, rows: np.ndarray, names: list[str], date_column: int | None
) -> Timeline:
    """Find whether the `rows` go forwards or backwards in time, and refuse them if neither."""
    parts = _time_parts(table, rows, names)
    if date_column is not None:
        return _by_dates(table, rows, date_column, parts)
    if len(rows) < 2:
        return Timeline()
    if parts:
        return _by_parts(table, rows, np.stack(list(parts.values()), axis=1))
    _require_no_countdown(table, rows)
    return Timeline()


def _time_parts(table: Fields, rows: np.ndarray, names: list[str]) -> dict[str, np.ndarray]:
    """The columns that hold a part of the time, as numbers `[step]` by unit, longest unit first.

    They hold times of day, names of months, or numbers under a name such as "year".
    """
    parts: dict[str, np.ndarray] = {}
    is_clock = table.matches(CLOCK)[rows].all(axis=0)
    is_month = table.matches(_MONTH)[rows].all(axis=0)
    for column, name in enumerate(names):
        texts = table.text[rows, column]
        if is_clock[column]:
            parts.setdefault("clock", np.array(list(map(_seconds, texts))))
        elif is_month[column]:
            parts["month"] = np.array([_MONTHS.index(text[:3].lower()) + 1 for text in texts])
        elif names_a_time(name) and table.is_number[rows, column].all():
            parts[_unit_of(name)] = table.numbers(rows, np.array([column]))[:, 0]
    return {unit: parts[unit].astype(float) for unit in (*_TIME_NAMES, "clock") if unit in parts}


def _seconds(clock: str) -> float:
    """The seconds since midnight of a time such as 10:03 or 1 pm."""
    hours, minutes, seconds, *_ = map(float, [*re.findall(r"[\d.]+", clock), 0, 0])
    if clock.lower().endswith("m"):
        hours = hours % 12 + 12 * clock.lower().endswith("pm")
    return 3600 * hours + 60 * minutes + seconds


def _directions(times: np.ndarray) -> np.ndarray:
    """From `[step, part]`: 1 where the next step is later, -1 where it is earlier, and else 0."""
    signs = (times[1:] > times[:-1]).astype(int) - (times[1:] < times[:-1])
    deciding_part = (signs != 0).argmax(axis=1)
    return signs[np.arange(len(signs)), deciding_part]


def _by_parts(table: Fields, rows: np.ndarray, times: np.ndarray) -> Timeline:
    """Without dates, hours and months may wrap around, and a "time" may be a measurement."""
    directions = _directions(times)
    if (directions > 0).all():
        return Timeline(readings=[times])
    if (directions < 0).all():
        return Timeline(is_newest_first=True, readings=[times[::-1]])
    falls = np.count_nonzero(directions < 0)
    rises = np.count_nonzero(directions > 0)
    if falls > 3 * rises:  # too one-sided for a measurement
        raise LineError(
            table.lines[rows[directions.argmin() + 1]],
            f"its time is earlier than the one above. Sort the rows, or {_KEEP_ORDER}",
        )
    return Timeline()


def _require_no_countdown(table: Fields, rows: np.ndarray) -> None:
    """A first column of whole numbers that only fall may be dates, such as 2023 or 20240103."""
    is_alone = table.is_empty[rows, 1:].all()
    if is_alone or not table.matches(r"[0-9]+")[rows, 0].all():
        return
    changes = np.diff(table.text[rows, 0].astype(float))
    if np.count_nonzero(changes < 0) > 1 and not (changes > 0).any():
        raise ValueError(
            "its first column only falls, as if the newest row came first. If so, call that "
            f"column 'date'. If not, {_KEEP_ORDER}"
        )


def _by_dates(
    table: Fields, rows: np.ndarray, column: int, parts: dict[str, np.ndarray]
) -> Timeline:
    """Each date must be later than the one above, or each earlier. Other `parts` break ties."""
    readings = _read_dates(table.text[rows, column])
    complete = [dates for dates in readings if not np.isnat(dates).any()]
    if not complete:
        best = min(readings, key=lambda dates: np.isnat(dates).sum())
        raise LineError(
            table.lines[rows[np.isnat(best).argmax()]],
            f"its date cannot be read. Mend or remove the line, or {_KEEP_ORDER}",
        )
    time_of_day = (1e6 * parts.get("clock", np.zeros(1))).astype("timedelta64[us]")
    complete = [dates + time_of_day for dates in complete]

    forwards, backwards, faults = [], [], []
    for dates in complete:
        directions = _directions(np.stack([dates.astype(float), *parts.values()], axis=1))
        if (directions > 0).all():
            forwards.append(dates)
        elif (directions < 0).all():
            backwards.append(dates[::-1])
        else:
            usual = 1 if directions.sum() >= 0 else -1
            step = int((directions != usual).argmax())
            faults.append((step + 1, "is out of order" if directions[step] else "is repeated"))
    if forwards and backwards:
        raise ValueError(
            "its dates rise or fall, as the day or the month comes first. Write them as "
            f"2024-01-31, or {_KEEP_ORDER}"
        )
    if forwards or backwards:
        return Timeline(is_newest_first=bool(backwards), readings=forwards or backwards)
    step, fault = max(faults)  # the reading that held for longest is the likeliest
    raise LineError(
        table.lines[rows[step]],
        f"its date {fault}. Keep one row for each step and sort them, or {_KEEP_ORDER}",
    )


def _read_dates(texts: np.ndarray) -> list[np.ndarray]:
    """The dates in each way that they can be read, with NaT for those that cannot be read so."""
    import pandas as pd

    def read(texts: Any, **options: Any) -> np.ndarray:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            dates = pd.to_datetime(texts, errors="coerce", utc=True, **options)
        return dates.tz_localize(None).to_numpy("datetime64[us]")

    if re.fullmatch(r"\d{4}[- ]?w\d\d?", texts[0], re.IGNORECASE):
        mondays = [re.sub(r"[- ]?[wW]", " ", text) + " 1" for text in texts]
        return [read(mondays, format="%G %V %u")]
    if _QUARTER.search(texts[0]):
        return [read(list(map(_last_month_of, texts)), format="%Y-%m")]
    fitting = [form for form in _FORMATS if not np.isnat(read(texts[:1], format=form)[0])]
    if fitting:
        return [read(texts, format=form) for form in fitting]
    begins_with_year = re.match(r"\d{4}", texts[0])
    day_orders = [False] if begins_with_year else [False, True]
    readings = [read(texts, dayfirst=dayfirst) for dayfirst in day_orders]
    if all(np.isnat(dates).any() for dates in readings):
        # Dates that differ in form are read one by one, which is slow.
        return [read(texts, dayfirst=dayfirst, format="mixed") for dayfirst in day_orders]
    return readings


def _last_month_of(quarter: str) -> str:
    """Spell 2024Q2 or Q2 2024 as 2024-6; "" for any other text."""
    year = re.search(r"\d{4}", quarter)
    number = _QUARTER.search(quarter)
    return f"{year[0]}-{3 * int(number[1])}" if year and number else ""
