"""A run in a file: its cells as bit planes, in pieces, whatever form and backend they were in."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from cagpu.archives import read_archive, write_archive
from cagpu.evolution.box import Contents
from cagpu.evolution.ensemble import Start
from cagpu.evolution.setting import Setting
from cagpu.evolution.windows import Source, pieces, shape_of
from cagpu.files import PathLike
from cagpu.outputs import UnwritableError
from cagpu.rules.storing import describe, restore
from cagpu_backends.dispatch import backend_of
from cagpu_backends.layout import WORD, ceil_div
from cagpu_backends.protocol import Array, Backend, Window

VERSION = 2
_CHUNK = 1 << 25


def save(
    path: PathLike, backend: Backend, contents: Contents, notes: Any, run: str, *, own_only: bool
) -> None:
    """Write whole or not at all.

    `notes` are JSON values of the caller's, and `run` is the name that all checkpoints of one run
    share. With `own_only`, nothing but an earlier checkpoint of that run is replaced.
    """
    setting, start = contents.setting, contents.start
    tables: dict[str, np.ndarray] = {}
    windows = list(pieces((setting.members, *contents.space), _CHUNK))
    description = {
        "rules": describe(setting.rules, tables),
        "listed": setting.listed,
        "batch": setting.batch,
        "streams": setting.streams,
        "boundary": setting.boundary,
        "space": contents.space,
        "seed": start.seed,
        "generation": start.generation,
        "origin": start.origin,
        "memory_limit": contents.memory_limit,
        "frozen": bool(contents.frozen),
        "pieces": [[(part.start, part.stop) for part in window] for window in windows],
        "notes": notes,
        "run": run,
    }

    def arrays() -> Iterator[tuple[str, np.ndarray]]:
        yield from tables.items()
        planes = max((rule.states - 1).bit_length() for rule in setting.rules)
        for name, source, count in (
            ("cells", contents.cells, planes),
            ("frozen", contents.frozen, 1),
        ):
            for number, window in enumerate(windows):
                if source:
                    yield (
                        f"{name}{number}",
                        backend.to_numpy(backend.pack(source(window), len(window) - 1, count)),
                    )

    def require_replaceable(old: Path) -> None:
        if own_only:
            require_own(old, run, start.generation)

    write_archive(path, "simulation", VERSION, description, arrays(), require_replaceable)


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
) -> Iterator[tuple[Backend, Contents, Any, str]]:
    """Give the backend for the space and the number of grids, the contents, notes and run.

    The cells are read from the file as they are asked for.
    """
    with read_archive(path, "simulation", VERSION) as (found, arrays):
        batch, boundary, space, origin = (
            tuple(found[key]) for key in ("batch", "boundary", "space", "origin")
        )
        setting = Setting(
            restore(found["rules"], arrays), found["listed"], batch, found["streams"], boundary
        )
        windows = [tuple(slice(*ends) for ends in window) for window in found["pieces"]]
        backend = backend_for(space, setting.members)
        # A mask is needed again whenever the cells are repacked, so it stays in memory, packed.
        masks = {f"frozen{n}": arrays[f"frozen{n}"] for n in range(len(windows) * found["frozen"])}
        cells = _source(backend, arrays, "cells", windows)
        frozen = _source(backend, masks, "frozen", windows)
        start = Start(found["seed"], found["generation"], origin)
        yield (
            backend,
            Contents(
                setting, space, start, cells, frozen if masks else None, found["memory_limit"]
            ),
            found["notes"],
            _run_of(found),
        )


def _source(
    backend: Backend, arrays: Mapping[str, np.ndarray], name: str, windows: list[Window]
) -> Source:
    @lru_cache(maxsize=1)
    def unpacked(number: int) -> np.ndarray:
        words, shape = arrays[f"{name}{number}"], shape_of(windows[number])
        if (
            words.dtype != np.uint32
            or words.shape[1:] != (*shape[:-1], ceil_div(shape[-1], WORD))
            or not 1 <= len(words) <= 8
        ):
            raise ValueError("its cells do not have the shape that its header says")
        return backend_of().unpack(words, len(shape) - 1, np.empty(shape, np.uint8))

    def read(wanted: Window) -> Array:
        cells = np.zeros(shape_of(wanted), np.uint8)
        for number, stored in enumerate(windows):
            both = [
                (max(a.start, b.start), min(a.stop, b.stop))
                for a, b in zip(wanted, stored, strict=True)
            ]
            if all(start < stop for start, stop in both):
                new, old = (
                    tuple(
                        slice(a - part.start, b - part.start)
                        for (a, b), part in zip(both, each, strict=True)
                    )
                    for each in (wanted, stored)
                )
                cells[new] = unpacked(number)[old]
        return backend.asarray(cells)

    return read
