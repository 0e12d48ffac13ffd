import numpy as np
import pytest
from scipy import stats

import cagpu as ca
from tests.grids import assert_same
from tests.processes import python


def test_the_five_bit_task_has_its_published_form():
    x, y = ca.tasks.five_bit()
    assert (x.shape, y.shape, len(np.unique(x, axis=0))) == ((32, 211, 4), (32, 211, 3), 32)
    assert_same(x[:, :5, 0] + x[:, :5, 1], np.ones((32, 5)))
    assert_same(y[:, 206:], x[:, :5, :3])
    assert np.flatnonzero(x[:, :, 3].any(axis=0)).tolist() == [205]
    assert x[:, 5:205, 2].all() & x[:, 206:, 2].all() & y[:, :206, 2].all()


def test_the_other_tasks_follow_their_definitions():
    x, y = ca.tasks.twenty_bit(10, 7, seed=0)
    assert (x.shape, y.shape) == ((7, 31, 7), (7, 31, 6))
    assert_same(y[:, -10:], x[:, :10, :6])
    x, y = ca.tasks.temporal_parity(50, 3, delay=2, seed=0)
    assert_same(y[4:], x[:-4] ^ x[1:-3] ^ x[2:-2])
    x, y = ca.tasks.temporal_density(50, 3, seed=0)
    assert_same(y[2:], x[:-2] + x[1:-1] + x[2:] > 1)
    u, y = (each[:, 0] for each in ca.tasks.narma10(100_000, seed=0))
    expected = (
        0.3 * y[9:-1]
        + 0.05 * y[9:-1] * np.convolve(y[:-1], np.ones(10), "valid")
        + 1.5 * u[1:-9] * u[10:]
        + 0.1
    )
    np.testing.assert_allclose(y[10:], expected)
    x, y = (each[:, 0] for each in ca.tasks.mackey_glass(500, seed=0))
    assert_same(y[:-84], x[84:])
    slopes = 0.2 * x[:-18] / (1 + x[:-18] ** 10) - 0.1 * x[17:-1]
    np.testing.assert_allclose((x[18:] - x[16:-2]) / 2, slopes, atol=0.003)


def test_solved_needs_every_step():
    y = np.array([[1, 0], [np.nan, 0]])
    assert ca.tasks.solved([[0.6, 0.4], [9, -1]], y)
    assert not ca.tasks.solved([[0.6, 0.4], [9, 0.6]], y)
    assert not ca.tasks.solved([[0.6, np.nan], [9, 0]], y)


def test_success_rates_are_near_the_published_ones():
    table = ca.tasks.success_rates([60, 30], [(4, 4)], 60).set_index("rule")
    assert table.low["W60"] < 0.28 < table.high["W60"]
    assert table.solved["W30"] == 0
    interval = stats.binomtest(table.solved["W60"], 60).proportion_ci(method="wilson")
    assert (table.low["W60"], table.high["W60"]) == pytest.approx(interval)


@pytest.mark.parametrize("layers", [1, 2])
def test_trials_in_a_batch_equal_single_fits(backend, layers):
    x, y = task = ca.tasks.five_bit(30)
    rules, options = [60, 102, 90], {"layers": layers}
    table = ca.tasks.success_rates(
        rules, [(4, 3)], 4, task=task, seed=5, backend=backend.name, **options
    )
    alone = [
        [
            ca.tasks.solved(ca.ReCA(rule, 4, 3, seed=5 + i, **options).fit(x, y).predict(x), y)
            for i in range(4)
        ]
        for rule in rules
    ]
    assert table.solved.tolist() == np.sum(alone, axis=1).tolist()
    assert 0 < np.mean(alone) < 1


def test_trials_do_not_wait_for_scikit_learn_to_be_imported():
    script = """if True:
        import sys, cagpu as ca
        ca.tasks.success_rates(90, [(1, 1)], 1, task=ca.tasks.five_bit(1), progress=False)
        print("sklearn" in sys.modules)
    """
    assert python("-c", script).stdout == "False\n"
