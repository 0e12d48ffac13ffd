"""Read a pattern file of any format, which shows in its first bytes or lines."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cagpu.arrays import as_cells
from cagpu.files import (
    Line,
    LineError,
    PathLike,
    naming,
    numbered_lines,
    read_text,
    with_line_feeds,
)
from cagpu.patterns import apgcodes, images, life, macrocell, mcell, plaintext, rle, tables
from cagpu.patterns.classics import CLASSICS
from cagpu.patterns.contents import Contents, rule_with_topology, split_topology
from cagpu.patterns.pattern import Pattern, Topology, require_cells
from cagpu.pixels.reading import SIGNATURES
from cagpu.rules import resolve
from cagpu.rules.rule import Rule
from cagpu_backends.dispatch import backend_of

_TITLES: dict[str, Callable[[list[Line]], Contents]] = {
    r"\[M2\]": macrocell.read,
    r"#Life\s*1\.05": life.read_blocks,
    r"#Life\s*1\.06": life.read_points,
    r"#MCell": mcell.read,
}
NPY = b"\x93NUMPY"
_ROW_OF_NUMBERS = re.compile(r'[\d\s,;."e+-]*\d[\s,;"]*')
# No file name is likely to have a line break, an RLE header, or only runs with a row's end.
_PATTERN_TEXT = re.compile(r"(?s:.*[\r\n].*)|\s*[xX]\s*=.*|(?=.*[$!])[\d\sbo.$!A-Xp-y]+")


def read_pattern(
    path: PathLike, *, rule: resolve.RuleLike | None = None, palette: Any = None
) -> Pattern:
    """Read RLE, plaintext, Life 1.05 or 1.06, macrocell, MCell, CSV, a picture or a .npy file.

    Parameters
    ----------
    path : a path, a name such as "acorn", an apgcode such as "xq4_153", or a pattern's text
        A text file may be gzipped. A file of that name comes before the other meanings.
    rule : optional
        Takes the place of the file's rule. A suffix such as ":T30,20" replaces its topology too.
    palette : list of colours, optional
        For a picture, the colour of each state, such as ``["white", "black"]``.

    Examples
    --------
    >>> read_pattern("glider")
    <Pattern of shape (3, 3), population 5 under B3/S23>
    """
    given, topology = rule_with_topology(rule)
    pattern = None if os.path.isfile(path) else _without_file(os.fspath(path), given)
    pattern = pattern or _from_file(Path(path), given, palette)
    if palette is not None and not pattern.legend:
        raise ValueError("A palette is for a picture of 256 colours at most, unlike this pattern.")
    return replace(pattern, topology=topology) if topology else pattern


def _without_file(text: str, rule: Rule | None) -> Pattern | None:
    if classic := CLASSICS.get(text.lower()):
        return parse(classic, rule)
    if apgcodes.FORM.fullmatch(text):
        with naming(text[:40]):
            return Pattern(apgcodes.read(text).cells, rule)
    if _PATTERN_TEXT.fullmatch(text):
        with naming("The pattern's text"):
            return parse(with_line_feeds(text), rule)
    if not os.path.exists(text) and not Path(text).suffix:
        raise FileNotFoundError(
            2, f"No such file, nor one of the patterns {', '.join(CLASSICS)}", text
        )
    return None


def _from_file(path: Path, rule: Rule | None, palette: Any) -> Pattern:
    with naming(path):
        start = first_bytes(path)
        if start.startswith(NPY):
            return _whole_grid(read_npy(path), rule)
        if start.startswith(SIGNATURES):
            picture = images.read_pictures([path], rule=rule, palette=palette, single=True)
            return replace(_whole_grid(picture.frames[0], rule), legend=picture.legend)
        if start.startswith(b"PK\3\4"):
            raise ValueError("it is a zip archive; unpack it, and name a file inside")
        if start[4:8] == b"ftyp":
            raise ValueError("video blurs colours, so they are no states; use a GIF")
        return parse(read_text(path), rule, path)


def first_bytes(path: Path) -> bytes:
    """Enough of a file to tell its kind; nothing of a pipe, which can be read only once."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(8)


def read_npy(path: Path) -> np.ndarray:
    """Map a .npy file into memory. Its size is checked against its header, and no code is run."""
    try:
        return np.load(path, mmap_mode="r")
    except Exception as error:  # NumPy's parser of headers raises many kinds
        raise ValueError(f"it is not a whole .npy file of numbers: {error}") from None


def parse(text: str, rule: Rule | None = None, path: Path | None = None) -> Pattern:
    """Read the text of a pattern file. A `rule` takes the place of the one that it names."""
    lines = [line for line in numbered_lines(text) if not line.text.startswith("```")]
    if "." in text and all(re.fullmatch(r"[.#]*|!.*", line.text) for line in lines):  # drawn with #
        lines = [line._replace(text=line.text.replace("#", "O")) for line in lines]
    read = _reader_of(lines, path)
    if not read:
        return _whole_grid(tables.read(text), rule)
    contents = read(lines)
    named, topology = contents.rule or contents.topology, None
    if named:
        try:
            name, topology = split_topology(named.text if contents.rule else f":{named.text}")
            rule = rule or (_rule(name, contents, path) if name else None)
        except ValueError as error:
            raise LineError(named, str(error)) from None
    if topology and contents.true_states:
        topology = replace(topology, is_gollys=False)
    return Pattern(contents.cells, rule, contents.origin, contents.generation, topology)


def is_table(text: str, path: Path) -> bool:
    """Whether the text of a file is a table of numbers."""
    return _reader_of(numbered_lines(text), path) is None


def _reader_of(lines: list[Line], path: Path | None) -> Callable[[list[Line]], Contents] | None:
    """The reader for a text, as its first lines show; None for a table of numbers."""
    for line in lines[:100]:
        for title, read in _TITLES.items():
            if re.match(title, line.text, re.IGNORECASE):
                return read
    data = [line.text for line in lines if line.text and not line.text.startswith("#")]
    if not data:
        raise ValueError("it is empty, or has only comments")
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]} if path else set()
    if suffixes.intersection(tables.SUFFIXES) or all(map(_ROW_OF_NUMBERS.fullmatch, data[:3])):
        if suffixes & {".lif", ".life"}:
            raise ValueError("a list of live cells must begin with the line '#Life 1.06'")
        return None
    has_plaintext_comment = data[0].startswith("!") and data != ["!"]  # that is an empty RLE
    is_drawn = all(map(plaintext.ROW.fullmatch, data[:2])) and not any("$" in each for each in data)
    return plaintext.read if has_plaintext_comment or is_drawn else rle.read


def _rule(name: str, contents: Contents, path: Path | None) -> Rule:
    rule = resolve.rule_named(name, [path.parent] if path else [])
    if re.fullmatch(r"[wW]\d*[02468]", name) and not contents.one_dimensional:
        # Golly draws an elementary rule down the plane: a dead cell follows the three above it.
        number, offsets = int(name[1:]), [(-1, 1), (-1, 0), (-1, -1), (0, 0)]
        return Rule.from_table(offsets, [number >> pattern & 1 for pattern in range(8)] + [1] * 8)
    return rule


def _whole_grid(values: np.ndarray, rule: Rule | None) -> Pattern:
    """An array is a whole grid, which wraps as it does in `evolve`."""
    require_cells(values.shape)
    try:
        cells = np.array(
            as_cells(backend_of(), values, rule.states if rule else 256, rule or "a grid"), ndmin=2
        )
    except TypeError as error:
        raise ValueError(str(error)) from None
    return Pattern(cells, rule, topology=Topology("periodic", cells.shape[-2:]))
