"""The inputs and targets of `cagpu reservoir`, from tables or .npy files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from cagpu.files import naming
from cagpu.patterns.reading import kind_of, read_npy
from cagpu.patterns.series import Dialect, Label, Series
from cagpu.patterns.times import Timeline


class ArrayFile:
    """A .npy file, with the interface of a `Series`. It has no columns, and is taken whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with naming(path):
            self._array = np.asarray(read_npy(path))
        self.filled_steps = len(np.atleast_1d(self._array))
        self.labels: list[Label] = []
        self.channels: list[int] = []
        self.timeline = Timeline()

    def column_of(self, label: Label) -> int:
        raise ValueError(f"{self.path}: only a table has columns to choose from.")

    def values(self, columns: Sequence[int], steps: int | None = None, *, gaps: bool) -> np.ndarray:
        return self._array


Source = Series | ArrayFile


def open_source(path: Path, dialect: Dialect) -> Source:
    """Open a file of inputs or of targets."""
    return ArrayFile(path) if kind_of(path) == "npy" else Series(path, dialect)


@dataclass(frozen=True, kw_only=True)
class Choice:
    """Which columns a model reads and predicts. None stands for the default."""

    columns: Sequence[Label] | None = None
    targets: Sequence[Label] | None = None
    horizon: int | None = None
    """The steps by which each target lies after its input."""

    def completed_by(self, notes: dict[str, Any], x: Source, y: Source | None) -> Self:
        """Fill in what was not given from a saved model's notes, which `Data.notes` made."""
        columns = _recalled(notes.get("columns"), x, notes.get("is_chosen", False))
        targets = _recalled(notes.get("targets"), y or x, notes.get("is_chosen", False))
        had_target_file = notes.get("has_target_file", False)
        if had_target_file != (y is not None) and not (targets and isinstance(targets[0], str)):
            targets = None  # only a name means the same in the inputs' file and in one of targets
        return replace(
            self,
            columns=self.columns or columns,
            targets=self.targets or targets,
            horizon=notes.get("horizon") if self.horizon is None else self.horizon,
        )


def _recalled(labels: list[Label] | None, source: Source, is_chosen: bool) -> list[Label] | None:
    """The columns of a fit, for another file. If they were simply all, its labels may differ."""
    if not labels or isinstance(source, ArrayFile):
        return None
    had_names = isinstance(labels[0], str)
    return labels if is_chosen or had_names == source.has_names else None


@dataclass(frozen=True, kw_only=True)
class Data:
    """Inputs, their targets if any are wanted, and the columns that they turned out to be."""

    inputs: np.ndarray
    targets: np.ndarray | None
    used: Choice

    def notes(self, given: Choice, y: Source | None) -> dict[str, Any]:
        """What a model keeps, to find its columns in other files."""
        is_chosen = bool(given.columns or given.targets)
        return {**vars(self.used), "is_chosen": is_chosen, "has_target_file": y is not None}


def read_inputs(x: Source, choice: Choice) -> Data:
    """Read the inputs alone, for a prediction."""
    columns = _columns(x, choice.columns)
    used = replace(choice, columns=_labels(x, columns))
    return Data(inputs=x.values(columns, gaps=False), targets=None, used=used)


def read_inputs_and_targets(x: Source, y: Source | None, choice: Choice) -> Data:
    """Without `y`, the targets are columns of `x`: those chosen, or else the inputs themselves."""
    if not (y or choice.targets or choice.horizon):
        raise ValueError(
            "Give targets: a second file, --targets, or --horizon for the inputs' own."
        )
    source = y or x
    input_columns = _columns(x, choice.columns)
    target_columns = _columns(source, choice.targets) if y or choice.targets else input_columns
    if not (y or choice.horizon or choice.columns):  # or each target would be its own input
        input_columns = [each for each in input_columns if each not in target_columns]
        if not input_columns:
            raise ValueError(f"{x.path} has no column left as an input. Give a --horizon.")

    inputs = x.values(input_columns, y.filled_steps if y else None, gaps=False)
    targets = source.values(target_columns, len(np.atleast_1d(inputs)), gaps=True)
    if inputs.ndim in (1, 2) and targets.shape[:1] != inputs.shape[:1]:
        count = len(np.atleast_1d(targets))
        raise ValueError(f"{x.path} has {len(inputs):,} steps, but {source.path} has {count:,}.")
    if y:
        _require_same_times(x, y)
    if choice.horizon:
        targets = _moved_back(targets, choice.horizon, time_axis=1 if inputs.ndim == 3 else 0)
    used = replace(
        choice, columns=_labels(x, input_columns), targets=_labels(source, target_columns)
    )
    return Data(inputs=inputs, targets=targets, used=used)


def _columns(source: Source, labels: Sequence[Label] | None) -> list[int]:
    """The columns with some labels, or by default all that hold numbers."""
    return [source.column_of(label) for label in labels] if labels else source.channels


def _labels(source: Source, columns: list[int]) -> list[Label] | None:
    return [source.labels[column] for column in columns] or None


def _require_same_times(x: Source, y: Source) -> None:
    """Refuse two files whose rows may not belong together."""
    advice = "pass --keep-order to pair the rows as they stand."
    for dated, other in ((x, y), (y, x)):
        if dated.timeline.is_newest_first and not other.timeline.readings:
            raise ValueError(
                f"{dated.path} has its newest row first, but {other.path} has no dates to show "
                f"its order. Give it dates, put the oldest row first in both, or {advice}"
            )
    step = x.timeline.first_difference(y.timeline)
    if step is not None:
        raise ValueError(
            f"{x.path} and {y.path} have different dates, first at step {step + 1} from the "
            f"oldest. If that is meant, {advice}"
        )


def _moved_back(targets: np.ndarray, horizon: int, time_axis: int) -> np.ndarray:
    """Move targets back in time, so that each stands beside the input that is to predict it."""
    steps = targets.shape[time_axis] if targets.ndim > time_axis else 0
    if horizon >= steps or targets.dtype.kind not in "biuf":
        raise ValueError(f"--horizon {horizon} needs more steps than that, with a number for each.")
    moved = np.roll(targets.astype(float), -horizon, time_axis)
    moved.swapaxes(0, time_axis)[-horizon:] = np.nan
    return moved
