"""Save a run to its checkpoint now and then, while it advances."""

import math
import time
import warnings
from collections.abc import Callable
from pathlib import Path

from cagpu.outputs import InUseError


class Autosave:
    """Calls `save` for the checkpoint at `path` every `interval` seconds."""

    def __init__(self, path: Path, interval: float, save: Callable[[], None]) -> None:
        self._save, self._interval = save, interval
        self._draft: Path | None = None
        # A new file is claimed at the first chance, so that a second run is refused it early.
        self._due = time.monotonic() + interval if path.exists() else -math.inf

    def if_due(self) -> None:
        """Save if it is time to. A file that another program holds does not end the run."""
        if time.monotonic() < self._due:
            return
        try:
            self.now()
        except InUseError as error:
            warnings.warn(f"{error} The run goes on.", RuntimeWarning, stacklevel=3)
        self._due = time.monotonic() + self._interval

    def now(self) -> None:
        """Save, and remove any draft that this makes obsolete."""
        try:
            self._save()
        except InUseError as error:
            self._keep(error.draft)
            raise
        self._keep(None)

    def _keep(self, draft: Path | None) -> None:
        if self._draft:
            self._draft.unlink(missing_ok=True)
        self._draft = draft
