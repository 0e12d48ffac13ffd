"""NVRTC compiles every kind of kernel, with no GPU."""

import random

import numpy as np
import pytest

import cagpu as ca
from bench.models import MODELS
from bench.sass import ARCHITECTURES, RULES, compile_cubin, kernel_for, lowered_for
from cagpu.symmetry.agents import iteration_program
from cagpu_backends.cuda import filling, kernels
from cagpu_backends.cuda.elements import emit_histogram, emit_map
from cagpu_backends.cuda.resident import emit_resident
from cagpu_backends.cuda.watching import Observer, emit_observe, storing, tallying
from cagpu_backends.tallies import Tally
from tests.backends.random_programs import map_program
from tests.evolution.test_forms import FAMILIES

pytest.importorskip("cuda.bindings.nvrtc")


def spilled_bytes(source, architecture):
    _, _, spilled = compile_cubin(source, architecture)
    return spilled


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_life_and_the_fixed_kernels_compile_without_spills(architecture):
    assert kernel_for("life").steps > 1
    for source in (
        kernel_for("life").source,
        kernel_for("life", "batch", "fixed").source,
        kernels.SOURCE,
        filling.fill_kernel("rows"),
        emit_observe(storing(2), "bytes"),
        kernels.COUNT_BITS,
    ):
        assert spilled_bytes(source, architecture) == 0


@pytest.mark.parametrize("spec", [*FAMILIES, "cyclic,states=32"])
def test_every_family_compiles_without_spills(spec):
    for boundary, architecture in (("periodic", ARCHITECTURES[0]), ("fixed", ARCHITECTURES[-1])):
        assert spilled_bytes(kernel_for(spec, boundary=boundary).source, architecture) == 0


@pytest.mark.parametrize("radius", [7, 8, 12, 50, 500])
@pytest.mark.parametrize("shape", ["NM", "NC"])
def test_no_radius_spills(radius, shape):
    kernel = kernel_for(f"R{radius},C3,M1,S{radius**2}..{2 * radius**2},B9..{radius**2},{shape}")
    for architecture in (ARCHITECTURES[0], ARCHITECTURES[-1]):
        assert spilled_bytes(kernel.source, architecture) == 0


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.loop)
def test_step_functions_compile_without_spills(model):
    rule = ca.Rule.from_step(model.step, states=model.states, ndim=len(model.shape))
    inputs = {"beta": np.ones((2, 64))} if "beta" in rule.inputs else None
    for architecture in (ARCHITECTURES[0], ARCHITECTURES[-1]):
        assert spilled_bytes(kernel_for(rule, inputs=inputs).source, architecture) == 0


@pytest.mark.parametrize("spec", sorted({*FAMILIES, *RULES}))
def test_resident_kernels_compile_without_spills(spec):
    lowered = lowered_for(ca.rule(spec))
    watching = tallying(frozenset(Tally), len(lowered.program.outputs), lowered.packing)
    for observer, architecture in ((watching, ARCHITECTURES[0]), (Observer(), ARCHITECTURES[-1])):
        source, _ = emit_resident(lowered.program, lowered.packing, observer)
        assert spilled_bytes(source, architecture) == 0


@pytest.mark.parametrize("wanted", [{Tally.LIVE}, set(Tally)])
@pytest.mark.parametrize(
    ("packing", "planes"), [("rows", 1), ("rows", 8), ("batch", 2), ("bytes", 1)]
)
def test_tally_kernels_compile_without_spills(wanted, packing, planes):
    source = emit_observe(tallying(frozenset(wanted), planes, packing), packing)
    for architecture in (ARCHITECTURES[0], ARCHITECTURES[-1]):
        assert spilled_bytes(source, architecture) == 0


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(("emit", "bins"), [(emit_map, None), (emit_histogram, 64)])
def test_map_and_histogram_kernels_compile_without_spills(emit, bins, shared):
    source, _ = emit(map_program(random.Random(0), bins=bins), shared=shared)
    assert spilled_bytes(source, ARCHITECTURES[-1]) == 0


@pytest.mark.parametrize("architecture", [ARCHITECTURES[0], ARCHITECTURES[-1]])
def test_a_swarm_in_one_block_compiles_without_spills(architecture):
    program = iteration_program("four_axes", "context_sensitive", "informed")
    source, _ = emit_map(program, shared=True)
    assert spilled_bytes(source, architecture) == 0
