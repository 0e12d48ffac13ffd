"""Turn an estimator's parameters, which scikit-learn wants kept as given, into checked parts."""

import math
from collections.abc import Sequence
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from cagpu.arrays import check_int, to_numpy
from cagpu.evolution.arguments import Rules, rules_of
from cagpu.reservoir import encoders
from cagpu.reservoir.layers import Layer
from cagpu.reservoir.logic import MOST_NEIGHBOURS, Logic
from cagpu.reservoir.readout import Ridges
from cagpu.reservoir.ring import Ring, RingUpdate
from cagpu.reservoir.sequences import Sequences
from cagpu.rules.resolve import RuleLike
from cagpu.rules.rule import Rule
from cagpu.seeds import Seed
from cagpu_backends.layout import ceil_div

WIDTH = 40
"""The cells of a mapping, in every recipe."""
_PUBLISHED_RULE = 90
_PUBLISHED_GENERATIONS = 8
_PUBLISHED_MAPPINGS = 8
_PUBLISHED_RIDGE = Ridges((0.01,))
_RIDGES_FOR_REAL_INPUTS = Ridges(
    (0.01, 0.1, 1.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 10_000.0), stop_early=True
)
_PLAIN_RULE = f"one 1-D rule of two states, without chance, on at most {MOST_NEIGHBOURS} cells"


class ReCAParameters:
    """The arguments of `ReCA`, which explains them.

    They stand apart so that trials of a task need not import scikit-learn, which takes a second.
    """

    def __init__(
        self,
        rule: Rules | None = None,
        generations: int | None = None,
        mappings: int | None = None,
        width: int | None = None,
        *,
        layers: int = 1,
        ridge: float | Sequence[float] | None = None,
        encoder: str | encoders.Encoder | None = None,
        seed: Seed = None,
        injection: str = "overwrite",
        recurrent: bool = True,
        memory_rule: RuleLike | None = None,
        memory_generations: int = 1,
    ) -> None:
        self.rule = rule
        self.generations = generations
        self.mappings = mappings
        self.width = width
        self.layers = layers
        self.ridge = ridge
        self.encoder = encoder
        self.seed = seed
        self.injection = injection
        self.recurrent = recurrent
        self.memory_rule = memory_rule
        self.memory_generations = memory_generations


def encoder_of(model: ReCAParameters, x: Sequences, per_sequence: bool) -> encoders.Encoder:
    """The encoder that a `ReCA` names, or else the one that suits its data and its options."""
    variant = _variant_of(model)
    if model.encoder is None:
        if x.is_binary:
            return encoders.Binary()
        if variant:
            return encoders.Lagged()
        return encoders.Pooled() if per_sequence else encoders.Margins()

    encoder = model.encoder
    if isinstance(encoder, str) and encoder in encoders.BY_NAME:
        encoder = encoders.BY_NAME[encoder]()
    if not isinstance(encoder, encoders.Encoder):
        raise ValueError(
            f"encoder is {encoder!r}; choose one of {tuple(encoders.BY_NAME)}, one of "
            "cagpu.encoders, or None."
        )
    if variant and not isinstance(encoder, encoders.BitEncoder):
        raise ValueError(
            f"{variant} does not go with encoder={model.encoder!r}, which takes {_PLAIN_RULE}, in "
            "one layer that each input overwrites. Use encoder='lagged'."
        )
    return encoder


def _variant_of(model: ReCAParameters) -> str | None:
    """The first option of a `ReCA` that only the published model's ring can follow, if any."""
    update = _update_of(model)
    check_int("memory_generations", model.memory_generations, 0, bits=20)
    is_variant = {
        "layers": check_int("layers", model.layers, 1) > 1,
        "injection": update.xor,
        "memory_rule": bool(update.memory),
        "rule": len(update.segments) > 1 or not Logic.can_express(update.segments[0]),
    }
    options = (f"{name}={getattr(model, name)!r}" for name, holds in is_variant.items() if holds)
    return next(options, None)


def logic_of(rule: Any, default: int) -> Logic:
    """The truth table of an estimator's rule, or of its recipe's `default`."""
    first, *others = _ring_rules(default if rule is None else rule)
    if others or not _fits_ring(first) or not Logic.can_express(first.update):
        raise ValueError(f"rule is {rule!r}; give {_PLAIN_RULE}.")
    return Logic.of(first.update)


def generations_of(model: ReCAParameters, default: int) -> int:
    """The generations that an estimator asks for, or its recipe's `default`."""
    return _size_of(model, "generations", default)


def cells_of(model: ReCAParameters, default: int) -> int:
    """The `mappings * width` of a `ReCA`. Without `mappings`, enough for `default` cells."""
    width = _size_of(model, "width", WIDTH)
    return _checked_cells(_size_of(model, "mappings", ceil_div(default, width)) * width, rules=1)


def _size_of(model: ReCAParameters, name: str, default: int) -> int:
    value = getattr(model, name)
    return default if value is None else check_int(name, value, 1, bits=20)


def _checked_cells(cells: int, rules: int) -> int:
    if not rules <= cells <= 1 << 24:
        raise ValueError(
            f"The ring has {cells:,} cells; it needs one for each rule, and 2**24 at most."
        )
    return cells


def new_layer(
    model: ReCAParameters, x: Sequences, rng: np.random.Generator, *, is_first: bool
) -> Layer:
    """Draw an untrained layer of the published model for the input `x`."""
    update = _update_of(model)
    encoder = encoder_of(model, x, per_sequence=False)
    assert isinstance(encoder, encoders.BitEncoder)
    # A later layer takes predictions, which may be real even though the user's input is bits.
    if not is_first and isinstance(encoder, encoders.Binary) and not x.is_binary:
        encoder = encoders.Lagged()
    mappings = _size_of(model, "mappings", _PUBLISHED_MAPPINGS)
    width = _size_of(model, "width", WIDTH)
    _checked_cells(mappings * width, rules=len(update.segments))
    ring = Ring(
        update=update,
        generations=generations_of(model, _PUBLISHED_GENERATIONS),
        wiring=encoder.wire(x, mappings, width, rng),
        memory_generations=int(model.memory_generations) if update.memory else 0,
        recurrent=bool(model.recurrent),
    )
    layer = Layer(ring, takes_bits=isinstance(encoder, encoders.Binary))
    if layer.takes_bits:
        require_bits(x)
    return layer


def require_bits(x: Sequences) -> None:
    """Refuse inputs that the binary encoder is not for."""
    if not x.is_binary:
        raise ValueError(
            "x holds values other than 0 and 1, but the encoder is binary. Fit with "
            "encoder='margins' or encoder='lagged'."
        )


def ridges_of(model: ReCAParameters, x: Sequences) -> Ridges:
    """The ridges that the published model chooses from, for a layer with the input `x`."""
    default = _PUBLISHED_RIDGE if x.is_binary else _RIDGES_FOR_REAL_INPUTS
    return given_ridges(model.ridge) or default


def given_ridges(ridge: Any) -> Ridges | None:
    """The ridges that an estimator's `ridge` names, if any."""
    if ridge is None:
        return None
    given = np.ravel(to_numpy(ridge)).tolist()
    are_valid = all(isinstance(each, Real) and 0 <= float(each) < math.inf for each in given)
    if not given or not are_valid:
        raise ValueError(f"ridge is {ridge!r}; give a number from 0 up, a list of such, or None.")
    return Ridges([float(each) for each in given])


def _update_of(model: ReCAParameters) -> RingUpdate:
    segments = _ring_rules(_PUBLISHED_RULE if model.rule is None else model.rule)
    memory = () if model.memory_rule is None else _ring_rules(model.memory_rule)
    for rule in (*segments, *memory):
        if not _fits_ring(rule) or rule.states != segments[0].states or len(memory) > 1:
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


def _ring_rules(spec: Any) -> tuple[Rule, ...]:
    """Resolve a rule or a list. A ring runs no step function, so it gets the table of one."""
    rules, _ = rules_of(spec)
    return tuple(
        _tabled(rule) if rule.update.graph and _fits_ring(rule) else rule for rule in rules
    )


@lru_cache(maxsize=16)
def _tabled(rule: Rule) -> Rule:
    """A fit asks several times, and a batch of trials once more for each."""
    try:
        return Rule.from_table(rule.offsets, rule.table, rule.states)
    except ValueError as error:
        raise ValueError(f"A reservoir needs the table of its rule, but {error}") from None


def _fits_ring(rule: Rule) -> bool:
    return rule.ndim == 1 and not rule.is_random
