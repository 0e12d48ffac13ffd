"""The file of a fitted model. The order of the values in each tuple is part of its format."""

from dataclasses import asdict, dataclass
from numbers import Integral
from typing import Any

import numpy as np

from cagpu.archives import read_archive, write_archive
from cagpu.evolution.arguments import rules_of
from cagpu.files import PathLike
from cagpu.reservoir import encoders
from cagpu.reservoir.encoders import Wiring
from cagpu.reservoir.fitted import Fitted
from cagpu.reservoir.lags import Lags
from cagpu.reservoir.layers import Layer, LayeredModel
from cagpu.reservoir.logic import Logic
from cagpu.reservoir.margin_model import MarginModel
from cagpu.reservoir.margins import MarginRing
from cagpu.reservoir.pooled_model import PooledModel
from cagpu.reservoir.pooling import PooledRing
from cagpu.reservoir.readout import Readout
from cagpu.reservoir.ring import Ring, RingUpdate
from cagpu.reservoir.taps import Taps
from cagpu.reservoir.targets import TargetForm
from cagpu.rules.rule import Rule
from cagpu.rules.storing import describe, restore

VERSION = 2
"""A file that names no estimator, as in version 1, holds a `ReCA` of layers."""
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Stored:
    """An estimator's class and arguments, what its fit left, and the user's notes."""

    estimator: str
    parameters: dict[str, Any]
    model: Fitted
    column_count: int
    column_names: list[str] | None
    notes: Any


def save(path: PathLike, stored: Stored) -> None:
    """Write an estimator, whole or not at all."""
    arrays: Arrays = {}
    form = stored.model.target_form
    contents = {
        "estimator": stored.estimator,
        "parameters": {
            name: _describe_parameter(name, value, arrays)
            for name, value in stored.parameters.items()
        },
        "columns": [stored.column_count, stored.column_names],
        "outputs": form and describe((form.per_sequence, form.is_flat, form.classes), arrays),
        "notes": stored.notes,
        **_describe_model(stored.model, arrays),
    }
    write_archive(path, "reservoir", VERSION, contents, arrays.items())


def load(path: PathLike) -> Stored:
    """Read back what `save` was given."""
    with read_archive(path, "reservoir", VERSION) as (contents, arrays):
        parameters = {
            name: _restore_parameter(name, value, arrays)
            for name, value in contents["parameters"].items()
        }
        model = _restore_model(contents, arrays)
        column_count, column_names = contents.get("columns", (model.channels, None))
        return Stored(
            estimator=contents.get("estimator", "ReCA"),
            parameters=parameters,
            model=model,
            column_count=column_count,
            column_names=column_names,
            notes=contents.get("notes", {}),
        )


def estimator_in(path: PathLike) -> str:
    """The name of the class that saved a file."""
    with read_archive(path, "reservoir", VERSION) as (contents, _):
        return str(contents.get("estimator", "ReCA"))


def _describe_model(model: Fitted, arrays: Arrays) -> dict[str, Any]:
    """The entries of the header that belong to a model's recipe."""
    if isinstance(model, MarginModel):
        return {"margins": describe(_margin_values(model), arrays)}
    if isinstance(model, PooledModel):
        return {"pooled": describe(_pooled_values(model), arrays)}
    assert isinstance(model, LayeredModel)
    return {
        "ring": describe(_shared_values(model.layers[0].ring), arrays),
        "layers": describe(tuple(_own_values(layer) for layer in model.layers), arrays),
        "readout": [model.passes_bits, model.ridge, list(model.ridge_errors.items())],
    }


def _restore_model(contents: dict[str, Any], arrays: Any) -> Fitted:
    form = contents["outputs"] and TargetForm(*restore(contents["outputs"], arrays))
    if "margins" in contents:
        return _margin_model_from(restore(contents["margins"], arrays), form)
    if "pooled" in contents:
        return _pooled_model_from(restore(contents["pooled"], arrays), form)
    shared = restore(contents["ring"], arrays)
    layers = tuple(_layer_from(shared, own) for own in restore(contents["layers"], arrays))
    passes_bits, ridge, ridge_errors = contents["readout"]
    return LayeredModel(layers, form, passes_bits, ridge, dict(ridge_errors))


def _margin_values(model: MarginModel) -> tuple[Any, ...]:
    ring = model.ring
    return (
        (ring.logic.offsets, ring.logic.table),
        (ring.generations, ring.reach, ring.taps),
        (ring.lowest, ring.highest, ring.thresholds, ring.scales),
        (model.lags.means, model.lags.deviations),
        model.lag_count,
        _readout_values(model.readout),
        model.cold_weights,
    )


def _margin_model_from(values: tuple[Any, ...], form: TargetForm | None) -> MarginModel:
    logic, wiring, ranges, lags, lag_count, readout, cold_weights = values
    ring = MarginRing(Logic(*logic), *wiring, *ranges)
    return MarginModel(ring, Lags(*lags), lag_count, form, _readout_from(readout), cold_weights)


def _pooled_values(model: PooledModel) -> tuple[Any, ...]:
    ring, taps = model.ring, model.ring.taps
    return (
        (ring.logic.offsets, ring.logic.table),
        ring.generations,
        (taps.bands, taps.offsets, taps.thresholds, taps.middles, taps.units),
        (model.means, model.scales),
        _readout_values(model.readout),
        model.accuracy,
    )


def _pooled_model_from(values: tuple[Any, ...], form: TargetForm | None) -> PooledModel:
    logic, generations, taps, (means, scales), readout, accuracy = values
    ring = PooledRing(Taps(*taps), Logic(*logic), generations)
    if ring.taps.bands.min() < 0:  # a kernel would read outside its table
        raise IndexError("a cell reads no band")
    return PooledModel(ring, means, scales, form, _readout_from(readout), accuracy)


def _readout_values(readout: Readout | None) -> tuple[Any, ...] | None:
    """The ridges are kept in arrays, since JSON has no infinity."""
    if not readout:
        return None
    return readout.weights, np.array(readout.ridge), np.array(list(readout.errors.items()))


def _readout_from(values: tuple[Any, ...] | None) -> Readout | None:
    if not values:
        return None
    weights, ridge, errors = values
    return Readout(weights, float(ridge), dict(errors.tolist()))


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


def _describe_parameter(name: str, value: Any, arrays: Arrays) -> Any:
    """An argument of an estimator as JSON. The tables of rules are added to `arrays`."""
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
