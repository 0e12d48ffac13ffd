"""One iteration of stochastic diffusion search, as a program over an array of agents.

An agent is a word: whether it is active in the top bit, then its doubled row and column. The
agents of all grids of a batch lie in one array, grid after grid.
"""

from functools import cache
from typing import Any

import numpy as np

from cagpu.rules.threefry import below, scaled, threefry
from cagpu.rules.update import AGENTS
from cagpu.symmetry.maps import Map, maps_of, swaps_axes
from cagpu.symmetry.scores import Scorer
from cagpu_backends.convention import INPUTS
from cagpu_backends.operations import ONES, Op, Table
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array
from cagpu_backends.tracing import Tracer, Wire

MOST_SIDE = 1 << 14
"""The longest side whose doubled rows fit in a word."""
RECRUITMENTS = ("passive", "context_free", "context_sensitive")
SAMPLINGS = ("informed", "uniform")

_ACTIVE_BIT = 31
_CENTRE_BITS = (1 << _ACTIVE_BIT) - 1

# The tables that the program reads besides the agents, which `tables_for` builds. The cells:
_CELLS = Table(INPUTS.number + 1, 1)
# For each agent, its grid:
_MEMBER = Table(INPUTS.number + 2, 4)
# The rest are for informed sampling. They list the foreground cells, sorted by grid and state.
# For each agent, where the cells of its grid start in that list, and how many they are:
_FOREGROUND_START = Table(INPUTS.number + 3, 4)
_FOREGROUND_COUNT = Table(INPUTS.number + 4, 4)
# For each listed cell, its position, and where those of its grid and state start, and how many:
_POSITION = Table(INPUTS.number + 5, 4)
_ALIKE_START = Table(INPUTS.number + 6, 4)
_ALIKE_COUNT = Table(INPUTS.number + 7, 4)


def pack_position(row: Any, column: Any) -> Any:
    """The word for a row and a column."""
    return row << 16 | column


def unpack_position(word: Any) -> tuple[Any, Any]:
    """The row and the column in a word."""
    return word >> 16 & 0x7FFF, word & 0xFFFF


def active_bit(agent: Any) -> Any:
    """1 for an active agent, and 0 for an inactive one."""
    return agent >> _ACTIVE_BIT


@cache
def iteration_program(symmetry: str, recruitment: str, sampling: str) -> Program:
    """Diffuse from the last test, then test. It takes `scalars_for` and `tables_for`."""
    return _Agent(symmetry, recruitment, is_informed=sampling == "informed").trace()


def scalars_for(scorer: Scorer, agents: int, seed: int, first_iteration: int) -> Array:
    """The program's scalars, for `agents` on each of a scorer's grids."""
    height, width = scorer.shape
    values = [seed & ONES, seed >> 32, first_iteration & ONES, height, width, agents]
    return scorer.backend.scalars(values)


def tables_for(scorer: Scorer, agents: int, sampling: str) -> list[Array]:
    """The program's tables in order, for `agents` on each of a scorer's grids."""
    tables = [np.repeat(np.arange(len(scorer.grids)), agents)]
    if sampling == "informed":
        tables += _foreground_tables(scorer, agents)
    on_device = [scorer.backend.asarray(table.astype(np.uint32)) for table in tables]
    return [scorer.grids.ravel(), *on_device]


def _foreground_tables(scorer: Scorer, agents: int) -> list[np.ndarray]:
    grids = scorer.backend.to_numpy(scorer.grids)
    backgrounds = scorer.tally.argmax(axis=1).astype(np.uint8)
    foreground = grids != backgrounds[:, None, None]
    is_uniform = scorer.chance == 1
    foreground[is_uniform, 0, 0] = True  # the agents of such a grid need a cell too

    members, rows, columns = np.nonzero(foreground)
    grid_and_state = members * 256 + grids[foreground]
    order = np.argsort(grid_and_state, kind="stable")
    in_grid = np.bincount(members)
    alike = np.bincount(grid_and_state)
    return [
        np.repeat(np.cumsum(in_grid) - in_grid, agents),
        np.repeat(in_grid, agents),
        pack_position(rows, columns)[order],
        np.repeat(np.cumsum(alike) - alike, alike),
        np.repeat(alike, alike),
    ]


class _Agent:
    """Traces what one agent does. Wires are unsigned, so whole grids are added to stay above 0."""

    def __init__(self, symmetry: str, recruitment: str, *, is_informed: bool) -> None:
        self.symmetry = symmetry
        self.recruitment = recruitment
        self.is_informed = is_informed
        self.tracer = Tracer(1)
        scalars = [self.tracer.scalar(index) for index in range(6)]
        self.seed = scalars[0], scalars[1]
        self.first_iteration, self.height, self.width, self.agents = scalars[2:]
        self.member = self.tracer.read(_MEMBER)

    def trace(self) -> Program:
        tracer = self.tracer
        first_agent = self.member * self.agents
        number = tracer.coordinate(0) - first_agent
        iteration = self.first_iteration + tracer.step()
        key = threefry(self.seed, (iteration, tracer.constant(AGENTS)))
        poll_draw, test_draw = threefry(key, (number, self.member * 2))
        centre_draws = threefry(key, (number, self.member * 2 + 1))

        me = tracer.read(INPUTS)
        polled = tracer.gather(INPUTS, first_agent + scaled(poll_draw, self.agents))
        draw_centre = self.informed_centre if self.is_informed else self.uniform_centre
        centre = self.diffuse(me, polled, fresh=draw_centre(*centre_draws))

        # The fraction that is left over from choosing whom to poll gives two more random bits.
        mirror_draw = (poll_draw * self.agents) >> 30
        is_active = self.passes_test(centre, test_draw, mirror_draw)
        return tracer.finish([centre | (is_active << _ACTIVE_BIT)])

    def diffuse(self, me: Wire, polled: Wire, fresh: Wire) -> Wire:
        """The centre to test next: the agent's own, that of the one it polled, or a fresh one."""
        select = self.tracer.select
        if self.recruitment == "context_free":
            if_active = select(active_bit(polled), fresh, me)
        elif self.recruitment == "context_sensitive":
            if_active = select(me == polled, fresh, me)
        else:
            if_active = me
        if_inactive = select(active_bit(polled), polled, fresh)
        return select(active_bit(me), if_active, if_inactive) & _CENTRE_BITS

    def uniform_centre(self, row_draw: Wire, column_draw: Wire) -> Wire:
        """Any whole cell. The shifts are one more than `pack_position`'s, which doubles it."""
        return (below(row_draw, self.height) << 17) | (below(column_draw, self.width) << 1)

    def informed_centre(self, first_draw: Wire, second_draw: Wire) -> Wire:
        """A centre whose map takes a foreground cell to another of its state, or near to it."""
        gather = self.tracer.gather
        first = self.foreground_cell(first_draw)
        second = gather(_ALIKE_START, first) + scaled(second_draw, gather(_ALIKE_COUNT, first))
        row, column = unpack_position(gather(_POSITION, first))
        other_row, other_column = unpack_position(gather(_POSITION, second))

        rows = row + other_row
        columns = column + other_column
        if self.symmetry == "quarter_turn":
            period = self.height * 2
            rows, columns = (
                self.modulo(rows + other_column + period - column, period),
                self.modulo(columns + row + period - other_row, period),
            )
        elif swaps_axes(self.symmetry):  # the two must be both odd or both even
            columns += (rows ^ columns) & 1
        return self.representative(rows, columns)

    def representative(self, rows: Wire, columns: Wire) -> Wire:
        """As `maps.representative`, so that agents with the same map hold the same word."""
        period = self.height * 2  # a grid is square if its axes are swapped
        if self.symmetry == "diagonal":
            return self.modulo(rows + (period - columns), period) << 16
        if self.symmetry == "antidiagonal":
            return self.modulo(rows + columns, period) << 16
        if swaps_axes(self.symmetry):  # half a grid down and across, the map is the same
            columns = self.tracer.select(rows < self.height, columns, columns + self.height)
            return pack_position(self.modulo(rows, self.height), self.modulo(columns, period))
        if self.symmetry == "horizontal":
            return self.modulo(rows, self.height) << 16
        if self.symmetry == "vertical":
            return self.modulo(columns, self.width)
        return pack_position(self.modulo(rows, self.height), self.modulo(columns, self.width))

    def passes_test(self, centre: Wire, cell_draw: Wire, mirror_draw: Wire) -> Wire:
        """Whether a random cell equals its image, in a random mirror if there are four."""
        tracer = self.tracer
        if self.is_informed:
            position = tracer.gather(_POSITION, self.foreground_cell(cell_draw))
            row, column = unpack_position(position)
        else:
            row = below(cell_draw, self.height)
            column = below(cell_draw * self.height, self.width)

        images = [self.image_index(map_, centre, row, column) for map_ in maps_of(self.symmetry)]
        while len(images) > 1:  # each bit of the draw halves the choice
            pairs = zip(images[::2], images[1::2], strict=True)
            images = [tracer.select(mirror_draw & 1, one, other) for one, other in pairs]
            mirror_draw >>= 1

        grid_start = self.member * self.height * self.width
        cell = tracer.gather(_CELLS, grid_start + (row * self.width + column))
        image = tracer.gather(_CELLS, grid_start + images[0])
        return tracer.emit(Op.EQ, cell, image)

    def image_index(self, map_: Map, centre: Wire, row: Wire, column: Wire) -> Wire:
        """The flat index, within its grid, of a cell's image."""
        centre_row, centre_column = unpack_position(centre)
        down, across = map_.linear(row * 2 - centre_row, column * 2 - centre_column)
        image_row = (centre_row + down + self.height * 4) >> 1
        image_column = (centre_column + across + self.width * 4) >> 1
        image_row = self.modulo(image_row, self.height, most_lengths=5)
        image_column = self.modulo(image_column, self.width, most_lengths=5)
        return image_row * self.width + image_column

    def foreground_cell(self, draw: Wire) -> Wire:
        """The index in the list of foreground cells of a random one in the agent's grid."""
        read = self.tracer.read
        return read(_FOREGROUND_START) + scaled(draw, read(_FOREGROUND_COUNT))

    def modulo(self, value: Wire, length: Wire, most_lengths: int = 3) -> Wire:
        """`value % length` without a division, for a value below `most_lengths * length`."""
        for bit in reversed(range((most_lengths - 1).bit_length())):
            # A difference below 0 wraps to a huge one, and so is not the minimum.
            value = self.tracer.minimum(value, value - (length << bit))
        return value
