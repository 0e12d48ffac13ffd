"""A two-state rule as a Boolean function: on words of bits, and on real margins."""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from typing import Any, Self

import numpy as np

from cagpu.rules.convolution import convolve_step
from cagpu.rules.lowering.synthesis import synthesise
from cagpu.rules.update import Update
from cagpu_backends.convention import stencil_scalars
from cagpu_backends.dispatch import backend_of
from cagpu_backends.protocol import Array
from cagpu_backends.tracing import Tracer, Wire

MOST_NEIGHBOURS = 7
"""With more, a rule may have thousands of prime implicants, each a pass over the ring."""
Implicant = tuple[tuple[int, int], ...]
"""Pairs of an offset and a bit. A rule gives 1 where the cells at those offsets have those bits."""


@dataclass(frozen=True)
class Logic:
    """The truth table of a one-dimensional rule.

    Attributes
    ----------
    offsets
        The cells that it reads, relative to the one that it updates.
    table
        The next state for each pattern, in whose number the cell at `offsets[i]` is bit `i`.
    """

    offsets: tuple[int, ...]
    table: tuple[int, ...]

    @staticmethod
    def can_express(update: Update) -> bool:
        """Whether a 1-D update without chance has two states, few neighbours and no blocks."""
        is_small = update.states == 2 and len(update.offsets) <= MOST_NEIGHBOURS
        return is_small and not update.has_blocks

    @classmethod
    def of(cls, update: Update) -> Self:
        """Tabulate an update by running it on every pattern."""
        offsets = np.ravel(update.offsets)
        (centre,) = update.reach
        patterns = np.arange(1 << len(offsets))[:, None]
        rows = np.zeros((len(patterns), 2 * centre + 1), np.uint8)
        rows[:, centre + offsets] = (patterns >> np.arange(len(offsets))) & 1
        host = backend_of()
        scalars = stencil_scalars(seed=0, generation=0, origin=[0], lengths=rows.shape[1:])
        after = convolve_step(host, update, rows, ["periodic"], host.scalars(scalars))
        return cls(tuple(offsets.tolist()), tuple(after[:, centre].tolist()))

    def on_words(self, tracer: Tracer, neighbours: list[Wire]) -> Wire:
        """Record the rule as a circuit, given a word of bits for each of its offsets."""
        outputs = synthesise(tracer, neighbours, np.array(self.table))
        return outputs[0] if outputs else tracer.constant(0)

    def on_margins(self, xp: Any, margins: Array) -> Array:
        """Take a ring of `margins[cell, step]` through one generation.

        A margin is positive for 1 and negative for 0. Its size is the least by which the margins
        of the generation before must move to flip the bit. So NOT negates, AND is the minimum and
        OR the maximum, and the rule is the OR of its prime implicants.
        """
        if len(set(self.table)) == 1:  # nothing can flip it, so it gets a margin of one unit
            return xp.full(margins.shape, 2 * self.table[0] - 1, margins.dtype)
        literals = {}
        for offset in self.offsets:
            literals[offset, 1] = xp.roll(margins, -offset, axis=0) if offset else margins
            literals[offset, 0] = -literals[offset, 1]
        terms = (
            reduce(xp.minimum, (literals[literal] for literal in implicant))
            for implicant in self.prime_implicants
        )
        return reduce(xp.maximum, terms)

    @cached_property
    def prime_implicants(self) -> list[Implicant]:
        """The implicants from which no pair can be left out."""
        count = len(self.offsets)
        by_bits = np.reshape(self.table, [2] * count, order="F")
        implicants = set()
        for bits in product((0, 1, None), repeat=count):
            window = tuple(slice(None) if bit is None else bit for bit in bits)
            if by_bits[window].all():
                pairs = zip(self.offsets, bits, strict=True)
                implicants.add(tuple((offset, bit) for offset, bit in pairs if bit is not None))

        def can_shrink(implicant: Implicant) -> bool:
            shorter = (implicant[:i] + implicant[i + 1 :] for i in range(len(implicant)))
            return not implicants.isdisjoint(shorter)

        return sorted(each for each in implicants if not can_shrink(each))
