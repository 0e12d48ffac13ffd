"""What all commands share: options, and the way in which they report."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from cagpu.arrays import as_shape
from cagpu.files import PathLike
from cagpu.outputs import require_writable
from cagpu.patterns.pattern import spelled_legend

BackendOption = Annotated[str, typer.Option(help="auto, numpy, cupy or jax.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
PaletteOption = Annotated[
    str | None,
    typer.Option(metavar="COLOURS", help="A picture's colour for each state, such as white,black."),
]
SeedOption = Annotated[
    int | None, typer.Option(help="Fixes all that is random. [default: a fresh one]")
]


def shape_from(option: str, text: str) -> tuple[int, ...]:
    """Read a shape such as 480x640."""
    lengths = re.split(r"\s*[x,*\u00d7]\s*", text.strip().lower())
    if not all(length.isdecimal() for length in lengths):
        raise ValueError(f"{option} is {text!r}; give a shape such as 480x640, rows first.")
    return as_shape(map(int, lengths))


def require_picture(path: Path | None, inputs: Iterable[PathLike | None]) -> None:
    """Refuse a name for a figure, if one is wanted, before the work for it is done."""
    require_writable(path, inputs=inputs)
    if path and path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"{path}: end the name of a figure in .png, .svg or .pdf.")


def list_from(text: str | None) -> list[str] | None:
    """Read items with commas between them."""
    return None if text is None else [item.strip() for item in text.split(",")]


def legend_lines(legend: dict[int, str]) -> list[str]:
    """A line that says how a picture's colours were read, if there was a picture."""
    return [f"Colours: {spelled_legend(legend)}"] if legend else []


def boundary_from(text: str) -> Any:
    """Read one kind of boundary, or one for each axis with commas."""
    kinds = [kind.strip() for kind in text.lower().split(",")]
    return kinds if len(kinds) > 1 else kinds[0]


def report(as_json: bool, facts: dict[str, Any], text: str) -> None:
    """Print a command's result."""
    print(json.dumps(facts, allow_nan=False) if as_json else text)
