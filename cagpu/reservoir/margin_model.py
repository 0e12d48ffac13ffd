"""The recipe for real series: a linear model of the lags, which a ring of margins may correct."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from cagpu.arrays import check_int, to_numpy
from cagpu.reservoir.correction import fit_correction
from cagpu.reservoir.encoders import Margins
from cagpu.reservoir.fitted import Advance, Fitted, attributes_of, require_room_for_states
from cagpu.reservoir.lags import Lags, fit_lags
from cagpu.reservoir.logic import Logic
from cagpu.reservoir.margins import MarginRing
from cagpu.reservoir.passes import chunks_of
from cagpu.reservoir.readout import Readout, Ridges, require_room
from cagpu.reservoir.sequences import Sequences, one_sequence
from cagpu.reservoir.targets import TargetForm
from cagpu.reservoir.training import group_outputs, join_readouts
from cagpu_backends.dispatch import backend_of
from cagpu_backends.protocol import Array, Backend

# Of short data, the lags and the cells' reach take at most one in so many steps.
_STEPS_PER_LAG = 4
_STEPS_PER_REACH = 6
# With many channels there are fewer lags, since their fit takes the cube of this number in time.
_MOST_LAG_FEATURES = 1024
# The steps from which the cells' ranges and thresholds are drawn.
_SAMPLE_STEPS = 4096
# A backend's `chunk_cells` over the numbers in a chunk of steps. On a CPU, these stay in cache.
_CHUNK_SHARE = 128


@dataclass(frozen=True, eq=False)
class MarginModel(Fitted):
    """A ring of margins, and a readout of its features followed by the latest `lag_count` inputs.

    Where the ring did not help, its weights are 0 and the ridge is infinite.

    Attributes
    ----------
    cold_weights : array of shape (levels, lag * channel + 1, outputs), optional
        They replace the readout's weights for the lags at *cold* steps, which have seen fewer than
        `lag_count` inputs. Level `j` serves once `2**j` have been seen.
    """

    ring: MarginRing
    lags: Lags
    lag_count: int
    target_form: TargetForm | None = None
    readout: Readout | None = None
    cold_weights: np.ndarray | None = None

    @classmethod
    def draw(
        cls,
        encoder: Margins,
        logic: Logic,
        generations: int,
        cells: int,
        x: Sequences,
        steps: np.ndarray,
        rng: np.random.Generator,
    ) -> Self:
        """An untrained model for the `steps` of `x` that have targets."""
        longest = int(x.lengths.max())
        lag_count = min(
            check_int("lags", encoder.lags, 1),
            longest,
            len(x.values) // _STEPS_PER_LAG,
            _MOST_LAG_FEATURES // x.channels,
        )
        reach = min(
            check_int("reach", encoder.reach, 1), longest, len(x.values) // _STEPS_PER_REACH
        )
        reach = max(reach, 1)

        require_room(x.backend, generations * cells)
        lags = Lags.of(x)
        sample = rng.choice(steps, min(len(steps), _SAMPLE_STEPS), replace=False)
        windows = lags.at(x, sample, reach).reshape(len(sample), reach, x.channels)
        return cls(
            MarginRing.draw(logic, generations, cells, windows, rng), lags, max(lag_count, 1)
        )

    def trained(
        self, x: Sequences, targets: np.ndarray, target_form: TargetForm, ridges: Ridges | None
    ) -> Self:
        """This model with a readout for `targets[step, output]`, of which NaN are left out.

        With `ridges` the ring is used in any case. Without, it must prove itself.
        """
        groups = group_outputs(targets)
        trained = [self._train(x, targets[:, outputs], ridges) for outputs in groups]
        readouts, cold_weights = zip(*trained, strict=True)
        output_order = np.argsort(np.concatenate(groups))
        return replace(
            self,
            target_form=target_form,
            readout=join_readouts(readouts, groups),
            cold_weights=np.concatenate(cold_weights, axis=-1)[..., output_order],
        )

    def _train(
        self, x: Sequences, targets: np.ndarray, ridges: Ridges | None
    ) -> tuple[Readout, np.ndarray]:
        """The readout and the `cold_weights` of outputs that are known at the same steps."""
        is_used = self._without_cold_starts(x, is_known=~np.isnan(targets[:, 0]))
        steps = np.flatnonzero(is_used)
        linear = fit_lags(self.lags, self.lag_count, x, steps, targets)
        residuals, misses_to_beat = targets.copy(), targets.copy()
        for chunk in self._chunks(backend_of(), steps):
            residuals[chunk] -= self._from_lags(x, chunk, linear.under_ring)
            misses_to_beat[chunk] -= self._from_lags(x, chunk, linear.alone)

        correction = fit_correction(
            x,
            features_at=partial(self._ring_features, x),
            width=self.width,
            is_used=is_used,
            residuals=residuals,
            misses_to_beat=misses_to_beat,
            ridges=ridges,
        )
        of_ring, intercepts = correction.weights[:-1], correction.weights[-1]
        has_ring = np.asarray(of_ring.any(axis=0))
        of_lags = np.where(has_ring, linear.under_ring, linear.alone)
        of_lags[-1] += intercepts
        readout = replace(correction, weights=np.vstack([of_ring, of_lags]))
        return readout, self._fit_cold_steps(x, steps, targets, of_lags, has_ring)

    def _fit_cold_steps(
        self,
        x: Sequences,
        steps: np.ndarray,
        targets: np.ndarray,
        of_lags: np.ndarray,
        has_ring: np.ndarray,
    ) -> np.ndarray:
        """The `cold_weights` that go with the weights `of_lags`, which were learnt at `steps`.

        The weights of a smooth series are large, and would magnify the kink where its first value
        is repeated. So each level is a model of only the lags that exist. The small weights under
        a ring stay, since the ring was trained to correct them, and so do weights that were learnt
        at cold steps too.
        """
        levels = (self.lag_count - 1).bit_length()
        cold_weights = np.repeat(of_lags[None], levels, axis=0)
        if has_ring.all() or x.times[steps].min() < self.lag_count - 1:
            return cold_weights
        for level, weights in enumerate(cold_weights):
            fewer = fit_lags(self.lags, 1 << level, x, steps, targets).alone
            missing_lags = np.zeros((len(weights) - len(fewer), len(has_ring)))
            padded = np.vstack([fewer[:-1], missing_lags, fewer[-1]])
            weights[:, ~has_ring] = padded[:, ~has_ring]
        return cold_weights

    def _without_cold_starts(self, x: Sequences, is_known: np.ndarray) -> np.ndarray:
        """Unflag the steps whose lags reach before their sequence, unless too few would be left."""
        is_warm = is_known & (x.times >= self.lag_count - 1)
        return is_warm if 4 * is_warm.sum() >= 3 * is_known.sum() else is_known

    @property
    def channels(self) -> int:
        return len(self.lags.means)

    @property
    def width(self) -> int:
        return self.ring.features

    def transform(self, x: Sequences) -> Any:
        backend = x.backend
        require_room_for_states(backend, len(x.values), 4 * self.width)
        chunks = self._chunks(backend, np.arange(len(x.values)))
        return x.split(backend.xp.concatenate([self._ring_features(x, each) for each in chunks]))

    def scores(self, x: Sequences) -> Array:
        is_per_sequence = self.target_form and self.target_form.per_sequence
        return self._scores_at(x, x.last_steps if is_per_sequence else np.arange(len(x.values)))

    def start(self, backend: Backend) -> Advance:
        recent = np.empty((0, self.channels))

        def advance(values: np.ndarray) -> np.ndarray:
            nonlocal recent
            series = np.concatenate([recent, values])
            steps = np.arange(len(recent), len(series))
            recent = series[-self._memory :].copy()
            # One step, as in a forecast, takes the host less time than a launch on a device.
            x = one_sequence(series, backend if len(values) > 1 else backend_of())
            return to_numpy(self._scores_at(x, steps))

        return advance

    def attributes(self) -> dict[str, Any]:
        assert self.readout
        weights = self.readout.weights
        of_lags = weights[self.width : -1].T.reshape(-1, self.lag_count, self.channels)
        in_own_units = of_lags / self.lags.deviations
        return attributes_of(self.readout) | {
            "coef_": weights[: self.width].T,
            "lag_coef_": in_own_units,
            "intercept_": weights[-1] - (in_own_units @ self.lags.means).sum(axis=1),
        }

    def _scores_at(self, x: Sequences, steps: np.ndarray) -> Array:
        assert self.readout
        backend = x.backend
        of_ring = self.readout.weights[: self.width]
        times = x.times
        parts = []
        with backend.precise():
            on_device = backend.asarray(of_ring)
            for chunk in self._chunks(backend, steps):
                parts.append(backend.asarray(self._linear_scores(x, chunk, times[chunk])))
                if self._uses_ring:
                    parts[-1] += self._ring_features(x, chunk) @ on_device
            return backend.xp.concatenate(parts)

    def _linear_scores(self, x: Sequences, steps: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The lags' part of the scores at some steps, given their `times` in their sequences."""
        assert self.readout
        assert self.cold_weights is not None
        scores = self._from_lags(x, steps, self.readout.weights[self.width :])
        cold = np.flatnonzero(times < self.lag_count - 1)
        levels = np.log2(times[cold] + 1).astype(int)
        for level in set(levels.tolist()):
            rows = cold[levels == level]
            scores[rows] = self._from_lags(x, steps[rows], self.cold_weights[level])
        return scores

    def _from_lags(self, x: Sequences, steps: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What weights from `fit_lags` predict at some steps."""
        return self.lags.at(x, steps, self.lag_count) @ weights[:-1] + weights[-1]

    def _ring_features(self, x: Sequences, steps: np.ndarray) -> Array:
        return self.ring.features_of(x.backend, self.lags.at(x, steps, self.ring.reach))

    def _chunks(self, backend: Backend, steps: np.ndarray) -> Iterator[np.ndarray]:
        step_size = max(self.width, self._memory * self.channels)
        return chunks_of(steps, backend.chunk_cells // _CHUNK_SHARE // step_size)

    @property
    def _memory(self) -> int:
        """The steps on which a prediction depends."""
        return max(self.ring.reach, self.lag_count)

    @cached_property
    def _uses_ring(self) -> bool:
        return bool(self.readout and self.readout.weights[: self.width].any())
