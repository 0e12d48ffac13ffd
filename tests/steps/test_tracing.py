"""Step functions as people write them, and what is refused."""

import math
import pickle
import random
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from numpy import zeros
from scipy import ndimage, signal, stats

import cagpu as ca
from tests.grids import assert_same, soup

NEXT = np.array([[0, 0, 0, 1, 0, 0, 0, 0, 0], [0, 0, 1, 1, 0, 0, 0, 0, 0], [1] * 9])
SHIFTS = [(0, 1), (1, 0), (0, -1), (-1, 0)]
SETTINGS = SimpleNamespace(tables={"next": np.array([2, 0, 1])})
WALLS = soup((9, 40), seed=7) == 1
AGE, FUEL = 0, np.ones((9, 9), int)
OWN_GENERATOR = np.random.default_rng(0)


def shifted(x):
    return [np.roll(x, shift, axis=(0, 1)) for shift in SHIFTS]


def by_masks(x):
    count = ca.neighbour_sum(x == 1)
    new = x.copy()
    alias = new
    new[(x == 0) & (count == 2)] = 1
    alias[x == 1] += 1
    old = x == 2
    new[old] = count[old] % 2
    return new


def by_accumulating(x):
    total = zeros(x.shape, dtype=np.uint8)
    for each in shifted(x):
        total += (each > 0).astype(np.uint8)
    return np.asarray(total // 2, dtype=x.dtype)


def by_changing_the_argument(x):
    x[np.roll(x, 1, 0) == 2] = 0
    x += 1
    x %= 3
    return x


def by_stacks(x):
    scores = np.stack([each * 0.3 + ca.neighbour_sum(each) for each in shifted(x)])
    best = scores.argmax(axis=0)
    return np.take_along_axis(np.array(shifted(x)), best[None], axis=0)[0]


def with_a_fixed_default(x, reach=3, wraps=True, name="moore"):
    total = sum(np.roll(x, n, 1) for n in range(reach)) + ca.neighbour_sum(x, name)
    return total % 3 if wraps else x


@dataclass
class Model:
    table: np.ndarray

    def __call__(self, x):
        return self.table[x]

    def step(self, x):
        return self.table.take(np.roll(x, 1, 0))


class Base:
    TABLE = np.array([2, 0, 1])

    def counts(self, x):
        total = np.zeros(x.shape, int)
        total += np.sum(shifted(x), axis=0)
        return total

    def step(self, x):
        return self.TABLE[x]


class Derived(Base):
    def step(self, x):
        self.scratch = self.counts(x)
        return (super().step(x) + self.scratch + Base.TABLE[x]) % 3


def by_types(x, limits=2, kernel=np.ones((3, 3), int), r=2):  # noqa: B008
    low = limits if np.isscalar(limits) and isinstance(limits, int) else limits[0]
    assert x.dtype == np.int32
    assert isinstance(x, np.ndarray)
    wide = ca.neighbour_sum(x, radius=r) + ca.neighbour_sum(x, np.ones((2 * r + 1, 1), int))
    return (ca.neighbour_sum(x, kernel) / kernel.size > 0.9) + np.array([1] * r + [0])[
        (wide + low) % 3
    ]


def by_changing_a_map(x, levels=soup((9, 40), 9).astype(int), n=2):  # noqa: B008
    own = levels + 1
    np.minimum(own, 6, out=own)
    own[own > 4] = 1
    own += x
    before = n
    n += 1
    return (own + before * n + (levels / levels.max() > 0.5)) % 3


def by_layers(x):
    counts = np.zeros((3, *x.shape), int)
    for state in range(3):
        counts[state] = ca.neighbour_sum(x == state)
    return ca.neighbour_sum(counts).argmax(axis=0)


STEPS = {
    "inherited": Derived().step,
    "types": by_types,
    "changing a map": by_changing_a_map,
    "layers": by_layers,
    "Python's bools": lambda x, a=1, b=2: np.minimum(x, (a > 0) + (b > 0)),
    "len": lambda x: np.indices(x.shape)[0] < len(x) - 2,
    "masks": by_masks,
    "accumulating": by_accumulating,
    "argument": by_changing_the_argument,
    "stacks": by_stacks,
    "defaults": with_a_fixed_default,
    "partial": partial(with_a_fixed_default, reach=2),
    "object": Model(np.array([1, 2, 2])),
    "method": Model(np.array([1, 0, 2])).step,
    "table": lambda x: NEXT[x, ca.neighbour_sum(x == 1)],
    "nested table": lambda x: SETTINGS.tables["next"][x - 1],
    "table of inputs": lambda x, a=2, b=1: np.array([a, b, a - b])[x],
    "captured map": lambda x: np.where(WALLS, 2, np.roll(x * WALLS, 1, 1)),
    "sum of a list": lambda x: np.sum([each > 1 for each in shifted(x)], axis=0) // 2,
    "reduce": lambda x: np.maximum.reduce(shifted(x)) - reduce(np.minimum, shifted(x)),
    "any": lambda x: np.any(np.array(shifted(x)) == 2, axis=0),
    "select": lambda x: np.select([x == 1, np.roll(x, 1, 0) == 1], [2, 1], x // 2),
    "choose": lambda x: np.choose(x, shifted(x)[:3]),
    "bools add as OR": lambda x: (x > 0) + (x > 1),
    "floors": lambda x: ((x - 4) // 3 + (x - 5) % -2) % 3,
    "tenths": lambda x: (x + 1) * 0.1 > 0.3,
    "real weights": lambda x: ca.neighbour_sum(x, np.full((3, 3), 0.1)) > 0.9,
    "sum of reals": lambda x: ca.neighbour_sum(x * 0.1) > 0.7,
    "rounding": lambda x: np.round(ca.neighbour_sum(x) / 8).clip(0, 2),
    "bits": lambda x: (~x.astype(np.uint8) >> 1) & 1,
    "shape": lambda x: np.indices(x.shape)[1] < x.shape[1] // 2,
    "constant": lambda x: np.full(x.shape, 2),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_rule_gives_what_calling_its_function_gives(name):
    cells = soup((9, 40), 3)
    frames = ca.history(cells, ca.Rule.from_step(STEPS[name], states=3), 2)
    for before, after in pairwise(frames):
        assert_same(after, STEPS[name](before.astype(np.int32)))


def with_if(x):
    if x > 0:
        return x
    return x + 1


def with_a_row(x):
    new = x.copy()
    new[0, :] = 1
    return new


def with_two_masks(x):
    new = x.copy()
    new[x == 0] = x[x == 1]
    return new


def with_hidden_draws(x):
    import numpy.random

    return x ^ (numpy.random.rand() < 2)


@dataclass(slots=True)
class Remembering:
    time: int = 0
    last: object = 0
    log: list = field(default_factory=lambda: [0])
    generator = np.random.default_rng(0)

    def with_a_clock(self, x):
        self.time += 1
        return x if self.time < 50 else 1 - x

    def with_the_last(self, x):
        new, self.last = x ^ self.last, x
        return new

    def with_a_log(self, x):
        self.log.append(x)
        return self.log[-2] ^ x

    def with_noise(self, x):
        return x ^ self.noise()

    def noise(self):
        return self.generator.random((9, 9)) < 0.3


def with_a_global(x):
    global AGE
    AGE = (AGE + 1) * x
    return AGE > 1


def with_a_captured_array(x):
    FUEL[:] -= 1
    return x * (FUEL > 0)


def with_a_fresh_generator(x):
    import numpy

    return x ^ (numpy.random.default_rng().random((9, 9)) < 0.5)


def with_a_map_that_burns(x, fuel):
    fuel -= x
    return x * (fuel > 0)


def without_a_result(x):
    x += 1


@pytest.mark.parametrize(
    ("step", "line", "advice"),
    [
        (with_if, "if x > 0:", "np.where"),
        (lambda x: x > 0 and x < 2, "x > 0 and", "&"),
        (lambda x: max(x, 1), "max(x, 1)", "np.maximum"),
        (lambda x: math.exp(x), "math.exp", "np.exp"),
        (lambda x: [1, 0][x], "[1, 0][x]", "np.array(values)[x]"),
        (lambda x: x[1:-1], "x[1:-1]", "np.roll"),
        (with_a_row, "new[0, :] = 1", "position[0] == 0"),
        (with_two_masks, "new[x == 0] =", "different masks"),
        (lambda x: np.pad(x, 1), "np.pad", "boundary="),
        (lambda x: np.roll(x, 1), "np.roll(x, 1)", "Name the axis"),
        (lambda x: np.roll(x, 1, 2), "np.roll(x, 1, 2)", "ndim=2"),
        (lambda x: np.roll(x, 501, 0), "501", "limit is 500"),
        (lambda x: np.sort(x), "np.sort", "np.where"),
        (lambda x: x.T, "x.T", "np.roll"),
        (lambda x: x > x.mean(), "x.mean()", "inputs="),
        (lambda x: signal.convolve2d(x, [[1]]), "convolve2d", "ca.neighbour_sum"),
        (lambda x: ndimage.convolve(x, [[1]]), "ndimage", "ca.neighbour_sum"),
        (lambda x: np.random.random(x.shape) < 0.5, "np.random", "`rng`"),
        (lambda x: x ^ (random.random() < 0.5), "random.random", "`rng`"),
        (lambda x: OWN_GENERATOR.random((9, 9)) < x, "OWN_GENERATOR", "`rng`"),
        (with_hidden_draws, "numpy.random.rand", "`rng`"),
        (lambda x: x ^ (stats.norm.rvs() > 9), "norm.rvs", "`rng`"),
        (with_a_fresh_generator, "default_rng", "`rng`"),
        (Remembering().with_noise, "self.generator", "`rng`"),
        (Remembering().with_a_clock, "self.time", "`generation`"),
        (Remembering().with_the_last, "self.last", "cannot remember"),
        (Remembering().with_a_log, "self.log", "cannot remember"),
        (with_a_global, "AGE", "cannot remember"),
        (with_a_captured_array, "FUEL[:] -= 1", "cannot remember"),
        (lambda x, k: x * k.shape[0], "k.shape", "give k a default"),
        (lambda x: np.ogrid[: x.shape[0]], "np.ogrid", "parameter `position`"),
        (lambda x, rng: rng.random() < x, "rng.random()", "size=x.shape"),
        (lambda x, rng: rng.choice(2, x.shape), "rng.choice", "rng.integers"),
        (lambda x, n: np.roll(x, n, 0), "np.roll(x, n, 0)", "give n a default"),
        (lambda x, generation: x if generation else 1 - x, "if generation", "np.where"),
        (without_a_result, "def without_a_result", "return the next grid"),
        (lambda x: x[x > 0], "x[x > 0]", "whole next grid"),
    ],
)
def test_what_cannot_be_traced_is_refused_with_its_line(step, line, advice):
    with pytest.raises(TypeError) as caught:
        ca.Rule.from_step(step)
    place, _, rest = str(caught.value).partition("`: ")
    assert place.startswith("test_tracing.py, line ")
    assert line in place
    assert advice in rest


def with_a_whole_mask(x):
    x[x] = 0
    return x


def with_a_real_in_place(x):
    x += 0.5
    return x


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (with_a_whole_mask, r"x\[x\] = 0.*not bool"),
        (with_a_real_in_place, r"x \+= 0.5.*a = a \+ b"),
        (lambda x: (x > 0) - (x > 1), "no subtract for bool"),
        (lambda x: NEXT[x], r"shape \(3, 9\), but 1 index"),
        (lambda x: NEXT[0][x * 1.0], r"astype\(int\)"),
    ],
)
def test_what_numpy_would_refuse_is_refused_when_types_are_known(step, message):
    with pytest.raises(TypeError, match=message):
        ca.evolve([[0]], ca.Rule.from_step(step))


def test_only_a_number_may_be_changed_in_place():
    rule = ca.Rule.from_step(with_a_map_that_burns, ndim=1)
    assert_same(ca.evolve([0, 1], rule, inputs={"fuel": 1}), [0, 0])
    with pytest.raises(TypeError, match=r"fuel -= x.*in place"):
        ca.evolve([0, 1], rule, inputs={"fuel": np.array([3, 3])})


def test_a_function_is_called_once_and_what_it_captured_is_copied():
    calls, count, table = [], 0, np.array([1, 0])

    def step(x):
        nonlocal count
        count += 1
        calls.append(x)
        return table[x]

    rule = ca.Rule.from_step(step, ndim=1)
    table[:] = 0
    assert_same(ca.evolve([0, 1], rule, 3), [1, 0])
    assert len(calls) == count == 1


def test_equality_follows_the_graph():
    def step(cells):
        unused = cells * 7  # noqa: F841
        return cells ^ np.roll(cells, 1)

    one_dimensional = partial(ca.Rule.from_step, ndim=1)
    rule = one_dimensional(step)
    assert {rule, pickle.loads(pickle.dumps(rule))} == {
        one_dimensional(lambda x: x ^ np.roll(x, 1))
    }
    others = [
        lambda x: x ^ np.roll(x, -1),
        lambda x: x * 1,
        lambda x: x * 1.0,
        lambda x, a=1: x * a,
        lambda x, a=0: x * a,
        lambda x: np.array([0, 1])[x],
        lambda x: np.array([1, 1])[x],
    ]
    assert len({rule, *map(one_dimensional, others)}) == len(others) + 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"step": "life"}, "give a function"),
        ({"step": lambda: 0}, "grid as its first"),
        ({"step": lambda rng, x: x}, "grid first"),
        ({"step": abs, "states": 257}, "2 to 256"),
        ({"step": abs, "ndim": 0}, "1 to 8"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ca.Rule.from_step(**arguments)
