"""`identify`: check the arguments, and run one of the methods."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cagpu.arrays import check_int
from cagpu.identification import incremental
from cagpu.identification.assessment import assess
from cagpu.identification.candidates import box, check_candidates, nearest_cells, widening_boxes
from cagpu.identification.classes import find_classes
from cagpu.identification.fitted import FittedModel
from cagpu.identification.fitting import by_search
from cagpu.identification.inputs import as_driver, check_names
from cagpu.identification.loading import Reading, as_paths, read_history
from cagpu.identification.maps import read_inputs
from cagpu.identification.models import Table, count
from cagpu.identification.recordings import Recording, check_boundary, recordings_of
from cagpu.identification.result import Identified
from cagpu.identification.samples import RecordedSamples
from cagpu.rules.checks import probability
from cagpu_backends.protocol import Array, Backend

METHODS = ("auto", "incremental", "known")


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
    inputs: Mapping[str, Any] | None = None,
    lags: int = 1,
    method: str = "auto",
    tolerance: float = 0.0,
) -> Identified:
    """Find the rule, and the cells that it reads, from observed frames.

    Parameters
    ----------
    frames : array of shape (time, *batch, *space), or a list of histories or of frames, or paths
        Of any backend, a PyTorch tensor, or memory-mapped. A list that could be frames or
        histories needs `ndim`. Files are read as by `read_frames`.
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
        ``mask[t]`` picks the targets in frame ``t``: the cells whose states are to be explained.
        A list of histories takes a list of masks.
    nodata : number, optional
        Cells with this value, like masked ones, are neither targets nor candidates. It may be NaN.
    inputs : dict from name to map, optional
        Drivers, such as slope: arrays of shape (*space), or shaped like `frames` if they change, or
        raster files. NaN and masked cells are missing. Those that do not matter are dropped. With
        any dict, even an empty one, the classes in wider windows are considered too.
    lags : int
        The frames that a rule may read. If more than 1, an offset starts with how far back it lies.
    method : {"auto", "incremental", "known"}
        The default; the algorithm of Sun, Rosin and Martin; or a fit on all the candidates.
    tolerance : float
        The share of errors at which "incremental" stops adding cells.

    Returns
    -------
    Identified
        The cells that matter, the rule on them, and how well it predicts the frames.

    Examples
    --------
    >>> import cagpu as ca
    >>> identify(ca.history(ca.random_grid(100, seed=1), 110, 20)).rule
    rule('W110')
    """
    lags = check_int("lags", lags, 1)
    tolerance = probability("tolerance", tolerance)
    _check_method(method, tolerance, radius, candidates)
    if inputs is not None:
        check_names(inputs)
        if method != "auto" or lags > 1:
            raise ValueError("inputs= goes with the default method and with one lag only.")
    site = None
    paths = as_paths(frames)
    if paths:
        history = read_history(paths, Reading(nodata=nodata))
        frames = history.frames
        mask = history.mask if mask is None else mask
        nodata = history.nodata
        site = history.site
    if candidates is not None:
        candidates = check_candidates(candidates, lags, ndim)
        ndim = len(candidates[0]) - 1
    backend, recordings, ndim = recordings_of(frames, mask, ndim)
    longest = max(len(recording.frames) for recording in recordings)
    if longest <= lags:
        raise ValueError(
            f"A history needs {lags + 1} frames at least, but the longest has {longest}. Time is "
            "the first axis."
        )
    if radius is not None:
        candidates = box(check_int("radius", radius), ndim, lags)
    candidate_sets = [candidates] if candidates else widening_boxes(ndim, lags)
    boundary = check_boundary(boundary, ndim)

    with backend.active():
        classes = find_classes(backend, recordings, states, nodata)
        if method != "auto":
            states = len(classes.codes)
            candidates = candidates or nearest_cells(ndim, lags, incremental.most_cells(states))
            _require_countable(method, len(candidates), states)
            candidate_sets = [candidates]
        drivers = _as_drivers(backend, read_inputs(inputs or {}, site), recordings, ndim)
        sample_sets = [
            RecordedSamples(backend, recordings, classes, each, boundary, inputs=drivers)
            for each in candidate_sets
        ]
        if not sample_sets[0].size:
            raise ValueError(
                "No cell is a target with all its candidates inside the frame. Use a smaller "
                "radius, name the boundary, or check mask and nodata."
            )
        if method == "known":
            found = _on_all_candidates(sample_sets[0], lags)
        elif method == "incremental":
            found = _incrementally(sample_sets[0], lags, tolerance)
        else:
            found = by_search(sample_sets, lags, with_drivers=inputs is not None)
    return replace(found, _site=site) if site else found


def _as_drivers(
    backend: Backend, inputs: Mapping[str, Any], recordings: list[Recording], ndim: int
) -> dict[str, Array]:
    """Check that each input fits every recording. Only for a single history can it change."""
    drivers = dict(inputs)
    for recording in recordings:
        shape = recording.shape if recording.is_alone else recording.shape[-ndim:]
        for name, values in drivers.items():
            drivers[name] = as_driver(backend, name, values, shape, ndim)
    return drivers


def _on_all_candidates(samples: RecordedSamples, lags: int) -> Identified:
    model = Table(samples.states, tuple(range(len(samples.candidates))))
    return assess(samples, FittedModel(model, count(model, samples)), lags, by_frame=None)


def _incrementally(samples: RecordedSamples, lags: int, tolerance: float) -> Identified:
    chosen = incremental.select(samples, len(samples.candidates), tolerance)
    fitted = FittedModel(Table(samples.states, tuple(chosen.cells)), chosen.counts)
    return replace(assess(samples, fitted, lags, by_frame=None), bic=chosen.bic)


def _check_method(method: str, tolerance: float, radius: Any, candidates: Any) -> None:
    """Refuse an unknown method, and options that do not go with it or with each other."""
    if method not in METHODS:
        raise ValueError(f"method is {method!r}; choose one of {METHODS}.")
    if tolerance and method != "incremental":
        raise ValueError(f"tolerance is {tolerance}, but only method='incremental' takes one.")
    has_both = radius is not None and candidates is not None
    has_neither = radius is None and candidates is None
    if has_both or (has_neither and method == "known"):
        raise ValueError("Give radius or candidates, not both; method='known' needs one of them.")


def _require_countable(method: str, candidate_count: int, states: int) -> None:
    most = incremental.most_cells(states)
    if candidate_count > most:
        raise ValueError(
            f"method={method!r} counts every pattern, and so takes {most} candidates of {states} "
            f"states at most, not {candidate_count}. Use fewer, or the default method."
        )
