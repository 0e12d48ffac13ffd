"""`identify`: check the arguments, run a method, and measure its result."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, product
from typing import Any

import numpy as np

from cagpu.arrays import check_int
from cagpu.identification import incremental, misreading
from cagpu.identification.fits import OPEN, Fit
from cagpu.identification.models import Spread, Table, count, count_by_centre
from cagpu.identification.recordings import classes_of, runs_of
from cagpu.identification.result import HeldOut, Identified
from cagpu.identification.samples import CENTRE, TARGET, Stream
from cagpu.identification.search import SAMPLE, Scored, search
from cagpu.rules.checks import checked_offsets, probability
from cagpu.rules.neighbourhoods import MOST_AXES
from cagpu_backends.ghosts import BOUNDARIES
from cagpu_backends.operations import Offset

METHODS = ("auto", "incremental", "known")
MOST_CANDIDATES = 1000
# The radii to try in turn, by dimension.
_LADDERS = {1: (2, 4, 8), 2: (1, 2, 3), 3: (1, 2)}


def identify(
    frames: Any,
    *,
    radius: int | None = None,
    candidates: Sequence[Any] | None = None,
    ndim: int | None = None,
    states: int | None = None,
    boundary: str | Sequence[str | None] | None = None,
    mask: Any = None,
    nodata: float | None = None,
    lags: int = 1,
    method: str = "auto",
    tolerance: float = 0.0,
) -> Identified:
    """Find the rule, and the cells that it reads, from observed frames.

    Parameters
    ----------
    frames : array of shape (time, *space), or a list of histories or of frames
        Of any backend, or memory-mapped. A list that could be frames or histories needs `ndim`.
    radius : int, optional
        Consider the cells this near along every axis, nearest first.
    candidates : list of offsets, optional
        Consider these, in this order. With neither, the search widens by itself.
    ndim : int, optional
        The number of space axes. Axes between time and space are a batch.
    states : int, optional
        By default the highest value plus one or, for sparse class codes, the number of classes.
    boundary : str, or one for each axis, optional
        As in `evolve`. None uses only the cells whose candidates all lie inside the frame.
    mask : bool array shaped like `frames`, optional
        ``mask[t]`` picks the targets in frame ``t``.
    nodata : number, optional
        Cells with this value, like masked ones, are neither targets nor candidates. It may be NaN.
    lags : int
        The frames that a rule may read. If more than 1, an offset starts with how far back it lies.
    method : {"auto", "incremental", "known"}
        The default; the algorithm of Sun, Rosin and Martin; or a fit on all the candidates.
    tolerance : float
        The share of errors at which "incremental" stops adding cells.

    Examples
    --------
    >>> import cagpu as ca
    >>> identify(ca.history(ca.random_grid(100, seed=1), 110, 20)).rule
    rule('W110')
    """
    lags, tolerance = check_int("lags", lags, 1), probability("tolerance", tolerance)
    if method not in METHODS:
        raise ValueError(f"method is {method!r}; choose one of {METHODS}.")
    if tolerance and method != "incremental":
        raise ValueError(f"tolerance is {tolerance}, but only method='incremental' takes one.")
    if (radius is None) == (candidates is None) and (radius is not None or method == "known"):
        raise ValueError("Give radius or candidates, not both; method='known' needs one of them.")
    given = None if candidates is None else _given(candidates, lags, ndim)
    backend, runs, ndim = runs_of(frames, mask, len(given[0]) - 1 if given else ndim)
    if (longest := max(len(run.frames) for run in runs)) <= lags:
        raise ValueError(
            f"A history needs {lags + 1} frames at least, but the longest has {longest}. Time is "
            "the first axis."
        )
    radii = _LADDERS.get(ndim, (1,)) if radius is None else (check_int("radius", radius),)
    sets = [given] if given else [_within(each, ndim, lags) for each in radii]
    for inner, outer in pairwise(sets):  # a model's cells then keep their numbers as it widens
        outer.sort(key=lambda place: place not in inner)
    with backend.active():
        classes = classes_of(backend, runs, states, nodata)
        streams = [Stream(backend, runs, classes, each, _boundary(boundary, ndim)) for each in sets]
        most = incremental.most_cells(len(classes.codes))
        if method != "auto" and len(streams) > 1:
            streams = [
                streams[0].with_candidates(
                    _within(radii[-1], ndim, lags)[: min(most, 21 if ndim == 2 else 19)]
                )
            ]
        if method != "auto" and len(streams[0].candidates) > most:
            raise ValueError(
                f"method={method!r} counts every pattern, and so takes {most} candidates of "
                f"{len(classes.codes)} states at most, not {len(sets[0])}. Use fewer, or the "
                "default method."
            )
        if not streams[0].size:
            raise ValueError(
                "No cell is a target with all its candidates inside the frame. Use a smaller "
                "radius, name the boundary, or check mask and nodata."
            )
        if method == "auto":
            return _by_search(streams, lags)
        stream, k = streams[0], len(classes.codes)
        if method == "known":
            model = Table(k, tuple(range(len(stream.candidates))))
            return _measured(stream, Fit(model, count(model, stream)), lags)
        cells, counts, bic = incremental.select(stream, len(stream.candidates), tolerance)
        return replace(_measured(stream, Fit(Table(k, tuple(cells)), counts), lags), bic=bic)


def _by_search(streams: list[Stream], lags: int) -> Identified:
    """Widen until the fit is exact. Each set of candidates begins with the one before."""
    best: Scored | None = None
    for stream in streams:
        if best and (best.is_exact or 4 * stream.size < streams[0].size):
            break
        best = search(stream, best.model if best else None)
    assert best is not None
    # A narrower set of candidates leaves more samples.
    stream = next(
        each for each in streams if max(best.model.cells, default=0) < len(each.candidates)
    )
    fit = Fit(best.model, count(best.model, stream) if len(streams) > 1 else best.counts)
    if best.is_exact or not misreading.is_misread(stream, fit):
        return _measured(stream, fit, lags)
    corrected, rate = misreading.corrected_fit(stream, replace(best, counts=fit.counts))
    return replace(_measured(stream, corrected, lags), misread_rate=rate)


def _measured(stream: Stream, fit: Fit, lags: int) -> Identified:
    model, size = fit.model, stream.size
    if isinstance(model, Spread):
        wrong = sum(_wrong(fit, cells) for cells in stream.batches())
    elif OPEN in (outcomes := fit.outcomes()) or fit.counts.dtype.kind == "f":
        predicted = np.where(outcomes == OPEN, np.arange(stream.states)[:, None], outcomes)
        wrong = size - int(
            np.take_along_axis(count_by_centre(model, stream), predicted[None], 0).sum()
        )
    else:
        wrong = size - int(fit.counts.max(axis=0).sum())
    seen = bool(model.cells) or bool(
        count_by_centre(Table(stream.states, ()), stream).any(axis=0).all()
    )
    return Identified(
        fit,
        tuple(stream.candidates),
        stream.classes,
        lags,
        size,
        wrong / size,
        _held_out(stream, fit),
        _saw_every_state=seen,
        _boundary=tuple(stream.boundary),
    )


def _wrong(fit: Fit, cells: np.ndarray) -> int:
    predicted = fit.predictions(cells)
    return int(
        np.count_nonzero(np.where(predicted == OPEN, cells[CENTRE], predicted) != cells[TARGET])
    )


def _held_out(stream: Stream, fit: Fit) -> HeldOut | None:
    """Take a fifth of the samples at most out of the counts, and predict them from the rest."""
    if (
        stream.size < 10
        or not (rows := stream.drawn(min(stream.size // 5, SAMPLE // 8), seed=1)).size
    ):
        return None
    seen = count(fit.model, stream) if fit.counts.dtype.kind == "f" else fit.counts
    rest = Fit(fit.model, seen - count(fit.model, rows))
    cells = rows.cells
    truth = np.eye(stream.states)
    odds = rest.probabilities(cells)
    odds = np.where(np.isnan(odds), truth[cells[CENTRE]], odds)
    brier = np.square(odds - truth[cells[TARGET]]).sum() / rows.size
    return HeldOut(
        rows.size,
        _wrong(rest, cells) / rows.size,
        float(np.mean(cells[CENTRE] != cells[TARGET])),
        float(brier),
    )


def _given(candidates: Sequence[Any], lags: int, ndim: int | None) -> list[Offset]:
    found = [
        offset if lags > 1 else (0, *offset) for offset in checked_offsets(candidates, "candidates")
    ]
    if len(found) > MOST_CANDIDATES:
        raise ValueError(
            f"There are {len(found):,} candidates, and the limit is {MOST_CANDIDATES:,}."
        )
    if len(found[0]) - 1 != (ndim or max(len(found[0]) - 1, 1)) or not all(
        0 <= each[0] < lags for each in found
    ):
        form = f"how far back it lies, from 0 to {lags - 1}, then " * (lags > 1)
        raise ValueError(
            f"Each candidate must be {form}a number for each space axis, unlike "
            f"{found[-1][lags == 1 :]}."
        )
    return found


def _within(radius: int, ndim: int, lags: int) -> list[Offset]:
    """The cells of a box, nearest first."""
    if ndim > MOST_AXES or lags * (2 * radius + 1) ** ndim > MOST_CANDIDATES:
        raise ValueError(
            f"Radius {radius} in {ndim} dimensions with {lags} lag(s) makes more than "
            f"{MOST_CANDIDATES:,} candidates. Use a smaller radius, list candidates, or pass ndim "
            "if some axes are a batch."
        )
    box = product(range(lags), *[range(-radius, radius + 1)] * ndim)
    return sorted(box, key=lambda place: (sum(n * n for n in place), place))


def _boundary(boundary: Any, ndim: int) -> tuple[str | None, ...]:
    kinds = tuple(boundary) if isinstance(boundary, list | tuple) else (boundary,) * ndim
    if len(kinds) != ndim or not all(kind is None or kind in BOUNDARIES for kind in kinds):
        raise ValueError(
            f"boundary is {boundary!r}; give None or one of {BOUNDARIES}, or one for each of the "
            f"{ndim} space axes."
        )
    return kinds
