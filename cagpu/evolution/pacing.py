"""The one loop that advances a universe. It works in short stretches, so that Ctrl-C, a progress
bar and checkpoints get their turn.
"""

import sys
import time
from collections.abc import Callable, Generator
from typing import Any

from cagpu.evolution.universe import Sampler, Universe

# Seconds in a stretch. Longer ones allow deeper passes over a huge grid, and answer Ctrl-C later.
STRETCH = 0.5
BAR_AFTER = 2.0
# Seconds between the lines of a bar that goes to a file or a pipe, where each one stays.
_LOGGED_EVERY = 60


def run(
    universe: Universe,
    steps: int,
    *,
    progress: bool = False,
    sample: Sampler | None = None,
    every: int = 1,
    most_frames: Callable[[int], int] = lambda taken: 0,
) -> Generator[Any, None, None]:
    """Advance, and yield after each stretch, or else what `sample` makes of each few frames.

    The frames are the present one, and one after each `every` steps. Once some are `taken`,
    `sample` is asked for up to `most_frames(taken)` at once. With 0 it is called on each frame when
    the universe stands there.
    """
    pacer, done = _Pacer(universe, steps, progress), 0
    try:
        if sample:
            yield sample(0, every)
        while done < steps:
            allowed = int(min(pacer.allowed, steps - done, universe.make_room()))
            to_next_frame = every - done % every
            whole_frames = min(allowed // every, most_frames(done // every))
            if sample and to_next_frame == every and whole_frames:
                stretch, results = whole_frames * every, [sample(whole_frames, every)]
            elif sample:
                universe.advance(stretch := min(allowed, to_next_frame))
                results = [sample(0, every)] if stretch == to_next_frame else []
            else:
                universe.advance(allowed)
                stretch, results = allowed, [None]
            done += stretch
            if done < steps:
                pacer.took(stretch, done)
            yield from results
    finally:
        pacer.close()


def advance(universe: Universe, steps: int, **options: Any) -> None:
    """Take any number of steps: `run` to its end, with the same options."""
    for _ in run(universe, steps, **options):
        pass


def cautiously(most: int) -> Callable[[int], int]:
    """A `most_frames` for a caller that may stop at any frame, and so wastes a quarter at most."""
    return lambda taken: min(most, max(16, _power_of_two(taken // 4)))


def _power_of_two(number: int) -> int:
    """Round down. JAX compiles for each number of frames, so there should be few."""
    return 1 << max(number, 1).bit_length() - 1


class _Pacer:
    """Says how many steps are `allowed` in the next stretch, from how long the last ones took."""

    def __init__(self, universe: Universe, total: int, progress: bool) -> None:
        self._universe, self._total, self._progress = universe, total, progress
        backend = universe.spec.backend
        self.allowed = _power_of_two(int(STRETCH / 8 * backend.pace) // universe.work)
        if self.allowed < total and backend.is_traced():
            self.allowed = total
        self._timed: set[int] = set()
        self._began = self._last = time.perf_counter()
        self._bar: Any = None

    def took(self, steps: int, done: int) -> None:
        """Wait for a stretch that has begun, and time it. With it, `done` steps are taken."""
        self._universe.wait()
        now = time.perf_counter()
        if self._universe.spec.backend.is_lockstep:  # clocks differ between hosts
            self.allowed = max(self.allowed, 64)
        else:
            fitting = int(steps * STRETCH / max(now - self._last, 1e-6))
            fitting = min(fitting, 16 * self.allowed, 1 << 30)
            # The first stretch of each length may include compiling, so its time is not trusted.
            self.allowed = _power_of_two(fitting if steps in self._timed else max(fitting, steps))
        self._timed.add(steps)
        self._last = now
        if self._bar is not None:
            self._bar.update(steps)
        elif self._progress and now - self._began > BAR_AFTER:
            # Drawn afterwards: Ctrl-C while tqdm draws in its constructor breaks its finaliser.
            self._bar = progress_bar(total=self._total, initial=done, delay=max(BAR_AFTER, 1))
            self._bar.delay = 0
            self._bar.refresh()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def progress_bar(items: Any = None, **options: Any) -> Any:
    """A bar on standard error that appears once the work has gone on for a while."""
    from tqdm import tqdm

    defaults: dict[str, Any] = {"unit": "step", "leave": False, "delay": BAR_AFTER}
    is_watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
    if not is_watched:
        defaults |= {"mininterval": _LOGGED_EVERY, "maxinterval": _LOGGED_EVERY}
    return tqdm(items, **defaults | options)
