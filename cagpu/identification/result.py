"""What `identify` returns."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cagpu.arrays import computed, handed_back, moved_to
from cagpu.evolution.arguments import Boundary
from cagpu.evolution.functions import evolve
from cagpu.identification.classes import Classes, fill_missing
from cagpu.identification.conversion import general_rule, plain_rule, second_order_rule
from cagpu.identification.fitted import OPEN, FittedModel
from cagpu.identification.models import Census, Spread, Sum
from cagpu.rules.lookups import MOST_ENTRIES
from cagpu.rules.rule import Rule
from cagpu.rules.update import MOST_STATES
from cagpu.seeds import Seed
from cagpu_backends.dispatch import backend_of
from cagpu_backends.operations import Offset
from cagpu_backends.protocol import Array, Backend
from cagpu_backends.tensors import tensor_device

_PATTERNS_PER_BLOCK = 1 << 18
# What the summary still spells out.
_MOST_OFFSETS_SHOWN = 27
_LONG_NOTATION = 60


@dataclass(frozen=True)
class HeldOut:
    """How well samples are predicted that were left out of the counts.

    They were not left out of the choice of cells.

    Attributes
    ----------
    samples : int
        How many were left out.
    error_rate : float
        The share of them that the likeliest outcomes get wrong.
    change_rate : float
        The error rate of "nothing changes".
    brier : float
        The mean squared error of the probabilities. "Nothing changes" has twice `change_rate`.
    """

    samples: int
    error_rate: float
    change_rate: float
    brier: float


@dataclass(frozen=True, repr=False, eq=False)
class Identified:
    """A rule that was found in frames. Print it for a summary.

    Attributes
    ----------
    lags : int
        The frames that the rule may read.
    samples : int
        The observed transitions: one for each target with all its candidates.
    error_rate : float
        The share of them that `rule` gets wrong.
    held_out : HeldOut or None
        With `samples`, `error_rate`, `change_rate` and `brier`. None below ten samples.
    bic : mapping from size of neighbourhood to BIC
        Filled by ``method="incremental"``, unless the data is exact.
    misread_rate : float or None
        The share of cells that seem to be recorded wrongly; NaN if some are but it is unclear how
        many. The table and probabilities are corrected for it.
    """

    _fitted: FittedModel
    _candidates: tuple[Offset, ...]
    """Each as `(lag, *offset)`, even with one lag."""
    _classes: Classes
    lags: int
    samples: int
    error_rate: float
    held_out: HeldOut | None
    bic: Mapping[int, float] = field(default_factory=dict)
    misread_rate: float | None = None
    _saw_every_state: bool = True
    """False for a model without cells, if the frames never show what becomes of some state."""
    _boundary: tuple[str | None, ...] = ()

    @property
    def candidates(self) -> tuple[Offset, ...]:
        """The cells that were considered. With `lags`, each starts with how far back it lies."""
        if self.lags > 1:
            return self._candidates
        return tuple(candidate[1:] for candidate in self._candidates)

    @property
    def offsets(self) -> tuple[Offset, ...]:
        """The cells that matter, in the table's order: the first is a pattern's lowest digit."""
        candidates = self.candidates
        return tuple(candidates[cell] for cell in sorted(self._fitted.model.cells))

    @property
    def classes(self) -> tuple[int, ...]:
        """The value in the frames for each digit of `table` and column of `probabilities`."""
        return self._classes.codes

    @cached_property
    def table(self) -> np.ndarray:
        """The likeliest next state of each pattern, or -1 where the data leaves it open.

        Its shape is ``(len(classes) ** len(offsets),)``.
        """
        blocks = self._all_patterns(entries_per_pattern=1)
        return np.concatenate([self._fitted.predictions(cells) for cells in blocks])

    @cached_property
    def probabilities(self) -> np.ndarray:
        """The probability of each next state after each pattern, or NaN if that was never seen.

        Its shape is ``(len(table), len(classes))``.
        """
        blocks = self._all_patterns(entries_per_pattern=len(self.classes))
        return np.concatenate([self._fitted.probabilities(cells) for cells in blocks])

    @cached_property
    def rule(self) -> Rule:
        """The likeliest outcomes. A cell whose pattern is open keeps its state."""
        if self._classes.are_states and self._standard_rule:
            return self._with_offsets(self._standard_rule)
        return self._with_offsets(self._general_rule(stochastic=False))

    @cached_property
    def stochastic_rule(self) -> Rule:
        """The estimated probabilities. A cell whose pattern was never seen keeps its state."""
        if not self.error_rate:
            return self.rule
        return self._with_offsets(self._general_rule(stochastic=True))

    @property
    def notation(self) -> str | None:
        """The usual notation of `rule`, if it has one and the data leaves nothing open."""
        is_surely_constant = self._saw_every_state and not self.error_rate
        if self._open_contexts or not (self.offsets or is_surely_constant):
            return None
        return self._standard_rule.notation if self._standard_rule else None

    def forecast(
        self, grid: Any, steps: int = 1, *, seed: Seed = None, boundary: Boundary | None = None
    ) -> Array:
        """Run `stochastic_rule` on a frame as it was observed, with any codes, nodata and type.

        Parameters
        ----------
        grid : array of shape (*batch, *space)
            Of any backend, a masked array or a PyTorch tensor. Cells of a class that was never
            seen are left alone, as nodata and masked cells are.
        steps : int
            The generations to run.
        seed : int, optional
            As in `evolve`.
        boundary : str, or one for each axis, optional
            By default the one given to `identify`, or "edge" where none was.

        Returns
        -------
        array
            The last frame, with the shape, type and codes of `grid`.
        """
        if self.lags > 1:
            raise ValueError(
                "With lags, combine the frames as `now + k * before` and call evolve with "
                "stochastic_rule."
            )
        if boundary is None:
            boundary = [kind or "edge" for kind in self._boundary]
        backend = backend_of(grid)
        device = tensor_device(grid)
        grid = computed(grid)
        is_masked = isinstance(grid, np.ma.MaskedArray)
        if not is_masked:
            grid = moved_to(backend, grid, "grid")

        with backend.active():
            codes = backend.asarray(np.array(self.classes))
            cells, left_alone = self._encode(backend, grid, codes)
            rule = general_rule(
                self._fitted,
                self._candidates,
                codes=range(len(codes)),
                frame_states=len(codes) if left_alone is None else len(codes) + 1,
                lags=1,
                stochastic=True,
            )
            cells = evolve(cells, rule, steps, boundary=boundary, seed=seed)
            result = codes.take(cells.clip(0, len(codes) - 1)).astype(grid.dtype)
            if left_alone is not None:
                where = np.ma.where if is_masked else backend.xp.where
                result = where(left_alone, grid, result)
            return handed_back(result, device)

    def _encode(self, backend: Backend, grid: Array, codes: Array) -> tuple[Array, Array]:
        """Turn codes into states, with one more state for cells that are missing or of no class.

        Also return where those are, or None.
        """
        values, left_alone = fill_missing(backend, grid, self._classes.nodata, self.classes[0])
        cells = backend.xp.searchsorted(codes, values).clip(0, len(codes) - 1)
        is_unseen = codes.take(cells) != values
        if is_unseen.any():
            is_whole = values == backend.xp.floor(values)
            if not is_whole.all():
                raise ValueError(
                    f"grid holds {values[~is_whole][0].item()}, but classes are whole numbers. If "
                    "it marks missing cells, pass it to `identify` as nodata=."
                )
            left_alone = is_unseen if left_alone is None else left_alone | is_unseen
        if left_alone is not None:
            cells = backend.xp.where(left_alone, len(codes), cells)
        return cells, left_alone

    def __repr__(self) -> str:
        return "\n".join(self._summary_lines())

    def _summary_lines(self) -> Iterator[str]:
        title = "Likeliest outcomes" if self.error_rate else "Rule"
        yield f"{title}: {self.notation or self._description}"

        if not self._classes.are_states:
            yield f"Classes: {' '.join(map(str, self.classes))}"

        cells = f"Cells: {len(self.offsets)} of {len(self.candidates)} candidates"
        if 0 < len(self.offsets) <= _MOST_OFFSETS_SHOWN:
            cells += f": {' '.join(map(str, self.offsets))}"
        yield cells

        share = f"{self.error_rate:.2%} of" if self.error_rate else "none in"
        yield f"Errors: {share} {self.samples:,} transitions"

        if self.held_out:
            held = self.held_out
            yield (
                f"Held out: {held.error_rate:.2%} errors and Brier score {held.brier:.4f}; "
                f'"nothing changes" has {held.change_rate:.2%} and {2 * held.change_rate:.4f}'
            )

        if not isinstance(self._fitted.model, Spread):
            doubtful = self._doubtful_contexts
            sure = self._fitted.counts.shape[1] - doubtful - self._open_contexts
            yield (
                f"Cases: {sure:,} sure, {doubtful:,} doubtful, {self._open_contexts:,} open "
                "(unseen or tied)"
            )

        rate = self.misread_rate
        if rate is not None:
            share = "some" if math.isnan(rate) else f"about {rate:.1%} of the"
            yield f"Recording: {share} cells seem misread"

    @property
    def _description(self) -> str:
        """What the summary says of a rule that has no `notation`."""
        model = self._fitted.model
        if not model.cells and self.error_rate:
            return "none; no cell predicts the next state"
        if not model.cells:
            return "constant, on the states that were seen"
        rule = self._standard_rule
        if rule and rule.notation and len(rule.notation) < _LONG_NOTATION:
            return f"not settled; {rule} if open cases keep their state"
        match model:
            case Sum(counted_state=int(state)):
                return f"on the number of neighbours of class {self.classes[state]}"
            case Sum():
                return "on the sum of the neighbours"
            case Census():
                return "on the number of neighbours of each class"
            case Spread():
                return "each class spreads by its number of neighbours"
        return "a table of patterns"

    @cached_property
    def _open_contexts(self) -> int:
        """How many contexts were never seen, or have a tie."""
        return int(np.count_nonzero(self._fitted.outcomes() == OPEN))

    @property
    def _doubtful_contexts(self) -> int:
        """In noisy data, how many have an outcome that leads by less than two standard errors."""
        if not self.error_rate:
            return 0
        *_, second, first = np.sort(self._fitted.counts, axis=0)
        lead = first - second
        standard_error = np.sqrt(first + second)
        return int(np.count_nonzero((lead > 0) & (lead < 2 * standard_error)))

    @cached_property
    def _standard_rule(self) -> Rule | None:
        """The rule in a standard form, if it has one. It runs on states, not on class codes."""
        if len(self.classes) ** self.lags > MOST_STATES:
            return None
        if self.lags == 1:
            return plain_rule(self._fitted, self._candidates)
        if self.lags == 2:
            return second_order_rule(self._fitted, self._candidates)
        return None

    def _general_rule(self, *, stochastic: bool) -> Rule:
        """A rule on the class codes and nodata, if they can be its states; or else on states."""
        codes = self.classes
        nodata = self._classes.nodata
        if self._classes.are_states or codes[-1] >= MOST_STATES or self.lags > 1:
            codes = tuple(range(len(codes)))
            nodata = None
        highest = codes[-1]
        if nodata is not None and 0 <= nodata < MOST_STATES:
            highest = max(highest, int(nodata))
        return general_rule(
            self._fitted,
            self._candidates,
            codes=codes,
            frame_states=highest + 1,
            lags=self.lags,
            stochastic=stochastic,
        )

    def _with_offsets(self, rule: Rule) -> Rule:
        """The rule with its offsets in the order of `table`. Those with lags are no rule's."""
        return rule.with_offsets(self.offsets) if self.lags == 1 else rule

    def _all_patterns(self, entries_per_pattern: int) -> Iterator[np.ndarray]:
        """All patterns in order, in blocks `cells[cell, pattern]`. Each overwrites the last."""
        states = len(self.classes)
        cells = sorted(self._fitted.model.cells)
        if states ** len(cells) * entries_per_pattern > MOST_ENTRIES:
            raise ValueError(
                f"{len(cells)} cells of {states} states have too many patterns to list. Use `rule` "
                "or `stochastic_rule`."
            )
        # Within a block the low digits take all their values, and the high ones are constant.
        low = min(len(cells), int(math.log(_PATTERNS_PER_BLOCK, states)))
        high = len(cells) - low
        block = np.zeros((max(cells, default=0) + 1, states**low), np.uint8)
        low_digits = np.indices((states,) * low, np.uint8).reshape(low, states**low)
        block[cells[:low]] = low_digits[::-1]
        for high_digits in np.ndindex((states,) * high):
            block[cells[low:]] = np.array(high_digits[::-1])[:, None]
            yield block
