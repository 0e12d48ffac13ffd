"""The published model, fitted: layers, each a ring with a readout, that each drive the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cagpu.arrays import to_numpy
from cagpu.reservoir.fitted import Advance, Fitted, attributes_of, require_room_for_states
from cagpu.reservoir.passes import chunks_of, in_step_order, select_rows, states_of
from cagpu.reservoir.readout import Readout, apply_weights
from cagpu.reservoir.ring import Ring
from cagpu.reservoir.running import LEAST_CELLS_PER_STEP, RunningRings
from cagpu.reservoir.sequences import Sequences
from cagpu.reservoir.targets import TargetForm
from cagpu_backends.protocol import Array, Backend


@dataclass(frozen=True)
class Layer:
    """A ring, and the weights of its readout once that is trained."""

    ring: Ring
    takes_bits: bool
    """Whether its encoder is for inputs of 0 and 1 alone."""
    weights: np.ndarray | None = None
    """`[feature, output]`, with the intercepts as a last row."""

    def read_out(self, backend: Backend, states: Array) -> Array:
        """The scores `[step, output]` for the ring's `states[step, generation * cell]`."""
        features = self.ring.features_of(backend, states)
        return apply_weights(backend, features, np.asarray(self.weights))


@dataclass(frozen=True)
class LayeredModel(Fitted):
    """A fitted model with one of the encoders that write bits.

    Attributes
    ----------
    layers
        From the one that takes the user's input to the one that gives the predictions.
    target_form
        None after a fit without targets, whose one layer has no weights.
    passes_bits : bool
        Whether a layer's scores are cut at 0.5 for the next, as they are if the targets are bits.
    ridge, ridge_errors
        Those of the last layer's `Readout`.
    """

    layers: tuple[Layer, ...]
    target_form: TargetForm | None = None
    passes_bits: bool = False
    ridge: float = 0
    ridge_errors: dict[float, float] = field(default_factory=dict)

    def with_layer(self, layer: Layer, readout: Readout) -> "LayeredModel":
        """This model with one more layer, for which `readout` was trained."""
        layers = (*self.layers, replace(layer, weights=readout.weights))
        return replace(self, layers=layers, ridge=readout.ridge, ridge_errors=readout.errors)

    @property
    def channels(self) -> int:
        return self.layers[0].ring.channels

    @property
    def width(self) -> int:
        ring = self.layers[-1].ring
        return ring.generations * ring.cells

    @property
    def takes_bits(self) -> bool:
        return self.layers[0].takes_bits

    def transform(self, x: Sequences) -> Any:
        require_room_for_states(x.backend, len(x.values), self.width)
        chunks = list(states_of([self.layers[-1].ring], last_layer_inputs([self], x)))
        states = [chunk.states for chunk in chunks]
        return x.split(in_step_order(x, states, [chunk.steps for chunk in chunks]))

    def scores(self, x: Sequences) -> Array:
        return scores_of([self], x)[0]

    def start(self, backend: Backend) -> Advance:
        running = [RunningRings(backend, [layer.ring], 1) for layer in self.layers]
        step_cells = max(self.layers[0].ring.features, LEAST_CELLS_PER_STEP)
        most_steps = max(1, backend.chunk_cells // step_cells)

        def through_layers(values: np.ndarray) -> np.ndarray:
            for layer, rings in zip(self.layers, running, strict=True):
                states = rings.advance([values[:, None]])
                scores = backend.to_numpy(layer.read_out(backend, states[:, 0]))
                values = as_input(scores, as_bits=self.passes_bits)
            return scores

        def advance(values: np.ndarray) -> np.ndarray:
            return np.concatenate([through_layers(part) for part in chunks_of(values, most_steps)])

        return advance

    def attributes(self) -> dict[str, Any]:
        weights = np.asarray(self.layers[-1].weights)
        return attributes_of(Readout(weights, self.ridge, self.ridge_errors))


def run_layers(
    layers: Sequence[Layer], inputs: Sequence[Sequences], wanted: np.ndarray | None = None
) -> list[Array]:
    """The scores `[step, output]` of each `layers[i]` for `inputs[i]`, all run in one batch.

    They are in float64, on the device. With a flag for each step in `wanted`, the scores of the
    other steps mean nothing.
    """
    backend = inputs[0].backend
    chunks: list[list[Array]] = [[] for _ in layers]
    steps_of_chunks: list[list[np.ndarray]] = [[] for _ in layers]
    for index, steps, states in states_of([layer.ring for layer in layers], inputs, wanted):
        chunks[index].append(layers[index].read_out(backend, states))
        steps_of_chunks[index].append(steps)
    with backend.precise():
        pairs = zip(chunks, steps_of_chunks, strict=True)
        return [in_step_order(inputs[0], scores, steps) for scores, steps in pairs]


def next_inputs(
    layers: Sequence[Layer], inputs: Sequence[Sequences], as_bits: bool
) -> list[Sequences]:
    """What each `layers[i]` gives to the layer after it, for `inputs[i]`."""
    all_scores = map(to_numpy, run_layers(layers, inputs))
    return [inputs[0].with_values(as_input(scores, as_bits)) for scores in all_scores]


def as_input(scores: np.ndarray, as_bits: bool) -> np.ndarray:
    """Scores as the input of a layer: cut at 0.5, or as they are."""
    return scores > 0.5 if as_bits else scores


def last_layer_inputs(models: Sequence[LayeredModel], x: Sequences) -> list[Sequences]:
    """Run `x` through all layers but the last, of models that were fitted together."""
    inputs = [x] * len(models)
    for depth in range(len(models[0].layers) - 1):
        layers = [model.layers[depth] for model in models]
        inputs = next_inputs(layers, inputs, as_bits=models[0].passes_bits)
    return inputs


def scores_of(models: Sequence[LayeredModel], x: Sequences) -> list[Array]:
    """`Fitted.scores` for each of some models that were fitted together."""
    backend, target_form = x.backend, models[0].target_form
    last_layers = [model.layers[-1] for model in models]
    inputs = last_layer_inputs(models, x)
    if not (target_form and target_form.per_sequence):
        return run_layers(last_layers, inputs)
    is_last = np.zeros(len(x.values), bool)
    is_last[x.last_steps] = True
    by_step = run_layers(last_layers, inputs, wanted=is_last)
    with backend.precise():
        return [select_rows(backend, scores, is_last) for scores in by_step]
