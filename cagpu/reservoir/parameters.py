"""Turn the parameters of a `ReCA`, which scikit-learn wants kept as given, into checked parts."""

import math
from numbers import Real
from typing import Any

import numpy as np

from cagpu.arrays import check_int, to_numpy
from cagpu.evolution.arguments import rules_of
from cagpu.reservoir import encoders
from cagpu.reservoir.layers import PUBLISHED_RIDGE, Layer, check_input
from cagpu.reservoir.ring import Driven, Ring
from cagpu.reservoir.sequences import Sequences


def new_layer(
    model: Any, x: Sequences, chance: np.random.Generator, is_deep: bool = False
) -> Layer:
    """Check the parameters, and draw a ring for an input."""
    stretches = rules_of(model.rule)[0]
    memory = () if model.memory_rule is None else rules_of(model.memory_rule)[0]
    for rule in (*stretches, *memory):
        if (
            rule.ndim != 1
            or rule.is_random
            or rule.states != stretches[0].states
            or len(memory) > 1
        ):
            raise ValueError(
                f"{rule} does not fit: a ring takes 1-D rules without chance, of one number of "
                "states, and one memory rule."
            )
    if model.injection not in ("overwrite", "xor"):
        raise ValueError(f"injection is {model.injection!r}; choose 'overwrite' or 'xor'.")
    encoder = ("binary" if x.is_binary else "lagged") if model.encoder is None else model.encoder
    encoder = (
        encoders.BY_NAME[encoder]()
        if isinstance(encoder, str) and encoder in encoders.BY_NAME
        else encoder
    )
    if not isinstance(encoder, encoders.Encoder):
        raise ValueError(
            f"encoder is {encoder!r}; choose one of {tuple(encoders.BY_NAME)}, one of "
            "cagpu.encoders, or None."
        )
    if is_deep and isinstance(encoder, encoders.Binary) and not x.is_binary:
        encoder = encoders.Lagged()
    mappings, width, generations = (
        check_int(name, getattr(model, name), 1, 20)
        for name in ("mappings", "width", "generations")
    )
    if not len(stretches) <= mappings * width <= 1 << 24:
        raise ValueError(
            f"The ring has {mappings * width:,} cells; it needs one for each rule, and 2**24 at "
            "most."
        )
    driven = Driven(
        tuple(r.update for r in stretches),
        tuple(r.update for r in memory),
        model.injection == "xor",
    )
    pauses = check_int("memory_generations", model.memory_generations, 0, 20) * len(memory)
    ring = Ring(
        driven, encoder.wire(x, mappings, width, chance), generations, pauses, bool(model.recurrent)
    )
    check_input(layer := Layer(ring, isinstance(encoder, encoders.Binary)), x)
    return layer


def ridges_of(model: Any, x: Sequences) -> list[float] | None:
    if model.ridge is None:
        return [PUBLISHED_RIDGE] if x.is_binary else None
    ridges = np.ravel(to_numpy(model.ridge)).tolist()
    if not ridges or not all(
        isinstance(each, Real) and 0 <= float(each) < math.inf for each in ridges
    ):
        raise ValueError(
            f"ridge is {model.ridge!r}; give a number from 0 up, a list of such, or None."
        )
    return list(map(float, ridges))
