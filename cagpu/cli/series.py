"""The inputs and targets of `cagpu reservoir`, from tables or .npy files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from cagpu.files import naming
from cagpu.patterns.reading import NPY, first_bytes, read_npy
from cagpu.patterns.series import Dialect, Series


@dataclass(frozen=True, kw_only=True)
class Choice:
    """Which columns a model reads and predicts. A saved model keeps it, for other tables."""

    columns: list[str] | None = None
    targets: list[str] | None = None
    horizon: int | None = None
    """The steps by which each target lies after its input."""

    def over(self, stored: dict[str, Any], x: "Source", y: "Source | None") -> Self:
        """Fill in what was not given from a model's notes, where the tables have names too."""
        has_names = {"columns": x.has_names, "targets": (y or x).has_names, "horizon": True}
        missing = [key for key, value in vars(self).items() if value is None and has_names[key]]
        return replace(self, **{key: stored.get(key) for key in missing})


class Source:
    """A file of inputs or of targets. A .npy file has no names, and is taken whole."""

    def __init__(self, path: Path, dialect: Dialect) -> None:
        self.path = path
        self.table = None if first_bytes(path).startswith(NPY) else Series(path, dialect)
        with naming(path):
            self._array = np.empty(0) if self.table else np.asarray(read_npy(path))

    @property
    def has_names(self) -> bool:
        return bool(self.table and self.table.has_names)

    @property
    def filled_steps(self) -> int | None:
        return (
            self.table.filled_steps
            if self.table
            else len(self._array)
            if self._array.ndim
            else None
        )

    def columns(self, names: list[str] | None) -> list[int]:
        """The columns with some names, or by default all that hold numbers."""
        if self.table:
            return self.table.columns_named(names) if names else self.table.channels
        if names:
            raise ValueError(f"{self.path}: only a table has columns to choose from.")
        return []

    def names(self, columns: list[int]) -> list[str] | None:
        return (
            [self.table.names[each] for each in columns] if self.table and self.has_names else None
        )

    def values(self, columns: list[int], steps: int | None, *, gaps: bool) -> np.ndarray:
        return self.table.values(columns, steps, gaps=gaps) if self.table else self._array


@dataclass(frozen=True, kw_only=True)
class Data:
    """Inputs, their targets if any are wanted, and the columns that they turned out to be."""

    inputs: np.ndarray
    targets: np.ndarray | None
    choice: Choice


def read_data(x: Source, y: Source | None, choice: Choice, *, with_targets: bool) -> Data:
    """Without `y`, the targets are columns of `x`: those chosen, or else the inputs themselves."""
    columns = x.columns(choice.columns)
    if not with_targets:
        used = replace(choice, columns=x.names(columns))
        return Data(inputs=x.values(columns, None, gaps=False), targets=None, choice=used)
    if not (y or choice.targets or choice.horizon):
        raise ValueError(
            "Give targets: a second file, --targets, or --horizon for the inputs' own."
        )
    source = y or x
    targets = source.columns(choice.targets) if y or choice.targets else columns
    if not (y or choice.horizon or choice.columns):  # or each target would be its own input
        columns = [each for each in columns if each not in targets]
        if not columns:
            raise ValueError(f"{x.path} has no column left as an input. Give a --horizon.")
    inputs = x.values(columns, y.filled_steps if y else None, gaps=False)
    values = source.values(targets, len(inputs), gaps=True)
    if inputs.ndim in (1, 2) and values.shape[:1] != inputs.shape[:1]:
        count = len(np.atleast_1d(values))
        raise ValueError(f"{x.path} has {len(inputs):,} steps, but {source.path} has {count:,}.")
    return Data(
        inputs=inputs,
        targets=_ahead(values, choice.horizon, inputs.ndim) if choice.horizon else values,
        choice=replace(choice, columns=x.names(columns), targets=source.names(targets)),
    )


def _ahead(values: np.ndarray, horizon: int, input_axes: int) -> np.ndarray:
    """Move targets back in time, so that each stands beside the input that is to predict it."""
    axis = 1 if input_axes == 3 else 0
    if values.ndim <= axis or horizon >= values.shape[axis] or values.dtype.kind not in "biuf":
        raise ValueError(f"--horizon {horizon} needs more steps than that, with a number for each.")
    later = np.roll(values.astype(float), -horizon, axis)
    later.swapaxes(0, axis)[-horizon:] = np.nan
    return later
