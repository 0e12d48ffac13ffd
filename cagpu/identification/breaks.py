"""Breaks: transitions that plainly follow no rule, such as the restart of a looped animation."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cagpu.identification.samples import RecordedSamples

# A break errs on so many cells, and on this share of those that changed or were predicted to.
_FEWEST_ERRORS = 5
_LEAST_SHARE = 0.25
# It errs this many times as often as the median transition does. A break that has bent the rule
# stands out less, so fewer times make it a suspect.
_SURE_FACTOR = 3
_SUSPECT_FACTOR = 1.5


@dataclass(frozen=True)
class FrameErrors:
    """How a model fares in each frame. Each attribute is `[frame]`."""

    counts: np.ndarray
    """The targets `[frame, changed or not, mispredicted or not]`."""

    @property
    def samples(self) -> np.ndarray:
        return self.counts.sum(axis=(1, 2))

    @property
    def errors(self) -> np.ndarray:
        return self.counts[:, :, 1].sum(axis=1)

    @property
    def changes(self) -> np.ndarray:
        return self.counts[:, 1].sum(axis=1)

    @property
    def active(self) -> np.ndarray:
        """The targets that changed, or were predicted to."""
        return self.samples - self.counts[:, 0, 0]

    @property
    def rates(self) -> np.ndarray:
        """The share of errors, or NaN without samples."""
        with np.errstate(invalid="ignore"):
            return self.errors / self.samples


def find_breaks(by_frame: FrameErrors, lags: int, *, surely: bool) -> frozenset[int]:
    """The frames that do not follow from those before: `surely`, or else the suspects.

    With lags, a break also spoils the transitions that look back across it.
    """
    errors = by_frame.errors
    active = by_frame.active
    if np.count_nonzero(active) < 3:
        return frozenset()
    usual_share = np.median(errors[active > 0] / active[active > 0])
    usual_errors = np.maximum(usual_share * active, np.nanmedian(by_frame.rates) * by_frame.samples)
    most = (_SURE_FACTOR if surely else _SUSPECT_FACTOR) * usual_errors
    is_beyond_chance = errors > most + 3 * np.sqrt(most)
    is_large = (errors >= _FEWEST_ERRORS) & (errors >= _LEAST_SHARE * active)
    flagged = np.flatnonzero(is_beyond_chance & is_large)

    breaks: list[int] = []
    for run in np.split(flagged, np.flatnonzero(np.diff(flagged) > 1) + 1):
        if len(run) and _is_a_break(run, by_frame, lags):
            breaks += run[: max(1, len(run) - lags + 1)].tolist()
    return frozenset(breaks)


def restarts(samples: RecordedSamples) -> frozenset[int]:
    """The frames in which a lone history comes back to its first."""
    (recording, *others) = samples.recordings
    if others:
        return frozenset()
    backend = samples.backend
    first, _ = samples.classes.encode(backend, recording.read(backend, 0, 1))
    is_first = []
    for frames in recording.chunks(backend):
        cells, _ = samples.classes.encode(backend, frames)
        is_first += backend.to_numpy((cells == first).reshape(len(cells), -1).all(axis=1)).tolist()
    pairs = enumerate(pairwise(is_first), start=1)
    return frozenset(frame for frame, (before, now) in pairs if now and not before)


def _is_a_break(run: np.ndarray, by_frame: FrameErrors, lags: int) -> bool:
    """Whether some successive bad transitions are a break, and no sign of a wrong model.

    A break is a jump, a stray frame or a pause. A run that soon settles is none: there the first
    transitions are all that shows the rule.
    """
    changes = by_frame.changes[run].sum()
    if not changes:
        return True
    is_first = run[0] <= lags
    is_most_of_the_run = 2 * changes > by_frame.changes.sum()
    return len(run) <= lags + 1 and not (is_first and is_most_of_the_run)
