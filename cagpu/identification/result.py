"""What `identify` returns."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cagpu.arrays import computed, moved_to
from cagpu.evolution.arguments import Boundary
from cagpu.evolution.functions import evolve
from cagpu.identification.conversion import general_rule, plain_rule, second_order_rule
from cagpu.identification.fits import OPEN, Fit
from cagpu.identification.models import Census, Spread, Sum
from cagpu.identification.recordings import Classes, without_gaps
from cagpu.rules.lookups import MOST_ENTRIES
from cagpu.rules.rule import Rule
from cagpu.seeds import Seed
from cagpu_backends.dispatch import backend_of
from cagpu_backends.operations import Offset
from cagpu_backends.protocol import Array


@dataclass(frozen=True)
class HeldOut:
    """How samples fare that were left out of the counts, though not out of the choice of cells."""

    samples: int
    error_rate: float
    change_rate: float
    """The error rate of "nothing changes"."""
    brier: float
    """The mean squared error of the probabilities. "Nothing changes" has twice `change_rate`."""


@dataclass(frozen=True, repr=False, eq=False)
class Identified:
    """A rule that was found in frames. Print it for a summary.

    Attributes
    ----------
    error_rate : float
        The share of the observed transitions that `rule` gets wrong.
    samples : int
    held_out : HeldOut or None
        With `samples`, `error_rate`, `change_rate` and `brier`. None below ten samples.
    bic : mapping from size of neighbourhood to BIC
        Filled by ``method="incremental"``, unless the data is exact.
    misread_rate : float or None
        The share of cells that seem to be recorded wrongly; NaN if some are but it is unclear how
        many. The table and probabilities are corrected for it.
    """

    _fit: Fit
    _candidates: tuple[Offset, ...]
    _classes: Classes
    lags: int
    samples: int
    error_rate: float
    held_out: HeldOut | None
    bic: Mapping[int, float] = field(default_factory=dict)
    misread_rate: float | None = None
    _saw_every_state: bool = True
    _boundary: tuple[str | None, ...] = ()

    @property
    def candidates(self) -> tuple[Offset, ...]:
        """The cells that were considered. With `lags`, each starts with how far back it lies."""
        return tuple(each[self.lags == 1 :] for each in self._candidates)

    @property
    def offsets(self) -> tuple[Offset, ...]:
        """The cells that matter, in the table's order."""
        return tuple(self.candidates[cell] for cell in sorted(self._fit.model.cells))

    @property
    def classes(self) -> tuple[int, ...]:
        """The value in the frames for each digit of `table` and column of `probabilities`."""
        return self._classes.codes

    @cached_property
    def table(self) -> np.ndarray:
        """The likeliest next state of each pattern, or -1 where the data leaves it open."""
        return np.concatenate([self._fit.predictions(cells) for cells in self._patterns(1)])

    @cached_property
    def probabilities(self) -> np.ndarray:
        """`[pattern, next state]`, with NaN for what was never seen."""
        return np.concatenate(
            [self._fit.probabilities(cells) for cells in self._patterns(len(self.classes))]
        )

    @cached_property
    def rule(self) -> Rule:
        """The likeliest outcomes. A cell whose pattern is open keeps its state."""
        rule = self._on_states if self._classes.are_states else None
        return self._with_offsets(rule or self._general(drawn=False))

    @cached_property
    def stochastic_rule(self) -> Rule:
        """The estimated probabilities. A cell whose pattern was never seen keeps its state."""
        return self._with_offsets(self._general(drawn=True)) if self.error_rate else self.rule

    @property
    def notation(self) -> str | None:
        """The usual notation of `rule`, if it has one and the data leaves nothing open."""
        settled = not self._open_cases and (
            self.offsets or (self._saw_every_state and not self.error_rate)
        )
        return self._on_states.notation if settled and self._on_states else None

    def forecast(
        self, grid: Any, steps: int = 1, *, seed: Seed = None, boundary: Boundary | None = None
    ) -> Array:
        """Run `stochastic_rule` on a frame as it was observed, with any codes, nodata and type.

        Cells of a class that was never seen are left alone, as nodata is. The boundary is by
        default the one given to `identify`, or "edge" where none was.
        """
        if self.lags > 1:
            raise ValueError(
                "With lags, combine the frames as `now + k * before` and call evolve with "
                "stochastic_rule."
            )
        backend = backend_of(grid)
        k = len(self.classes)
        grid = computed(grid)
        masked = isinstance(grid, np.ma.MaskedArray)
        grid = grid if masked else moved_to(backend, grid, "grid")
        codes = backend.asarray(np.array(self.classes))
        values, missing = without_gaps(backend, grid, self._classes.nodata, self.classes[0])
        cells = backend.xp.searchsorted(codes, values).clip(0, k - 1)
        if (unseen := codes.take(cells) != values).any():
            if (broken := values != backend.xp.floor(values)).any():
                raise ValueError(
                    f"grid holds {values[broken][0].item()}, but classes are whole numbers. If it "
                    "marks missing cells, pass it to `identify` as nodata=."
                )
            missing = unseen if missing is None else missing | unseen
        if boundary is None:
            boundary = [kind or "edge" for kind in self._boundary]
        cells = cells if missing is None else backend.xp.where(missing, k, cells)
        rule = general_rule(
            self._fit, self._candidates, range(k), k + (missing is not None), 1, drawn=True
        )
        new = codes.take(
            evolve(cells, rule, steps, boundary=boundary, seed=seed).clip(0, k - 1)
        ).astype(grid.dtype)
        return (
            new if missing is None else (np.ma if masked else backend.xp).where(missing, grid, new)
        )

    def __str__(self) -> str:
        model, cases = self._fit.model, self._fit.counts.shape[1]
        lines = [
            f"{'Likeliest outcomes' if self.error_rate else 'Rule'}: {self.notation or self._kind}",
            f"Cells: {len(self.offsets)} of {len(self.candidates)} candidates"
            + f": {' '.join(map(str, self.offsets))}" * (0 < len(self.offsets) <= 27),
            f"Errors: {self.error_rate:.2%} of {self.samples:,} transitions"
            if self.error_rate
            else f"Errors: none in {self.samples:,} transitions",
        ]
        if not self._classes.are_states:
            lines.insert(1, f"Classes: {' '.join(map(str, self.classes))}")
        if self.held_out:
            held = self.held_out
            lines.append(
                f"Held out: {held.error_rate:.2%} errors and Brier score {held.brier:.4f}; "
                f'"nothing changes" has {held.change_rate:.2%} and {2 * held.change_rate:.4f}'
            )
        if not isinstance(model, Spread):
            doubtful = self._doubtful_cases
            lines.append(
                f"Cases: {cases - self._open_cases - doubtful:,} sure, {doubtful:,} doubtful, "
                f"{self._open_cases:,} open (unseen or tied)"
            )
        if self.misread_rate is not None:
            share = (
                "some" if math.isnan(self.misread_rate) else f"about {self.misread_rate:.1%} of the"
            )
            lines.append(f"Recording: {share} cells seem misread")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return str(self)

    @property
    def _kind(self) -> str:
        model = self._fit.model
        if not model.cells:
            return (
                "none; no cell predicts the next state"
                if self.error_rate
                else "constant, on the states that were seen"
            )
        if self._on_states and self._on_states.notation and len(self._on_states.notation) < 60:
            return f"not settled; {self._on_states} if open cases keep their state"
        if isinstance(model, Sum):
            return (
                "on the sum of the neighbours"
                if model.counted is None
                else f"on the number of neighbours of class {self.classes[model.counted]}"
            )
        kinds: dict[type, str] = {
            Census: "on the number of neighbours of each class",
            Spread: "each class spreads by its number of neighbours",
        }
        return kinds.get(type(model), "a table of patterns")

    @property
    def _open_cases(self) -> int:
        return int(np.count_nonzero(self._fit.outcomes() == OPEN))

    @property
    def _doubtful_cases(self) -> int:
        """In noisy data, those whose likeliest outcome leads by less than two standard errors."""
        *_, second, first = np.sort(self._fit.counts, axis=0)
        return (
            int(np.count_nonzero((first > second) & (first - second < 2 * np.sqrt(first + second))))
            if self.error_rate
            else 0
        )

    @cached_property
    def _on_states(self) -> Rule | None:
        """The rule in standard form, on the numbers of the classes."""
        convert = {1: plain_rule, 2: second_order_rule}.get(self.lags)
        return (
            convert(self._fit, self._candidates)
            if convert and len(self.classes) ** self.lags <= 256
            else None
        )

    def _general(self, *, drawn: bool) -> Rule:
        codes, nodata = self.classes, self._classes.nodata
        if self._classes.are_states or codes[-1] > 255 or self.lags > 1:
            codes, nodata = tuple(range(len(codes))), None
        states = max(codes[-1], int(nodata) if nodata is not None and 0 <= nodata < 256 else 0) + 1
        return general_rule(self._fit, self._candidates, codes, states, self.lags, drawn=drawn)

    def _with_offsets(self, rule: Rule) -> Rule:
        return rule.with_offsets(self.offsets) if self.lags == 1 else rule

    def _patterns(self, columns: int) -> Iterator[np.ndarray]:
        """All patterns in order, some at a time, as `cells[cell, pattern]`."""
        k, cells = len(self.classes), sorted(self._fit.model.cells)
        if k ** len(cells) * columns > MOST_ENTRIES:
            raise ValueError(
                f"{len(cells)} cells of {k} states have too many patterns to list. Use `rule` or "
                "`stochastic_rule`."
            )
        low = min(len(cells), int(math.log(1 << 18, k)))
        block = np.zeros((max(cells, default=0) + 1, k**low), np.uint8)
        block[cells[:low]] = np.indices((k,) * low, np.uint8).reshape(low, k**low)[::-1]
        for high in np.ndindex(*[k] * (len(cells) - low)):
            block[cells[low:]] = np.array(high[::-1])[:, None]
            yield block
