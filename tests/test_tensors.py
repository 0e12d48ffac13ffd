"""A PyTorch tensor goes in wherever an array does, and a tensor comes out."""

import copy

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import cagpu as ca
from tests.grids import assert_same, naive_life, soup

torch = pytest.importorskip("torch")
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
CELLS = soup((3, 9, 12))


def assert_tensor(actual, expected, device="cpu"):
    assert isinstance(actual, torch.Tensor)
    assert actual.device.type == device
    np.testing.assert_allclose(actual.cpu().numpy(), expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "bfloat16", "float32"])
def test_evolving(device, dtype):
    grid = torch.tensor(CELLS, dtype=getattr(torch, dtype), device=device)
    grid.requires_grad_(grid.is_floating_point())
    assert_tensor(ca.evolve(grid, "life", 5), naive_life(CELLS, 5), device)
    assert_tensor(ca.history(grid.mT, "life", 5)[-1], naive_life(CELLS, 5).mT, device)
    assert_same(grid, CELLS)


@pytest.mark.parametrize("device", DEVICES)
def test_a_simulation(device):
    grid = torch.tensor(CELLS, device=device)
    sim = ca.Simulation(grid, "life", frozen=torch.zeros(12, dtype=bool, device=device))
    grid[:] = 0
    expected = naive_life(CELLS, 2)
    assert_tensor(sim.advance(2).grid, expected, device)
    assert_tensor(sim.population(), expected.sum(axis=(1, 2)), device)
    assert_tensor(sim.frozen, np.zeros_like(CELLS), device)
    assert_tensor(copy.deepcopy(sim).window(np.s_[1:]), expected[1:], device)
    sim.grid = 1 - sim.grid
    values = sim.record({"sum": lambda cells: cells.float().sum()}, 0)
    assert_same(values["sum"], [(1 - expected).sum(axis=(1, 2))])


@pytest.mark.parametrize("device", DEVICES)
def test_measures(device):
    grid = torch.tensor(CELLS, device=device)
    assert_tensor(ca.measures.density(grid), CELLS.mean(axis=(1, 2)), device)
    assert_tensor(ca.measures.damage(grid, "life", 3), ca.measures.damage(CELLS, "life", 3), device)
    assert_same(ca.measures.period(grid, "life").period, ca.measures.period(CELLS, "life").period)


def test_pictures_and_files(tmp_path):
    grid = torch.tensor(CELLS[0])
    sim = ca.Simulation(grid, "life")
    assert_same(sim.thumbnail(5), ca.Simulation(CELLS[0], "life").thumbnail(5))
    assert_same(sim.to_pattern().place((9, 12)), CELLS[0])
    for source in (grid, sim):
        ca.plot.export(tmp_path / "a.png", source)
        assert_same(ca.read_pattern(tmp_path / "a.png").cells, CELLS[0])
    assert len(ca.plot.slices(torch.tensor(CELLS)).images) == 3


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_sweep_with_a_model_as_its_measure_resumes(tmp_path, dtype):
    model = torch.nn.Linear(64, 1, bias=False, dtype=getattr(torch, dtype))
    torch.nn.init.constant_(model.weight, 2)
    runs = {"rules": "life", "shape": (8, 8), "steps": 5, "seeds": range(9)}
    measures = {"m": lambda grid: model(torch.tensor(grid.ravel()).to(model.weight.dtype))}
    table = ca.sweep(**runs, measures=measures, out=tmp_path)
    assert_same(table.m, 2 * ca.sweep(**runs, measures="population").population)
    assert_frame_equal(ca.sweep(**runs, measures=measures, out=tmp_path), table)
    torch.nn.init.constant_(model.weight, 3)
    with pytest.raises(ValueError, match="'m' gave"):
        ca.sweep(**runs, measures=measures, out=tmp_path)
