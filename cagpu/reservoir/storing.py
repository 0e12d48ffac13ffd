"""The file of a fitted model. The order of the values in each tuple is part of its format."""

from dataclasses import asdict
from numbers import Integral
from typing import Any

import numpy as np

from cagpu.archives import read_archive, write_archive
from cagpu.evolution.arguments import rules_of
from cagpu.files import PathLike
from cagpu.reservoir import encoders
from cagpu.reservoir.encoders import Wiring
from cagpu.reservoir.layers import FittedModel, Layer
from cagpu.reservoir.ring import Ring, RingUpdate
from cagpu.reservoir.targets import TargetForm
from cagpu.rules.rule import Rule
from cagpu.rules.storing import describe, restore

VERSION = 2


def save(path: PathLike, parameters: dict[str, Any], model: FittedModel, notes: Any) -> None:
    """Write the arguments of a `ReCA`, what its fit left, and the user's notes."""
    arrays: dict[str, np.ndarray] = {}
    form = model.target_form
    contents = {
        "parameters": {
            name: _describe_parameter(name, value, arrays) for name, value in parameters.items()
        },
        "ring": describe(_shared_values(model.layers[0].ring), arrays),
        "layers": describe(tuple(_own_values(layer) for layer in model.layers), arrays),
        "outputs": form and describe((form.per_sequence, form.is_flat, form.classes), arrays),
        "readout": [model.passes_bits, model.ridge, list(model.ridge_errors.items())],
        "notes": notes,
    }
    write_archive(path, "reservoir", VERSION, contents, arrays.items())


def load(path: PathLike) -> tuple[dict[str, Any], FittedModel, Any]:
    """Read back the three things that `save` was given."""
    with read_archive(path, "reservoir", VERSION) as (contents, arrays):
        parameters = {
            name: _restore_parameter(name, value, arrays)
            for name, value in contents["parameters"].items()
        }
        shared = restore(contents["ring"], arrays)
        layers = tuple(_layer_from(shared, own) for own in restore(contents["layers"], arrays))
        target_form = contents["outputs"] and TargetForm(*restore(contents["outputs"], arrays))
        passes_bits, ridge, ridge_errors = contents["readout"]
        model = FittedModel(layers, target_form, passes_bits, ridge, dict(ridge_errors))
        return parameters, model, contents.get("notes", {})


def _shared_values(ring: Ring) -> tuple[Any, ...]:
    """What the rings of all layers have in common."""
    return (
        tuple(Rule(update) for update in ring.update.segments),
        tuple(Rule(update) for update in ring.update.memory),
        ring.update.xor,
        ring.generations,
        ring.memory_generations,
        ring.recurrent,
    )


def _own_values(layer: Layer) -> tuple[Any, ...]:
    """What differs from layer to layer."""
    wiring = layer.ring.wiring
    return (
        layer.takes_bits,
        layer.weights,
        wiring.channels,
        wiring.lags,
        wiring.thresholds,
        wiring.middles,
    )


def _layer_from(shared: tuple[Any, ...], own: tuple[Any, ...]) -> Layer:
    """The inverse of `_shared_values` and `_own_values`."""
    segments, memory, xor, generations, memory_generations, recurrent = shared
    takes_bits, weights, channels, lags, thresholds, middles = own
    update = RingUpdate(
        segments=tuple(rule.update for rule in segments),
        memory=tuple(rule.update for rule in memory),
        xor=xor,
    )
    wiring = Wiring(channels, lags, thresholds, middles)
    ring = Ring(update, wiring, generations, memory_generations, recurrent)
    return Layer(ring, takes_bits, weights)


def _describe_parameter(name: str, value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """An argument of `ReCA` as JSON. The tables of rules are added to `arrays`."""
    if isinstance(value, encoders.Encoder):
        fields = {field: int(number) for field, number in asdict(value).items()}
        return {"encoder": type(value).__name__.lower(), "fields": fields}
    if name == "seed":  # a Generator has moved on, and the wiring that it drew is stored
        return int(value) if isinstance(value, Integral) else None
    if name in ("rule", "memory_rule") and value is not None and not isinstance(value, Integral):
        rules, is_list = rules_of(value)
        return describe(rules if is_list else rules[0], arrays)
    return np.asarray(value).tolist()


def _restore_parameter(name: str, value: Any, arrays: Any) -> Any:
    if name == "encoder" and isinstance(value, dict):
        return encoders.BY_NAME[value["encoder"]](**value["fields"])
    value = restore(value, arrays)
    return list(value) if isinstance(value, tuple) else value
