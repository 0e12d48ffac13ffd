import numpy as np
import pytest

from cagpu_backends.dispatch import backend_named
from cagpu_backends.operations import Table
from cagpu_backends.tracing import Tracer
from tests.grids import assert_same


@pytest.mark.parametrize("shape", [(1, 1), (3, 15), (70, 37)])
@pytest.mark.parametrize(("terms", "base"), [(1, 1), (5, 1), (32, 2), (9, 1000)])
def test_an_entry_has_the_outputs_as_its_digits(backend, shape, terms, base):
    height, width = shape
    rng = np.random.default_rng(0)
    numbers = rng.integers(1 << 32, size=terms * width + 50, dtype=np.uint32)
    starts = rng.integers(50, size=height, dtype=np.uint32)
    tracer = Tracer(ndim=1)
    number = tracer.read(Table(0, 4), tracer.gather(Table(1, 4), tracer.step()))
    program = tracer.finish([(number >> 3) ^ (tracer.coordinate(0) + tracer.scalar(0))])

    expected = np.zeros(shape, np.uint32)
    for term in range(terms):
        coordinates = np.arange(term * width, (term + 1) * width, dtype=np.uint32)
        digits = (numbers[starts[:, None] + coordinates] >> 3) ^ (coordinates + 7)
        expected = expected * base + digits

    device = backend_named(backend.name)
    tables = [device.asarray(numbers), device.asarray(starts)]
    assert_same(device.map_rows(program, shape, tables, device.scalars([7]), terms, base), expected)
