"""Models that are written as NumPy step functions, just as a user would write them.

Each takes one grid on a torus through one step, and can be called as it is.
"""

from typing import Any

import numpy as np

from cagpu.rules.neighbour_sum import neighbour_sum

Grid = Any


def ising(x: Grid, rng: Any, generation: int, position: Any, T: float = 2.269) -> Grid:
    """Glauber dynamics of spins, which are up where `x` is 1. Each step tries one checkerboard."""
    spins = 2 * x - 1
    field = neighbour_sum(spins, "vonneumann")
    has_turn = (position[0] + position[1] + generation) % 2 == 0
    p_up = np.where(has_turn, 1 / (1 + np.exp(-2 * field / T)), x)
    return rng.random(x.shape) < p_up


def sandpile(x: Grid) -> Grid:
    """Bak, Tang and Wiesenfeld's pile: a cell with four grains gives one to each neighbour."""
    topples = x >= 4
    return x - 4 * topples + neighbour_sum(topples, "vonneumann")


def nasch(x: Grid, rng: Any, vmax: int = 5, p: float = 0.25) -> Grid:
    """Nagel and Schreckenberg's traffic, going right. A cell is 0, or 1 more than a car's speed."""
    has_car = x > 0
    speed = np.minimum(x, vmax)
    for distance in range(vmax, 0, -1):
        speed = np.where(np.roll(has_car, -distance), np.minimum(speed, distance - 1), speed)
    dawdles = rng.random(x.shape) < np.where(speed > 0, p, 0)
    car = np.where(has_car, np.maximum(speed - dawdles, 0) + 1, 0)
    new = np.zeros_like(x)
    for distance in range(vmax + 1):
        new[np.roll(car == distance + 1, distance)] = distance + 1
    return new


def toom(x: Grid) -> Grid:
    """Toom's majority of a cell and its neighbours to the north and the east."""
    return x + np.roll(x, 1, axis=0) + np.roll(x, -1, axis=1) >= 2


def gkl(x: Grid) -> Grid:
    """Gács, Kurdyumov and Levin's vote with the cells 1 and 3 away: left of a 0, right of a 1."""
    left = np.roll(x, 1) + np.roll(x, 3)
    right = np.roll(x, -1) + np.roll(x, -3)
    return x + np.where(x == 0, left, right) >= 2


def sir(x: Grid, rng: Any, beta: float = 0.3, gamma: float = 0.1) -> Grid:
    """An epidemic among the susceptible (0), the infected (1) and the recovered (2).

    Each infected neighbour of eight infects with probability `beta`, and recovers with `gamma`.
    """
    infected = neighbour_sum(x == 1, "moore")
    p_change = np.where(x == 0, 1 - (1 - beta) ** infected, np.where(x == 1, gamma, 0))
    changes = rng.random(x.shape) < p_change
    return np.minimum(x + changes, 2)


def langtons_ant(x: Grid) -> Grid:
    """An ant turns right on colour 0 and left on 1, flips the colour, and steps forward.

    States are Golly's: 0 and 1 are the colours, and 2 to 5 and 6 to 9 are those under an ant that
    faces north, east, south or west. Ants that step into one cell vanish.
    """
    has_ant = x >= 2
    colour = np.where(has_ant, x >= 6, x)
    heading = (x - 2 + np.where(colour == 0, 1, -1)) % 4
    arriving = [
        np.roll(has_ant & (heading == direction), step, axis=(0, 1))
        for direction, step in enumerate([(-1, 0), (0, 1), (1, 0), (0, -1)])
    ]
    direction = arriving[1] + 2 * arriving[2] + 3 * arriving[3]
    new_colour = colour ^ has_ant
    return np.where(sum(arriving) == 1, 2 + direction % 4 + 4 * new_colour, new_colour)
