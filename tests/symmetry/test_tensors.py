import numpy as np
import pytest
from matplotlib.figure import Figure

import cagpu as ca
from tests.grids import soup

torch = pytest.importorskip("torch")


def tensor(cells):
    return torch.tensor(cells, dtype=torch.float32, requires_grad=True)


def assert_tensor_equals(result, expected):
    assert isinstance(result, torch.Tensor)
    np.testing.assert_array_equal(result.numpy(), expected, strict=True)


@pytest.mark.parametrize("options", [{}, {"radius": 2}, {"boundary": "open"}], ids=str)
def test_a_tensor_gives_a_tensor_of_scores_and_plain_centres(options):
    cells = soup((2, 6, 7))
    scores = ca.symmetry_map(tensor(cells), **options)
    assert_tensor_equals(scores, ca.symmetry_map(cells, **options))
    assert ca.find_symmetry(tensor(cells), **options) == ca.find_symmetry(cells, **options)


def test_groups_of_tensors_are_names():
    assert ca.symmetry_group(tensor([[[1, 1], [1, 1]], [[1, 1], [1, 0]]])).tolist() == ["D4", "D1"]


def test_a_swarm_on_tensors_gives_tensors():
    history = soup((2, 9, 9))
    searches = ca.Swarm(seed=0).follow(tensor(history))
    for search, expected in zip(searches, ca.Swarm(seed=0).follow(history), strict=True):
        assert_tensor_equals(search.activity, expected.activity)
        assert_tensor_equals(search.positions, expected.positions)
        assert_tensor_equals(search.active, expected.active)
        assert search.centres == expected.centres
        assert repr(search) == repr(expected)


def test_results_for_tensors_can_be_drawn():
    cells = tensor(np.pad([[1, 1], [1, 1]], (2, 5)))
    search = ca.diffusion_search(cells, seed=0)
    axes = Figure().subplots(3)
    active = ca.plot.agents(cells, search, ax=axes[0]).collections[-1]
    assert active.get_offsets().tolist() == [[2.5, 2.5]]
    assert ca.plot.activity(search, ax=axes[1]).lines[0].get_ydata()[-1] == 1
    assert ca.plot.symmetry_map(ca.symmetry_map(cells), ax=axes[2]).images[0].get_array().max() == 1
