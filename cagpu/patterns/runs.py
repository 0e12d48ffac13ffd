"""The run-length code inside RLE and MCell files, on whole arrays.

A run is a count, which is left out if it is 1, and a symbol: $ for the end of a row, b or . for
dead cells, o for live ones, and A to X for states 1 to 24. A prefix from p to y adds 24, 48 and so
on. Below, the end of a row is handled as one more state.
"""

import re
from collections.abc import Iterator

import numpy as np

from cagpu.files import Line, LineError
from cagpu.patterns.pattern import MOST_CELLS, empty_cells

# Without a capital after it, a prefix is a live cell, as in Golly.
_LONE_PREFIX = re.compile(r"[p-y](?![A-X])")
_STRAY = re.compile(r"[^\dbo.$A-Xp-y]|y[P-X]|\d{12}", re.ASCII)
_LETTERS = 24
_ROW_END = 256
_LINE_LENGTH = 70
# More cells at once encode faster, and take more memory.
_CELLS_AT_ONCE = 1 << 22


def decode(
    lines: list[Line], declared: tuple[int, int] = (1, 1), *, has_end_mark: bool = True
) -> np.ndarray:
    """Read runs as cells of the `declared` shape, or more where live ones lie outside it.

    Without an end mark, something else must show that nothing was cut off: live cells that span
    that shape, or a last run of empty rows that pads the cells out to it.
    """
    text = _checked_text(lines)
    counts, states = _runs_in(np.frombuffer(text.encode(), np.uint8))
    is_row_end = states == _ROW_END
    rows = np.cumsum(counts * is_row_end)
    cells_so_far = np.cumsum(counts * ~is_row_end)
    cells_in_rows_above = np.maximum.accumulate(cells_so_far * is_row_end)
    stops = cells_so_far - cells_in_rows_above  # the column after each run

    is_live = (states > 0) & ~is_row_end
    height = int(rows[is_live].max(initial=0)) + 1
    width = int(stops[is_live].max(initial=1))
    shape = max(height, declared[0]), max(width, declared[1])
    ends_in_empty_rows = text.endswith("$") and counts[-1] > 1
    is_padded = ends_in_empty_rows and rows[-1] + 1 >= declared[0]
    is_spanned = shape == (height, width) and not text[-1:].isdigit()
    if not (has_end_mark or is_spanned or is_padded):
        raise ValueError(
            f"it was cut short: it has no !, and its live cells reach row {height} of {shape[0]} "
            f"and column {width} of {shape[1]}. If it is whole, end it with !"
        )
    cells = empty_cells(shape if shape[0] * shape[1] <= MOST_CELLS else (height, width))
    flat_stops = rows[is_live] * cells.shape[1] + stops[is_live]
    _fill(cells.reshape(-1), flat_stops, counts[is_live], states[is_live].astype(np.uint8))
    return cells


def _checked_text(lines: list[Line]) -> str:
    """Join the lines without their spaces, and refuse anything but runs."""
    parts = ["".join(line.text.split()) for line in lines]
    text = _LONE_PREFIX.sub("o", "".join(parts))
    stray = _STRAY.search(text)
    if stray is None:
        return text
    line_ends = np.cumsum(list(map(len, parts)))
    line = lines[np.searchsorted(line_ends, stray.start(), side="right")]
    is_count = stray[0].isdigit() and len(stray[0]) > 1
    cause = "a count is too large" if is_count else f"{stray[0]!r} is not a state or a count"
    raise LineError(line, f"{cause}. RLE has runs such as 3o, 2b, 4A and $")


def _fill(flat: np.ndarray, stops: np.ndarray, counts: np.ndarray, states: np.ndarray) -> None:
    """Add each run's state where it starts and subtract it where it stops; then sum them up."""
    if not len(stops):
        return
    flat[stops - counts] = states
    is_inside = stops < len(flat)
    flat[stops[is_inside]] -= states[is_inside]
    used = flat[: stops[-1] + 1]
    np.cumsum(used, out=used, dtype=np.uint8)


def _runs_in(characters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The count and the state of each run."""
    is_digit = (characters >= ord("0")) & (characters <= ord("9"))
    places = np.flatnonzero(~is_digit & (characters < ord("p")))
    symbols = characters[places].astype(np.int16)
    before = characters[places - 1].astype(np.int16)
    has_prefix = (before >= ord("p")) & (places > 0)
    lettered = symbols - ord("A") + 1 + has_prefix * (before - ord("p") + 1) * _LETTERS
    is_dead = (symbols == ord("b")) | (symbols == ord("."))
    states = np.select(
        [symbols == ord("$"), symbols == ord("o"), is_dead], [_ROW_END, 1, 0], default=lettered
    )

    # Read all counts together, a digit at a time from the right.
    counts = np.zeros(len(places), np.int64)
    unfinished = np.arange(len(places))
    digit_places = places - has_prefix - 1
    worth = 1
    while len(unfinished):
        goes_on = (digit_places >= 0) & is_digit[digit_places]
        unfinished = unfinished[goes_on]
        digit_places = digit_places[goes_on]
        counts[unfinished] += (characters[digit_places].astype(np.int64) - ord("0")) * worth
        digit_places -= 1
        worth *= 10
    return np.maximum(counts, 1), states


def encode(cells: np.ndarray, *, two_states: bool) -> Iterator[bytes]:
    """Write the runs of `[row, column]`, in lines of 70 characters at most, up to the "!"."""
    symbols = _symbols(two_states)
    height = max(1, _CELLS_AT_ONCE // cells.shape[1])
    last_live_row = 0
    for top in range(0, len(cells), height):
        block = cells[top : top + height]
        if block.any():
            counts, states, last_row = _runs_of(block, skipped=top - last_live_row)
            yield _spell(counts, symbols[states])
            last_live_row = top + last_row
    yield b"!\n"


def _symbols(two_states: bool) -> np.ndarray:
    """The characters `[state, (prefix, symbol)]`, with a zero byte where there is no prefix."""
    prefixes = "\0pqrstuvwxy"
    names = [prefixes[n // _LETTERS] + chr(ord("A") + n % _LETTERS) for n in range(255)]
    names = ["\0.", *names, "\0$"]
    if two_states:
        names[:2] = "\0b", "\0o"
    return np.frombuffer("".join(names).encode(), np.uint8).reshape(-1, 2)


def _runs_of(block: np.ndarray, skipped: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The counts and states of some rows' runs, and the last row that has any.

    The rows begin `skipped` rows below the last run that was written.
    """
    # Each change of state ends a run; the first in a row ends the dead cells before it.
    rows, columns = np.nonzero(np.diff(block, prepend=np.uint8(0), append=np.uint8(0)))
    is_first_in_row = np.diff(rows, prepend=-1) > 0
    lengths = np.where(is_first_in_row, columns, np.diff(columns, prepend=0))
    # Before each run comes a run of row ends, whose count is mostly 0.
    row_ends = np.diff(rows, prepend=-skipped)
    counts = np.stack([row_ends, lengths], axis=1).ravel()
    states = np.stack([np.full(len(rows), _ROW_END), block[rows, columns - 1]], axis=1).ravel()
    return counts[counts > 0], states[counts > 0], int(rows[-1])


def _spell(counts: np.ndarray, symbols: np.ndarray) -> bytes:
    """Lay out a row of characters for each run, then drop the zero bytes among them.

    A row has room for a line feed, the digits of the count, and the prefix and symbol.
    """
    digits = len(str(counts.max()))
    table = np.zeros((len(counts), 1 + digits + 2), np.uint8)
    for power in range(digits):
        shown = np.flatnonzero(counts >= max(10**power, 2))
        table[shown, digits - power] = counts[shown] // 10**power % 10 + ord("0")
    table[:, -2:] = symbols
    characters_so_far = np.cumsum(np.count_nonzero(table, axis=1))
    line_numbers = characters_so_far // (_LINE_LENGTH - table.shape[1])
    table[np.diff(line_numbers, prepend=-1) > 0, 0] = ord("\n")
    return table[table > 0].tobytes()
