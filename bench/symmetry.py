"""Symmetry: which method finds a planted centre, and how fast."""

import math

import numpy as np

import cagpu as ca
from bench.timing import check, duration, heading, row, seconds

TRIALS = 40
# The side of the grid and of the pattern, the states, the share redrawn, and the clutter's density.
CASES = {
    "fills 63²": (63, 63, 2, 0, 0),
    "fills 64², between cells": (64, 64, 2, 0, 0),
    "fills 63², 40% of cells redrawn": (63, 63, 2, 0.4, 0),
    "15² on empty 128²": (128, 15, 2, 0, 0),
    "7², three states, on empty 128²": (128, 7, 3, 0, 0),
    "15² on 128² with 1% clutter": (128, 15, 2, 0, 0.01),
    "15² in 128² of noise": (128, 15, 2, 0, 0.5),
}


def planted(side, size, states, redrawn, clutter, seed):
    """A torus with a point-symmetric pattern, and that pattern's centre."""
    rng = np.random.default_rng(seed)
    flat = rng.integers(0, states, size * size)
    flat[len(flat) // 2 :] = flat[: (len(flat) + 1) // 2][::-1]
    cells = (rng.random((side, side)) < clutter).astype(np.uint8)
    cells[:size, :size] = flat.reshape(size, size)
    is_redrawn = rng.random(cells.shape) < redrawn
    cells = np.where(is_redrawn, rng.integers(0, states, cells.shape), cells)
    corner = rng.integers(0, side, 2)
    centre = (corner + (size - 1) / 2) % side
    return np.roll(cells, corner, (0, 1)).astype(np.uint8), centre


def is_found(centres, centre, side):
    """Whether the first of `centres` is `centre`, or half a torus away with the same map."""
    return bool(centres) and not ((centres[0].position - centre) % (side / 2)).any()


def symmetry_accuracy(backend):
    heading(
        f"Planted centres found in {TRIALS} trials",
        "case",
        "published search",
        "default search",
        "exact",
        "exact, radius 7",
    )
    for name, case in CASES.items():
        wins = np.zeros(4, int)
        for seed in range(TRIALS):
            cells, centre = planted(*case, seed)
            cells = ca.asarray(cells, backend)
            found = [
                ca.diffusion_search(cells, sampling=s, seed=seed).centres
                for s in ("uniform", "informed")
            ]
            found += [ca.find_symmetry(cells, radius=radius) for radius in (None, 7)]
            wins += [is_found(each, centre, len(cells)) for each in found]
        row(name, *wins)


def plain_map(cells):
    """The point scores of a two-state torus, from one real transform."""
    spectrum = np.fft.rfft2(cells)
    both_live = np.rint(np.fft.irfft2(spectrum * spectrum, cells.shape))
    share = cells.mean()
    matches = 1 - 2 * share + 2 * both_live / cells.size
    chance = share**2 + (1 - share) ** 2
    return (matches - chance) / (1 - chance)


def textbook_map(cells):
    """The same scores, from a complex transform of the cells of each state."""
    indicators = [cells == state for state in range(cells.max() + 1)]
    spectrum = sum(np.fft.fft2(indicator) ** 2 for indicator in indicators)
    matches = np.fft.ifft2(spectrum).real / cells.size
    chance = sum(indicator.mean() ** 2 for indicator in indicators)
    return (matches - chance) / (1 - chance)


def plain_search(cells, iterations, seed):
    """The published search with passive recruitment, vectorised."""
    rng = np.random.default_rng(seed)
    side = len(cells)
    count = math.ceil(cells.size / 4)
    rows, columns = rng.integers(0, side, (2, count))
    for _ in range(iterations):
        i, j = rng.integers(0, side, (2, count))
        active = cells[i, j] == cells[(2 * rows - i) % side, (2 * columns - j) % side]
        other = rng.integers(0, count, count)
        fresh = rng.integers(0, side, (2, count))
        rows = np.where(active, rows, np.where(active[other], rows[other], fresh[0]))
        columns = np.where(active, columns, np.where(active[other], columns[other], fresh[1]))
    return active.mean()


def symmetry_speed(backend):
    heading("Symmetry", "call", "cagpu", "plain NumPy", "ratio")

    def compare(name, own, other):
        own, other = seconds(own, 0.5), seconds(other, 0.5)
        row(name, duration(own), duration(other), f"{other / own:.1f}")

    for side in (1024, 4096):
        host = planted(side, side, 2, 0.3, 0, 0)[0]
        cells = ca.asarray(host, backend)
        for name, plain in (
            ("a transform for each state", textbook_map),
            ("one real transform", plain_map),
        ):
            check(round(ca.find_symmetry(cells)[0].score, 9), round(plain(host).max(), 9))
            compare(
                f"find_symmetry, {side}², beside {name}",
                lambda: ca.find_symmetry(cells),
                lambda: plain(host).argmax(),
            )
    for side in (63, 255, 1023):
        host = planted(side, side, 2, 0, 0, 0)[0]
        cells = ca.asarray(host, backend)
        for sampling in ("uniform", "informed"):
            check(
                ca.diffusion_search(cells, sampling=sampling, seed=0).activity[-1] > 0.45,
                plain_search(host, 100, 0) > 0.45,
            )
            compare(
                f"diffusion_search, {side}², {sampling}",
                lambda: ca.diffusion_search(cells, sampling=sampling, seed=0),
                lambda: plain_search(host, 100, 0),
            )
