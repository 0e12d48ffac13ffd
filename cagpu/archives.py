"""Versioned files of arrays with a JSON description: a .npz, which has a CRC for each member."""

import io
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from cagpu.files import PathLike, naming
from cagpu.outputs import writing


def write_archive(
    path: PathLike,
    kind: str,
    version: int,
    description: Any,
    arrays: Iterable[tuple[str, np.ndarray]],
    require_replaceable: Callable[[Path], None] = lambda path: None,
) -> None:
    """Write whole or not at all, as `writing` does. The arrays are taken one at a time."""
    with writing(path, require_replaceable) as file, zipfile.ZipFile(file, "w") as archive:
        header = {"format": f"cagpu {kind}", "version": version, "contents": description}
        archive.writestr("header.json", json.dumps(header))
        for name, array in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


@contextmanager
def read_archive(
    path: PathLike, kind: str, newest: int
) -> Iterator[tuple[Any, Mapping[str, np.ndarray]]]:
    """Give the description and the arrays. Whatever is wrong with them becomes a ValueError."""
    with Path(path).open("rb") as file, naming(Path(path)):
        try:
            with zipfile.ZipFile(file) as archive:
                header = json.loads(archive.read("header.json"))
                if header["format"] != f"cagpu {kind}":
                    raise ValueError(f"it is a {header['format']}, not a cagpu {kind}")
                if header["version"] > newest:
                    raise ValueError(
                        f"it has format version {header['version']}; upgrade cagpu to read it"
                    )
                yield header["contents"], _Arrays(archive)
        except _DAMAGE as error:
            raise ValueError(f"it is no cagpu {kind}, or is damaged ({error})") from None


_DAMAGE = (
    zipfile.BadZipFile,
    EOFError,
    LookupError,
    TypeError,
    AttributeError,
    OSError,
    RuntimeError,
)


class _Arrays(dict[str, np.ndarray]):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def __missing__(self, name: str) -> np.ndarray:
        # Reading the member whole checks its CRC before its header is believed.
        return np.load(io.BytesIO(self._archive.read(f"{name}.npy")))
