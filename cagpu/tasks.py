"""Benchmark tasks for reservoirs. Each returns inputs `x` and targets `y` as NumPy arrays."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np

from cagpu.arrays import asarray, check_int, to_numpy
from cagpu.evolution.arguments import Rules, rules_of
from cagpu.evolution.pacing import progress_bar
from cagpu.reservoir.model import ReCA, fit_together, scores_of
from cagpu.reservoir.sequences import sequences_of
from cagpu.seeds import Seed, resolve_seed

Task = tuple[np.ndarray, np.ndarray]
# States that the trials of one batch may have together.
_BATCH_STATES = 1 << 25


def five_bit(distractor: int = 200) -> Task:
    """Recall five bits after a wait: all 32 messages, in `distractor + 11` steps."""
    return _memory(1 - (np.arange(32)[:, None] >> np.arange(4, -1, -1) & 1), 2, distractor)


def twenty_bit(distractor: int = 200, sequences: int = 120, seed: Seed = None) -> Task:
    """Recall ten symbols out of five: random messages, in `distractor + 21` steps."""
    return _memory(
        _chance(seed).integers(5, size=(check_int("sequences", sequences, 1), 10)), 5, distractor
    )


def _memory(messages: np.ndarray, symbols: int, distractor: int) -> Task:
    """The channels are the symbols, then "wait", then (for the input alone) the cue."""
    length = messages.shape[1]
    x, y = np.full(
        (2, len(messages), check_int("distractor", distractor) + 2 * length + 1), symbols
    )
    x[:, :length], x[:, -length - 1], y[:, -length:] = messages, symbols + 1, messages
    return np.eye(symbols + 2, dtype=np.uint8)[x], np.eye(symbols + 1, dtype=np.uint8)[y]


def temporal_parity(steps: int = 1000, window: int = 3, delay: int = 0, seed: Seed = None) -> Task:
    """From random bits: is the number of 1s odd, in the `window` that ended `delay` steps ago?"""
    x, ones = _windows(steps, window, delay, seed)
    return x, ones % 2


def temporal_density(steps: int = 1000, window: int = 3, delay: int = 0, seed: Seed = None) -> Task:
    """From random bits: are most of them 1, in the `window` that ended `delay` steps ago?"""
    x, ones = _windows(steps, window, delay, seed)
    return x, (ones > window // 2).astype(np.uint8)


def _windows(steps: int, window: int, delay: int, seed: Seed) -> Task:
    bits = _chance(seed).integers(2, size=check_int("steps", steps, 1), dtype=np.uint8)
    ones = np.convolve(bits, [0] * check_int("delay", delay) + [1] * check_int("window", window, 1))
    return bits[:, None], ones[:steps, None]


def narma10(steps: int = 8000, seed: Seed = None) -> Task:
    """Atiya and Parlos's tenth-order system: the target at a step is the output that it causes.

    The system diverges now and then; the inputs are drawn again from a little before that.
    """
    chance, count = _chance(seed), check_int("steps", steps, 1)
    u, y, t = [0.0] * 10 + chance.uniform(0, 0.5, count).tolist(), [0.0] * (count + 10), 10
    while t < len(y):
        y[t] = 0.3 * y[t - 1] + 0.05 * y[t - 1] * sum(y[t - 10 : t]) + 1.5 * u[t - 9] * u[t] + 0.1
        if y[t] > 1.2:
            first = max(10, t - 50)
            u[first : t + 1], t = chance.uniform(0, 0.5, t + 1 - first).tolist(), first - 1
        t += 1
    return np.array(u[10:])[:, None], np.array(y[10:])[:, None]


def mackey_glass(steps: int = 8000, horizon: int = 84, delay: int = 17, seed: Seed = None) -> Task:
    """Predict dx/dt = 0.2 x(t - delay) / (1 + x(t - delay)**10) - 0.1 x(t), `horizon` ahead.

    It is sampled at whole times, after 500 that are dropped, and integrated by Heun's method.
    """
    fine, length = 10, 500 + check_int("steps", steps, 1) + check_int("horizon", horizon)
    back = check_int("delay", delay, 1) * fine
    x = [1.2 + _chance(seed).uniform(-0.1, 0.1)] * (back + 1)
    for t in range(length * fine):
        before, after = (0.2 * value / (1 + value**10) for value in x[t : t + 2])
        slope = before - 0.1 * x[-1]
        x.append(x[-1] + (slope + after - 0.1 * (x[-1] + slope / fine)) / (2 * fine))
    series = np.array(x[back + 500 * fine :: fine])[:, None]
    return series[:steps], series[horizon : horizon + steps]


def solved(predictions: Any, y: Any) -> bool:
    """Whether every output of every step, cut at 0.5, is right. NaN targets are left out."""
    predictions, y = _alike(predictions, y)
    return bool((((predictions > 0.5) == (y > 0.5)) & ~np.isnan(predictions) | np.isnan(y)).all())


def nrmse(predictions: Any, y: Any) -> float:
    """The root mean squared error over the targets' standard deviation, NaN targets apart."""
    predictions, y = _alike(predictions, y)
    known = ~np.isnan(y)
    return float(np.sqrt(np.square(predictions - y)[known].mean()) / y[known].std())


def success_rates(
    rules: Rules = (90, 150, 60, 102),
    sizes: Iterable[tuple[int, int]] = ((4, 4), (4, 8)),
    trials: int = 100,
    *,
    task: Task | None = None,
    seed: Seed = 0,
    backend: str = "auto",
    progress: bool = True,
    **options: Any,
) -> Any:
    """How often a task is `solved`, for each rule and each size `(generations, mappings)`.

    Trial `i` is ``ReCA(rule, *size, seed=seed + i, **options)``, fitted and tested on the task,
    which is `five_bit` by default.

    Returns
    -------
    pandas.DataFrame
        With `rule`, `generations`, `mappings`, `trials`, `solved`, `rate`, and `low` and `high`,
        the ends of Wilson's 95% interval.
    """
    import pandas as pd

    x, y = task or five_bit()
    x, first, found = asarray(x, backend), resolve_seed(seed), rules_of(rules)[0]
    inputs, rows = sequences_of(x), []
    runs = list(product(found, range(first, first + check_int("trials", trials, 1))))
    for generations, mappings in np.reshape(list(sizes), (-1, 2)).tolist():
        states = (
            len(inputs.values)
            * check_int("generations", generations, 1)
            * check_int("mappings", mappings, 1)
            * check_int("width", options.get("width", 40), 1)
        )
        count, wins = max(1, _BATCH_STATES // states), []
        for start in progress_bar(range(0, len(runs), count), unit="batch", disable=not progress):
            batch = [
                ReCA(rule, generations, mappings, seed=n, **options)
                for rule, n in runs[start : start + count]
            ]
            fit_together(batch, x, y)
            wins += [
                solved(batch[0]._trained().shaped(inputs, each), y)
                for each in scores_of(batch, inputs)
            ]
        for rule, won in zip(
            found, np.reshape(wins, (-1, trials)).sum(axis=1).tolist(), strict=True
        ):
            rows.append(
                (str(rule), generations, mappings, trials, won, won / trials, *_wilson(won, trials))
            )
    return pd.DataFrame(
        rows, columns=["rule", "generations", "mappings", "trials", "solved", "rate", "low", "high"]
    )


def _wilson(wins: int, trials: int, z: float = 1.959964) -> tuple[float, float]:
    middle, half = wins + z * z / 2, z * (wins * (trials - wins) / trials + z * z / 4) ** 0.5
    return max((middle - half) / (trials + z * z), 0), min((middle + half) / (trials + z * z), 1)


def _alike(predictions: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    first, second = (
        np.concatenate([np.atleast_1d(to_numpy(part)) for part in each])
        if isinstance(each, list) and isinstance(y, list)
        else to_numpy(each)
        for each in (predictions, y)
    )
    if first.shape != second.shape:
        raise ValueError(
            f"The predictions have shape {first.shape}, but the targets {second.shape}."
        )
    return first, second


def _chance(seed: Seed) -> np.random.Generator:
    return np.random.default_rng(resolve_seed(seed))
