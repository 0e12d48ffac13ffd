"""Tell a space-time diagram from other pictures whose pixels or shapes could pass for cells.

Time may run down or up a diagram, so a picture is rejected only if it fails both ways.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# A cell is calm if the two rows before it have one state this far to each side, which is the
# widest radius that `identify` tries by itself.
_CALM_RADIUS = 8
# Changes of calm cells form strokes if this share of them have another beside them, if that is so
# many times what chance gives, and if it happens in so many rows. A restart takes only one row.
_LEAST_JOINED_SHARE = 0.25
_LEAST_TIMES_CHANCE = 4
_FEWEST_ROWS = 3
# Fronts that a rule of this radius moves are no bars.
_FRONT_RADIUS = 2
# A cell that only blinks makes fewer kinds of row than this.
_FEWEST_BARS = 5


def has_strokes(cells: np.ndarray) -> bool:
    """Whether shapes begin and end out of nothing in `cells[row, column]`, as in photos and text.

    No rule draws those: it treats calm cells alike, and noise strikes each by itself.
    """
    return _strokes_appear(cells) and _strokes_appear(cells[::-1])


def has_bars(cells: np.ndarray) -> bool:
    """Whether `cells[row, column]` are upright or level bars, with lengths that follow no rule."""
    are_bars = _rows_are_bars(cells) or _rows_are_bars(cells.T)
    return are_bars and not (_follows_rule(cells) or _follows_rule(cells[::-1]))


def _rows_are_bars(cells: np.ndarray) -> bool:
    """Whether several rows differ, and each has about one run of each colour."""
    most_changes = np.count_nonzero(cells[:, 1:] != cells[:, :-1], axis=1).max()
    return most_changes <= len(np.unique(cells)) and len(np.unique(cells, axis=0)) >= _FEWEST_BARS


def _strokes_appear(cells: np.ndarray) -> bool:
    """Whether calm cells change side by side, with time running down."""
    width = 2 * _CALM_RADIUS + 1
    if len(cells) < 3 or cells.shape[1] <= width:
        return False
    for state in np.unique(cells):
        is_state = cells == state
        has_stayed = is_state[:-2] & is_state[1:-1]
        totals = np.pad(has_stayed, ((0, 0), (1, 0))).cumsum(axis=1, dtype=np.int32)
        is_calm = totals[:, width:] - totals[:, :-width] == width
        changes = is_calm & ~is_state[2:, _CALM_RADIUS:-_CALM_RADIUS]
        pairs = changes[:, 1:] & changes[:, :-1]
        if np.count_nonzero(pairs.any(axis=1)) < _FEWEST_ROWS:
            continue
        chance = changes.sum() / is_calm.sum()
        if pairs.sum() / changes.sum() >= max(_LEAST_JOINED_SHARE, _LEAST_TIMES_CHANCE * chance):
            return True
    return False


def _follows_rule(cells: np.ndarray) -> bool:
    """Whether the near cells in the row above settle each cell."""
    width = 2 * _FRONT_RADIUS + 1
    if cells.shape[1] < width:
        return True
    patterns = sliding_window_view(cells[:-1], width, axis=1).reshape(-1, width)
    outcomes = cells[1:, _FRONT_RADIUS:-_FRONT_RADIUS].ravel()
    cases = np.unique(np.column_stack([patterns, outcomes]), axis=0)
    return len(cases) == len(np.unique(cases[:, :-1], axis=0))
