"""What `identify` returns."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cagpu.arrays import check_int
from cagpu.evolution.arguments import Boundary
from cagpu.evolution.functions import evolve
from cagpu.identification import summary
from cagpu.identification.allocation import Plan, check_allocation
from cagpu.identification.blocks import replacements
from cagpu.identification.classes import Classes
from cagpu.identification.conversion import general_rule, plain_rule, second_order_rule
from cagpu.identification.driven import Driven
from cagpu.identification.fitted import OPEN, FittedModel
from cagpu.identification.forecasting import Forecaster, ObservedMap, observed_map
from cagpu.identification.inputs import check_names
from cagpu.identification.known import famous_rule
from cagpu.identification.maps import read_inputs
from cagpu.identification.models import Blocks, Spread
from cagpu.identification.recordings import check_boundary
from cagpu.identification.stepping import block_rule, driven_rule
from cagpu.pixels.rasters import Site
from cagpu.rules.lookups import MOST_ENTRIES
from cagpu.rules.resolve import rule_named
from cagpu.rules.rule import Rule
from cagpu.rules.update import MOST_STATES
from cagpu.seeds import Seed, resolve_seed
from cagpu_backends.operations import Offset
from cagpu_backends.protocol import Array

_PATTERNS_PER_BLOCK = 1 << 18
# What the summary still spells out.
_MOST_OFFSETS_SHOWN = 27
_MOST_BREAKS_SHOWN = 8
_LEAST_SHARE_SHOWN = 0.0001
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


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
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
    left_out : tuple of int
        The places in `errors_by_frame` of transitions that plainly follow no rule, such as the
        restart of a loop. They count for nothing else.
    seen_patterns : int
        How many patterns of the candidates occur. If there could be more than 2**15, they may be
        counted among 16,384 samples only.
    transitions : array of shape (classes, classes)
        How many cells went from each class to each, as `[old, new]`.
    held_out : HeldOut or None
        With `samples`, `error_rate`, `change_rate` and `brier`. None below ten samples.
    bic : mapping from size of neighbourhood to BIC
        Filled by ``method="incremental"``, unless the data is exact.
    misread_rate : float or None
        The share of cells that seem to be recorded wrongly; NaN if some are but it is unclear how
        many. The table and probabilities are corrected for it.
    """

    _fitted: FittedModel
    """The model on cells alone."""
    _driven: Driven | None
    """The model that adds drivers to it, if any matter."""
    _candidates: tuple[Offset, ...]
    """Each as `(lag, *offset)`, even with one lag."""
    _classes: Classes
    _boundary: tuple[str | None, ...]
    _given_inputs: tuple[str, ...]
    _patterns_are_all_counted: bool
    _rates: np.ndarray | Callable[[], np.ndarray]
    """`errors_by_frame`, or a function that counts them in the frames."""
    _site: Site | None = None
    """Where the maps lie, if they came from georeferenced files."""
    lags: int
    samples: int
    error_rate: float
    left_out: tuple[int, ...]
    seen_patterns: int
    transitions: np.ndarray
    held_out: HeldOut | None
    bic: Mapping[int, float] = field(default_factory=dict)
    misread_rate: float | None = None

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
    def errors_by_frame(self) -> np.ndarray:
        """The error rate of each transition, over all histories; NaN where it has no targets.

        Its shape is ``(time - lags,)``. The methods "incremental" and "known" do not need it, so
        they keep the frames and count it on demand. It is all NaN if those have changed by then.
        """
        return self._rates() if callable(self._rates) else self._rates

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the drivers that matter. The rules and forecasts need these."""
        kept = self._driven.input_names if self._driven else []
        return tuple(name for name in self._given_inputs if name in kept)

    @property
    def blocks(self) -> np.ndarray | None:
        """For a Margolus rule, what each 2x2 block becomes, or -1 if that is open; else None.

        A block is a number with a digit for each corner: NW lowest, then NE, SW and SE.
        """
        if not self._has_blocks:
            return None
        return replacements(self._fitted.outcomes(), len(self.classes))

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
        model = self._fitted.model
        is_shifted = isinstance(model, Blocks) and model.phase != 0
        if self._classes.are_states and self._standard_rule and not is_shifted:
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
        return self._notation_of(self._standard_rule)

    @property
    def reversed_notation(self) -> str | None:
        """The `notation` if the states were numbered the other way round, as 1 and 0."""
        fitted = self._fitted.reversed()
        return self._notation_of(self._standard_rule_of(fitted) if fitted else None)

    @cached_property
    def agrees_with(self) -> str | None:
        """For an exact fit with open cases: "Life", "Brian's Brain" or "WireWorld", if it fits."""
        if self.error_rate or self.notation or not self._classes.are_states:
            return None
        return famous_rule(self._fitted, self._candidates)

    def odds(
        self,
        grid: Any,
        *,
        inputs: Mapping[str, Any] | None = None,
        boundary: Boundary | None = None,
        generation: int | None = None,
    ) -> Array:
        """The probability of each next class, for each cell of a frame as it was observed.

        Parameters
        ----------
        grid : array of shape (*batch, *space)
            As in `forecast`.
        inputs : dict from name to map, optional
            As in `forecast`.
        boundary : str, or one for each axis, optional
            As in `forecast`.
        generation : int, optional
            As in `forecast`.

        Returns
        -------
        array of shape (*batch, classes, *space)
            In `float32`, in the order of `classes`. It is NaN at cells that are missing or of no
            class. A cell whose case was never seen keeps its class for certain.
        """
        generation = self._check_generation(generation)
        ndim = len(self._boundary)
        with observed_map(grid, self._classes, ndim) as observed:
            xp = observed.backend.xp
            odds = self._forecaster(observed, inputs, boundary).odds(observed.cells, generation)
            odds = odds.reshape(-1, *observed.cells.shape)
            if observed.left_alone is not None:
                odds = xp.where(observed.left_alone, np.float32(np.nan), odds)
            return observed.hand_back(xp.moveaxis(odds, 0, -1 - ndim))

    def forecast(
        self,
        grid: Any,
        steps: int = 1,
        *,
        seed: Seed = None,
        boundary: Boundary | None = None,
        inputs: Mapping[str, Any] | None = None,
        allocation: str = "drawn",
        quantity: Any = None,
        generation: int | None = None,
    ) -> Array:
        """Carry on from a frame as it was observed, with any codes, nodata and type.

        Parameters
        ----------
        grid : array of shape (*batch, *space)
            Of any backend, a masked array or a PyTorch tensor. Cells of a class that was never
            seen are left alone, as nodata and masked cells are.
        steps : int
            The generations to run. Each is as long as those between the observed frames.
        seed : int, optional
            As in `evolve`. In a ranked forecast it only settles ties, and is 0 by default.
        boundary : str, or one for each axis, optional
            By default the one given to `identify`, or "edge" where none was.
        inputs : dict from name to map, optional
            The drivers in `inputs`, as arrays or raster files. Those that were dropped may be
            given too. Where one is NaN or masked, a cell has no odds of changing.
        allocation : {"drawn", "ranked"}
            Draw each cell from its odds, as `stochastic_rule` does; or give each transition its
            quantity of cells, where it is likeliest.
        quantity : optional
            For "ranked", over all the steps: `{class: its cells at the end}`, for some classes or
            as a list for all; `{(old, new): cells}`, or such a table; or the number of cells that
            change. By default each transition goes on at its observed rate.
        generation : int, optional
            The number of the frame, counted from the first that was observed. A Margolus rule
            needs it, since its blocks shift with each step.

        Returns
        -------
        array
            The last frame, with the shape, type and codes of `grid`.
        """
        check_allocation(allocation, quantity)
        steps = check_int("steps", steps)
        generation = self._check_generation(generation)
        # An exact rule leaves nothing to rank.
        is_ranked = allocation == "ranked" and (self.error_rate or quantity is not None)
        ndim = len(self._boundary)
        with observed_map(grid, self._classes, ndim) as observed:
            forecaster = self._forecaster(observed, inputs, boundary)
            if is_ranked:
                members = math.prod(observed.cells.shape[:-ndim])
                plans = [Plan(self.transitions, self.classes, quantity) for _ in range(members)]
                rng = np.random.default_rng(resolve_seed(0 if seed is None else seed))
                return observed.decode(forecaster.rank(plans, steps, generation, rng))

            classes = len(self.classes)
            frame_states = classes if observed.left_alone is None else classes + 1
            rule = self._rule_on(range(classes), frame_states, stochastic=True)
            options: dict[str, Any] = {"inputs": forecaster.inputs} if self.inputs else {}
            if self._has_blocks:
                options["generation"] = generation
            cells = evolve(
                observed.cells, rule, steps, boundary=forecaster.boundary, seed=seed, **options
            )
            return observed.decode(cells)

    def _check_generation(self, generation: int | None) -> int:
        """The generation in which a Margolus rule has its blocks as they lie in some frame."""
        if generation is None and self._has_blocks:
            raise ValueError(
                "The blocks of this rule shift with each step, so give the number of the frame: "
                f"generation={len(self.errors_by_frame)} for the last that was observed."
            )
        generation = check_int("generation", generation or 0)
        model = self._fitted.model
        return int(model.corners.generations(generation)) if isinstance(model, Blocks) else 0

    def _forecaster(self, observed: ObservedMap, inputs: Any, boundary: Any) -> Forecaster:
        """Check what `odds` and `forecast` were given."""
        if self.lags > 1:
            raise ValueError(
                "With lags, combine the frames as `now + k * before` and call evolve with "
                "stochastic_rule."
            )
        inputs = {} if inputs is None else inputs
        check_names(inputs)
        for name in inputs:
            if name not in self._given_inputs:
                known = ", ".join(self._given_inputs) or "none"
                raise ValueError(f"inputs has {name!r}, but those of the fit were: {known}.")
        for name in self.inputs:
            if name not in inputs:
                raise ValueError(f"The rule reads the driver {name!r}, so give it in inputs=.")
        needed = read_inputs({name: inputs[name] for name in self.inputs}, self._site)
        kinds = (
            self._boundary if boundary is None else check_boundary(boundary, len(self._boundary))
        )
        return Forecaster(
            fitted=self._fitted,
            driven=self._driven,
            candidates=self._candidates,
            boundary=tuple(kind or "edge" for kind in kinds),
            observed=observed,
            inputs=observed.drivers(needed),
        )

    def __getstate__(self) -> dict[str, Any]:
        """What is pickled, which never includes the frames."""
        return self.__dict__ | {"_rates": self.errors_by_frame}

    def __repr__(self) -> str:
        return "\n".join(self._summary_lines())

    def _summary_lines(self) -> Iterator[str]:
        title = "Likeliest outcomes" if self.error_rate else "Rule"
        yield f"{title}: {self.notation or self._description}"
        if not self.notation and not self._driven and (self._has_blocks or not self.error_rate):
            yield from summary.table_lines(self._fitted, self.classes)
        if self.agrees_with:
            name = self.agrees_with
            usual = rule_named(name).notation
            spelled = f"{name} ({usual})" if usual != name else name
            yield f"Agrees with: {spelled}, in every case that was seen"
        if not self._classes.are_states:
            yield f"Classes: {' '.join(map(str, self.classes))}"
        yield from self._lines_on_what_matters()

        share = f"{self.error_rate:.2%} of"
        if self.error_rate < _LEAST_SHARE_SHOWN:
            share = f"{round(self.error_rate * self.samples) or 'none'} in"
        yield f"Errors: {share} {self.samples:,} transitions"
        yield from self._lines_on_errors()
        if self.held_out:
            held = self.held_out
            yield (
                f"Held out: {held.error_rate:.2%} errors and Brier score {held.brier:.4f}; "
                f'"nothing changes" has {held.change_rate:.2%} and {2 * held.change_rate:.4f}'
            )
        if not self._driven:
            yield from self._lines_on_what_was_seen()

    def _lines_on_what_matters(self) -> Iterator[str]:
        model = self._fitted.model
        if isinstance(model, Blocks):
            row, column = divmod(model.phase, 2)
            yield f"Blocks: 2x2, from row {row} and column {column} of the first frame"
        elif not self._driven or self._driven.cells:
            cells = f"Cells: {len(self.offsets)} of {len(self.candidates)} candidates"
            if 0 < len(self.offsets) <= _MOST_OFFSETS_SHOWN:
                cells += f": {' '.join(map(str, self.offsets))}"
            yield cells
        if self._driven:
            yield summary.windows_line(self._driven, self.classes)
        if self._given_inputs:
            dropped = [name for name in self._given_inputs if name not in self.inputs]
            kept = f"Inputs: {', '.join(self.inputs) or 'none'}"
            yield f"{kept}; dropped: {', '.join(dropped)}" if dropped else kept

    def _lines_on_errors(self) -> Iterator[str]:
        """Say what was left out, and why the rest is inexact."""
        if self.left_out:
            shown = self.left_out[:_MOST_BREAKS_SHOWN]
            steps = [
                f"into frame {place + self.lags} ({self.errors_by_frame[place]:.2%} errors)"
                for place in shown
            ]
            if len(shown) < len(self.left_out):
                steps.append(f"{len(self.left_out) - len(shown)} more")
            yield f"Left out, since it follows no rule: the step {', '.join(steps)}"
        if not self.error_rate:
            return
        rates = self.errors_by_frame.copy()
        rates[list(self.left_out)] = np.nan
        if np.count_nonzero(~np.isnan(rates)) > 1:
            yield (
                f"By frame: from {np.nanmin(rates):.2%} to {np.nanmax(rates):.2%}, the most into "
                f"frame {np.nanargmax(rates) + self.lags}"
            )
        rate = self.misread_rate
        if rate is not None:
            share = "some" if math.isnan(rate) else f"about {rate:.1%} of the"
            yield f"Recording: {share} cells seem misread"
        elif not self._driven:
            yield (
                "Inexact: the rule is random, or it reads farther cells or earlier frames (try a "
                f"larger radius, or lags of {self.lags + 1})"
            )

    def _lines_on_what_was_seen(self) -> Iterator[str]:
        if not isinstance(self._fitted.model, Spread):
            yield summary.cases_line(self._fitted, is_noisy=bool(self.error_rate))
        if self._has_blocks:
            return
        states = len(self.classes)
        patterns = states ** len(self._candidates)
        total = f"{patterns:,}" if patterns < 10**9 else f"{states}^{len(self._candidates)}"
        if self.seen_patterns == patterns:
            yield f"Seen: all {total} patterns of the candidates"
            return
        bound = "" if self._patterns_are_all_counted else "at least "
        yield (
            f"Seen: {bound}{self.seen_patterns:,} of the candidates' {total} patterns; rules that "
            "differ on the others fit as well"
        )

    @property
    def _description(self) -> str:
        """What the summary says of a rule that has no `notation`."""
        model = self._fitted.model
        if self._driven:
            return "each transition has odds by its drivers and by the classes around it"
        if not model.cells and self.error_rate:
            return "none; no cell predicts the next state"
        if not model.cells:
            return "constant, on the states that were seen"
        rule = self._standard_rule
        if rule and rule.notation and len(rule.notation) < _LONG_NOTATION:
            return f"not settled; {rule} if open cases keep their state"
        return summary.describe(model, self.classes)

    @property
    def _has_blocks(self) -> bool:
        return isinstance(self._fitted.model, Blocks)

    def _notation_of(self, rule: Rule | None) -> str | None:
        """The notation of a standard form of the model, unless the data leaves something open."""
        saw_every_state = self.transitions.any(axis=1).all()
        is_surely_constant = saw_every_state and not self.error_rate
        if self._open_contexts or not (self.offsets or is_surely_constant):
            return None
        return rule.notation if rule else None

    @cached_property
    def _open_contexts(self) -> int:
        """How many contexts were never seen, or have a tie."""
        return int(np.count_nonzero(self._fitted.outcomes() == OPEN))

    @cached_property
    def _standard_rule(self) -> Rule | None:
        return self._standard_rule_of(self._fitted)

    def _standard_rule_of(self, fitted: FittedModel) -> Rule | None:
        """The rule in a standard form, if it has one. It runs on states, not on class codes."""
        if self._driven or len(self.classes) ** self.lags > MOST_STATES:
            return None
        if self.lags == 1:
            return plain_rule(fitted, self._candidates)
        if self.lags == 2:
            return second_order_rule(fitted, self._candidates)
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
        return self._rule_on(codes, highest + 1, stochastic=stochastic)

    def _rule_on(self, codes: Sequence[int], frame_states: int, *, stochastic: bool) -> Rule:
        """A rule for frames of so many states, of which `codes` are the classes."""
        fitted = self._fitted
        if self._has_blocks:
            return block_rule(fitted, codes, frame_states, stochastic and bool(self.error_rate))
        if self._driven:
            return driven_rule(
                self._driven,
                fitted.model,
                self._candidates,
                codes,
                frame_states,
                stochastic,
                self._given_inputs,
            )
        return general_rule(
            fitted,
            self._candidates,
            codes=codes,
            frame_states=frame_states,
            lags=self.lags,
            stochastic=stochastic,
        )

    def _with_offsets(self, rule: Rule) -> Rule:
        """The rule with its offsets in the order of `table`, unless it reads others."""
        return rule if self.lags > 1 or self._driven else rule.with_offsets(self.offsets)

    def _all_patterns(self, entries_per_pattern: int) -> Iterator[np.ndarray]:
        """All patterns in order, in blocks `cells[cell, pattern]`. Each overwrites the last."""
        if self._has_blocks:
            raise ValueError("A Margolus rule has no table of neighbourhoods. Use `blocks`.")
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
