"""Read the inputs of a rule from the command line, or from a sweep's file."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from cagpu.files import naming, read_text
from cagpu.patterns import tables
from cagpu.patterns.reading import read_npy


def inputs_from(items: list[str]) -> dict[str, Any]:
    """Read each --input NAME=VALUE, as a number or else as the path of a map."""
    inputs: dict[str, Any] = {}
    for item in items:
        name, _, text = (part.strip() for part in item.partition("="))
        if not name or not text or name in inputs:
            raise ValueError(
                f"--input is {item!r}; give each name once, as in beta=0.3 or beta=map.npy."
            )
        inputs[name] = _number_or_path(text)
    return inputs


def _number_or_path(text: str) -> int | float | Path:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return Path(text).expanduser()


def read_map(path: Path) -> np.ndarray:
    """The numbers in a .npy file, a table, or a raster, whose missing cells are NaN."""
    from cagpu.identification.maps import is_map, read_inputs

    if is_map(path):
        return np.ma.filled(read_inputs({"map": path}, site=None)["map"].astype(float), np.nan)
    with naming(path):
        return read_npy(path) if path.suffix.lower() == ".npy" else tables.read(read_text(path))
