"""A model with drivers: each transition's odds are a product of factors, one for each term."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cagpu.counting import Label
from cagpu.identification.layers import InputBins, Layer, WindowBins
from cagpu.identification.samples import CENTRE
from cagpu_backends.dispatch import backend_of
from cagpu_backends.protocol import Array, Backend

# Odds are cut off here, so that their sum stays finite in float32.
_MOST_ODDS = np.float32(1e30)


@dataclass(frozen=True, eq=False)
class Factor:
    """What one term multiplies the odds of turning into one class by."""

    label: Label
    table: np.ndarray
    """`[old class, label]`, in `float32`. It is 1 for an old class that the term does not sway."""


@dataclass(frozen=True, eq=False)
class Driven:
    """The odds of each new class against no change, given the old class, neighbours and drivers."""

    base_odds: np.ndarray
    """`[new class, old class]`, in `float32`: 1 for no change, and 0 for what was never seen."""
    factors: Sequence[Sequence[Factor]]
    """Those of each new class."""
    layers: dict[int, Layer]
    """The layers that the factors read, by their numbers among a sample's cells."""

    @property
    def cells(self) -> list[int]:
        """The candidates that the factors read."""
        read = {cell for each in self.factors for factor in each for cell in factor.label.cells}
        return sorted(read - set(self.layers))

    @property
    def input_names(self) -> list[str]:
        """The drivers that matter."""
        layers = self.layers.values()
        return list(dict.fromkeys(each.name for each in layers if isinstance(each, InputBins)))

    @property
    def windows(self) -> list[WindowBins]:
        return [each for each in self.layers.values() if isinstance(each, WindowBins)]

    def odds(
        self, old: Any, label_of: Callable[[Label], Any], look_up: Callable[[np.ndarray, Any], Any]
    ) -> list[Any]:
        """The odds of each new class, for the `old` classes of some cells.

        The cells may be arrays or traced values. `label_of` gives their labels, and `look_up` takes
        from a flat table.
        """
        indices: dict[Label, Any] = {}
        by_class = []
        for base_odds, factors in zip(self.base_odds, self.factors, strict=True):
            odds = look_up(base_odds, old)
            for factor in factors:
                label = factor.label
                if label not in indices:
                    indices[label] = old * np.int32(label.bins) + label_of(label)
                odds = odds * look_up(factor.table.ravel(), indices[label])
            by_class.append(odds)
        return by_class

    def probabilities(self, cells: Any, backend: Backend | None = None) -> Array:
        """`[sample, outcome]` for `cells[cell][sample]`, on the host unless a backend is given."""
        device = backend or backend_of()
        with np.errstate(over="ignore"):
            odds = self.odds(
                cells[CENTRE],
                label_of=lambda label: label.of(cells, device),
                look_up=lambda table, index: device.asarray(table).take(index),
            )
        odds = [device.xp.minimum(each, _MOST_ODDS) for each in odds]
        total = sum(odds)
        return device.xp.stack([each / total for each in odds]).T

    def next_states(self, cells: Any, backend: Backend | None = None) -> Array:
        """The likeliest outcome of each sample in `cells[cell][sample]`."""
        return self.probabilities(cells, backend).argmax(axis=1)
