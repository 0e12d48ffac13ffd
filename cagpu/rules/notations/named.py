"""Rules that are known by name.

A name stands for a notation, or for a model: a function whose parameters are those that may follow
the name, as in "cyclic,states=8". Of these, `r` is the radius and `d` the number of dimensions.
"""

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cagpu.rules.checks import checked_states, probability
from cagpu.rules.lookups import Matches, Sums, require_entries
from cagpu.rules.neighbourhoods import MOORE, counting, neighbours
from cagpu.rules.notations import generations, parameters
from cagpu.rules.probabilities import with_probabilities
from cagpu.rules.simplify import by_sums
from cagpu.rules.update import MOST_STATES, Update

_MOST_SPEED = 30
# At 0, a spin between equal numbers of ups and downs would divide 0 by 0.
_COLDEST = 1e-9
_RANGES = {"T": (_COLDEST, math.inf), "p": (0, 1), "beta": (0, 1), "gamma": (0, 1)}
NOTATIONS = {
    "life": "B3/S23",
    "conway": "B3/S23",
    "game of life": "B3/S23",
    "conway's life": "B3/S23",
    "conway's game of life": "B3/S23",
    "highlife": "B36/S23",
    "day and night": "B3678/S34678",
    "seeds": "B2/S",
    "life without death": "B3/S012345678",
    "34 life": "B34/S34",
    "2x2": "B36/S125",
    "amoeba": "B357/S1358",
    "anneal": "B4678/S35678",
    "assimilation": "B345/S4567",
    "coagulations": "B378/S235678",
    "coral": "B3/S45678",
    "diamoeba": "B35678/S5678",
    "drylife": "B37/S23",
    "gnarl": "B1/S1",
    "long life": "B345/S5",
    "maze": "B3/S12345",
    "mazectric": "B3/S1234",
    "morley": "B368/S245",
    "move": "B368/S245",
    "pedestrian life": "B38/S23",
    "replicator": "B1357/S1357",
    "fredkin": "B1357/S02468",
    "serviettes": "B234/S",
    "stains": "B3678/S235678",
    "walled cities": "B45678/S2345",
    "just friends": "B2-a/S12",
    "tlife": "B3/S2-i34q",
    "brian's brain": "/2/3",
    "star wars": "345/2/4",
    "fireworks": "2/13/21",
    "frogs": "12/34/3",
    "bloomerang": "234/34678/24",
    "caterpillars": "124567/378/4",
    "lava": "12345/45678/8",
    "spirals": "2/234/5",
    "sticks": "3456/2/6",
    "swirl": "23/34/8",
    "transers": "345/26/5",
    "bosco": "R5,C0,M1,S34..58,B34..45,NM",
    "bugs": "R5,C0,M1,S34..58,B34..45,NM",
    "traffic": "W184",
    "critters": "MS,D15;14;13;3;11;5;6;1;7;9;10;2;12;4;8;0",
    "hpp": "MS,D0;8;4;12;2;10;9;14;1;6;5;13;3;11;7;15",
    "hpp gas": "MS,D0;8;4;12;2;10;9;14;1;6;5;13;3;11;7;15",
    "billiard ball": "MS,D0;8;4;3;2;5;9;7;1;6;10;11;12;13;14;15",
    "bbm": "MS,D0;8;4;3;2;5;9;7;1;6;10;11;12;13;14;15",
    "tron": "MS,D15;1;2;3;4;5;6;7;8;9;10;11;12;13;14;0",
}


def wireworld() -> Update:
    """Empty, head, tail and wire: a wire beside one or two heads becomes a head."""
    empty, head, tail, wire = range(4)
    usual_next = np.array([empty, tail, wire, wire], np.uint8)
    table = np.repeat(usual_next[:, None], len(MOORE) + 1, axis=1)
    table[wire, [1, 2]] = head
    is_head = (np.arange(4) == head).astype(np.uint8)
    return Update(2, 4, Sums(MOORE, is_head, table))


def cyclic(
    states: int = 14, threshold: int = 1, r: int = 1, d: int = 2, neighbourhood: str = "vonneumann"
) -> Update:
    """A cell takes the next state round when `threshold` neighbours have it."""
    around = neighbours(neighbourhood, r, d)
    require_entries(checked_states(states) * len(around))
    if len(around) > 1000:
        raise ValueError(f"it takes 1,000 neighbours at most, not {len(around):,}")
    now = np.arange(states)
    following = (now + 1) % states
    is_enough = np.arange(len(around) + 1) >= threshold
    table = np.where(is_enough, following[:, None], now[:, None])
    return Update(d, states, Matches(around, following.astype(np.uint8), table.astype(np.uint8)))


def greenberg_hastings(
    states: int = 3, threshold: int = 1, r: int = 1, d: int = 2, neighbourhood: str = "vonneumann"
) -> Update:
    """A resting cell is excited by `threshold` excited neighbours, then takes time to recover."""
    around = neighbours(neighbourhood, r, d)
    excited = np.arange(len(around) + 1) >= threshold
    never = np.zeros_like(excited)
    return generations.by_counts(around, births=excited, survivals=never, states=states)


def majority(r: int = 1, d: int = 2, neighbourhood: str = "moore") -> Update:
    """A cell takes the state of most of its neighbourhood, itself included."""
    around = neighbours(neighbourhood, r, d)
    votes = np.add.outer(np.arange(2), np.arange(len(around) + 1))
    return by_sums(d, around, (votes > len(around) // 2).astype(np.uint8))


def forest_fire(
    growth: float = 0.01, lightning: float = 1e-05, d: int = 2, neighbourhood: str = "vonneumann"
) -> Update:
    """Drossel and Schwabl's empty, tree and burning cells."""
    growth = probability("growth", growth)
    lightning = probability("lightning", lightning)
    around = neighbours(neighbourhood, 1, d)
    empty, tree, burning = range(3)
    probabilities = np.zeros((3, len(around) + 1, 3))  # [state, burning neighbours, next state]
    probabilities[empty, :, empty] = 1 - growth
    probabilities[empty, :, tree] = growth
    probabilities[tree, 0, tree] = 1 - lightning
    probabilities[tree, 0, burning] = lightning
    probabilities[tree, 1:, burning] = 1
    probabilities[burning, :, empty] = 1
    is_burning = (np.arange(3) == burning).astype(np.uint8)
    return with_probabilities(d, around, is_burning, probabilities)


def domany_kinzel(p1: float = 0.7, p2: float = 0.91) -> Update:
    """A cell is 1 with probability p1 between a 0 and a 1, and p2 between two 1s."""
    p_one = np.array([0, probability("p1", p1), probability("p2", p2)])
    by_sum = np.stack([1 - p_one, p_one], axis=-1)
    around = counting([(-1,), (1,)])
    return with_probabilities(1, around, np.arange(2, dtype=np.uint8), by_sum[np.newaxis])


def ising(T: float = 2.269) -> Update:
    if not T >= _COLDEST:
        raise ValueError(f"T is {T}; give a temperature from {_COLDEST} up")
    return _traced("ising", states=2, ndim=2, T=T)


def nasch(vmax: int = 5, p: float = 0.25) -> Update:
    if not 1 <= vmax <= _MOST_SPEED:
        raise ValueError(f"vmax is {vmax}; give a speed from 1 to {_MOST_SPEED}")
    return _traced("nasch", states=vmax + 2, ndim=1, vmax=vmax, p=probability("p", p))


def sir(beta: float = 0.3, gamma: float = 0.1) -> Update:
    rates = {"beta": probability("beta", beta), "gamma": probability("gamma", gamma)}
    return _traced("sir", states=3, ndim=2, **rates)


def _traced(name: str, states: int, ndim: int, **defaults: Any) -> Update:
    """One of the step functions in `models.py`, with other defaults."""
    from cagpu.rules import models
    from cagpu.rules.tracing.steps import trace

    graph = trace(partial(getattr(models, name), **defaults), states, ndim)
    ranges = tuple((each, *_RANGES[each]) for each in graph.inputs)
    return Update.of_graph(graph.replace(ranges=ranges))


MODELS: dict[str, Callable[..., Update]] = {
    "WireWorld": wireworld,
    "cyclic": cyclic,
    "greenberg-hastings": greenberg_hastings,
    "majority": majority,
    "majority-vote": majority,
    "vote": majority,
    "forest-fire": forest_fire,
    "domany-kinzel": domany_kinzel,
    "ising": ising,
    "nasch": nasch,
    "sir": sir,
    "sandpile": lambda: _traced("sandpile", states=MOST_STATES, ndim=2),
    "toom": lambda: _traced("toom", states=2, ndim=2),
    "gkl": lambda: _traced("gkl", states=2, ndim=1),
    "Langtons-Ant": lambda: _traced("langtons_ant", states=10, ndim=2),
}
_NOTATION_BY_KEY = {parameters.normalise(name): notation for name, notation in NOTATIONS.items()}
_MODEL_NAME_BY_KEY = {parameters.normalise(name): name for name in MODELS}


def notation_for(name: str) -> str | None:
    """The notation that a name stands for."""
    if "/" in name:  # a broken notation or a path, whose slash `normalise` would drop
        return None
    return _NOTATION_BY_KEY.get(parameters.normalise(name))


def build_model(text: str) -> tuple[Update, str] | None:
    """Build a model such as "cyclic,states=8", and spell it with all its parameters."""
    head, *items = text.split(",")
    name = _MODEL_NAME_BY_KEY.get(parameters.normalise(head))
    if not name or "/" in head:
        return None
    model = MODELS[name]
    defaults = {key: each.default for key, each in inspect.signature(model).parameters.items()}
    arguments = parameters.read(items, defaults)
    full_name = ",".join([name, *(f"{key}={value}" for key, value in arguments.items())])
    return model(**arguments), full_name
