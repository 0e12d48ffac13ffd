"""The frames of a simulation as it advances, also where its grid grows and moves."""

import math

import numpy as np

from cagpu.arrays import to_numpy
from cagpu.evolution.pacing import progress_bar
from cagpu.simulation import Simulation
from cagpu.windows import everything, shifted
from cagpu_backends.dispatch import backend_of
from cagpu_backends.layout import ceil_div
from cagpu_backends.memory import require_memory


def film(sim: Simulation, steps: int, every: int) -> np.ndarray:
    """Advance, and return the first grid, one after each `every` steps, and the last."""
    count, shots = ceil_div(steps, every) + 1, []
    low = high = np.array(sim.origin)  # the corners of a box that holds all the frames so far
    batch = sim.shape[: -len(low)]
    for frame in progress_bar(range(count), unit="frame"):
        if frame:
            sim.advance(min(every, steps - (frame - 1) * every), progress=False)
        origin, space = np.array(sim.origin), sim.shape[len(batch) :]
        low, high = np.minimum(low, origin), np.maximum(high, origin + space)
        shape = (count, *batch, *(high - low).tolist())
        remedy = "Keep fewer frames with `every`."
        require_memory(backend_of(), math.prod(shape), f"A film of shape {shape}", remedy)
        shots.append((origin, to_numpy(sim.grid)))
    canvas = np.zeros(shape, np.uint8)
    for frame in reversed(canvas):  # each shot is let go as soon as it is placed
        origin, grid = shots.pop()
        frame[..., *shifted(everything(grid.shape[len(batch) :]), origin - low)] = grid
    return canvas
