"""Lowering rules to circuits."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import cagpu as ca
from cagpu.rules.algebra import DONT_CARE
from cagpu.rules.lowering import lower
from cagpu.rules.lowering.synthesis import synthesise
from cagpu_backends.cpu.kernel import compile_kernel
from cagpu_backends.tracing import Tracer
from tests.interpreter import interpret


@given(st.integers(0, 8), st.integers(1, 5), st.integers(0, 1000))
def test_circuits_compute_their_tables_wherever_a_case_can_occur(inputs, highest, seed):
    truth = np.random.default_rng(seed).integers(DONT_CARE, highest + 1, 1 << inputs)
    truth[0] = highest
    tracer = Tracer(1)
    bits = synthesise(tracer, [tracer.scalar(i) for i in range(inputs)], truth)
    cases = [np.arange(len(truth)) >> i for i in range(inputs)]
    outputs = interpret(tracer.finish(bits), len(truth), scalars=cases)
    result = sum((output & 1) << bit for bit, output in enumerate(outputs))
    assert ((result == truth) | (truth == DONT_CARE)).all()


def test_life_is_a_small_circuit():
    assert lower([ca.rule("life").update], "rows").program.cost <= 30


def test_lists_of_rules_of_one_structure_share_a_kernel():
    ca.evolve(np.eye(9), ["B3/S23", "B2/S"])
    compiled = compile_kernel.cache_info().misses
    ca.evolve(np.eye(12), ["B36/S1", "B1/S8", "B07/S45"])
    assert compile_kernel.cache_info().misses == compiled
