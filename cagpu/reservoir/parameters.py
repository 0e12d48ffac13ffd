"""Turn the parameters of a `ReCA`, which scikit-learn wants kept as given, into checked parts."""

import math
from numbers import Real
from typing import Any

import numpy as np

from cagpu.arrays import check_int, to_numpy
from cagpu.evolution.arguments import rules_of
from cagpu.reservoir import encoders
from cagpu.reservoir.layers import Layer
from cagpu.reservoir.readout import Ridges
from cagpu.reservoir.ring import Ring, RingUpdate
from cagpu.reservoir.sequences import Sequences

_PUBLISHED_RIDGE = Ridges((0.01,))
_RIDGES_FOR_REAL_INPUTS = Ridges(
    (0.01, 0.1, 1.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 10_000.0), stop_early=True
)


def new_layer(model: Any, x: Sequences, rng: np.random.Generator, *, is_first: bool) -> Layer:
    """Draw an untrained layer for the input `x`, as the parameters of a `ReCA` describe it."""
    update = _update_of(model)
    encoder = _encoder_of(model, x, is_first)
    mappings = check_int("mappings", model.mappings, 1, bits=20)
    width = check_int("width", model.width, 1, bits=20)
    generations = check_int("generations", model.generations, 1, bits=20)
    memory_generations = check_int("memory_generations", model.memory_generations, 0, bits=20)
    if not len(update.segments) <= mappings * width <= 1 << 24:
        raise ValueError(
            f"The ring has {mappings * width:,} cells; it needs one for each rule, and 2**24 at "
            "most."
        )
    ring = Ring(
        update=update,
        wiring=encoder.wire(x, mappings, width, rng),
        generations=generations,
        memory_generations=memory_generations if update.memory else 0,
        recurrent=bool(model.recurrent),
    )
    layer = Layer(ring, takes_bits=isinstance(encoder, encoders.Binary))
    layer.check_input(x)
    return layer


def ridges_of(model: Any, x: Sequences) -> Ridges:
    """The ridges that a `ReCA` chooses from, for a layer with the input `x`."""
    if model.ridge is None:
        return _PUBLISHED_RIDGE if x.is_binary else _RIDGES_FOR_REAL_INPUTS
    given = np.ravel(to_numpy(model.ridge)).tolist()
    are_valid = all(isinstance(ridge, Real) and 0 <= float(ridge) < math.inf for ridge in given)
    if not given or not are_valid:
        raise ValueError(
            f"ridge is {model.ridge!r}; give a number from 0 up, a list of such, or None."
        )
    return Ridges([float(ridge) for ridge in given])


def _update_of(model: Any) -> RingUpdate:
    segments = rules_of(model.rule)[0]
    memory = () if model.memory_rule is None else rules_of(model.memory_rule)[0]
    for rule in (*segments, *memory):
        fits = rule.ndim == 1 and not rule.is_random and rule.states == segments[0].states
        if not fits or len(memory) > 1:
            raise ValueError(
                f"{rule} does not fit: a ring takes 1-D rules without chance, of one number of "
                "states, and one memory rule."
            )
    if model.injection not in ("overwrite", "xor"):
        raise ValueError(f"injection is {model.injection!r}; choose 'overwrite' or 'xor'.")
    return RingUpdate(
        segments=tuple(rule.update for rule in segments),
        memory=tuple(rule.update for rule in memory),
        xor=model.injection == "xor",
    )


def _encoder_of(model: Any, x: Sequences, is_first: bool) -> encoders.Encoder:
    encoder = model.encoder
    if encoder is None:
        encoder = "binary" if x.is_binary else "lagged"
    if isinstance(encoder, str) and encoder in encoders.BY_NAME:
        encoder = encoders.BY_NAME[encoder]()
    if not isinstance(encoder, encoders.Encoder):
        raise ValueError(
            f"encoder is {encoder!r}; choose one of {tuple(encoders.BY_NAME)}, one of "
            "cagpu.encoders, or None."
        )
    # A later layer takes predictions, which may be real even though the user's input is bits.
    if not is_first and isinstance(encoder, encoders.Binary) and not x.is_binary:
        return encoders.Lagged()
    return encoder
