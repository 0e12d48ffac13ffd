"""The run-length code inside RLE and MCell files, on whole arrays."""

import re
from collections.abc import Iterator

import numpy as np

from cagpu.files import Line, LineError
from cagpu.patterns.pattern import MOST_CELLS, empty_cells

# States 25 to 255 have a prefix, p to y. Alone, as in Golly, each of those letters is a live cell.
_LONE_PREFIX = re.compile(r"[p-y](?![A-X])")
_STRAY = re.compile(r"[^\dbo.$A-Xp-y]|y[P-X]|\d{12}", re.ASCII)
_ROW_END = 256
_LINE_LENGTH = 70
_CELLS_AT_ONCE = 1 << 22


def decode(
    lines: list[Line], least: tuple[int, int] = (1, 1), is_closed: bool = True
) -> np.ndarray:
    """Read runs. The cells have the shape `least`, or more where live ones lie outside it.

    Unless an end mark has shown that the runs are `is_closed`, they must reach the last row.
    """
    parts = ["".join(line.text.split()) for line in lines]
    text = _LONE_PREFIX.sub("o", "".join(parts))
    if stray := _STRAY.search(text):
        line = lines[np.searchsorted(np.cumsum(list(map(len, parts))), stray.start(), side="right")]
        cause = (
            "a count is too large"
            if len(stray[0]) > 2
            else f"{stray[0]!r} is not a state or a count"
        )
        raise LineError(line, f"{cause}. RLE has runs such as 3o, 2b, 4A and $")
    counts, states = _runs(np.frombuffer(text.encode(), np.uint8))
    is_end = states == _ROW_END
    rows, ends = np.cumsum(counts * is_end), np.cumsum(counts * ~is_end)
    ends -= np.maximum.accumulate(ends * is_end)
    reached = int(rows.max(initial=0)) + 1
    if not is_closed and (reached < least[0] or text[-1:].isdigit()):
        raise ValueError(
            f"it was cut short: it ends in row {reached} of {max(least[0], reached)}, with no !"
        )
    live = (states > 0) & ~is_end
    rows, ends, counts, states = rows[live], ends[live], counts[live], states[live]
    shape = int(rows.max(initial=0)) + 1, int(ends.max(initial=1))
    declared = max(shape[0], least[0]), max(shape[1], least[1])
    cells = empty_cells(declared if declared[0] * declared[1] <= MOST_CELLS else shape)
    # Mark where each run begins and ends; a running sum then fills it in.
    flat, stops, states = cells.reshape(-1), rows * cells.shape[1] + ends, states.astype(np.uint8)
    flat[stops - counts] = states
    inside = stops < len(flat)
    flat[stops[inside]] -= states[inside]
    used = flat[: stops[-1] + 1 if len(stops) else 0]
    np.cumsum(used, out=used, dtype=np.uint8)
    return cells


def _runs(characters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The count and the state of each run."""
    is_digit = (characters >= ord("0")) & (characters <= ord("9"))
    symbols = np.flatnonzero(~is_digit & (characters < ord("p")))
    symbol, before = characters[symbols].astype(np.int16), characters[symbols - 1].astype(np.int16)
    prefixed = (before >= ord("p")) & (symbols > 0)
    states = np.select(
        [symbol == ord("$"), symbol == ord("o"), (symbol == ord("b")) | (symbol == ord("."))],
        [_ROW_END, 1, 0],
        symbol - (ord("A") - 1) + prefixed * (before - (ord("p") - 1)) * 24,
    )
    counts, runs = np.zeros(len(symbols), np.int64), np.arange(len(symbols))
    places, worth = symbols - prefixed - 1, 1
    while (more := (places >= 0) & is_digit[places]).any():
        runs, places = runs[more], places[more]
        counts[runs] += (characters[places].astype(np.int64) - ord("0")) * worth
        places, worth = places - 1, worth * 10
    return np.maximum(counts, 1), states


def encode(cells: np.ndarray, two_states: bool) -> Iterator[bytes]:
    """Write runs, in lines of 70 characters at most, up to the closing "!"."""
    letters = [
        f"{'' if n < 24 else chr(ord('o') + n // 24)}{chr(ord('A') + n % 24)}" for n in range(255)
    ]
    names = ["b", "o", *letters[1:], "$"] if two_states else [".", *letters, "$"]
    symbols = (
        np.array([name.encode().rjust(2, b"\0") for name in names]).view(np.uint8).reshape(-1, 2)
    )
    height, row = max(1, _CELLS_AT_ONCE // cells.shape[1]), 0
    for top in range(0, len(cells), height):
        if (block := cells[top : top + height]).any():
            counts, states, last = _runs_of(block, top - row)
            yield _spelled(counts, symbols[states])
            row = top + last
    yield b"!\n"


def _runs_of(block: np.ndarray, skipped: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The runs of some rows, which begin `skipped` rows below the last run; and their last row."""
    rows, columns = np.nonzero(np.diff(block, prepend=np.uint8(0), append=np.uint8(0)))
    # Each change of state ends a run; the first in a row ends the dead cells before it.
    moves = np.diff(rows, prepend=-skipped)
    first = np.diff(rows, prepend=-1) > 0
    lengths = np.where(first, columns, np.diff(columns, prepend=0))
    counts = np.stack([moves, lengths], axis=1).ravel()
    states = np.stack([np.full(len(rows), _ROW_END), block[rows, columns - 1]], axis=1).ravel()
    return counts[counts > 0], states[counts > 0], int(rows[-1])


def _spelled(counts: np.ndarray, symbols: np.ndarray) -> bytes:
    """Lay the runs out in a table of characters, then drop its zeros."""
    width = len(str(counts.max()))
    table = np.zeros((len(counts), width + 3), np.uint8)
    for place in range(width):
        shown = np.flatnonzero(counts >= max(10**place, 2))
        table[shown, width - place] = counts[shown] // 10**place % 10 + ord("0")
    table[:, -2:] = symbols
    lines = np.cumsum(np.count_nonzero(table, axis=1)) // (_LINE_LENGTH - width - 3)
    table[np.diff(lines, prepend=-1) > 0, 0] = ord("\n")
    return table[table > 0].tobytes()
