"""The inputs of a sweep: lists, which are axes of its table, and values that all its rows share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from cagpu.arrays import to_numpy
from cagpu.evolution.bound import bound_rules
from cagpu.evolution.inputs import Inputs, checked_inputs
from cagpu.evolution.spec import RunSpec
from cagpu.rules.rule import Rule
from cagpu.sweeps.identity import digest, of_array
from cagpu_backends.dispatch import backend_of


@dataclass(frozen=True)
class SweepInputs:
    """Each choice of one value from every axis is a *combination*. They count in C order."""

    shared: dict[str, Any]
    axes: dict[str, np.ndarray | list[np.ndarray]]
    """Each is an array of numbers, or a list of arrays."""

    @classmethod
    def checked(cls, inputs: Inputs, rules: Sequence[Rule]) -> Self:
        """Sort and copy what a user gave for some rules."""

        def checked(name: str, value: Any) -> Any:
            own = checked_inputs(rules, {name: value})[name]
            return to_numpy(own) if hasattr(own, "shape") else own

        if not isinstance(inputs, Mapping):
            return cls(checked_inputs(rules, inputs), {})
        shared: dict[str, Any] = {}
        axes: dict[str, Any] = {}
        for name, value in inputs.items():
            if not isinstance(value, list | tuple | range):
                shared[name] = checked(name, value)
            elif len(value) and np.ndim(value[0]):
                axes[name] = [np.asarray(checked(name, each)) for each in value]
            else:
                axes[name] = checked(name, list(value))
        return cls(shared, axes)

    def __len__(self) -> int:
        return math.prod(map(len, self.axes.values()))

    def columns(self, combinations: np.ndarray) -> dict[str, np.ndarray]:
        """For each axis, its number in some combinations; or, if it has arrays, the index."""
        lengths = tuple(map(len, self.axes.values())) or (1,)
        pairs = zip(self.axes.items(), np.unravel_index(combinations, lengths), strict=False)
        return {n: at if isinstance(axis, list) else axis[at] for (n, axis), at in pairs}

    def with_the_same_arrays(self, combinations: np.ndarray) -> list[range]:
        """Cut some rows into those that can run together, since they differ in numbers alone."""
        starts = {0, len(combinations)}
        for name, indices in self.columns(combinations).items():
            if isinstance(self.axes[name], list):
                starts.update((1 + np.flatnonzero(np.diff(indices))).tolist())
        return [range(*ends) for ends in pairwise(sorted(starts))]

    def given_to(self, spec: RunSpec, combinations: np.ndarray) -> RunSpec:
        """A run whose members have these combinations, all with the same arrays."""
        numbers, arrays = self.columns(combinations), {}
        for name, axis in self.axes.items():
            if isinstance(axis, list):
                arrays[name] = axis[numbers.pop(name)[0]]
        return replace(spec, inputs=self.shared | arrays, member_inputs=numbers)

    def require_fit(self, rule: Rule, space: tuple[int, ...], boundary: tuple[str, ...]) -> None:
        """Refuse now what would make every row of a rule fail."""
        spec = RunSpec(
            backend=backend_of(),
            rules=[rule],
            listed=False,
            batch=(1,),
            boundary=boundary,
            seed=0,
            stream_count=1,
        )
        try:
            bound_rules(self.given_to(spec, np.zeros(1, int)), space)
        except ValueError as error:
            if any(np.ndim(value) == 1 for value in self.shared.values()):
                raise ValueError(f"{error} For an axis of the sweep, give a list.") from None
            raise

    @property
    def description(self) -> str:
        """What tells these inputs from any others."""
        shared = {
            n: of_array(v) if hasattr(v, "shape") else repr(v) for n, v in self.shared.items()
        }
        axes = [
            (name, list(map(of_array, axis)) if isinstance(axis, list) else of_array(axis))
            for name, axis in self.axes.items()
        ]
        return digest([sorted(shared.items()), axes])

    @property
    def recorded(self) -> dict[str, Any]:
        """As JSON values: each shared number, "column" for an axis of numbers, and else None."""
        numbers = {n: None if np.ndim(v) else np.array(v).item() for n, v in self.shared.items()}
        return numbers | {
            n: None if isinstance(v, list) else "column" for n, v in self.axes.items()
        }
