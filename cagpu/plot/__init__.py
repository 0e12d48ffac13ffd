"""Pictures. Functions that draw take `ax=` and return matplotlib axes."""

from cagpu.pixels.palettes import palette
from cagpu.plot.figures import save
from cagpu.plot.grids import gallery, grid, slices, space_time
from cagpu.plot.identified import bic, neighbourhood
from cagpu.plot.movies import animation, export
from cagpu.plot.symmetric import activity, agents, centres, symmetry_map

__all__ = [
    "activity",
    "agents",
    "animation",
    "bic",
    "centres",
    "export",
    "gallery",
    "grid",
    "neighbourhood",
    "palette",
    "save",
    "slices",
    "space_time",
    "symmetry_map",
]
