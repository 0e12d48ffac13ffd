"""The default method: climb to the most probable model, on a subsample and then on all data."""

from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter

import numpy as np

from cagpu.identification import starts
from cagpu.identification.climbing import Climber, Scored, best_of
from cagpu.identification.incremental import most_cells
from cagpu.identification.models import MOST_CONTEXTS, Census, Model, Spread, Sum, Table
from cagpu.identification.samples import GatheredSamples, RecordedSamples
from cagpu.identification.tables import errors

SUBSAMPLE_SIZE = 1 << 17
MOST_JOINT_COUNTS = 1 << 22
_MOST_PATTERNS_TO_PRUNE = 1 << 14
# A family is not tried on all the data if, on the subsample, it is behind by this share of what
# the best model explains, and by this score beyond that.
_HOPELESS_SHARE = 0.3
_HOPELESS_SCORE = 100
_MOST_STATES_BY_CLASS = 64
# A census is slow to count, so it starts from only this many of the smallest neighbourhoods.
_CENSUS_STARTS = 4


def search(samples: RecordedSamples, hint: Model | None = None) -> Scored:
    """Find the best model on the samples' candidates. A `hint` is one more model to climb from."""
    joint_size = samples.states ** (len(samples.candidates) + 1)
    if joint_size <= min(samples.size, MOST_JOINT_COUNTS):
        samples.tabulate()
    # Censuses do not follow from joint counts, but two states have none.
    is_tabulated = samples.joint is not None and samples.states == 2
    subsample = samples.subsample(starts.PARITY_SAMPLES if is_tabulated else SUBSAMPLE_SIZE)
    climber = Climber(samples if is_tabulated else subsample, samples.candidates)
    no_cells = climber.score(Table(samples.states, ()))

    peaks = [climber.climb(climber.prune(_nearest_table(climber)))]
    if not is_tabulated:  # with few samples for their patterns, pruning may go astray
        peaks.insert(0, climber.climb(no_cells.model))
    if hint:
        peaks.append(climber.climb(hint))
    peaks += _climb_sums(climber, [*climber.neighbourhoods, best_of(peaks).model.cells])
    if samples.states == 2 and not best_of(peaks).is_exact:
        for cells in starts.parities(subsample):
            peaks += map(climber.climb, _models_of_parity(cells))
    peaks += map(climber.climb, _table_if_small(samples.states, best_of(peaks).model.cells))

    if climber.samples.size < samples.size:  # weak effects show only in all the data
        climber = Climber(samples, samples.candidates)
        peaks = [climber.climb(model) for model in _contenders(peaks, no_cells)]
    return _prefer_exact(best_of(peaks), climber, samples, subsample)


def _nearest_table(climber: Climber) -> Table:
    """A table on as many of the nearest cells as there are samples to fill it."""
    states = climber.samples.states
    patterns = min(climber.samples.size, _MOST_PATTERNS_TO_PRUNE)
    cells = int(np.log(patterns + 0.5) / np.log(states))
    return Table(states, tuple(climber.nearest_first[:cells]))


def _climb_sums(climber: Climber, cell_sets: list[tuple[int, ...]]) -> Iterator[Scored]:
    """Climb in each family that sums or counts, from the best of some sets of cells."""
    states = climber.samples.states
    candidates = climber.candidates
    centres = tuple(cell for cell, (_, *offset) in enumerate(candidates) if not any(offset))
    without_centres = (tuple(sorted(set(cells) - set(centres))) for cells in cell_sets)
    summed_sets = [cells for cells in without_centres if cells]

    counted_states = [None, *range(states)] if states > 2 else [None]
    sums = [Sum(states, centres, cells, state) for cells in summed_sets for state in counted_states]
    sums = [model for model in sums if model.label().bins <= MOST_CONTEXTS]
    if not sums:
        return
    best_sum = climber.climb_from_best(sums)
    yield best_sum

    has_lags = any(lag for lag, *_ in candidates)
    has_classes = 2 < states <= _MOST_STATES_BY_CLASS
    if has_classes and len(centres) == 1 and not has_lags and not best_sum.is_exact:
        yield from _climb_by_class(climber, centres[0], summed_sets)


def _climb_by_class(
    climber: Climber, centre: int, summed_sets: list[tuple[int, ...]]
) -> Iterator[Scored]:
    """Climb among spreads, and then among censuses, which also start from the best spread."""
    states = climber.samples.states
    best_spread = climber.climb_from_best(Spread(states, centre, cells) for cells in summed_sets)
    yield best_spread

    _, *summed_by_spread = best_spread.model.cells
    census_sets = sorted({*summed_sets[:_CENSUS_STARTS], tuple(summed_by_spread)})
    censuses = [Census(states, centre, cells) for cells in census_sets if cells]
    censuses = [model for model in censuses if not model.is_too_large]
    if censuses:
        yield climber.climb_from_best(censuses)


def _models_of_parity(cells: tuple[int, ...]) -> list[Model]:
    """The XOR of some cells follows their sum, which stays small however many they are."""
    return [Sum(2, kept=(), summed=tuple(sorted(cells))), *_table_if_small(2, cells)]


def _table_if_small(states: int, cells: tuple[int, ...]) -> list[Table]:
    """The table on some cells, or nothing if it has too many patterns."""
    return [Table(states, cells)] if states ** len(cells) <= MOST_CONTEXTS else []


def _contenders(peaks: list[Scored], no_cells: Scored) -> list[Model]:
    """The best model of each family, unless it is hopelessly behind."""
    best = best_of(peaks).score
    least = best - _HOPELESS_SHARE * (best - no_cells.score) - _HOPELESS_SCORE
    best_last = sorted(peaks, key=attrgetter("score"))
    best_by_family = {type(peak.model): peak for peak in best_last}
    return [peak.model for peak in best_by_family.values() if peak.score >= least]


def _prefer_exact(
    best: Scored, climber: Climber, samples: RecordedSamples, subsample: GatheredSamples
) -> Scored:
    """A table that replays the data, if there is one and `best` errs; or else `best`.

    A table comes back with its cells in order.
    """
    if isinstance(best.model, Table):
        best = climber.score(replace(best.model, cells=tuple(sorted(best.model.cells))))
    wrong = errors(best.counts)
    # With plenty of data, the search does not miss an exact model by so much.
    size = climber.samples.size
    is_plainly_noisy = size >= SUBSAMPLE_SIZE // 4 and wrong > size / 10
    if not wrong or is_plainly_noisy:
        return best
    if samples.joint and errors(samples.joint.counts):  # not even all the candidates replay it
        return best
    if samples.joint:
        subsample = samples.subsample(SUBSAMPLE_SIZE)
    cells = starts.exact_cells(subsample, climber.nearest_first)
    if cells is None or len(cells) > most_cells(subsample.states):
        return best
    table = climber.score(Table(subsample.states, cells))
    return table if table.is_exact else best
