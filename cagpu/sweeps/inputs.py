"""The inputs of a sweep: lists, which are axes of its table, and values that all its rows share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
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
    """Each choice of one value from every axis is a *setting*. They are numbered in C order."""

    shared: dict[str, Any]
    axes: dict[str, np.ndarray]
    """Each has shape `(values,)` if its values are numbers, or `(values, *space)` if maps."""

    @classmethod
    def checked(cls, inputs: Inputs, rules: Sequence[Rule]) -> Self:
        """Sort and copy what a user gave for some rules."""
        lists = {}
        if isinstance(inputs, Mapping):
            lists = {n: v for n, v in inputs.items() if isinstance(v, list | tuple | range)}
            inputs = {**inputs, **{name: list(values) for name, values in lists.items()}}
        on_host = {
            name: to_numpy(value) if hasattr(value, "shape") else value
            for name, value in checked_inputs(rules, inputs).items()
        }
        shared = {name: value for name, value in on_host.items() if name not in lists}
        return cls(shared, {name: on_host[name] for name in lists})

    def __len__(self) -> int:
        return math.prod(map(len, self.axes.values()))

    def columns(self, settings: np.ndarray) -> dict[str, np.ndarray]:
        """For each axis, its number in some settings; or, if it has maps, the map's index."""
        return {
            name: self.axes[name][indices] if self.axes[name].ndim == 1 else indices
            for name, indices in self._indices(settings).items()
        }

    def given_to(self, spec: RunSpec, settings: np.ndarray) -> RunSpec:
        """A run whose members have these settings."""
        values = {name: self.axes[name][each] for name, each in self._indices(settings).items()}
        numbers = {name: each for name, each in values.items() if each.ndim == 1}
        maps = {name: each for name, each in values.items() if each.ndim > 1}
        return replace(spec, inputs=self.shared | maps, member_inputs=numbers)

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
        return digest([sorted(shared.items()), [(n, of_array(v)) for n, v in self.axes.items()]])

    @property
    def recorded(self) -> dict[str, Any]:
        """As JSON values: each shared number, "column" for an axis of numbers, and else None."""
        numbers = {n: None if np.ndim(v) else np.array(v).item() for n, v in self.shared.items()}
        return numbers | {n: "column" if v.ndim == 1 else None for n, v in self.axes.items()}

    def _indices(self, settings: np.ndarray) -> dict[str, np.ndarray]:
        lengths = tuple(map(len, self.axes.values()))
        return dict(zip(self.axes, np.unravel_index(settings, lengths or (1,)), strict=False))
