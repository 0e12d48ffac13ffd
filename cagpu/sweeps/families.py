"""Families of rules to sweep. Each is a sequence of notations."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from typing import Any

import numpy as np

from cagpu.arrays import check_int
from cagpu.rules import elementary as classes
from cagpu.rules.checks import checked_states
from cagpu.rules.neighbourhoods import neighbours
from cagpu.rules.notations.lifelike import COUNT_LISTS
from cagpu.rules.notations.wolfram import number_of
from cagpu.seeds import Seed, resolve_seed

_MOST_RULES = 10_000_000


@dataclass(frozen=True)
class Family(Sequence[str]):
    """Notations that are made when they are asked for.

    Attributes
    ----------
    size : int
    notation : function
        Gives the notation at an index.
    columns : dict of arrays of shape (size,)
        Values for each rule, which a sweep adds to its table.
    """

    size: int
    notation: Callable[[int], str] = field(repr=False)
    columns: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[str]:
        return map(self.notation, range(self.size))

    def __getitem__(self, index: Any) -> Any:
        found = range(self.size)[index]
        return list(map(self.notation, found)) if isinstance(found, range) else self.notation(found)


def life_like(*, b0: bool = True) -> Family:
    """All 262,144 Life-like rules or, without `b0`, the half that leave empty space empty."""
    births = COUNT_LISTS if b0 else COUNT_LISTS[::2]
    survivals = COUNT_LISTS
    return Family(len(births) * 512, lambda n: f"B{births[n // 512]}/S{survivals[n % 512]}")


def elementary(*, distinct: bool = True) -> Family:
    """The lowest rule of each of the 88 classes or, if not `distinct`, all 256."""
    numbers = classes.representatives() if distinct else range(256)
    return Family(len(numbers), lambda n: f"W{numbers[n]}")


def totalistic(
    count: int,
    states: int = 3,
    *,
    ndim: int = 2,
    radius: int = 1,
    neighbourhood: str = "moore",
    quiescent: bool = True,
    seed: Seed = 0,
) -> Family:
    """A random sample of totalistic rules, in which a cell follows the sum of its neighbourhood.

    Parameters
    ----------
    count : int
        The number of rules.
    states, ndim, radius : int
    neighbourhood : str
        Its shape, such as "moore" or "vonneumann".
    quiescent : bool
        Whether they leave empty space empty.
    seed : int, numpy.random.Generator or None
    """
    states, seed = checked_states(states), resolve_seed(seed)
    others = neighbours(neighbourhood, check_int("radius", radius), check_int("ndim", ndim))
    highest_sum = (len(others) + 1) * (states - 1)
    options = f"k={states},r={radius},d={ndim}"
    if neighbourhood != "moore":  # as in the canonical notation, which is the quickest to read
        options += f",neighbourhood={neighbourhood}"

    def notation(index: int) -> str:
        digits = np.random.default_rng([seed, index]).integers(states, size=highest_sum + 1)
        if quiescent:
            digits[0] = 0
        return f"code={number_of(digits, states)},{options}"

    return Family(check_int("count", count, 1), notation)


def parameters(template: str, **values: Iterable[Any]) -> Family:
    """Every combination of some values in a notation, each of which becomes a column of the table.

    Parameters
    ----------
    template : str
        A notation with a field such as ``{p}`` for each parameter.
    **values
        For each field, a value or a list of values.

    Examples
    --------
    >>> parameters("life,noise={p}", p=[0.1, 0.2])[:]
    ['life,noise=0.1', 'life,noise=0.2']
    """
    if not values or any(f"{{{name}}}" not in template for name in values):
        raise ValueError(
            f"The template {template!r} needs a field such as {{p}} for each of the parameters "
            f"{list(values)}."
        )
    lists = list(map(_listed, values.values()))
    if math.prod(map(len, lists)) > _MOST_RULES:
        raise ValueError(f"The values make more than {_MOST_RULES:,} rules. Split the family.")
    rows = list(product(*(np.array(each).tolist() for each in lists)))

    def notation(n: int) -> str:
        text = template
        for name, value in zip(values, rows[n], strict=True):
            text = text.replace(f"{{{name}}}", str(value))
        return text

    columns = {name: np.array([row[i] for row in rows]) for i, name in enumerate(values)}
    return Family(len(rows), notation, columns)


def _listed(values: Any) -> list[Any]:
    if isinstance(values, str) or not np.iterable(values):
        return [values]
    return list(islice(values, _MOST_RULES + 1))
