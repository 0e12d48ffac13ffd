"""Cut a long run into short stretches, so that Ctrl-C and a progress bar get their turn."""

import sys
import time
from collections.abc import Callable
from typing import Any, Self

from cagpu.evolution.ensemble import Ensemble
from cagpu_backends.protocol import Backend

# Seconds in a stretch. Longer ones allow deeper passes over a huge grid, and answer Ctrl-C later.
STRETCH = 0.5
# A step takes some time however small its grid is.
_LEAST_OPERATIONS = 10_000
BAR_AFTER = 2.0
# Seconds between the lines of a bar that goes to a file or a pipe, where each one stays.
_LOGGED_EVERY = 60


class Pacer:
    """Says how many steps to take next, from how long the last ones took."""

    def __init__(self, backend: Backend, total: int, work: int, progress: bool) -> None:
        self.left, self._total, self._progress = total, total, progress
        self._limit = max(1, int(STRETCH / 8 * backend.pace) // max(work, _LEAST_OPERATIONS))
        self._timed: set[int] = set()
        self._is_lockstep = backend.is_lockstep
        if self._limit < total and backend.is_traced():
            self._limit = total
        self._began = self._last = time.perf_counter()
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    @property
    def allowed(self) -> int:
        """The most steps to take now."""
        return min(self._limit, self.left)

    def took(self, steps: int, wait: Callable[[], None]) -> None:
        """Note that steps were begun. Unless they are the last, `wait` for them and time them."""
        self.left -= steps
        if not self.left:
            return
        wait()
        now, limit = time.perf_counter(), self._limit
        fitting = min(int(steps * STRETCH / max(now - self._last, 1e-6)), 16 * self._limit, 1 << 30)
        # JAX compiles for each length of history: so a power of two, and no blame the first time.
        fitting = max(fitting, 1 if steps in self._timed else steps)
        self._limit, self._last = 1 << fitting.bit_length() - 1, now
        self._timed.add(steps)
        if self._is_lockstep:  # clocks differ between hosts
            self._limit = max(limit, 64)
        if self._bar is not None:
            self._bar.update(steps)
        elif self._progress and now - self._began > BAR_AFTER:
            # Drawn afterwards: Ctrl-C while tqdm draws in its constructor breaks its finaliser.
            self._bar = progress_bar(total=self._total, initial=self._total - self.left)
            self._bar.delay = 0
            self._bar.refresh()


def advance_paced(ensemble: Ensemble, steps: int, pacer: Pacer) -> None:
    """Advance a stretch at a time."""
    while steps:
        ensemble.advance(stretch := min(steps, pacer.allowed))
        pacer.took(stretch, ensemble.wait)
        steps -= stretch


def progress_bar(items: Any = None, **options: Any) -> Any:
    """A bar on standard error that appears once the work has gone on for a while."""
    from tqdm import tqdm

    defaults: dict[str, Any] = {"unit": "step", "leave": False, "delay": BAR_AFTER}
    is_watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
    if not is_watched:
        defaults |= {"mininterval": _LOGGED_EVERY, "maxinterval": _LOGGED_EVERY}
    return tqdm(items, **defaults | options)
