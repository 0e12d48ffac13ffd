"""A layer is a ring with its readout. A fitted model is layers that each drive the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cagpu.arrays import to_numpy
from cagpu.reservoir.passes import in_step_order, states_of
from cagpu.reservoir.readout import Readout, apply_weights
from cagpu.reservoir.ring import Ring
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

    def check_input(self, x: Sequences) -> None:
        """Refuse inputs that the encoder is not for."""
        if x.channels != self.ring.channels:
            raise ValueError(
                f"x has {x.channels} channel(s), but the model was fitted on {self.ring.channels}."
            )
        if self.takes_bits and not x.is_binary:
            raise ValueError(
                "x holds values other than 0 and 1, but the encoder is binary. Fit with "
                "encoder='lagged'."
            )

    def read_out(self, backend: Backend, states: Array) -> Array:
        """The scores `[step, output]` for the ring's `states[step, generation * cell]`."""
        features = self.ring.features_of(backend, states)
        return apply_weights(backend, features, np.asarray(self.weights))


@dataclass(frozen=True)
class FittedModel:
    """All that fitting a `ReCA` leaves behind.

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

    def with_layer(self, layer: Layer, readout: Readout) -> "FittedModel":
        """This model with one more layer, for which `readout` was trained."""
        layers = (*self.layers, replace(layer, weights=readout.weights))
        return replace(self, layers=layers, ridge=readout.ridge, ridge_errors=readout.errors)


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


def last_layer_inputs(models: Sequence[FittedModel], x: Sequences) -> list[Sequences]:
    """Run `x` through all layers but the last, of models that were fitted together."""
    models[0].layers[0].check_input(x)
    inputs = [x] * len(models)
    for depth in range(len(models[0].layers) - 1):
        layers = [model.layers[depth] for model in models]
        inputs = next_inputs(layers, inputs, as_bits=models[0].passes_bits)
    return inputs


def scores_of(models: Sequence[FittedModel], x: Sequences) -> list[Array]:
    """The scores for `x`, as from `run_layers`, of some models that were fitted together."""
    target_form = models[0].target_form
    wanted = None
    if target_form and target_form.per_sequence:
        wanted = np.zeros(len(x.values), bool)
        wanted[x.last_steps] = True
    last_layers = [model.layers[-1] for model in models]
    with x.backend.active():
        return run_layers(last_layers, last_layer_inputs(models, x), wanted)
