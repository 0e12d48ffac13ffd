"""Hill climbing among models: score one, and improve it a move at a time."""

import heapq
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from operator import attrgetter

import numpy as np

from cagpu.identification.models import Blocks, Census, Model, Moves, Table, count
from cagpu.identification.samples import Samples
from cagpu.identification.starts import regular_neighbourhoods
from cagpu.identification.tables import errors, evidences
from cagpu_backends.operations import Offset

# What naming a cell costs, beyond the log of its rank by distance. At 1, noise attracts cells.
_CELL_COST = 3
# What it costs to be no Table, so that a Table wins among models that say the same.
_FAMILY_COST = 1
# How many of the best cells to add are also tried in exchange for another.
_SWAPPED_IN = 12
# Tables are scored together up to so many counts, which stay in the cache.
_COUNTS_PER_BATCH = 1 << 15
_ROUNDING_ERROR = 1e-6


@dataclass(frozen=True)
class Scored:
    """A model with its counts `[outcome, context]` and its score."""

    model: Model
    counts: np.ndarray
    score: float
    """The log posterior, up to a constant: the evidence, less what it costs to name the cells."""

    @property
    def is_exact(self) -> bool:
        return not errors(self.counts)


def best_of(found: Iterable[Scored]) -> Scored:
    """The model with the highest score; of several, the first."""
    return max(found, key=attrgetter("score"))


class Climber:
    """Scores and improves models on one set of samples. It remembers where each climb ended."""

    def __init__(self, samples: Samples, candidates: Sequence[Offset]) -> None:
        self.samples = samples
        self.candidates = candidates
        self.neighbourhoods = regular_neighbourhoods(candidates)
        distances = np.square(candidates).sum(axis=1)
        self.nearest_first = np.argsort(distances, kind="stable").tolist()
        ranks = np.searchsorted(np.sort(distances), distances, side="right")
        self._cell_costs = (_CELL_COST + np.log(ranks)).tolist()
        self._regular = set(self.neighbourhoods)
        self._peaks: dict[Hashable, Scored] = {}

    def score(self, model: Model) -> Scored:
        """Count a model on the samples, and score it."""
        counts = count(model, self.samples)
        return next(self._score_each(iter([(model, counts)])))

    def climb(self, start: Model) -> Scored:
        """Improve a model until no move helps."""
        here = self.score(start)
        key = _key(start)
        visited = []
        while key not in self._peaks:
            visited.append(key)
            better = self._improve(here)
            if better is here:
                self._peaks[key] = here
            here = better
            key = _key(here.model)
        peak = self._peaks[key]
        self._peaks |= dict.fromkeys(visited, peak)
        return peak

    def climb_from_best(self, starts: Iterable[Model]) -> Scored:
        """Climb from that of some models which scores best."""
        return self.climb(best_of(map(self.score, starts)).model)

    def prune(self, start: Table) -> Model:
        """Backward elimination: the best model met while dropping one cell after another."""
        here = self.score(start)
        path = [here]
        while here.model.cells:
            here = best_of(self._score_each(here.model.merging_moves(here.counts)))
            path.append(here)
        return best_of(path).model

    def _cost(self, model: Model) -> float:
        """The negative log prior of a model: what it takes to name its family and cells."""
        cost = self._cost_of_naming(model.cells)
        if isinstance(model, Table):
            return cost
        if isinstance(model, Blocks):
            return _FAMILY_COST + _CELL_COST + math.log(4)
        cost += _FAMILY_COST
        if model.summed in self._regular:
            at_one_stroke = _CELL_COST + np.log(len(self.neighbourhoods))
            one_by_one = self._cost_of_naming(model.summed)
            cost += at_one_stroke - one_by_one
        return cost

    def _cost_of_naming(self, cells: Sequence[int]) -> float:
        return math.fsum(map(self._cell_costs.__getitem__, cells))

    def _improve(self, here: Scored) -> Scored:
        """Take the best merge; failing that, the best counted move; failing that, the best swap."""
        model = here.model
        assert not isinstance(model, Blocks)
        better = self._best_move(here, model.merging_moves(here.counts))
        if better is not here:
            return better

        moves = model.counted_moves(self.samples, len(self.candidates))
        best_moves = heapq.nlargest(_SWAPPED_IN, self._score_each(moves), key=attrgetter("score"))
        rounded_out = map(self.score, self._rounded_out(model))
        better = best_of([here, *best_moves[:1], *rounded_out])
        if better is not here or not isinstance(model, Table):
            return better

        key = _key(model)
        swaps = (
            (swapped, counts)
            for larger in best_moves
            for swapped, counts in larger.model.merging_moves(larger.counts)
            if _key(swapped) != key
        )
        return self._best_move(here, swaps)

    def _rounded_out(self, model: Model) -> list[Model]:
        """The model on the least regular neighbourhood that holds its sum, if that is another.

        In patchy data, no single cell that is missing from the neighbourhood shows by itself.
        """
        if isinstance(model, Table | Blocks):
            return []
        enclosing = (each for each in self.neighbourhoods if set(model.summed) <= set(each))
        rounded = replace(model, summed=next(enclosing, model.summed))
        is_too_large = isinstance(rounded, Census) and rounded.is_too_large
        return [] if rounded == model or is_too_large else [rounded]

    def _best_move(self, here: Scored, moves: Moves) -> Scored:
        """Where the best of some moves leads, or `here` if none gains anything."""
        best = best_of([here, *self._score_each(moves)])
        return best if best.score > here.score + _ROUNDING_ERROR else here

    def _score_each(self, moves: Moves) -> Iterator[Scored]:
        """Score moves in order. Successive ones whose counts have one shape go together."""
        for shape, alike in groupby(moves, key=lambda move: move[1].shape):
            batch_size = max(1, _COUNTS_PER_BATCH // math.prod(shape))
            while batch := list(islice(alike, batch_size)):
                scores = evidences(np.array([counts for _, counts in batch]))
                for (model, counts), score in zip(batch, scores.tolist(), strict=True):
                    yield Scored(model, counts, score - self._cost(model))


def _key(model: Model) -> Hashable:
    """What tells models apart. The order of a table's cells does not."""
    return frozenset(model.cells) if isinstance(model, Table) else model
