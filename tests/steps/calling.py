"""What a step function means: call it, on int32 arrays that are padded as the boundary says."""

import inspect

import numpy as np

from tests.grids import PAD_MODES, drawn_words

FIRST_PURPOSE = 19
ROWS_BEYOND_AN_EDGE = 1024


class Generator:
    """Gives each cell the numbers that the documented keying gives it."""

    def __init__(self, words_for, by_planes):
        self.words_for, self.by_planes, self.count = words_for, by_planes, 0

    def words(self):
        number, self.count = self.count, self.count + 1
        if self.by_planes:
            return self.words_for(FIRST_PURPOSE + number, by_planes=True)
        return self.words_for(FIRST_PURPOSE + number // 2, by_planes=False, half=number % 2)

    def random(self, size):
        return self.words() / 2**32

    def integers(self, low, high=None, size=None):
        low, high = (0, low) if high is None else (low, high)
        return low + (self.words() * (high - low) >> 32)


def called(
    step,
    cells,
    boundary,
    *,
    margin=12,
    inputs=(),
    generation=0,
    seed=0,
    stream=0,
    by_planes=False,
    shifts_draws=False,
):
    """One step of one grid. Inputs with the grid's number of axes are maps."""
    kinds = [boundary] * cells.ndim if isinstance(boundary, str) else boundary

    def padded(array):
        array = np.broadcast_to(array, cells.shape)
        for axis, kind in enumerate(kinds):
            widths = [(margin, margin) if n == axis else (0, 0) for n in range(cells.ndim)]
            array = np.pad(array, widths, PAD_MODES[kind])
        return array

    position = np.indices(padded(cells).shape) - margin
    rows = stream
    for axis, (length, kind) in enumerate(zip(cells.shape, kinds, strict=True)):
        if kind == "periodic":
            position[axis] %= length
        if axis < cells.ndim - 1:
            beyond = ROWS_BEYOND_AN_EDGE * (shifts_draws and kind != "periodic")
            rows = rows * (length + beyond) + position[axis]

    def words_for(purpose, **kind):
        return drawn_words(seed, generation, purpose, rows, position[-1], **kind)

    given = {
        "rng": Generator(words_for, by_planes),
        "generation": generation,
        "position": position,
        **{n: padded(v) if np.ndim(v) == cells.ndim else v for n, v in dict(inputs).items()},
    }
    names = inspect.signature(step).parameters
    with np.errstate(all="ignore"):
        new = step(padded(cells).astype(np.int32), **{n: given[n] for n in names if n in given})
    return np.broadcast_to(new, position.shape[1:])[(slice(margin, -margin),) * cells.ndim]
