"""A sweep's folder: a manifest, and a Parquet part for each block of rows.

Blocks are fixed, and a part has its block's name. Two processes may so compute one block twice,
but they replace the same file with the same rows.
"""

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cagpu.outputs import UnwritableError, writing
from cagpu.sweeps.identity import UNVERSIONED, digest
from cagpu.sweeps.plan import MEASURE_NAMES, Plan

VERSION = 2
_OUTLINE = "_outline.txt"
# A draft this old belongs to a process that was killed.
_STALE_SECONDS = 3600


class Store:
    """Opens a folder for a plan, or refuses it.

    Attributes
    ----------
    name : str
        The digest of the sweep that began the folder, with which its parts are marked.
    sizes : list of int
        For each shape, the rows of a block.
    """

    def __init__(self, folder: Path, plan: Plan, sizes: list[int]) -> None:
        self.folder, self.plan = folder, plan
        self.name, self.sizes = digest(plan.description)[:16], sizes
        if folder.exists() and not folder.is_dir():
            raise UnwritableError(folder, "it is a file, and a sweep needs a folder")
        folder.mkdir(parents=True, exist_ok=True)
        self._open((self._manifests() or [self._claim()])[0])
        for draft in folder.glob(".*.part"):
            with suppress(OSError):
                if time.time() - draft.stat().st_mtime > _STALE_SECONDS:
                    draft.unlink()

    def _claim(self) -> Path:
        """Write the manifest of a new folder."""
        # Readers of Parquet folders pass over names that begin with _ or a dot.
        path = self.folder / f"_manifest-{self.name}-{'-'.join(map(str, self.sizes))}.json"
        if any(self.folder.glob("*.parquet")) and not self._manifests():
            raise ValueError(
                f"{self.folder} holds Parquet files of something else. Choose another folder."
            )
        self._write_manifest(path)
        if self._manifests() != [path]:  # another sweep began here just now
            path.unlink()
            raise ValueError(
                f"{self.folder} was just taken by a different sweep. Choose another folder."
            )
        return path

    def _open(self, manifest: Path) -> None:
        """Take over a manifest's name and block sizes, if it describes this sweep."""
        try:
            found = json.loads(manifest.read_bytes())
            version, stored = int(found["version"]), dict(found["sweep"])
            sizes, measures = list(map(int, found["block_rows"])), dict(stored["measures"])
        except (ValueError, LookupError, TypeError):
            if self.name not in manifest.name:  # it may be this sweep, begun with the other draws
                self.plan.draws_by_cell = True
                self.name = digest(self.plan.description)[:16]
            if self.name not in manifest.name:
                raise ValueError(
                    f"{self.folder} holds a different sweep, whose manifest is damaged."
                ) from None
            self.sizes = list(map(int, manifest.stem.split("-")[2:]))
            self._write_manifest(manifest)
            return
        if version > VERSION:
            raise ValueError(
                f"{self.folder} has format version {version}; upgrade cagpu to continue it."
            )
        self.name, self.sizes = digest(stored)[:16], sizes
        if version == 1:  # it knew a function by a digest of its code
            measures = {n: m if m in MEASURE_NAMES else UNVERSIONED for n, m in measures.items()}
        stored["measures"] = list(map(list, measures.items()))
        self.plan.draws_by_cell = "draws" not in stored
        own = self.plan.description
        if differences := [key for key in own | stored if stored.get(key) != own.get(key)]:
            changed = [repr(name) for name, each in own["measures"] if measures.get(name) != each]
            raise ValueError(
                f"{self.folder} holds a different sweep, with other {', '.join(differences)}"
                + (f" (not this {', '.join(changed)})" if changed else "")
                + ". Choose another folder."
            )

    def read(self, block: int) -> tuple[np.ndarray, np.ndarray] | None:
        """The rows of a block that are done, and their values; None if it has no sound part."""
        try:
            with pq.ParquetFile(self._path(block), page_checksum_verification=True) as file:
                table = file.read(use_threads=False)
            rows = table["row"].to_numpy()[:: len(self.plan.generations)]
            values = np.stack(
                [table[name].to_numpy() for name in self.plan.measures], axis=-1
            ).reshape(len(rows), len(self.plan.generations), -1)
            expected = self._table(block, rows, values)
            keys = [name for name in expected.column_names if name not in self.plan.measures]
            marks = table.schema.metadata or {}
            # Format 1 has fewer settings.
            settings = json.loads(marks.get(b"PANDAS_ATTRS", "{}"))
            if (
                marks[b"cagpu"] == expected.schema.metadata[b"cagpu"]
                and self.plan.settings | settings == self.plan.settings
                and table.select(keys).equals(expected.select(keys))
            ):
                return rows, values
        except (OSError, ValueError, LookupError, TypeError, pa.ArrowException):
            pass
        return None

    def write(self, block: int, rows: np.ndarray, values: np.ndarray) -> None:
        with writing(self._path(block)) as file:
            pq.write_table(self._table(block, rows, values), file, write_page_checksum=True)

    @property
    def outline(self) -> str | None:
        """That of the user's functions which last gave all the stored values, if there are any."""
        path = self.folder / _OUTLINE
        return path.read_text(errors="replace") if path.exists() else None

    @outline.setter
    def outline(self, outline: str | None) -> None:
        if outline:
            # It only saves time, so a folder that cannot be written can still be read.
            with suppress(OSError), writing(self.folder / _OUTLINE) as file:
                file.write(outline.encode())

    def release(self) -> None:
        """Leave a folder without results free for another sweep."""
        if not any(self.folder.glob("*.parquet")):
            for path in (*self._manifests(), self.folder / _OUTLINE):
                path.unlink(missing_ok=True)

    def _table(self, block: int, rows: np.ndarray, values: np.ndarray) -> Any:
        measures = dict(
            zip(self.plan.measures, values.reshape(-1, values.shape[-1]).T, strict=True)
        )
        checksum = hashlib.sha256(values.astype("<f8").tobytes()).hexdigest()
        columns = {**self.plan.keys(rows), **measures, "row": np.repeat(rows, values.shape[1])}
        metadata = {
            "cagpu": f"{self.name} {block} {checksum}",
            "PANDAS_ATTRS": json.dumps(self.plan.settings),
        }
        return pa.table(columns, metadata=metadata)

    def _path(self, block: int) -> Path:
        return self.folder / f"part-{block:06}.parquet"

    def _manifests(self) -> list[Path]:
        return sorted(self.folder.glob("_manifest*.json"))

    def _write_manifest(self, path: Path) -> None:
        contents = {
            "format": "cagpu sweep",
            "version": VERSION,
            "sweep": self.plan.description,
            "block_rows": self.sizes,
        }
        with writing(path) as file:
            file.write(json.dumps(contents, indent=1).encode())
