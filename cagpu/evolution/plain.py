"""The universe of plain arrays. It compiles nothing, and is the definition that tests rely on."""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from cagpu.evolution.cells import ArrayCells
from cagpu.evolution.convolution import convolve_step
from cagpu.evolution.spec import FROZEN, RunSpec, State
from cagpu.evolution.universe import FiniteUniverse, Sampler
from cagpu_backends.convention import stencil_scalars
from cagpu_backends.protocol import Array
from cagpu_backends.tallies import Tally


class Plain(FiniteUniverse):
    """A finite grid under one rule, as an array of bytes that each step replaces."""

    def __init__(self, spec: RunSpec, state: State) -> None:
        self.spec, self.shape, self._first = spec, state.cells.shape, state
        self._cells, self._steps = state.cells.read_all().copy(), 0  # it may be the user's own
        self._frozen = state.layers[FROZEN].read_all() != 0 if FROZEN in state.layers else None
        self.work = 100 * (self._cells.size + spec.backend.least_work)
        numbers = stencil_scalars(
            seed=spec.seed,
            generation=state.generation,
            origin=[0] * spec.ndim,
            lengths=self.shape[1:],
        )
        self._scalars = spec.backend.scalars(numbers)

    @property
    def generation(self) -> Any:
        return self._first.generation + self._steps

    def advance(self, steps: int) -> None:
        backend, update, boundary = self.spec.backend, self.spec.rules[0].update, self.spec.boundary
        for step in range(self._steps, self._steps + steps):
            new = convolve_step(backend, update, self._cells, boundary, self._scalars, step)
            if self._frozen is not None:
                new = backend.xp.where(self._frozen, self._cells, new)
            self._cells, self._steps = new, step + 1

    def state(self) -> State:
        cells = ArrayCells(self.spec.backend, self._cells)
        return replace(self._first, cells=cells, generation=self.generation)

    def record(self, count: int, every: int, frames: Array, start: int) -> Array:
        for frame in range(start, start + count):
            self.advance(every)
            frames = self.spec.backend.assign(frames, (slice(frame, frame + 1),), self._cells[None])
        return frames

    def watch(self, *tallies: Tally) -> Sampler:
        before = self._flat()

        def sampler(count: int, every: int) -> np.ndarray:
            nonlocal before
            frames = []
            for _ in range(max(count, 1)):
                self.advance(every if count else 0)
                now = self._flat()
                prints = [zlib.crc32(grid) << 32 | zlib.adler32(grid) for grid in now]
                counts = np.count_nonzero([now, now != before], axis=-1).astype(np.uint64)
                frames.append(np.stack([*counts, np.array(prints, np.uint64)], axis=-1))
                before = now
            return np.array(frames)

        return sampler

    def _flat(self) -> np.ndarray:
        return np.array(self.spec.backend.to_numpy(self._cells)).reshape(self.shape[0], -1)
