"""Benchmark tasks for reservoirs. Each returns inputs `x` and targets `y` as NumPy arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from cagpu.arrays import asarray, check_int, to_numpy
from cagpu.evolution.arguments import Rules, rules_of
from cagpu.evolution.pacing import progress_bar
from cagpu.reservoir.parameters import WIDTH, ReCAParameters
from cagpu.reservoir.recipes import fit_and_predict
from cagpu.reservoir.sequences import sequences_of
from cagpu.seeds import Seed, resolve_seed

Task = tuple[np.ndarray, np.ndarray]
# The memory that a batch of trials takes for each of their states, Gram matrices included.
_BYTES_PER_STATE = 16
# The standard normal quantile of a two-sided 95% interval.
_Z_95 = 1.959964


def five_bit(distractor: int = 200) -> Task:
    """Recall five bits after a wait: all 32 messages, in `distractor + 11` steps.

    Parameters
    ----------
    distractor : int
        The steps between the message and the cue to repeat it.

    Returns
    -------
    x : array of shape (32, distractor + 11, 4)
        The channels are the bit, its opposite, "wait" and the cue.
    y : array of shape (32, distractor + 11, 3)
        The first three of those.
    """
    bits = np.arange(32)[:, None] >> np.arange(4, -1, -1) & 1
    return _memory_task(messages=1 - bits, symbols=2, distractor=distractor)


def twenty_bit(distractor: int = 200, sequences: int = 120, seed: Seed = None) -> Task:
    """Recall ten symbols out of five: random messages, in `distractor + 21` steps.

    Parameters
    ----------
    distractor : int
        The steps between the message and the cue to repeat it.
    sequences : int
        The number of messages.
    seed : int, numpy.random.Generator or None

    Returns
    -------
    x : array of shape (sequences, distractor + 21, 7)
        The channels are the five symbols, "wait" and the cue.
    y : array of shape (sequences, distractor + 21, 6)
        The first six of those.
    """
    messages = _rng(seed).integers(5, size=(check_int("sequences", sequences, 1), 10))
    return _memory_task(messages, symbols=5, distractor=distractor)


def _memory_task(messages: np.ndarray, symbols: int, distractor: int) -> Task:
    """Show `messages[sequence, time]`, wait, give a cue, and ask for them back; all one-hot."""
    count, length = messages.shape
    steps = length + check_int("distractor", distractor) + 1 + length
    wait, cue = symbols, symbols + 1
    shown = np.full((count, steps), wait)
    shown[:, :length] = messages
    shown[:, -length - 1] = cue
    asked = np.full((count, steps), wait)
    asked[:, -length:] = messages
    return np.eye(cue + 1, dtype=np.uint8)[shown], np.eye(wait + 1, dtype=np.uint8)[asked]


def temporal_parity(steps: int = 1000, window: int = 3, delay: int = 0, seed: Seed = None) -> Task:
    """From random bits: is the number of 1s odd, in the `window` that ended `delay` steps ago?

    Parameters
    ----------
    steps : int
        The length of the one sequence. Bits before its start count as 0.
    window, delay : int
        Both in steps.
    seed : int, numpy.random.Generator or None

    Returns
    -------
    x, y : arrays of shape (steps, 1)
    """
    x, ones = _bits_and_window_sums(steps, window, delay, seed)
    return x, ones % 2


def temporal_density(steps: int = 1000, window: int = 3, delay: int = 0, seed: Seed = None) -> Task:
    """From random bits: are most of them 1, in the `window` that ended `delay` steps ago?

    Parameters
    ----------
    steps : int
        The length of the one sequence. Bits before its start count as 0.
    window, delay : int
        Both in steps.
    seed : int, numpy.random.Generator or None

    Returns
    -------
    x, y : arrays of shape (steps, 1)
    """
    x, ones = _bits_and_window_sums(steps, window, delay, seed)
    return x, (ones > window // 2).astype(np.uint8)


def _bits_and_window_sums(steps: int, window: int, delay: int, seed: Seed) -> Task:
    bits = _rng(seed).integers(2, size=check_int("steps", steps, 1), dtype=np.uint8)
    weight_by_age = [0] * check_int("delay", delay) + [1] * check_int("window", window, 1)
    sums = np.convolve(bits, weight_by_age)
    return bits[:, None], sums[:steps, None]


def narma10(steps: int = 8000, seed: Seed = None) -> Task:
    """Atiya and Parlos's tenth-order system: the target at a step is the output that it causes.

    The system diverges now and then; the inputs are drawn again from a little before that.

    Parameters
    ----------
    steps : int
        The length of the one sequence.
    seed : int, numpy.random.Generator or None

    Returns
    -------
    x, y : arrays of shape (steps, 1)
        The inputs are uniform between 0 and 0.5.
    """
    rng = _rng(seed)
    steps = check_int("steps", steps, 1)
    order = 10
    u = [0.0] * order + rng.uniform(0, 0.5, steps).tolist()
    y = [0.0] * (order + steps)
    t = order
    while t < len(y):
        recent = sum(y[t - order : t])
        y[t] = 0.3 * y[t - 1] + 0.05 * y[t - 1] * recent + 1.5 * u[t - 9] * u[t] + 0.1
        has_diverged = y[t] > 1.2
        if has_diverged:
            restart = max(order, t - 50)
            u[restart : t + 1] = rng.uniform(0, 0.5, t + 1 - restart).tolist()
            t = restart
        else:
            t += 1
    return np.array(u[order:])[:, None], np.array(y[order:])[:, None]


def mackey_glass(steps: int = 8000, horizon: int = 84, delay: int = 17, seed: Seed = None) -> Task:
    """Predict dx/dt = 0.2 x(t - delay) / (1 + x(t - delay)**10) - 0.1 x(t), `horizon` ahead.

    It is sampled at whole times, after 500 that are dropped, and integrated by Heun's method.

    Parameters
    ----------
    steps : int
        The length of the one sequence.
    horizon : int
        How many steps `y` is ahead of `x`.
    delay : int
        That of the equation, which is chaotic from about 17.
    seed : int, numpy.random.Generator or None
        Decides the constant value from which the series starts.

    Returns
    -------
    x, y : arrays of shape (steps, 1)
    """
    substeps = 10
    dropped = 500
    duration = dropped + check_int("steps", steps, 1) + check_int("horizon", horizon)
    delay_substeps = check_int("delay", delay, 1) * substeps

    def production(delayed: float) -> float:
        return 0.2 * delayed / (1 + delayed**10)

    # The list starts one delay before time 0, so `x[t]` is the delayed value at substep `t`.
    x = [1.2 + _rng(seed).uniform(-0.1, 0.1)] * (delay_substeps + 1)
    for t in range(duration * substeps):
        slope = production(x[t]) - 0.1 * x[-1]
        euler_guess = x[-1] + slope / substeps
        both_slopes = slope + production(x[t + 1]) - 0.1 * euler_guess
        x.append(x[-1] + both_slopes / (2 * substeps))
    series = np.array(x[delay_substeps + dropped * substeps :: substeps])[:, None]
    return series[:steps], series[horizon : horizon + steps]


def solved(predictions: Any, y: Any) -> bool:
    """Whether every output of every step, cut at 0.5, is right. NaN targets are left out.

    Parameters
    ----------
    predictions, y : arrays of one shape, or lists of such arrays
    """
    predictions, y = _as_arrays(predictions, y)
    is_right = ((predictions > 0.5) == (y > 0.5)) & ~np.isnan(predictions)
    return bool((is_right | np.isnan(y)).all())


def nrmse(predictions: Any, y: Any) -> float:
    """The root mean squared error over the targets' standard deviation, NaN targets apart.

    Parameters
    ----------
    predictions, y : arrays of one shape, or lists of such arrays
    """
    predictions, y = _as_arrays(predictions, y)
    is_known = ~np.isnan(y)
    mean_squared_error = np.square(predictions - y)[is_known].mean()
    return float(np.sqrt(mean_squared_error) / y[is_known].std())


def _as_arrays(predictions: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Predictions and targets as host arrays of one shape. Lists of sequences are joined."""

    def as_array(values: Any) -> np.ndarray:
        if isinstance(values, list) and isinstance(y, list):
            return np.concatenate([np.atleast_1d(to_numpy(part)) for part in values])
        return to_numpy(values)

    predicted, actual = as_array(predictions), as_array(y)
    if predicted.shape != actual.shape:
        raise ValueError(
            f"The predictions have shape {predicted.shape}, but the targets {actual.shape}."
        )
    return predicted, actual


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

    Trial `i` is ``ReCA(rule, *size, seed=seed + i, **options)``, fitted and tested on the task.

    Parameters
    ----------
    rules : a rule, or a list of rules
    sizes : list of (generations, mappings)
    trials : int
        For each rule and size.
    task : (x, y), optional
        As for `ReCA.fit`; `five_bit()` by default.
    seed : int, numpy.random.Generator or None
        That of the first trial.
    backend : {"auto", "numpy", "cupy", "jax"}
        Where the rings run.
    progress : bool
        Whether to show a progress bar.
    **options
        Further arguments of `ReCA`.

    Returns
    -------
    pandas.DataFrame
        With `rule`, `generations`, `mappings`, `trials`, `solved`, `rate`, and `low` and `high`,
        the ends of Wilson's 95% interval.
    """
    import pandas as pd

    x, y = task or five_bit()
    x = asarray(x, backend)
    sequences = sequences_of(x)
    steps = len(sequences.values)
    device = sequences.backend
    states_per_batch = min(device.chunk_cells, device.free_memory() // _BYTES_PER_STATE)
    first_seed = resolve_seed(seed)
    seeds = range(first_seed, first_seed + check_int("trials", trials, 1))
    all_rules = rules_of(rules)[0]
    runs = [(rule, trial_seed) for rule in all_rules for trial_seed in seeds]

    rows = []
    for generations, mappings in np.reshape(list(sizes), (-1, 2)).tolist():
        states_per_trial = (
            steps
            * check_int("generations", generations, 1)
            * check_int("mappings", mappings, 1)
            * check_int("width", options.get("width") or WIDTH, 1)
        )
        batch_size = max(1, states_per_batch // states_per_trial)
        starts = range(0, len(runs), batch_size)
        outcomes = []
        for start in progress_bar(starts, unit="batch", disable=not progress):
            models = [
                ReCAParameters(rule, generations, mappings, seed=trial_seed, **options)
                for rule, trial_seed in runs[start : start + batch_size]
            ]
            outcomes += [solved(predictions, y) for predictions in fit_and_predict(models, x, y)]

        wins_by_rule = np.reshape(outcomes, (-1, trials)).sum(axis=1).tolist()
        for rule, wins in zip(all_rules, wins_by_rule, strict=True):
            low, high = _wilson_interval(wins, trials)
            rows.append((str(rule), generations, mappings, trials, wins, wins / trials, low, high))
    columns = ["rule", "generations", "mappings", "trials", "solved", "rate", "low", "high"]
    return pd.DataFrame(rows, columns=columns)


def _wilson_interval(wins: int, trials: int) -> tuple[float, float]:
    z_squared = _Z_95 * _Z_95
    middle = wins + z_squared / 2
    half_width = _Z_95 * (wins * (trials - wins) / trials + z_squared / 4) ** 0.5
    total = trials + z_squared
    return max((middle - half_width) / total, 0), min((middle + half_width) / total, 1)


def _rng(seed: Seed) -> np.random.Generator:
    return np.random.default_rng(resolve_seed(seed))
