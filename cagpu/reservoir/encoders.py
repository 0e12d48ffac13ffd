"""Ways to turn inputs into cells of the ring. Pass one to `ReCA` as `encoder=`.

The encoder selects the recipe. `Binary`, `Thermometer` and `Lagged` write bits into the published
model's ring. `Margins` and `Pooled` each have a ring and a readout of their own.
"""

from dataclasses import dataclass

import numpy as np

from cagpu.arrays import check_int
from cagpu.reservoir.sequences import Sequences


@dataclass(frozen=True, eq=False)
class Wiring:
    """A fitted encoder: cell `i` takes `x[t - lags[i], channels[i]] > thresholds[i]`.

    That is 0 before a sequence starts.

    Attributes
    ----------
    channels : int array of shape (cells,)
        The channel that each cell reads.
    lags : int array of shape (cells,)
        How many steps back each cell reads it.
    thresholds : array of shape (cells,)
        Infinite for a cell that takes no input.
    middles : array of shape (channels,)
        A typical value of each channel. It is taken from inputs and thresholds alike, so that
        they can be compared in float32 however far they lie from 0.
    """

    channels: np.ndarray
    lags: np.ndarray
    thresholds: np.ndarray
    middles: np.ndarray


@dataclass(frozen=True)
class Binary:
    """The published encoder: in each mapping, every input bit has a random cell of its own."""

    def wire(self, x: Sequences, mappings: int, width: int, rng: np.random.Generator) -> Wiring:
        """Draw from `rng` how `mappings * width` cells read inputs like `x`. `ReCA` calls this."""
        return _scatter(np.full((x.channels, 1), 0.5), mappings, width, rng)


@dataclass(frozen=True)
class Thermometer:
    """Each channel becomes `levels` bits, cut at its quantiles and placed as by `Binary`.

    Parameters
    ----------
    levels : int
        The thresholds of each channel. A mapping needs ``channels * levels`` cells.
    """

    levels: int = 8

    def wire(self, x: Sequences, mappings: int, width: int, rng: np.random.Generator) -> Wiring:
        """Draw from `rng` how `mappings * width` cells read inputs like `x`. `ReCA` calls this."""
        levels = check_int("levels", self.levels, 1)
        shares = np.linspace(0, 1, levels + 2)[1:-1]
        quantiles = np.quantile(x.values.astype(float), shares, axis=0)
        return _scatter(quantiles.T, mappings, width, rng)


@dataclass(frozen=True)
class Lagged:
    """Every cell compares one channel, up to `lags - 1` steps ago, with a random training value.

    As every cell is overwritten, the memory is in the lags, and the rule mixes them.

    Parameters
    ----------
    lags : int
        How many steps the cells see, the present one included. It is lowered to the length of
        the longest sequence, and to the number of cells for each channel.
    """

    lags: int = 16

    def wire(self, x: Sequences, mappings: int, width: int, rng: np.random.Generator) -> Wiring:
        """Draw from `rng` how `mappings * width` cells read inputs like `x`. `ReCA` calls this."""
        cells = mappings * width
        if x.channels > cells:
            raise ValueError(
                f"x has {x.channels} channels, but the ring has mappings * width = {cells} cells. "
                "Raise either."
            )
        lag_count = min(check_int("lags", self.lags, 1), int(x.lengths.max()), cells // x.channels)
        # Every pair of a lag and a channel gets an equal share of the cells.
        pairs = rng.permutation(cells) % (lag_count * x.channels)
        lags, channels = np.divmod(pairs, x.channels)
        drawn_steps = rng.integers(len(x.values), size=cells)
        return Wiring(
            channels=channels,
            lags=lags,
            thresholds=x.values[drawn_steps, channels].astype(float),
            middles=x.values.mean(axis=0, dtype=float),
        )


@dataclass(frozen=True)
class Margins:
    """For real series: the readout sees how firmly each cell is 1, and the latest inputs too.

    A cell compares a recent value, or the difference of two, with a threshold. Its *margin* is the
    distance from that threshold, which the rule carries along with the bit.

    Parameters
    ----------
    lags : int
        How many steps the readout sees as they are, the present one included.
    reach : int
        How many steps the cells see. Both are lowered where the training data is short.
    """

    lags: int = 16
    reach: int = 32


@dataclass(frozen=True)
class Pooled:
    """For a target for each sequence: the readout sees how often each cell was 1.

    Cells compare values at all time scales up to that of a whole sequence, as in `ReCAClassifier`.
    """


BitEncoder = Binary | Thermometer | Lagged
Encoder = BitEncoder | Margins | Pooled
BY_NAME: dict[str, type[Encoder]] = {
    "binary": Binary,
    "thermometer": Thermometer,
    "lagged": Lagged,
    "margins": Margins,
    "pooled": Pooled,
}


def _scatter(thresholds: np.ndarray, mappings: int, width: int, rng: np.random.Generator) -> Wiring:
    """Give each of `thresholds[channel, level]` a random cell in every mapping."""
    channels, levels = thresholds.shape
    if thresholds.size > width:
        raise ValueError(
            f"The {channels} channels of x need {thresholds.size} cells, but width is {width}. "
            "Raise it."
        )
    # Each cell draws a slot. The first slots hold the thresholds, and the rest take no input.
    slots = np.concatenate([rng.permutation(width) for _ in range(mappings)])
    by_slot = np.pad(thresholds.ravel(), (0, width - thresholds.size), constant_values=np.inf)
    return Wiring(
        channels=np.where(slots < thresholds.size, slots // levels, 0),
        lags=np.zeros_like(slots),
        thresholds=by_slot[slots],
        middles=thresholds.mean(axis=1),
    )
