"""Margolus rules, which replace 2x2 blocks whose borders shift in every other generation."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from cagpu.identification.climbing import Climber, Scored, best_of
from cagpu.identification.layers import Corners
from cagpu.identification.models import Blocks
from cagpu.identification.samples import RecordedSamples

_MOST_STATES = 8
# The samples on which the four ways of laying the blocks are compared.
_TRIAL_SAMPLES = 1 << 14


def better_by_blocks(
    samples: RecordedSamples, rival: Scored
) -> tuple[RecordedSamples, Scored] | None:
    """A block model that beats a rival, with the samples that have its layer; or None."""
    around = [(0, *offset) for offset in product((-1, 0, 1), repeat=2)]
    has_lags = any(lag for lag, *_ in samples.candidates)
    if has_lags or samples.states > _MOST_STATES or not set(around) <= set(samples.candidates):
        return None
    cells = tuple(map(samples.candidates.index, around))
    found = [_best_phase(samples, cells, Corners(slips), rival) for slips in _slips(samples.breaks)]
    winners = [each for each in found if each and each[1].score > rival.score]
    return max(winners, key=lambda winner: winner[1].score, default=None)


def _slips(breaks: frozenset[int]) -> list[tuple[int, ...]]:
    """Where the blocks may fall out of step: nowhere, at breaks that restart a run, or at all."""
    starts = pairwise([0, *sorted(breaks)])
    after_odd_runs = tuple(start for last, start in starts if (start - last) % 2)
    return sorted({(), after_odd_runs, tuple(sorted(breaks))})


def _best_phase(
    samples: RecordedSamples, cells: tuple[int, ...], corners: Corners, rival: Scored
) -> tuple[RecordedSamples, Scored] | None:
    """The best of the four ways to lay the blocks, unless a trial shows a rival to be better."""
    samples = replace(samples, layers=[corners])
    corner_cell = len(samples.candidates)
    models = [Blocks(samples.states, cells, corners, corner_cell, phase) for phase in range(4)]
    trial = Climber(samples.subsample(_TRIAL_SAMPLES), samples.candidates)
    best = best_of(map(trial.score, models))
    if best.score <= trial.score(rival.model).score:
        return None
    return samples, Climber(samples, samples.candidates).score(best.model)


def replacements(outcomes: np.ndarray, states: int) -> np.ndarray:
    """What each block becomes, or -1 if that is open, from a `Blocks` model's outcomes.

    A block is a number with a digit for each corner: NW lowest, then NE, SW and SE.
    """
    by_corner = outcomes.reshape(4, -1).astype(int)
    return np.where((by_corner < 0).any(axis=0), -1, states ** np.arange(4) @ by_corner)
