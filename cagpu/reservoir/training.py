"""Train a readout for each of several rings, on one pass of the data through all of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cagpu.reservoir.passes import select_rows, states_of
from cagpu.reservoir.readout import Dual, Primal, Readout, Ridges, require_room, solve_readout
from cagpu.reservoir.ring import Ring
from cagpu.reservoir.sequences import Sequences, is_binary
from cagpu_backends.protocol import Array, Backend


def train_readouts(
    rings: Sequence[Ring],
    inputs: Sequence[Sequences],
    targets: np.ndarray,
    ridges: Sequence[Ridges],
) -> list[Readout]:
    """Train a readout for each `rings[i]`, driven by `inputs[i]`, with one of `ridges[i]`.

    All learn `targets[step, output]`, except where that is NaN. Outputs that are known at the
    same steps share one regression, and so one pass over the data. Usually that is all of them.
    """
    groups = group_outputs(targets)
    by_group = [_train_outputs(rings, inputs, targets, outputs, ridges) for outputs in groups]
    return [join_readouts(parts, groups) for parts in zip(*by_group, strict=True)]


def group_outputs(targets: np.ndarray) -> list[list[int]]:
    """Group the columns of `targets` that have NaN in the same rows."""
    groups = defaultdict(list)
    for output, is_missing in enumerate(np.isnan(targets).T):
        groups[np.packbits(is_missing).tobytes()].append(output)
    return list(groups.values())


def join_readouts(parts: Sequence[Readout], groups: list[list[int]]) -> Readout:
    """One readout from those of the groups of outputs. Its ridge is that of the first output."""
    output_order = np.argsort(np.concatenate(groups))
    weights = np.hstack([part.weights for part in parts])[:, output_order]
    return replace(parts[0], weights=weights)


def _train_outputs(
    rings: Sequence[Ring],
    inputs: Sequence[Sequences],
    targets: np.ndarray,
    outputs: list[int],
    ridges: Sequence[Ridges],
) -> list[Readout]:
    """As `train_readouts`, for some `outputs` that are known at the same steps."""
    is_known = ~np.isnan(targets[:, outputs[0]])
    is_held_out = hold_out_a_fifth(inputs[0], is_known)
    samples = int(is_known.sum())
    regressions = [
        _Regression(inputs[0].backend, ring.features, samples, choices)
        for ring, choices in zip(rings, ridges, strict=True)
    ]
    # Moving real targets to their mean keeps the sums of squares accurate.
    means = 0 if is_binary(targets) else targets[is_known][:, outputs].mean(axis=0)

    for index, steps, states in states_of(rings, inputs, wanted=is_known):
        regressions[index].add(
            bits=rings[index].features_of(inputs[0].backend, states),
            targets=targets[steps][:, outputs] - means,
            is_held_out=is_held_out[steps],
        )

    readouts = [regression.solve() for regression in regressions]
    for readout in readouts:
        readout.weights[-1] += means
    return readouts


def hold_out_a_fifth(x: Sequences, is_known: np.ndarray) -> np.ndarray:
    """Flag the steps on which a ridge is judged.

    They are those of every fifth sequence with targets or, with fewer than five such sequences,
    the last fifth of the steps with targets.
    """
    has_targets = np.logical_or.reduceat(is_known, x.starts)
    if has_targets.sum() >= 5:
        is_fifth = np.cumsum(has_targets) % 5 == 0
        return np.repeat(is_fifth, x.lengths)
    samples = is_known.sum()
    return np.cumsum(is_known) > samples - samples // 5


class _Regression:
    """The samples of one ring so far, in the smaller of the primal and the dual form."""

    def __init__(self, backend: Backend, features: int, samples: int, ridges: Ridges) -> None:
        require_room(backend, min(samples, features))
        form: Any = Dual if samples < features else Primal
        self._backend = backend
        self._ridges = ridges
        self._training = form(backend)
        self._held_out = form(backend)

    def add(self, bits: Array, targets: np.ndarray, is_held_out: np.ndarray) -> None:
        """Take in `bits[sample, feature]` and `targets[sample, output]`."""
        if len(self._ridges.candidates) == 1:  # there is nothing to choose
            is_held_out = np.zeros_like(is_held_out)
        for samples, rows in ((self._training, ~is_held_out), (self._held_out, is_held_out)):
            if rows.any():
                samples.add(select_rows(self._backend, bits, rows), targets[rows])

    def solve(self) -> Readout:
        return solve_readout(self._training, self._held_out, self._ridges)
