"""What a backend provides: arrays, and three *drivers*, each a way to run a `Program`.

- The stencil driver advances grids, each element from its neighbours.
- The map driver replaces a flat array of values, round after round.
- The histogram driver counts a program's outputs.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np

from cagpu_backends.layout import Layout, Packing
from cagpu_backends.padding import Padding
from cagpu_backends.program import Program
from cagpu_backends.tallies import Watch, Watcher

Array = Any
"""A NumPy, CuPy or JAX array."""
Window = tuple[slice, ...]
"""A slice of each of an array's first axes."""
_NO_CONTEXT = nullcontext()


class Stencil(ABC):
    """The stencil driver: elements on a device, with the program that advances them.

    Whatever interrupts `advance`, the elements are those after `steps` steps.
    """

    @property
    @abstractmethod
    def steps(self) -> int:
        """The steps taken so far."""

    @abstractmethod
    def read(self, window: Window) -> Array:
        """Part of the `(planes, groups, *space)` elements, valid until the stencil changes."""

    @abstractmethod
    def write(self, window: Window, elements: Array) -> None:
        """Replace part of the elements."""

    @abstractmethod
    def advance(self, steps: int, scalars: Array, every: int = 0, inputs: Array = None) -> Array:
        """Run the program `steps` times, with `scalars` from `Backend.scalars`.

        With `every`, which divides `steps`, return the elements after each so many steps, as
        `(planes, frames, groups, *space)`. `inputs` are the words of the table `INPUTS`; a program
        that gathers from them must have `every` at 1.
        """

    @abstractmethod
    def watch(self, watch: Watch) -> Watcher:
        """A function that advances, and takes tallies on the way. Call it first with no frames."""

    def shortcut(self, steps: int) -> Callable[[Array, Array], Array] | None:
        """A function from cells and scalars to the cells some steps later, if one saves time.

        It packs, advances and unpacks with little Python between, for jobs so small that the
        Python is most of their time. After it, the stencil serves for nothing else.
        """
        return None

    def wait(self) -> None:  # noqa: B027
        """Return when the device has done what it was asked."""


class Backend(ABC):
    """An array library on one device."""

    name: str
    """What a user calls it, as in `backend="numpy"`."""
    xp: Any
    """The array namespace."""
    chunk_cells = 1 << 28
    """Cells to convert at a time. More means fewer calls and larger temporaries."""
    pace = 4e9
    """Operations on elements a second, as a low guess until a run has been timed."""
    least_work = 10_000
    """The operations that a step takes as long as, however small its grid is."""
    set_up_seconds = 0.0
    """How long a run on a new shape takes to begin, roughly, if it is compiled for each shape."""
    splits_rows = False
    """Whether the rows of a grid lie on several devices, so that a piece must have them all."""
    is_lockstep = False
    """Whether several processes must make exactly the same calls."""
    is_host = False
    """Whether it computes in the calling thread, so that a call on a tiny array costs little."""
    lanes = 8
    """The elements that a kernel computes at once, to which it rounds up each row."""
    groups_at_once = 1
    """The groups of small grids that it takes to keep the device busy."""
    most_cells_across_batch = 1 << 17
    """Larger grids fill their words by themselves, and would leave the cache 32 at a time."""

    @abstractmethod
    def devices(self) -> list[str]:
        """Describe the devices. Raises, with the reason, if none can be used."""

    @abstractmethod
    def free_memory(self) -> int:
        """The bytes that can still be allocated."""

    def peers(self) -> list["Backend"]:
        """This library on each device of this machine."""
        return [self]

    def for_grid(self, grid: Array, ndim: int) -> "Backend":
        """The backend that advances a grid with `ndim` space axes where it lies."""
        return self

    def sharded(self, sharding: Any, space: tuple[int, ...]) -> "Backend":
        """The backend for grids of shape `space` whose rows a JAX `sharding` splits."""
        raise ValueError(f"Sharding needs the jax backend, not {self.name}.")

    def is_out_of_memory(self, error: Exception) -> bool:
        """Whether less work at a time might succeed."""
        return isinstance(error, MemoryError)

    def active(self) -> AbstractContextManager[Any]:
        """A context in which new arrays go to this backend's device."""
        return _NO_CONTEXT

    def asarray(self, x: Any) -> Array:
        """Move a NumPy array, or one of this library, to the device."""
        return self.xp.asarray(x)

    def to_numpy(self, x: Array) -> np.ndarray:
        """Bring an array to the host."""
        return np.asarray(x)

    def indexable(self, x: Array) -> Array:
        """The same array, in a form that allows any slice or `take`."""
        return x

    def is_traced(self, x: Array = None) -> bool:
        """Whether `x` has no value yet; without `x`, whether a compiler is recording our calls."""
        return False

    def failing_if(self, condition: Array, message: str, result: Array) -> Array:
        """Return `result`, but raise an error with `message` if a condition, once known, holds."""
        if condition:
            raise ValueError(message)
        return result

    def concrete(self) -> AbstractContextManager[Any]:
        """A context in which arrays that have values are computed at once, on their device."""
        return self.active()

    def precise(self) -> AbstractContextManager[Any]:
        """A context in which 64-bit numbers keep all their bits."""
        return _NO_CONTEXT

    @contextmanager
    def fft(self) -> Iterator[Any]:
        """A context with the namespace of transforms, which keep the precision of their input."""
        with self.precise():
            yield self.xp.fft

    def scalars(self, values: Sequence[Any]) -> Array:
        """Prepare 32-bit numbers for a program's SCALAR instructions."""
        return np.array(values, np.uint32)

    def empty(self, shape: Sequence[int]) -> Array:
        """Bytes for `assign` and `unpack` to fill. Until then they may be no more than a shape."""
        return self.xp.empty(shape, np.uint8)

    def assign(self, array: Array, window: Window, values: Array) -> Array:
        """Return `array` with `values` in `window`. The argument may not be used again."""
        array[window] = values
        return array

    def can_hold(self, program: Program, packing: Packing) -> bool:
        """Whether a circuit suits the device. If not, the rule runs on bytes."""
        return True

    def padding(self, program: Program, layout: Layout) -> Padding:
        """The geometry of each of the two buffers that a stencil allocates, or one as large."""
        return Padding(layout, program.reach, self.lanes)

    @abstractmethod
    def stencil(self, program: Program, layout: Layout, tables: Sequence[np.ndarray]) -> Stencil:
        """Make a stencil of zeros. `tables` are the program's, from number 1 on."""

    @abstractmethod
    def map(
        self, program: Program, values: Array, rounds: int, tables: Sequence[Array], scalars: Array
    ) -> Array:
        """The map driver: replace all of some 32-bit values at once, again and again.

        The program has one output, and its table `INPUTS` holds the values of the round before.
        `tables` are the others, from number 1 on: flat, contiguous, unsigned arrays on the device.
        Return the values after each round, as `(rounds, len(values))`.
        """

    @abstractmethod
    def histogram(
        self,
        program: Program,
        count: int,
        tables: Sequence[Array],
        scalars: Array,
        bins: int,
        where: Array,
    ) -> Array:
        """The histogram driver: how often a program gives each value below `bins`, in 32 bits.

        The program runs at the coordinates below `count` whose byte in `where` is not 0; at the
        others its value may be anything. `tables` are numbered from 0. Return `(bins,)` counts.
        """

    @abstractmethod
    def map_rows(
        self,
        program: Program,
        shape: tuple[int, int],
        tables: Sequence[Array],
        scalars: Array,
        terms: int = 1,
        base: int = 1,
    ) -> Array:
        """The row driver: a matrix of 32-bit values, whose rows do not depend on each other.

        The program has one output. Its STEP is the row and its coordinate the column, so each row
        can READ from a place of its own. `tables` are as for `map`, but numbered from 0.

        An entry is made of the output at `terms` coordinates, which lie a row's width apart. These
        are its digits in `base`, highest first. So base 1 adds them, and base 2 packs bits.
        """

    @abstractmethod
    def pack(self, cells: Array, axis: int, planes: int) -> Array:
        """Split bytes into bit planes, on a new first axis, with 32 cells of `axis` in a word.

        Bits past the last cell are 0.
        """

    @abstractmethod
    def unpack(self, words: Array, axis: int, cells: Array, start: int = 0) -> Array:
        """Undo `pack` into `cells[start:]`, and return `cells` as `assign` does.

        `start` is 0 if `axis` is.
        """

    @abstractmethod
    def gram(self, bits: Array) -> Array:
        """The lower triangle of `bits.T @ bits`, in int32, for under 2**24 rows of 0 and 1."""

    @abstractmethod
    def count_bits(self, words: Array) -> Array:
        """The number of set bits in each row of a matrix of words."""

    solves_on_device = False
    """Whether `solve_positive` takes this backend's arrays on a device, and not NumPy's."""

    def solve_positive(self, matrix: Array, right: Array, shift: float) -> Array | None:
        """Solve `(matrix + shift * I) @ x = right` in float64, by Cholesky's method.

        Only the lower triangle of `matrix` is read, and all of it may be overwritten. Return None
        if, as rounded, the sum is not positive definite.
        """
        from scipy import linalg

        matrix[np.diag_indices_from(matrix)] += shift
        try:
            # The transpose is in Fortran's order, which saves copying it.
            factor = linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)
        except linalg.LinAlgError:
            return None
        return linalg.cho_solve(factor, right, check_finite=False)
