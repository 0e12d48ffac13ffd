"""What fitting leaves behind, and its file."""

from dataclasses import asdict, dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from cagpu.archives import read_archive, write_archive
from cagpu.evolution.arguments import rules_of
from cagpu.files import PathLike
from cagpu.reservoir import encoders
from cagpu.reservoir.encoders import Wiring
from cagpu.reservoir.layers import Layer
from cagpu.reservoir.ring import Driven, Ring
from cagpu.reservoir.sequences import Outputs
from cagpu.rules.rule import Rule
from cagpu.rules.storing import describe, restore

VERSION = 2


@dataclass(frozen=True)
class Fit:
    layers: tuple[Layer, ...]
    outputs: Outputs | None = None
    cuts: bool = False
    """Whether a layer's predictions are cut at 0.5 for the next."""
    ridge: float = 0
    errors: dict[float, float] = field(default_factory=dict)


def save(path: PathLike, parameters: dict[str, Any], fit: Fit, notes: Any) -> None:
    arrays: dict[str, np.ndarray] = {}
    ring = fit.layers[0].ring
    rules = tuple(tuple(map(Rule, each)) for each in (ring.driven.stretches, ring.driven.memory))
    contents = {
        "parameters": {name: _described(name, value, arrays) for name, value in parameters.items()},
        "ring": describe(
            (*rules, ring.driven.xor, ring.generations, ring.memory_generations, ring.recurrent),
            arrays,
        ),
        "layers": describe(
            tuple(
                (each.takes_bits, each.weights, *vars(each.ring.wiring).values())
                for each in fit.layers
            ),
            arrays,
        ),
        "outputs": fit.outputs and describe(tuple(vars(fit.outputs).values()), arrays),
        "readout": [fit.cuts, fit.ridge, list(fit.errors.items())],
        "notes": notes,
    }
    write_archive(path, "reservoir", VERSION, contents, arrays.items())


def load(path: PathLike) -> tuple[dict[str, Any], Fit, Any]:
    with read_archive(path, "reservoir", VERSION) as (contents, arrays):
        parameters = {
            name: _restored(name, value, arrays) for name, value in contents["parameters"].items()
        }
        stretches, memory, xor, *timing = restore(contents["ring"], arrays)
        driven = Driven(
            tuple(rule.update for rule in stretches), tuple(rule.update for rule in memory), xor
        )
        layers = tuple(
            Layer(Ring(driven, Wiring(*wiring), *timing), takes_bits, weights)
            for takes_bits, weights, *wiring in restore(contents["layers"], arrays)
        )
        outputs = contents["outputs"] and Outputs(*restore(contents["outputs"], arrays))
        cuts, ridge, errors = contents["readout"]
        return (
            parameters,
            Fit(layers, outputs, cuts, ridge, dict(errors)),
            contents.get("notes", {}),
        )


def _described(name: str, value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, encoders.Encoder):
        return {
            "encoder": type(value).__name__.lower(),
            "fields": {k: int(n) for k, n in asdict(value).items()},
        }
    if name == "seed":  # a Generator has moved on, and the wiring that it drew is stored
        return int(value) if isinstance(value, Integral) else None
    if name.endswith("rule") and value is not None and not isinstance(value, Integral):
        rules, listed = rules_of(value)
        return describe(rules if listed else rules[0], arrays)
    return np.asarray(value).tolist()


def _restored(name: str, value: Any, arrays: Any) -> Any:
    if name == "encoder" and isinstance(value, dict):
        return encoders.BY_NAME[value["encoder"]](**value["fields"])
    value = restore(value, arrays)
    return list(value) if isinstance(value, tuple) else value
