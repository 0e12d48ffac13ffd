"""What the estimators and streams ask of a fitted model, whichever recipe made it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from cagpu.reservoir.readout import Readout
from cagpu.reservoir.sequences import Sequences
from cagpu.reservoir.targets import TargetForm
from cagpu_backends.memory import require_memory
from cagpu_backends.protocol import Array, Backend

Advance = Callable[[np.ndarray], np.ndarray]
"""Takes the next `values[time, channel]` of one sequence, and gives the scores `[time, output]`.

A model with a target for each sequence need give only the last row.
"""


class Fitted(ABC):
    """All that a fit leaves behind."""

    target_form: TargetForm | None
    """None after a fit without targets, which trains no readout."""

    @property
    @abstractmethod
    def channels(self) -> int:
        """Those of the input."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The length of the last axis of what `transform` gives."""

    @property
    def takes_bits(self) -> bool:
        """Whether its encoder is for inputs of 0 and 1 alone."""
        return False

    @abstractmethod
    def transform(self, x: Sequences) -> Any:
        """What the ring makes of `x`, in the form and the kind of array that came in."""

    @abstractmethod
    def scores(self, x: Sequences) -> Array:
        """`[row, output]` in float64 on the device, with rows as in `TargetForm.predictions`."""

    @abstractmethod
    def start(self, backend: Backend) -> Advance:
        """Begin a sequence that comes in pieces."""

    @abstractmethod
    def attributes(self) -> dict[str, Any]:
        """What an estimator shows of the trained readout, by the names that end in `_`."""


def attributes_of(readout: Readout) -> dict[str, Any]:
    """A readout under scikit-learn's names."""
    return {
        "coef_": readout.weights[:-1].T,
        "intercept_": readout.weights[-1],
        "ridge_": readout.ridge,
        "ridge_errors_": readout.errors,
    }


def require_room_for_states(backend: Backend, rows: int, row_bytes: int) -> None:
    """Refuse a `transform` whose result would not fit: in chunks, joined, and put in order."""
    what = f"The states of {rows:,} steps or sequences"
    require_memory(backend, 3 * rows * row_bytes, what, "Transform fewer at once.")
