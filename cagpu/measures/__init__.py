"""Numbers that describe grids and rules. None of them is a score for beauty.

A measure of grids takes `ndim`, the number of space axes: 2, or 1 for a single row. It gives a
number, or for a batch an array on the grid's backend.
"""

from cagpu.measures.cycles import Cycle, period
from cagpu.measures.forecasts import figure_of_merit
from cagpu.measures.grids import (
    activity,
    block_entropy,
    bounding_box,
    compressed_size,
    density,
    entropy,
    mean_information_gain,
    mutual_information,
    population,
    symmetry,
)
from cagpu.measures.named import batched, versioned
from cagpu.measures.perturbing import damage
from cagpu.measures.rules import langtons_lambda

__all__ = [
    "Cycle",
    "activity",
    "batched",
    "block_entropy",
    "bounding_box",
    "compressed_size",
    "damage",
    "density",
    "entropy",
    "figure_of_merit",
    "langtons_lambda",
    "mean_information_gain",
    "mutual_information",
    "period",
    "population",
    "symmetry",
    "versioned",
]
