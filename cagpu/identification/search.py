"""The default method: climb to the most probable model, on a sample first and then on all data."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from cagpu.identification import starts
from cagpu.identification.incremental import most_cells
from cagpu.identification.models import (
    MOST_PATTERNS,
    Census,
    Model,
    Moves,
    Spread,
    Sum,
    Table,
    count,
)
from cagpu.identification.samples import Rows, Samples, Stream
from cagpu.identification.tables import errors, evidence
from cagpu_backends.operations import Offset

SAMPLE = 1 << 17
# What naming a cell costs, beyond the log of its rank by distance. With 1, noise grew cells.
_CELL_COST = 3
_MOST_PATTERNS_TO_PRUNE = 1 << 14
# Families this far behind on the sample, as a share of what the best explains, are left there.
_HOPELESS = 0.3


@dataclass(frozen=True)
class Scored:
    model: Model
    counts: np.ndarray
    score: float
    """The log posterior, up to a constant: the evidence, less what it costs to name the cells."""

    @property
    def is_exact(self) -> bool:
        return not errors(self.counts)


def best_of(found: Iterable[Scored]) -> Scored:
    return max(found, key=attrgetter("score"))


class Climber:
    """Scores models on some samples, and improves them a move at a time."""

    def __init__(self, samples: Samples, candidates: Sequence[Offset]) -> None:
        self.samples, self.candidates = samples, len(candidates)
        distances = np.square(candidates).sum(axis=1)
        self.nearest_first = np.argsort(distances, kind="stable").tolist()
        self._costs = _CELL_COST + np.log(
            np.searchsorted(np.sort(distances), distances, side="right")
        )
        self.shapes = starts.shapes(candidates)
        self._peaks: dict[object, Scored] = {}

    def scored(self, model: Model, counts: np.ndarray | None = None) -> Scored:
        counts = count(model, self.samples) if counts is None else counts
        cost = self._costs[list(model.cells)].sum()
        if not isinstance(model, Table):
            cost += 1
            if model.summed in self.shapes:  # named at one stroke
                cost += (
                    _CELL_COST + np.log(len(self.shapes)) - self._costs[list(model.summed)].sum()
                )
        return Scored(model, counts, evidence(counts) - cost)

    def climb(self, start: Model) -> Scored:
        """Take the best drop; failing that, the best addition; failing that, the best swap."""
        here, visited = self.scored(start), []
        while (key := _key(here.model)) not in self._peaks:
            visited.append(key)
            better = self._best(here, here.model.smaller(here.counts))
            if better is here:
                moves = here.model.others(self.samples, self.candidates)
                others = sorted((self.scored(*move) for move in moves), key=attrgetter("score"))
                better = best_of([here, *others[-1:], *map(self.scored, self._filled(here.model))])
                if better is here and isinstance(here.model, Table):
                    swaps = (
                        move for other in others[-12:] for move in other.model.smaller(other.counts)
                    )
                    better = self._best(here, (m for m in swaps if _key(m[0]) != key))
            if better is here:
                self._peaks[key] = here
            here = better
        self._peaks |= dict.fromkeys(visited, self._peaks[key])
        return self._peaks[key]

    def pruned(self, start: Table) -> Model:
        """The best model met while dropping one cell after another."""
        path = [self.scored(start)]
        while path[-1].model.cells:
            path.append(
                best_of(self.scored(*move) for move in path[-1].model.smaller(path[-1].counts))
            )
        return best_of(path).model

    def _filled(self, model: Model) -> list[Model]:
        """The model on the least shape that holds its sum. In patchy data no one cell shows it."""
        if isinstance(model, Table):
            return []
        shape = next((each for each in self.shapes if set(model.summed) <= set(each)), model.summed)
        filled = replace(model, summed=shape)
        too_large = isinstance(filled, Census) and not filled.fits
        return [] if shape == model.summed or too_large else [filled]

    def _best(self, here: Scored, moves: Moves) -> Scored:
        best = best_of([here, *(self.scored(*move) for move in moves)])
        return best if best.score > here.score + 1e-6 else here


def _key(model: Model) -> object:
    return frozenset(model.cells) if isinstance(model, Table) else model


def search(stream: Stream, hint: Model | None = None) -> Scored:
    """Find the best model on a stream's candidates, also climbing from a `hint`."""
    k, rows = stream.states, stream.drawn(SAMPLE)
    climber = Climber(rows, stream.candidates)
    nothing = climber.scored(Table(k, ()))
    near = climber.nearest_first[
        : int(np.log(min(rows.size, _MOST_PATTERNS_TO_PRUNE) + 0.5) / np.log(k))
    ]
    found = [
        climber.climb(start) for start in (nothing.model, climber.pruned(Table(k, tuple(near))))
    ]
    found += [climber.climb(hint)] if hint else []
    found += _summing(climber, stream.candidates, [*climber.shapes, best_of(found).model.cells])
    if k == 2 and not best_of(found).is_exact:
        found += [climber.climb(start) for cells in starts.parities(rows) for start in _on(cells)]
    found += [climber.climb(table) for table in _as_table(best_of(found).model)]
    if rows.size < stream.size:
        # Weak effects show only in all the data.
        climber, best = Climber(stream, stream.candidates), best_of(found).score
        least = best - _HOPELESS * (best - nothing.score) - 100
        families = {type(each.model): each for each in sorted(found, key=attrgetter("score"))}
        found = [climber.climb(each.model) for each in families.values() if each.score >= least]
    return _rescued(best_of(found), climber, rows)


def _summing(
    climber: Climber, candidates: Sequence[Offset], sets: list[tuple[int, ...]]
) -> Iterator[Scored]:
    """Climb in each family that sums or counts, from the best of some sets of cells."""
    k = climber.samples.states
    centres = tuple(cell for cell, (_, *offset) in enumerate(candidates) if not any(offset))
    sets = [cells for each in sets if (cells := tuple(sorted(set(each) - set(centres))))]
    kinds = [None, *range(k)] if k > 2 else [None]
    sums = [Sum(k, centres, cells, kind) for cells in sets for kind in kinds]
    if not (sums := [each for each in sums if each.label().bins <= MOST_PATTERNS]):
        return
    yield (best := climber.climb(best_of(map(climber.scored, sums)).model))
    if (
        2 < k <= 64
        and len(centres) == 1
        and not any(lag for lag, *_ in candidates)
        and not best.is_exact
    ):
        spreads = (Spread(k, centres[0], cells) for cells in sets)
        yield (best := climber.climb(best_of(map(climber.scored, spreads)).model))
        censuses = [
            Census(k, centres[0], cells) for cells in {*sets[:4], best.model.cells[1:]} if cells
        ]
        if censuses := [each for each in sorted(censuses, key=attrgetter("summed")) if each.fits]:
            yield climber.climb(best_of(map(climber.scored, censuses)).model)


def _on(cells: tuple[int, ...]) -> list[Model]:
    """The XOR of some cells follows their sum, which stays small however many they are."""
    return [Sum(2, (), tuple(sorted(cells))), *_as_table(Table(2, cells))]


def _as_table(model: Model) -> list[Table]:
    fits = model.states ** len(model.cells) <= MOST_PATTERNS
    return [Table(model.states, model.cells)] if fits else []


def _rescued(best: Scored, climber: Climber, rows: Rows) -> Scored:
    """Prefer a model that replays the data, if the winner errs where there is such a one."""
    if isinstance(best.model, Table):
        best = climber.scored(replace(best.model, cells=tuple(sorted(best.model.cells))))
    if best.is_exact or (
        rows.size >= SAMPLE // 4 and errors(best.counts) > climber.samples.size / 10
    ):
        return best
    cells = starts.exact_cells(rows, climber.nearest_first)
    if cells is None or len(cells) > most_cells(rows.states):
        return best
    exact = climber.scored(Table(rows.states, cells))
    return exact if exact.is_exact else best
