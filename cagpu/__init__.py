"""Cellular automata on NumPy, CuPy and JAX arrays."""

import importlib
from typing import TYPE_CHECKING, Any

from cagpu.arrays import asarray, to_numpy
from cagpu.evolution.functions import evolve, history
from cagpu.evolution.soups import random_grid
from cagpu.rules import elementary
from cagpu.rules.resolve import rule
from cagpu.rules.rule import Rule

if TYPE_CHECKING:
    from cagpu import measures, plot, tasks
    from cagpu.identification.identify import identify
    from cagpu.identification.loading import read_frames
    from cagpu.patterns.pattern import Pattern
    from cagpu.patterns.reading import read_pattern
    from cagpu.patterns.writing import write_pattern
    from cagpu.pixels.rasters import read_raster, write_raster
    from cagpu.reservoir import encoders
    from cagpu.reservoir.classifier import ReCAClassifier
    from cagpu.reservoir.model import ReCA
    from cagpu.rules.neighbour_sum import neighbour_sum
    from cagpu.rules.saved import write_rule
    from cagpu.simulation import Simulation
    from cagpu.sweeps import families
    from cagpu.sweeps.checks import Soup
    from cagpu.sweeps.gallery import sweep_gallery
    from cagpu.sweeps.sweep import sweep
    from cagpu.symmetry.exact import find_symmetry, symmetry_group, symmetry_map
    from cagpu.symmetry.swarm import Swarm, diffusion_search

__version__ = "0.1.0"
__all__ = [
    "Pattern",
    "ReCA",
    "ReCAClassifier",
    "Rule",
    "Simulation",
    "Soup",
    "Swarm",
    "asarray",
    "diffusion_search",
    "elementary",
    "encoders",
    "evolve",
    "families",
    "find_symmetry",
    "history",
    "identify",
    "measures",
    "neighbour_sum",
    "plot",
    "random_grid",
    "read_frames",
    "read_pattern",
    "read_raster",
    "rule",
    "sweep",
    "sweep_gallery",
    "symmetry_group",
    "symmetry_map",
    "tasks",
    "to_numpy",
    "write_pattern",
    "write_raster",
    "write_rule",
]

# Imported on first use, which keeps `import cagpu` quick.
_HOMES = {
    "Pattern": "patterns.pattern",
    "Simulation": "simulation",
    "Soup": "sweeps.checks",
    "families": "sweeps",
    "sweep": "sweeps.sweep",
    "sweep_gallery": "sweeps.gallery",
    "Swarm": "symmetry.swarm",
    "diffusion_search": "symmetry.swarm",
    "find_symmetry": "symmetry.exact",
    "symmetry_group": "symmetry.exact",
    "symmetry_map": "symmetry.exact",
    "ReCA": "reservoir.model",
    "ReCAClassifier": "reservoir.classifier",
    "encoders": "reservoir",
    "identify": "identification.identify",
    "neighbour_sum": "rules.neighbour_sum",
    "read_frames": "identification.loading",
    "read_raster": "pixels.rasters",
    "write_raster": "pixels.rasters",
    "write_rule": "rules.saved",
    "read_pattern": "patterns.reading",
    "write_pattern": "patterns.writing",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'cagpu' has no attribute {name!r}")
    module = importlib.import_module(f"cagpu.{_HOMES.get(name, name)}")
    return globals().setdefault(name, getattr(module, name) if name in _HOMES else module)


def __dir__() -> list[str]:
    return __all__
