"""Each model as a parallel Numba loop over the whole grid, as a careful user would write it.

A loop takes `x` into `new`, both uint8 on a torus. It draws only where chance can matter.
"""

import numpy as np
from numba import njit, prange

compiled = njit(parallel=True, fastmath=True, error_model="numpy")
inlined = njit(inline="always")


@inlined
def around(i, length):
    """The indices before and after one, on a ring."""
    return (i - 1 if i else length - 1), (i + 1 if i + 1 < length else 0)


@compiled
def with_ghosts(x):
    """A copy with a border of one cell, so that inner loops have no branch and become vectors."""
    rows, columns = x.shape
    padded = np.empty((rows + 2, columns + 2), x.dtype)
    for i in prange(rows + 2):
        source, target = x[(i + rows - 1) % rows], padded[i]
        for j in range(columns):
            target[j + 1] = source[j]
        target[0], target[columns + 1] = source[columns - 1], source[0]
    return padded


@compiled
def ising(x, new, generation, T):
    rows, columns = x.shape
    p_up = 1 / (1 + np.exp(-2 * (2 * np.arange(5) - 4) / T))
    for i in prange(rows):
        north, south = around(np.int64(i), rows)
        for j in range(columns):
            new[i, j] = x[i, j]
        for j in range((i + generation) % 2, columns, 2):
            west, east = around(j, columns)
            ups = x[north, j] + x[south, j] + x[i, west] + x[i, east]
            new[i, j] = np.random.random() < p_up[ups]


@compiled
def nasch(x, new, generation, vmax, p):
    length = len(x)
    new[:] = 0
    for i in prange(length):
        if x[i]:
            most, speed = min(x[i], vmax), 0
            while speed < most:
                ahead = i + speed + 1
                if x[ahead if ahead < length else ahead - length]:
                    break
                speed += 1
            if speed and np.random.random() < p:
                speed -= 1
            new[i + speed if i + speed < length else i + speed - length] = speed + 1


@compiled
def game(x, new, generation, b):
    rows, columns = x.shape
    cells, payoff = with_ghosts(x), np.empty(x.shape, np.float32)
    for i in prange(rows):
        above, own, below = cells[i], cells[i + 1], cells[i + 2]
        for j in range(columns):
            total = above[j] + above[j + 1] + above[j + 2] + own[j] + own[j + 1] + own[j + 2]
            total += below[j] + below[j + 1] + below[j + 2]
            payoff[i, j] = np.float32(np.int32(total)) * np.float32(1 if own[j + 1] else b)
    payoffs = with_ghosts(payoff)
    for i in prange(rows):
        for j in range(columns):
            best, strategy = payoffs[i + 1, j + 1], cells[i + 1, j + 1]
            for down in range(3):
                for right in range(3):
                    score, theirs = payoffs[i + down, j + right], cells[i + down, j + right]
                    strategy = theirs if score > best else strategy
                    best = max(score, best)
            new[i, j] = strategy


@compiled
def epidemic(x, new, generation, beta, gamma, loss):
    rows, columns = x.shape
    cells = with_ghosts(x)
    for i in prange(rows):
        for j in range(columns):
            state = x[i, j]
            if state:
                p = gamma if state == 1 else loss
            else:
                infected = 0
                for down in range(3):
                    for right in range(3):
                        infected += cells[i + down, j + right] == 1
                p = 1 - (1 - beta[i, j]) ** infected
            new[i, j] = (state + 1) % 3 if p > 0 and np.random.random() < p else state


@compiled
def sandpile(x, new, generation):
    rows, columns = x.shape
    cells = with_ghosts(x)
    for i in prange(rows):
        above, own, below, target = cells[i], cells[i + 1], cells[i + 2], new[i]
        for j in range(columns):
            gained = (above[j + 1] >= 4) + (below[j + 1] >= 4) + (own[j] >= 4) + (own[j + 2] >= 4)
            target[j] = own[j + 1] - 4 * (own[j + 1] >= 4) + gained


@compiled
def ant(x, new, generation):
    rows, columns = x.shape
    cells = with_ghosts(x)
    for i in prange(rows):
        above, own, below, target = cells[i], cells[i + 1], cells[i + 2], new[i]
        for j in range(columns):
            north = (below[j + 1] == 5) | (below[j + 1] == 7)
            east = (own[j] == 2) | (own[j] == 8)
            south = (above[j + 1] == 3) | (above[j + 1] == 9)
            west = (own[j + 2] == 4) | (own[j + 2] == 6)
            colour = (own[j + 1] >= 1) & (own[j + 1] <= 5)
            with_ant = 2 + east + 2 * south + 3 * west + 4 * colour
            target[j] = with_ant if north + east + south + west == 1 else colour


@compiled
def domany_kinzel(x, new, generation, p1, p2):
    length = len(x)
    for i in prange(length):
        left, right = around(np.int64(i), length)
        parents = x[left] + x[right]
        new[i] = parents > 0 and np.random.random() < (p1 if parents == 1 else p2)
