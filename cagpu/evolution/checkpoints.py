"""A run in a file: its cells as bit planes, in pieces, whatever form and backend they were in."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from cagpu.archives import read_archive, write_archive
from cagpu.arrays import to_numpy
from cagpu.evolution.cells import Cells
from cagpu.evolution.spec import FROZEN, RunSpec, State
from cagpu.files import PathLike
from cagpu.outputs import UnwritableError
from cagpu.rules.storing import describe, restore
from cagpu.windows import overlap, pieces, seen_from, shape_of
from cagpu_backends.dispatch import backend_of
from cagpu_backends.layout import WORD, ceil_div
from cagpu_backends.protocol import Array, Backend, Window

VERSION = 2
_CHUNK = 1 << 25


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """All that a file holds."""

    spec: RunSpec
    state: State
    notes: Any
    """JSON values of the user's."""
    run: str
    """The name that all checkpoints of one run share."""


def save(path: PathLike, checkpoint: Checkpoint, *, own_only: bool) -> None:
    """Write whole or not at all. With `own_only`, replace only an earlier state of the same run."""
    spec, state = checkpoint.spec, checkpoint.state
    tables: dict[str, np.ndarray] = {}
    windows = list(pieces(state.cells.shape, _CHUNK))
    description = {
        "rules": describe(spec.rules, tables),
        "listed": spec.listed,
        "batch": spec.batch,
        "streams": spec.stream_count,
        "boundary": spec.boundary,
        "space": state.cells.space,
        "seed": spec.seed,
        "generation": state.generation,
        "origin": state.origin,
        "memory_limit": spec.memory_limit,
        "inputs": describe(tuple(_on_host(spec.inputs).items()), tables),
        "draws": "by cell" if spec.draws_by_cell else "by planes",
        "frozen": FROZEN in state.layers,
        "pieces": [[(part.start, part.stop) for part in window] for window in windows],
        "notes": checkpoint.notes,
        "run": checkpoint.run,
    }

    def packed(name: str, cells: Cells, planes: int) -> Iterator[tuple[str, np.ndarray]]:
        for number, window in enumerate(windows):
            words = spec.backend.pack(cells.read(window), spec.ndim, planes)
            yield f"{name}{number}", spec.backend.to_numpy(words)

    def require_replaceable(old: Path) -> None:
        if own_only:
            require_own(old, checkpoint.run, state.generation)

    planes = max((rule.states - 1).bit_length() for rule in spec.rules)
    arrays = chain(
        tables.items(),
        packed("cells", state.cells, planes),
        packed("frozen", state.layers[FROZEN], 1) if FROZEN in state.layers else (),
    )
    write_archive(path, "simulation", VERSION, description, arrays, require_replaceable)


def _on_host(inputs: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: to_numpy(each) if hasattr(each, "shape") else each for name, each in inputs.items()
    }


def require_own(path: Path, run: str, generation: int) -> None:
    """Refuse to replace a file, unless it holds this run at this generation or an earlier one."""
    remedy = "Resume it, remove it, or name another file"
    try:
        with read_archive(path, "simulation", VERSION) as (found, _):
            stored_run, stored_generation = _run_of(found), found["generation"]
    except ValueError:
        raise UnwritableError(path, "it exists and is no checkpoint. Name another file") from None
    if stored_run != run:
        raise UnwritableError(path, f"it holds another run. {remedy}")
    if stored_generation > generation:
        raise UnwritableError(
            path, f"it holds this run at the later generation {stored_generation}. {remedy}"
        )


def _run_of(description: dict[str, Any]) -> str:
    """Format 1 has no name for a run, so its whole description serves as one."""
    return description.get("run") or hashlib.sha256(json.dumps(description).encode()).hexdigest()


@contextmanager
def opened(
    path: PathLike, backend_for: Callable[[tuple[int, ...], int], Backend]
) -> Iterator[Checkpoint]:
    """Give a checkpoint whose cells are read from the file as they are asked for.

    `backend_for` is told the shape of a grid and the number of grids.
    """
    with read_archive(path, "simulation", VERSION) as (found, arrays):
        shape = (math.prod(found["batch"]), *found["space"])
        spec = RunSpec(
            backend=backend_for(shape[1:], shape[0]),
            rules=restore(found["rules"], arrays),
            listed=found["listed"],
            batch=tuple(found["batch"]),
            boundary=tuple(found["boundary"]),
            seed=found["seed"],
            stream_count=found["streams"],
            memory_limit=found["memory_limit"],
            # Format 1 has neither.
            inputs=dict(restore(found.get("inputs", []), arrays)),
            draws_by_cell=found.get("draws") != "by planes",
        )
        windows = [tuple(slice(*ends) for ends in window) for window in found["pieces"]]
        layers = {}
        if found["frozen"]:  # needed again whenever the cells are repacked, so it stays in memory
            masks = [arrays[f"frozen{number}"] for number in range(len(windows))]
            layers[FROZEN] = _StoredCells(spec.backend, shape, windows, masks.__getitem__)
        state = State(
            cells=_StoredCells(spec.backend, shape, windows, lambda n: arrays[f"cells{n}"]),
            layers=layers,
            generation=found["generation"],
            origin=tuple(found["origin"]),
        )
        yield Checkpoint(spec=spec, state=state, notes=found["notes"], run=_run_of(found))


class _StoredCells(Cells):
    """Cells in pieces of bit planes. `words_of(n)` gives the piece that fills `windows[n]`."""

    def __init__(
        self,
        backend: Backend,
        shape: tuple[int, ...],
        windows: list[Window],
        words_of: Callable[[int], np.ndarray],
    ) -> None:
        super().__init__(backend, shape)
        self._windows, self._words_of = windows, words_of
        self._unpacked = lru_cache(maxsize=1)(self._unpack)

    def read(self, window: Window) -> Array:
        cells = np.zeros(shape_of(window), self.dtype)
        for number, stored in enumerate(self._windows):
            if shared := overlap(window, stored):
                cells[seen_from(shared, window)] = self._unpacked(number)[seen_from(shared, stored)]
        return self.backend.asarray(cells)

    def _unpack(self, number: int) -> np.ndarray:
        words, shape = self._words_of(number), shape_of(self._windows[number])
        expected = (*shape[:-1], ceil_div(shape[-1], WORD))
        if words.dtype != np.uint32 or words.shape[1:] != expected or not 1 <= len(words) <= 8:
            raise ValueError("its cells do not have the shape that its header says")
        return backend_of().unpack(words, len(shape) - 1, np.empty(shape, self.dtype))
