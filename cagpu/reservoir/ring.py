"""The reservoir itself: a ring of cells that takes an input and then runs its rule."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from cagpu.reservoir.encoders import Wiring
from cagpu.rules.algebra import Number
from cagpu.rules.lowering.wires import Wires
from cagpu.rules.update import Update
from cagpu_backends.convention import Scalar
from cagpu_backends.operations import Offset
from cagpu_backends.protocol import Array, Backend


class Phase(IntEnum):
    """What the ring does in one generation of the engine."""

    INPUT = 0
    RULE = 1
    MEMORY = 2


@dataclass(frozen=True)
class RingUpdate:
    """One generation of a ring in any phase, so that a single program runs whole sequences.

    The program's input words start with a schedule of two words for each generation: its `Phase`,
    and the index at which its input starts. The packed inputs follow.

    The first of its layers is 1 at the cells that take input. Each further one is 1 on a segment
    of the ring, from the second segment on.

    Attributes
    ----------
    segments
        The rule of each equal part of the ring.
    memory
        The rule that runs between the generations that are read and the next input, if any.
    xor
        Whether an input is added to the cells, and does not overwrite them.
    """

    segments: tuple[Update, ...]
    memory: tuple[Update, ...]
    xor: bool

    @property
    def states(self) -> int:
        return self.segments[0].states

    @property
    def reach(self) -> Offset:
        return max(update.reach for update in (*self.segments, *self.memory))

    def tuned(self) -> "RingUpdate":
        return self

    def __call__(self, algebra: Wires, cells: Number, *layers: Number) -> Number:
        takes_input, *in_segments = layers
        phase = algebra.input_word(algebra.step * 2)
        with_input = self._inject(algebra, cells, takes_input)

        evolved = self.segments[0](algebra, cells)
        for update, in_segment in zip(self.segments[1:], in_segments, strict=True):
            evolved = algebra.select(in_segment, update(algebra, cells), evolved)
        for update in self.memory:
            is_memory_phase = algebra.flag(phase == Phase.MEMORY.value)
            evolved = algebra.select(is_memory_phase, update(algebra, cells), evolved)

        is_input_phase = algebra.flag(phase == Phase.INPUT.value)
        return algebra.select(is_input_phase, with_input, evolved)

    def _inject(self, algebra: Wires, cells: Number, takes_input: Number) -> Number:
        """The cells after this generation's input is written into them."""
        width = algebra.scalar(Scalar.AXES)
        input_start = algebra.input_word(algebra.step * 2 + 1)
        # A vector may reach past the end of the ring, where there is no input to read.
        column = algebra.tracer.minimum(algebra.coordinate(0), width - 1)
        element = algebra.group * width + column
        bit = algebra.from_planes([algebra.input_word(input_start + element)], 2)
        if self.xor:
            sums = np.add.outer(np.arange(self.states), np.arange(2)) % self.states
            return algebra.look_up(sums, cells, bit)
        return algebra.select(takes_input, bit, cells)


@dataclass(frozen=True)
class Ring:
    """All that decides a reservoir's states.

    Attributes
    ----------
    update, wiring
        Its rules, and how inputs reach its cells.
    generations : int
        Those after each input that the readout sees.
    memory_generations : int
        Those of the memory rule that follow; 0 without one.
    recurrent : bool
        False if the ring is emptied before each input.
    """

    update: RingUpdate
    wiring: Wiring
    generations: int
    memory_generations: int
    recurrent: bool

    @property
    def cells(self) -> int:
        return len(self.wiring.lags)

    @property
    def channels(self) -> int:
        return len(self.wiring.middles)

    @property
    def features(self) -> int:
        """A bit for each state but 0, of each cell in each generation."""
        return self.generations * self.cells * (self.update.states - 1)

    @cached_property
    def takes_input(self) -> np.ndarray:
        """For each cell, whether the encoder writes to it."""
        return np.isfinite(self.wiring.thresholds)

    @cached_property
    def remembers(self) -> bool:
        """Whether anything of one step's ring is left at the next."""
        is_wholly_overwritten = not self.update.xor and self.takes_input.all()
        return self.recurrent and not is_wholly_overwritten

    @cached_property
    def structure(self) -> object:
        """Rings that share this run as one batch, whatever their rules' tables and their wiring."""
        return (
            tuple(update.structure for update in self.update.segments),
            tuple(update.structure for update in self.update.memory),
            self.update.xor,
            self.generations,
            self.memory_generations,
            self.remembers,
            self.cells,
        )

    def features_of(self, backend: Backend, states: Array) -> Array:
        """Turn `states[step, generation * cell]` into the bits `[step, feature]` of the readout."""
        if self.update.states == 2:
            return states
        by_state = [states == state for state in range(1, self.update.states)]
        return backend.xp.concatenate(by_state, axis=1).astype(np.uint8)
