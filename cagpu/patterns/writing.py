"""Write a pattern in the format that its file name says."""

import gzip
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from cagpu.arrays import as_cells
from cagpu.files import PathLike
from cagpu.outputs import writing
from cagpu.patterns import plaintext, rle, tables
from cagpu.patterns.contents import rule_with_topology
from cagpu.patterns.pattern import Pattern
from cagpu.pixels.palettes import palette
from cagpu.pixels.writing import write_png
from cagpu.rules import resolve
from cagpu.rules.rule import Rule
from cagpu_backends.dispatch import backend_of

_WRITERS: dict[str, Callable[[BinaryIO, Pattern], None]] = {
    ".rle": rle.write,
    ".cells": plaintext.write,
    ".csv": tables.write,
    ".png": lambda file, pattern: write_png(file, pattern.cells, palette(pattern.rule)),
}
_TEXT = (".rle", ".cells", ".csv")


def write_pattern(path: PathLike, cells: Any, rule: resolve.RuleLike | None = None) -> None:
    """Write .rle, .cells or .csv (each also as .gz), .png or .npy, whole or not at all.

    Parameters
    ----------
    path : path
        Its ending chooses the format.
    cells : array of any backend, or Pattern
        Of shape (rows, columns) or (columns,); .npy takes any shape. RLE also keeps a Pattern's
        rule, position, generation and topology.
    rule : optional
        RLE names it, and PNG uses its colours. It takes the place of a Pattern's rule.
    """
    known_rule, topology = rule_with_topology(rule)
    if isinstance(cells, Pattern):
        known_rule = known_rule or cells.rule
    grid = as_cells(
        backend_of(),
        cells.cells if isinstance(cells, Pattern) else cells,
        known_rule.states if known_rule else 256,
        known_rule or "a grid",
        name="cells",
    )
    suffix = checked_suffix(path, grid.ndim, states=int(grid.max()) + 1, rule=known_rule)
    if isinstance(cells, Pattern):
        pattern = cells.with_rule(known_rule)
    else:
        pattern = Pattern(grid, known_rule)
    if topology:
        pattern = replace(pattern, topology=replace(topology, is_gollys=False))
    with writing(path) as file:
        if suffix == ".npy":
            np.save(file, grid)
        elif Path(path).suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as zipped:
                _WRITERS[suffix](cast(BinaryIO, zipped), pattern)
        else:
            _WRITERS[suffix](file, pattern)


def checked_suffix(
    path: PathLike, ndim: int, states: int, rule: Rule | None, others: Sequence[str] = ()
) -> str:
    """The suffix that chooses a file's format, which must be able to hold such cells.

    An error also lists the `others`: suffixes that the caller writes by itself.
    """
    name = Path(path).name.lower()
    _, suffix = os.path.splitext(name.removesuffix(".gz"))
    allowed = _TEXT if name.endswith(".gz") else (*_WRITERS, ".npy")
    if suffix not in allowed:
        endings = ", ".join([".png", *others])
        raise ValueError(
            f"{path}: end the name in .rle, .cells or .csv (each also with .gz), {endings} or .npy."
        )
    if suffix != ".npy" and ndim not in (1, 2):
        raise ValueError(f"{path}: {suffix} holds one or two axes, not {ndim}. Write .npy.")
    if suffix == ".cells" and states > 2:
        raise ValueError(f"{path}: plaintext holds two states, not {states}. Write .rle.")
    if suffix == ".rle" and rule and not rle.can_name(rule):
        raise ValueError(
            f"{path}: {rule} has no notation for the header. Write the cells without a rule."
        )
    if suffix == ".rle" and rule and _would_read_as(path, rule) != rule:
        raise ValueError(
            f"{path}: there the name {rule} means another rule. Rename your .rule file, or put it "
            "beside the pattern."
        )
    return suffix


def _would_read_as(path: PathLike, rule: Rule) -> Rule:
    """The rule that a reader of the file would find under this rule's name."""
    try:
        return resolve.rule_named(str(rule), [Path(path).parent])
    except ValueError:  # the reader will ask for the rule's file
        return rule
