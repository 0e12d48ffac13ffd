"""Random step functions in every form and on every backend, against calling them."""

import os

import numpy as np
import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st

import cagpu as ca
from cagpu.evolution.arguments import prepare
from cagpu.evolution.bound import bound_rules
from tests.grids import PAD_MODES, assert_same, in_forms, soup
from tests.steps.calling import called
from tests.steps.random_steps import random_inputs, random_step

# Each step is compiled, which takes LLVM a fraction of what it takes XLA or g++.
EXAMPLES = {"numpy": 8, "jax": 1, "cupy": 1}
MORE = int(os.environ.get("CAGPU_TEST_EFFORT", "1"))


def check(backend, chance, features):
    ndim, states = chance.choice([1, 2, 2, 2, 3]), chance.choice([2, 2, 3, 7, 256])
    step, source = random_step(chance, ndim, states, features)
    space = (*(chance.randint(1, 7) for _ in range(ndim - 1)), chance.choice([2, 9, 32, 45, 70]))
    boundary = [chance.choice(["periodic", *PAD_MODES]) for _ in range(ndim)]
    inputs, seed = random_inputs(chance, space), chance.getrandbits(60)
    note(f"{source}\n{states=} {space=} {boundary=}")
    rule = ca.Rule.from_step(step, states=states, ndim=ndim)
    cells = soup((2, *space), states, chance.getrandbits(32))
    options = {"boundary": boundary, "inputs": inputs, "seed": seed}
    frames = ca.history(backend.asarray(cells), rule, 3, generation=5, **options)

    (bound,) = bound_rules(prepare(cells, rule, **options)[0], space)
    options |= {"by_planes": bound.updates[0].by_planes, "shifts_draws": bound.graph.shifts_draws}
    for generation in range(5, 8):
        new = [
            called(step, grid, generation=generation, stream=stream, **options)
            for stream, grid in enumerate(cells)
        ]
        cells = np.array(new)
        assert_same(frames[generation - 4], cells)


def for_random_steps(backend, features):
    @settings(max_examples=EXAMPLES[backend.name] * MORE, phases=[Phase.generate])
    @given(chance=st.randoms(use_true_random=True))
    def run(chance):
        check(backend, chance, features)

    run()


def test_steps_of_cells_and_maps(backend, form):
    for_random_steps(backend, {"places"})
    for_random_steps(backend, {"maps"})


@in_forms("convolution", "rows", "bytes")
def test_steps_that_draw(backend, form):
    for_random_steps(backend, {"draws"})
    for_random_steps(backend, {"draws", "places", "maps"})


@in_forms("convolution", "bytes")
@pytest.mark.parametrize("features", ["wide maps", "wide draws"])
def test_steps_of_wide_numbers(backend, form, features):
    for_random_steps(backend, {*features.split(), "real maps"})
