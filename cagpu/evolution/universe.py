"""`Universe`: the interface of everything that can advance a `State`. The word is Golly's."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from cagpu.evolution.spec import RunSpec, State
from cagpu_backends.protocol import Array
from cagpu_backends.tallies import Tally

Sampler = Callable[[int, int], Any]
"""`sampler(count, every)` advances `every` steps `count` times, and describes each of those frames.

With a count of 0 it takes no step, and describes the present frame.
"""


class Universe(ABC):
    """Cells in some form, with the means to advance them.

    Each kind is made from a `RunSpec` and a `State`, and gives a `State` back. So a run moves from
    one universe to another by `Other(old.spec, old.state())`. Calls need the backend to be active.
    """

    spec: RunSpec
    work: int
    """The operations of one step, roughly, from which the first stretch of a run is sized."""

    @property
    @abstractmethod
    def generation(self) -> Any:
        """That of the present cells. After an interrupt, the two still agree."""

    def make_room(self) -> float:
        """Get ready for more steps, and return how many can be taken before this is due again."""
        return math.inf

    @abstractmethod
    def advance(self, steps: int) -> None:
        """Take some steps, no more than `make_room` allows. `pacing.run` takes any number."""

    @abstractmethod
    def state(self) -> State:
        """The present state. Its cells are not copied, so they are valid until the next step."""

    @abstractmethod
    def watch(self, *tallies: Tally) -> Sampler:
        """A sampler that gives `[frame, member, Tally]`. Call it first for the present frame."""

    def population(self) -> Array:
        """The live cells of each member: a NumPy array, unless the cells are traced."""
        return self.watch(Tally.LIVE)(0, 1)[0, :, Tally.LIVE]

    def wait(self) -> None:  # noqa: B027
        """Return when the device has done what it was asked."""
