"""Ways to turn inputs into cells of the ring. Pass one to `ReCA` as `encoder=`."""

from dataclasses import dataclass

import numpy as np

from cagpu.arrays import check_int
from cagpu.reservoir.sequences import Sequences


@dataclass(frozen=True, eq=False)
class Wiring:
    """A fitted encoder: cell `i` takes `x[t - lags[i], channels[i]] > thresholds[i]`.

    That is 0 before a sequence starts. A cell whose threshold is infinite takes no input.
    """

    channels: np.ndarray
    lags: np.ndarray
    thresholds: np.ndarray
    middles: np.ndarray
    """For each channel, a typical value, from which differences are compared in float32."""


@dataclass(frozen=True)
class Binary:
    """The published encoder: in each mapping, every input bit has a random cell of its own."""

    def wire(self, x: Sequences, mappings: int, width: int, chance: np.random.Generator) -> Wiring:
        return _placed(np.full((x.values.shape[1], 1), 0.5), mappings, width, chance)


@dataclass(frozen=True)
class Thermometer:
    """Each channel becomes `levels` bits, cut at its quantiles and placed as by `Binary`."""

    levels: int = 8

    def wire(self, x: Sequences, mappings: int, width: int, chance: np.random.Generator) -> Wiring:
        shares = np.linspace(0, 1, check_int("levels", self.levels, 1) + 2)[1:-1]
        return _placed(
            np.quantile(x.values.astype(float), shares, axis=0).T, mappings, width, chance
        )


@dataclass(frozen=True)
class Lagged:
    """Every cell compares one channel, up to `lags - 1` steps ago, with a random training value.

    As every cell is overwritten, the memory is in the lags, and the rule mixes them.
    """

    lags: int = 16

    def wire(self, x: Sequences, mappings: int, width: int, chance: np.random.Generator) -> Wiring:
        cells, (steps, count) = mappings * width, x.values.shape
        if count > cells:
            raise ValueError(
                f"x has {count} channels, but the ring has mappings * width = {cells} cells. Raise "
                "either."
            )
        depth = min(check_int("lags", self.lags, 1), int(x.lengths.max()), cells // count)
        lags, channels = np.divmod(chance.permutation(cells) % (depth * count), count)
        thresholds = x.values[chance.integers(steps, size=cells), channels].astype(float)
        return Wiring(channels, lags, thresholds, x.values.mean(axis=0, dtype=float))


Encoder = Binary | Thermometer | Lagged
BY_NAME: dict[str, type[Encoder]] = {"binary": Binary, "thermometer": Thermometer, "lagged": Lagged}


def _placed(
    thresholds: np.ndarray, mappings: int, width: int, chance: np.random.Generator
) -> Wiring:
    """Give each of `thresholds[channel, level]` a cell in every mapping."""
    if thresholds.size > width:
        raise ValueError(
            f"The {len(thresholds)} channels of x need {thresholds.size} cells, but width is "
            f"{width}. Raise it."
        )
    bits = np.concatenate([chance.permutation(width) for _ in range(mappings)])
    channels = np.where(bits < thresholds.size, bits // thresholds.shape[1], 0)
    levels = np.pad(thresholds.ravel(), (0, width - thresholds.size), constant_values=np.inf)
    return Wiring(channels, np.zeros_like(bits), levels[bits], thresholds.mean(axis=1))
