"""Noise in the recording: notice it, and undo it in the counts.

A misread cell is an error once as a target and again as a neighbour, so errors one frame apart go
together. With noise in the dynamics they do not.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from cagpu.identification import incremental
from cagpu.identification.fits import Fit
from cagpu.identification.models import Model, Spread, Sum, Table, count
from cagpu.identification.samples import TARGET, Stream
from cagpu.identification.search import SAMPLE, Climber, Scored
from cagpu.identification.tables import errors
from cagpu_backends.operations import Offset, moved

# On test data the statistic stays below 4 with noise in the dynamics and above 16 with misreading.
_SURE = 6
_RATE_STEP = 0.0025
_MOST_NEIGHBOURS_TESTED = 9


def is_misread(stream: Stream, fit: Fit) -> bool:
    """Whether a target's error goes with that of one of its neighbours, a frame earlier."""
    model, cells = fit.model, sorted(fit.model.cells)
    listable = isinstance(model, Table | Sum) or len(cells) <= incremental.most_cells(stream.states)
    if isinstance(model, Spread) or not listable:
        return False
    own = [stream.candidates[cell] for cell in cells]
    tested = own[:_MOST_NEIGHBOURS_TESTED]
    earlier = [[moved((lag + 1, *offset), place) for place in own] for lag, *offset in tested]
    places = list(dict.fromkeys([*own, *(place for each in earlier for place in each)]))
    wider = stream.with_candidates(places)
    if not tested or wider.size < 100:
        return False
    rows = wider.drawn(SAMPLE).cells

    def residuals(neighbours: list[tuple[int, ...]], target: np.ndarray) -> np.ndarray:
        seen = np.zeros((max(cells) + 1, len(target)), np.uint8)
        seen[cells] = rows[[places.index(place) for place in neighbours]]
        contexts = model.label().of(seen)
        return (outcomes[contexts] != target) - wrong[contexts]

    outcomes, wrong = fit.counts.argmax(axis=0), np.nan_to_num(1 - fit.odds().max(axis=1))
    now = residuals(own, rows[TARGET])
    products = [now * residuals(each, rows[i]) for i, each in enumerate(earlier)]
    products.append(np.sum(products, axis=0))
    return any(each.sum() > _SURE * np.sqrt(np.square(each).sum()) for each in products)


def corrected_fit(stream: Stream, best: Scored) -> tuple[Fit, float]:
    """The fit to the frames as they were before they were misread, and the share misread."""
    climber, k = Climber(stream, stream.candidates), stream.states
    if not isinstance(best.model, Sum):
        best = min(_simpler(climber, best, stream.candidates), key=_criterion)
    model = best.model
    if isinstance(model, Sum) and k > 2 and model.counted is None:
        if len(model.cells) > incremental.most_cells(k):
            return Fit(model, best.counts), float("nan")
        best = climber.scored(Table(k, tuple(sorted(model.cells))))
    for rate in np.arange(1, int(0.8 * (k - 1) / k / _RATE_STEP)) * _RATE_STEP:
        counts = _unflipped(best.model, best.counts, rate)
        if counts.sum() <= counts.max(axis=0).sum():  # no minority is left
            break
    else:
        return Fit(best.model, best.counts), float("nan")
    return Fit(best.model, np.maximum(counts, 0) * best.counts.any(axis=0)), round(float(rate), 4)


def _simpler(climber: Climber, best: Scored, candidates: Sequence[Offset]) -> Iterator[Scored]:
    """Extra cells hint at misread ones, but change no likeliest outcome: so models without them."""
    k, cells = best.model.states, sorted(best.model.cells)
    fewer, counts, _ = incremental.pruned(cells, count(Table(k, tuple(cells)), climber.samples))
    yield climber.scored(Table(k, tuple(fewer)), counts)
    kept = tuple(cell for cell in cells if not any(candidates[cell][1:]))
    for each in dict.fromkeys([tuple(fewer), tuple(cells), *climber.shapes[:3]]):
        summed = tuple(cell for cell in each if cell not in kept)
        for counted in [None] if k == 2 else [None, *range(k)]:
            yield climber.scored(Sum(k, kept, summed, counted))


def _criterion(found: Scored) -> float:
    """The paper's BIC, for any model."""
    (k, contexts), size = found.counts.shape, int(found.counts.sum())
    return incremental.bic(max(errors(found.counts), 1), 0, size, k) + (contexts - 1) * (
        k - 1
    ) * np.log(size)


def _unflipped(model: Model, counts: np.ndarray, rate: float) -> np.ndarray:
    """Apply the inverse of the misreading along every axis of the counts."""
    k = model.states
    flip = np.where(np.eye(k), 1 - rate, rate / (k - 1))
    matrices = [flip] * (1 + len(model.kept if isinstance(model, Sum) else model.cells))
    if isinstance(model, Sum):
        matrices.append(_flips_of_a_count(len(model.summed), rate, rate / (k - 1)))
    result = counts.astype(float)
    for matrix in matrices:  # each moves its axis from the front to the back
        result = (np.linalg.inv(matrix) @ result.reshape(len(matrix), -1)).T
    return result.reshape(counts.shape)


def _flips_of_a_count(cells: int, lost: float, gained: float) -> np.ndarray:
    """The probabilities `[count as read, true count]`."""
    power = np.polynomial.polynomial.polypow
    columns = (
        np.convolve(power([lost, 1 - lost], n, None), power([1 - gained, gained], cells - n, None))
        for n in range(cells + 1)
    )
    return np.array(list(columns)).T
