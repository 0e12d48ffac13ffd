"""One iteration of stochastic diffusion search, as a program over an array of agents.

An agent is a word: whether it is active in the top bit, then its doubled row and column.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from cagpu.rules.threefry import below, scaled, threefry
from cagpu.rules.update import AGENTS
from cagpu.symmetry.maps import maps_of, turns
from cagpu_backends.convention import INPUTS
from cagpu_backends.operations import Op, Table
from cagpu_backends.program import Program
from cagpu_backends.tracing import Tracer, Wire

ACTIVE = 1 << 31
MOST_SIDE = 1 << 14
RECRUITMENTS = ("passive", "context_free", "context_sensitive")
SAMPLINGS = ("informed", "uniform")
# After the agents: the grids; for each agent its grid, and where that grid's foreground cells
# begin and how many they are; for each foreground cell its place, and likewise those of its state.
GRIDS, MEMBER, FIRST_CELL, CELLS, PLACES, FIRST_ALIKE, ALIKE = range(
    INPUTS.number + 1, INPUTS.number + 8
)


def parts(word: Any) -> tuple[Any, Any]:
    """The row and the column in a word."""
    return word >> 16 & 0x7FFF, word & 0xFFFF


@cache
def iteration(symmetry: str, recruitment: str, sampling: str) -> Program:
    """Diffuse from the last test, then test. The scalars are seed, iteration, shape and agents."""
    return _Agent(symmetry, sampling == "informed").trace(recruitment)


class _Agent:
    def __init__(self, symmetry: str, informed: bool) -> None:
        self.symmetry, self.informed, self.tracer = symmetry, informed, Tracer(1)
        *self.seed, self.iteration, self.height, self.width, self.count = map(
            self.tracer.scalar, range(6)
        )
        self.select: Callable[..., Wire] = self.tracer.select

    def trace(self, recruitment: str) -> Program:
        member = self.own(MEMBER)
        key = threefry(
            (self.seed[0], self.seed[1]),
            (self.iteration + self.tracer.step(), self.tracer.constant(AGENTS)),
        )
        number = self.tracer.coordinate(0) - member * self.count
        (poll, test), (first, second) = (threefry(key, (number, member * 2 + i)) for i in (0, 1))
        me, other = (
            self.own(INPUTS.number),
            self.entry(INPUTS.number, member * self.count + scaled(poll, self.count)),
        )
        fresh = (
            self.informed_centre(first, second)
            if self.informed
            else self.uniform_centre(first, second)
        )
        leaves = {
            "passive": self.tracer.constant(0),
            "context_free": other >> 31,
            "context_sensitive": me == other,
        }[recruitment]
        stays = me if recruitment == "passive" else self.select(leaves, fresh, me)
        centre = self.select(me >> 31, stays, self.select(other >> 31, other, fresh)) & ACTIVE - 1
        return self.tracer.finish(
            [centre | self.passes(centre, test, poll * self.count >> 30) << 31]
        )

    def uniform_centre(self, first: Wire, second: Wire) -> Wire:
        return below(first, self.height) << 17 | below(second, self.width) << 1

    def informed_centre(self, first: Wire, second: Wire) -> Wire:
        """Midway between two foreground cells of one state, as one word for each map."""
        one = self.foreground(first)
        other = self.entry(FIRST_ALIKE, one) + scaled(second, self.entry(ALIKE, one))
        (i, j), (k, m) = (parts(self.entry(PLACES, each)) for each in (one, other))
        rows, columns, twice = i + k, j + m, self.height * 2
        if self.symmetry == "quarter_turn":
            rows = self.wrapped(k + m + i + twice - j, twice)
            columns = self.wrapped(m + i + j + twice - k, twice)
        elif turns(self.symmetry):
            columns += (rows ^ columns) & 1
        if self.symmetry in ("diagonal", "antidiagonal"):
            return (
                self.wrapped(
                    rows + (twice - columns if self.symmetry == "diagonal" else columns), twice
                )
                << 16
            )
        if turns(self.symmetry):  # half a grid down and across, the map is the same
            columns = self.select(rows < self.height, columns, columns + self.height)
            return self.wrapped(rows, self.height) << 16 | self.wrapped(columns, twice)
        rows, columns = self.wrapped(rows, self.height), self.wrapped(columns, self.width)
        return rows * (self.symmetry != "vertical") << 16 | columns * (
            self.symmetry != "horizontal"
        )

    def passes(self, centre: Wire, draw: Wire, mirror: Wire) -> Wire:
        """Whether a random cell equals its image, in the `mirror` if there are four."""
        if self.informed:
            i, j = parts(self.entry(PLACES, self.foreground(draw)))
        else:
            i, j = below(draw, self.height), below(draw * self.height, self.width)
        rows, columns = parts(centre)
        images = []
        for turn in maps_of(self.symmetry):
            # Doubled offsets from the centre, with whole grids added to stay above 0.
            a, b = turn.linear(i * 2 - rows, j * 2 - columns)
            row, column = (rows + a + self.height * 4 >> 1), (columns + b + self.width * 4 >> 1)
            images.append(
                self.wrapped(row, self.height, 5) * self.width + self.wrapped(column, self.width, 5)
            )
        while len(images) > 1:
            images = [self.select(mirror & 1, *images[n : n + 2]) for n in range(0, len(images), 2)]
            mirror >>= 1
        start = self.own(MEMBER) * self.height * self.width
        cells = (
            self.tracer.gather(Table(GRIDS, 1), start + place)
            for place in (i * self.width + j, images[0])
        )
        return self.tracer.emit(Op.EQ, *cells)

    def foreground(self, draw: Wire) -> Wire:
        return self.own(FIRST_CELL) + scaled(draw, self.own(CELLS))

    def own(self, table: int) -> Wire:
        return self.tracer.read(Table(table, 4))

    def entry(self, table: int, index: Wire) -> Wire:
        return self.tracer.gather(Table(table, 4), index)

    def wrapped(self, value: Wire, length: Wire, most: int = 3) -> Wire:
        """`value % length`, below `most` lengths. A difference below 0 wraps to a huge one."""
        for place in reversed(range((most - 1).bit_length())):
            value = self.tracer.minimum(value, value - (length << place))
        return value
