"""The default method as a whole: widen the search, leave out breaks, and try blocks and drivers."""

from dataclasses import dataclass, replace
from functools import cached_property

from cagpu.identification import misreading
from cagpu.identification.assessment import assess, errors_by_frame
from cagpu.identification.blocks import better_by_blocks
from cagpu.identification.breaks import FrameErrors, find_breaks, restarts
from cagpu.identification.climbing import Scored
from cagpu.identification.drivers import fit_drivers
from cagpu.identification.fitted import FittedModel
from cagpu.identification.models import Blocks, Model, Table, count
from cagpu.identification.result import Identified
from cagpu.identification.samples import RecordedSamples
from cagpu.identification.search import search
from cagpu.identification.tables import errors

# Leaving out one break may bring another to light. So many fits are tried.
_MOST_REFITS = 3
_RARE_SHARE = 0.25
_NEARLY_ALL = 0.9
# At 2, guessing half of them rightly would be as good. More favours an exact rule on thin data.
_MOST_LONE_PATTERNS_PER_ERROR = 4


@dataclass(frozen=True)
class _Fit:
    """The best model on some samples."""

    samples: RecordedSamples
    best: Scored

    @cached_property
    def by_frame(self) -> FrameErrors:
        return errors_by_frame(self.samples, FittedModel(self.best.model, self.best.counts))

    @property
    def predicts_no_change(self) -> bool:
        """Whether changes are rare, and the likeliest outcomes miss nearly all of them."""
        changes = self.by_frame.changes.sum()
        are_rare = changes < _RARE_SHARE * self.by_frame.samples.sum()
        return are_rare and self.by_frame.errors.sum() > _NEARLY_ALL * changes


def by_search(sample_sets: list[RecordedSamples], lags: int, with_drivers: bool) -> Identified:
    """Search ever wider sets of candidates, until a model is exact or too few samples are left."""
    narrowest, *wider_sets = sample_sets
    fit = _fit_between_breaks(narrowest, lags, hint=None)
    for wider in wider_sets:
        is_settled = fit.best.is_exact or isinstance(fit.best.model, Blocks)
        # Where land changes in patches, single far cells would only fit the patches by chance.
        is_land = with_drivers and not is_settled and fit.predicts_no_change
        if is_settled or is_land or wider.size < narrowest.size / 4:
            break
        wider_fit = _fit_between_breaks(wider, lags, hint=fit.best.model)
        if not _only_memorises(wider_fit.best, fit.best):
            fit = wider_fit

    fit = _on_most_samples(fit, sample_sets)
    samples = fit.samples
    fitted = FittedModel(fit.best.model, fit.best.counts)
    if not fit.best.is_exact and not isinstance(fitted.model, Blocks):
        driven = fit_drivers(samples, fitted.model) if with_drivers else None
        if driven:
            by_frame = errors_by_frame(driven.samples, driven.model)
            return assess(samples, fitted, lags, by_frame=by_frame, driven=driven)
        if misreading.is_misread(samples, fitted):
            corrected, rate = misreading.correct(samples, fitted)
            by_frame = errors_by_frame(samples, corrected)
            return replace(assess(samples, corrected, lags, by_frame=by_frame), misread_rate=rate)
    return assess(samples, fitted, lags, by_frame=fit.by_frame)


def _only_memorises(wider: Scored, narrower: Scored) -> bool:
    """Whether a table is exact only since its many cells single out another model's few errors.

    It would have to guess each pattern that occurs once, had that sample been left out.
    """
    if not (wider.is_exact and isinstance(wider.model, Table)):
        return False
    lone_patterns = int((wider.counts.sum(axis=0) == 1).sum())
    return lone_patterns > _MOST_LONE_PATTERNS_PER_ERROR * errors(narrower.counts)


def _fit_between_breaks(samples: RecordedSamples, lags: int, hint: Model | None) -> _Fit:
    """Fit to all transitions, or to all but those that the fit to the others shows to be breaks."""
    fit = _fit(samples, hint)
    if fit.best.is_exact:
        return fit
    suspects = find_breaks(fit.by_frame, lags, surely=False)
    if lags == 1 and len(samples.boundary) == 2:
        # After a restart the blocks of a Margolus rule may be out of step, so that all frames err.
        suspects = restarts(samples) or suspects
    for _ in range(_MOST_REFITS):
        if not suspects:
            break
        refit = _fit(replace(samples, breaks=suspects), hint)
        breaks = find_breaks(refit.by_frame, lags, surely=True)
        if breaks == suspects:
            return refit
        suspects = breaks
    return fit


def _fit(samples: RecordedSamples, hint: Model | None) -> _Fit:
    """Search the candidates. A `hint` comes from narrower ones, on which blocks were tried."""
    best = search(samples, hint)
    by_blocks = None if best.is_exact or hint else better_by_blocks(samples, best)
    return _Fit(*by_blocks) if by_blocks else _Fit(samples, best)


def _on_most_samples(fit: _Fit, sample_sets: list[RecordedSamples]) -> _Fit:
    """Count a model on the narrowest set of candidates that holds it, which has most samples."""
    model = fit.best.model
    last_cell = max(model.cells, default=0)
    samples = next(each for each in sample_sets if last_cell < len(each.candidates))
    if len(samples.candidates) == len(fit.samples.candidates):
        return fit
    if fit.samples.breaks:
        samples = replace(samples, breaks=fit.samples.breaks)
    return _Fit(samples, replace(fit.best, counts=count(model, samples)))
