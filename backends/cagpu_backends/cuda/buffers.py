"""Where a stencil's elements lie on a GPU, and what launching its kernels needs of the backend."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from cagpu_backends.padding import Padding
from cagpu_backends.protocol import Array


class Gpu(Protocol):
    """The part of `CupyBackend` that stencils use. With it, they import without CuPy."""

    xp: Any

    @property
    def multiprocessors(self) -> int: ...
    @property
    def threads_a_multiprocessor(self) -> int: ...
    @property
    def shared_bytes(self) -> int: ...
    def launch(self, source: str, name: str, threads: int, *arguments: Any) -> None: ...
    def launch_blocks(
        self, source: str, name: str, blocks: int, threads: int, shared_bytes: int, *arguments: Any
    ) -> None: ...
    def capture(self, launches: Callable[[], None]) -> Callable[[], None]: ...
    def registers(self, source: str, name: str) -> int: ...
    def to_numpy(self, x: Array) -> np.ndarray: ...


class Buffers:
    """Two padded buffers, which take turns to hold the elements.

    Attributes
    ----------
    grids
        Each buffer from its first real element on, as kernels are given it.
    state : (int, int)
        The buffer in use and the steps taken: one attribute, which no interrupt can split.
    ghosts_are_stale : bool
        Whether the elements in use came from anywhere but a strip kernel.
    """

    def __init__(self, xp: Any, padding: Padding) -> None:
        self.padding = padding
        both = xp.zeros((2, padding.size), padding.layout.dtype)
        self._interior = padding.interior(xp, both)
        self.grids = [both[turn, padding.origin :] for turn in (0, 1)]
        self.state = 0, 0
        self.ghosts_are_stale = True
        self._current_stream = xp.cuda.get_current_stream
        self._stream = self._current_stream()

    def follow_stream(self) -> None:
        """Make it safe to use the buffers on the current stream, if another has used them last."""
        stream = self._current_stream()
        if stream.ptr != self._stream.ptr:
            self._stream.synchronize()
            self._stream = stream

    @property
    def turn(self) -> int:
        """The buffer in use."""
        return self.state[0]

    @property
    def elements(self) -> Array:
        """A view of its real elements, as `(planes, groups, *space)`."""
        return self._interior[:, self.turn]

    def note(self, steps: int) -> None:
        """Note that a launch takes some steps, from the buffer in use into the other."""
        turn, taken = self.state
        self.state = 1 - turn, taken + steps
