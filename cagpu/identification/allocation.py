"""Ranked allocation: decide how many cells make each transition, and give those the likeliest.

*Flows* are a table `[old class, new class]` of numbers of cells, whose diagonal stays unchanged.
"""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from cagpu.counting import count_values
from cagpu_backends.protocol import Array, Backend

_ALLOCATIONS = ("drawn", "ranked")
# Lets totals be met through transitions that were never seen, if no others can.
_UNSEEN_RATE = 1e-9
_BALANCING_ROUNDS = 2000
# The digits of a 32-bit number, highest first. The counts of one fit a GPU block's shared memory.
_DIGITS = 1 << 11
_DIGIT_SHIFTS = (22, 11, 0)


def check_allocation(allocation: str, quantity: Any) -> None:
    """Refuse an unknown allocation, and a quantity that does not go with it."""
    if allocation not in _ALLOCATIONS:
        raise ValueError(f"allocation is {allocation!r}; choose one of {_ALLOCATIONS}.")
    if quantity is not None and allocation != "ranked":
        raise ValueError(
            "A quantity goes with allocation='ranked', since a drawn forecast has none."
        )


class Plan:
    """The flows of each step of one map's forecast."""

    def __init__(self, transitions: np.ndarray, codes: Sequence[int], quantity: Any) -> None:
        """`transitions` are the observed flows, and `quantity` is the user's argument."""
        seen = transitions.sum(axis=1, keepdims=True)
        self._rates = np.where(seen > 0, transitions / np.maximum(seen, 1), np.eye(len(codes)))
        self._codes = list(codes)
        self._changes: int | None = None
        self._totals: dict[int, int] = {}
        self._flows: np.ndarray | None = None
        if quantity is not None:
            self._read(quantity)

    def next_flows(self, present: np.ndarray, steps_left: int) -> np.ndarray:
        """The flows from the `present[class]` cells. The steps share what was asked for."""
        flows = present[:, None] * self._rates
        if self._totals:
            return _flows_to(self._next_totals(present, steps_left), present, flows)
        np.fill_diagonal(flows, 0)
        if self._flows is not None:
            flows = np.rint(self._flows / steps_left)
            self._flows -= flows.astype(int)
        elif self._changes is not None:
            changes = round(self._changes / steps_left)
            self._changes -= changes
            if changes and not flows.any():
                raise ValueError(
                    "No class of the grid was seen to change, so give quantity by class."
                )
            flows = _apportion(changes, flows)
        else:  # rounding each flow by itself could take more cells than a class has
            rounded = np.rint(flows)
            is_too_many = rounded.sum(axis=1) > present
            return np.where(is_too_many[:, None], flows, rounded).astype(int)
        for code, leaving, count in zip(self._codes, flows.sum(axis=1), present, strict=True):
            if leaving > count:
                raise ValueError(
                    f"quantity takes {int(leaving):,} cells from class {code}, which has {count:,}."
                )
        return flows.astype(int)

    def _next_totals(self, present: np.ndarray, steps_left: int) -> np.ndarray:
        """The cells of each class after a step. Those without a total share what is left."""
        is_named = np.isin(np.arange(len(present)), list(self._totals))
        rest = present.sum() - sum(self._totals.values())
        if rest < 0 or (rest and is_named.all()):
            raise ValueError(
                f"The totals in quantity add up to {sum(self._totals.values()):,}, but the grid "
                f"has {present.sum():,} cells of these classes."
            )
        shares = (present @ self._rates + _UNSEEN_RATE) * ~is_named
        last = _apportion(rest, shares)
        last[list(self._totals)] = list(self._totals.values())
        return _apportion(present.sum(), present + (last - present) / steps_left)

    def _read(self, quantity: Any) -> None:
        classes = len(self._codes)
        if isinstance(quantity, Real):
            self._changes = _cells(quantity)
        elif isinstance(quantity, Mapping) and all(isinstance(key, tuple) for key in quantity):
            self._flows = np.zeros((classes, classes), int)
            for (old, new), count in quantity.items():
                self._flows[self._place(old), self._place(new)] = _cells(count)
        elif isinstance(quantity, Mapping):
            self._totals = {self._place(code): _cells(count) for code, count in quantity.items()}
        elif np.shape(quantity) == (classes,):
            self._totals = dict(enumerate(map(_cells, np.asarray(quantity).tolist())))
        elif np.shape(quantity) == (classes, classes):
            self._flows = np.array(
                [list(map(_cells, row)) for row in np.asarray(quantity).tolist()]
            )
        else:
            raise ValueError(
                f"quantity is {quantity!r:.60}. Give the number of cells that change, "
                "{class: its cells at the end} or {(old class, new class): cells}."
            )
        if self._flows is not None:
            np.fill_diagonal(self._flows, 0)

    def _place(self, code: Any) -> int:
        if code not in self._codes:
            raise ValueError(
                f"quantity names the class {code!r}, but the classes are {self._codes}."
            )
        return self._codes.index(code)


def _cells(count: Any) -> int:
    """Check a number of cells. An estimate is rounded, but what looks like a share is refused."""
    if not isinstance(count, Real) or not (count == 0 or 1 <= float(count) < 2**53):
        raise ValueError(f"quantity holds {count!r}; give numbers of cells, from 0 up.")
    return round(float(count))


def _apportion(total: int, shares: np.ndarray) -> np.ndarray:
    """Whole numbers in proportion to some shares that add up to a total, by largest remainders."""
    if not total:
        return np.zeros(shares.shape, int)
    exact = shares.ravel() * (total / shares.sum())
    whole = np.floor(exact).astype(int)
    whole[np.argsort(whole - exact, kind="stable")[: total - whole.sum()]] += 1
    return whole.reshape(shares.shape)


def _flows_to(totals: np.ndarray, present: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The flows nearest the expected ones that lead to some totals: proportional fitting."""
    flows = expected + _UNSEEN_RATE
    for _ in range(_BALANCING_ROUNDS):
        flows *= totals / np.maximum(flows.sum(axis=0), _UNSEEN_RATE**2)
        flows *= (present / np.maximum(flows.sum(axis=1), _UNSEEN_RATE**2))[:, None]
        if np.abs(flows.sum(axis=0) - totals).max() < 0.1:
            break
    whole = np.array([_apportion(count, row) for count, row in zip(present, flows, strict=True)])
    # Rounding may leave a class some cells over. Redirect those that it fits best.
    while (surplus := whole.sum(axis=0) - totals).any():
        over = surplus.argmax()
        under = surplus.argmin()
        old = np.argmax((whole[:, over] > 0) * (1 + flows[:, under]))
        moved = min(surplus[over], -surplus[under], whole[old, over])
        whole[old, over] -= moved
        whole[old, under] += moved
    np.fill_diagonal(whole, 0)
    return whole


def allocate(
    backend: Backend,
    cells: Array,
    odds: Array,
    plan: Plan,
    steps_left: int,
    rng: np.random.Generator,
) -> Array:
    """One step of one map: `cells[place]`, whose next classes have the `odds[class, place]`.

    A cell with the number of classes as its state is left alone. The largest flow picks its cells
    first, and `rng` picks among cells with equal odds.
    """
    classes = len(odds)
    present = count_values(backend, cells, classes + 1)[:classes].astype(np.int64)
    flows = plan.next_flows(present, steps_left)
    result = cells
    for place in np.argsort(-flows, axis=None, kind="stable")[: np.count_nonzero(flows)].tolist():
        old, new = divmod(place, classes)
        is_free = (cells == old) & (result == old)
        chosen = _highest(backend, odds[new], is_free, int(flows[old, new]), rng)
        result = backend.xp.where(chosen, np.uint8(new), result)
    return result


def _highest(
    backend: Backend, odds: Array, is_free: Array, count: int, rng: np.random.Generator
) -> Array:
    """A mask of the `count` free cells with the highest odds.

    This is a radix selection: positive floats are in the order of their bits, and a histogram of
    each digit of those tells that digit of the lowest odds that are chosen.
    """
    xp = backend.xp
    keys = odds.view(np.uint32)
    is_chosen = xp.zeros(keys.shape, bool)
    is_tied = is_free
    for shift in _DIGIT_SHIFTS:
        digits = (keys >> np.uint32(shift)) & np.uint32(_DIGITS - 1)
        counts = count_values(backend, digits, _DIGITS, skipped=~is_tied).astype(np.int64)
        above = counts.sum() - counts.cumsum()
        digit = np.uint32(np.argmax(above < count))
        count -= int(above[digit])
        tied = int(counts[digit])
        is_chosen = is_chosen | (is_tied & (digits > digit))
        is_tied = is_tied & (digits == digit)
        if tied == count:
            return is_chosen | is_tied
    is_picked = np.zeros(tied + 1, bool)
    is_picked[1 + rng.choice(tied, count, replace=False)] = True
    return is_chosen | (is_tied & backend.asarray(is_picked).take(is_tied.cumsum()))
