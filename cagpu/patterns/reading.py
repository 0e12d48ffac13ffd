"""Read a pattern file of any format, which shows in its first bytes or lines."""

import errno
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from cagpu.arrays import as_cells
from cagpu.files import (
    Line,
    PathLike,
    in_line,
    naming,
    numbered_lines,
    read_text,
    with_line_feeds,
)
from cagpu.patterns import apgcodes, images, life, macrocell, mcell, plaintext, rle, tables
from cagpu.patterns.classics import CLASSICS
from cagpu.patterns.contents import RawPattern, rule_with_topology, split_topology
from cagpu.patterns.pattern import Pattern, Topology, require_cells
from cagpu.pixels.reading import SIGNATURES
from cagpu.rules import resolve
from cagpu.rules.rule import Rule
from cagpu_backends.dispatch import backend_of

NPY = b"\x93NUMPY"
# The formats of text. There is one more, "table", which holds a whole grid and nothing about it.
_READERS: dict[str, Callable[[list[Line]], RawPattern]] = {
    "rle": rle.read,
    "plaintext": plaintext.read,
    "hashes": plaintext.read_hashes,
    "macrocell": macrocell.read,
    "life_105": life.read_blocks,
    "life_106": life.read_points,
    "mcell": mcell.read,
}
# Some formats name themselves in a line near the top. Each group is called as its format is.
_TITLE = re.compile(
    r"(?P<macrocell>\[M2\])"
    r"|(?P<life_105>#Life\s*1\.05)"
    r"|(?P<life_106>#Life\s*1\.06)"
    r"|(?P<mcell>#MCell)",
    re.IGNORECASE,
)
_REFUSALS_BY_TITLE = {
    r"ncols\s+\d+$": "an ESRI ASCII grid (.asc) is not supported. Remove the lines above its "
    "numbers, or save it as a TIFF",
    r"3D\s+version=": "Golly's RLE3 is not supported. Save a three-dimensional grid as .npy",
}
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

    Returns
    -------
    Pattern
        Its cells have shape (rows, columns), unless a .npy file has more axes.

    Examples
    --------
    >>> read_pattern("glider")
    <Pattern of shape (3, 3), population 5 under B3/S23>
    """
    given_rule, topology = rule_with_topology(rule)
    pattern = None if os.path.isfile(path) else _without_file(os.fspath(path), given_rule)
    if pattern is None:
        path = Path(path)
        with naming(path):
            pattern = _from_file(path, given_rule, palette)
    if palette is not None and not pattern.legend:
        raise ValueError("A palette is for a picture of 256 colours at most, unlike this pattern.")
    return replace(pattern, topology=topology) if topology else pattern


def _without_file(text: str, rule: Rule | None) -> Pattern | None:
    """The pattern that a name, an apgcode or pasted text stands for; None if it is a path."""
    if text.lower() in CLASSICS:
        return parse(CLASSICS[text.lower()], rule)
    if apgcodes.FORM.fullmatch(text):
        with naming(text[:40]):
            return Pattern(apgcodes.read(text), rule)
    if _PATTERN_TEXT.fullmatch(text):
        with naming("The pattern's text"):
            return parse(with_line_feeds(text), rule)
    if not os.path.exists(text) and not Path(text).suffix:
        message = f"No such file, nor one of the patterns {', '.join(CLASSICS)}"
        raise FileNotFoundError(errno.ENOENT, message, text)
    return None


def _from_file(path: Path, rule: Rule | None, palette: Any) -> Pattern:
    match kind_of(path):
        case "npy":
            return _whole_grid(read_npy(path), rule)
        case "picture":
            picture = images.read_pictures([path], rule=rule, palette=palette, single=True)
            return _whole_grid(picture.frames[0], rule, picture.legend)
        case "zip":
            raise ValueError("it is a zip archive; unpack it, and name a file inside")
        case "video":
            raise ValueError("video blurs colours, so they are no states; use a GIF")
    return parse(read_text(path), rule, path)


def kind_of(path: Path) -> Literal["npy", "picture", "zip", "video", "text"]:
    """What a file's first bytes show it to be. A pipe counts as text."""
    start = first_bytes(path)
    if start.startswith(NPY):
        return "npy"
    if start.startswith(SIGNATURES):
        return "picture"
    if start.startswith(b"PK\3\4"):
        return "zip"
    return "video" if start[4:8] == b"ftyp" else "text"


def first_bytes(path: Path) -> bytes:
    """Enough of a file to tell its kind; nothing of a pipe, which can be read only once."""
    if not path.is_file():
        return b""
    with path.open("rb", buffering=0) as file:
        return file.read(8)


def read_npy(path: Path) -> np.ndarray:
    """Map a .npy file into memory. Its size is checked against its header, and no code is run."""
    try:
        return np.load(path, mmap_mode="r")
    except Exception as error:  # NumPy's parser of headers raises many kinds
        raise ValueError(f"it is not a whole .npy file of numbers: {error}") from None


def parse(text: str, rule: Rule | None = None, path: Path | None = None) -> Pattern:
    """Read the text of a pattern file: find its format, read the cells, and look up the rule.

    A given `rule` takes the place of the one that the text names. The `path` that the text came
    from hints at the format, and says where to look for a rule's file.
    """
    lines = _pattern_lines(text)
    text_format = _format_of(lines, path)
    if text_format == "table":
        return _whole_grid(tables.read(text), rule)
    raw = _READERS[text_format](lines)
    rule_name, topology = _rule_name_and_topology(raw)
    if rule is None and rule_name:
        rule = _look_up_rule(rule_name, raw, path)
    return Pattern(raw.cells, rule, origin=raw.origin, generation=raw.generation, topology=topology)


def is_table(text: str, path: Path) -> bool:
    """Whether the text of a file is a table of numbers."""
    return _format_of(_pattern_lines(text), path) == "table"


def has_comments(path: Path) -> bool:
    """Whether a pattern file has text that its `Pattern` does not keep."""
    if kind_of(path) != "text":
        return False
    with naming(path):
        text = read_text(path)
        lines = _pattern_lines(text)
        match _format_of(lines, path):
            case "table":
                return tables.has_comments(text)
            case "rle":
                return rle.has_comments(lines)
            case "plaintext" | "hashes":
                return plaintext.has_comments(lines)
    return True  # the other formats have a title at least


def _pattern_lines(text: str) -> list[Line]:
    """The lines of a text, without the code fence that it may have been copied with."""
    return [line for line in numbered_lines(text) if not line.text.startswith("```")]


def _format_of(lines: list[Line], path: Path | None) -> str:
    """The format of a text, as its first lines show: "table", or a key of `_READERS`."""
    for line in lines[:100]:
        title = _TITLE.match(line.text)
        if title:
            return str(title.lastgroup)
    if plaintext.is_drawn_with_hashes(lines):
        return "hashes"

    body = [line.text for line in lines if line.text and not line.text.startswith("#")]
    if not body:
        raise ValueError("it is empty, or has only comments")
    for form, refusal in _REFUSALS_BY_TITLE.items():
        if re.match(form, body[0], re.IGNORECASE):
            raise ValueError(refusal)
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]} if path else set()
    if suffixes.intersection(tables.SUFFIXES) or all(map(_ROW_OF_NUMBERS.fullmatch, body[:3])):
        if suffixes & {".lif", ".life"}:
            raise ValueError("a list of live cells must begin with the line '#Life 1.06'")
        return "table"
    return "plaintext" if plaintext.is_plaintext(body) else "rle"


def _rule_name_and_topology(raw: RawPattern) -> tuple[str, Topology | None]:
    """The two parts of a file's rule, such as B3/S23:T30,20. It may lack either, or both."""
    if raw.rule is None:
        return "", None
    with in_line(raw.rule):
        name, topology = split_topology(raw.rule.text)
    if topology and raw.has_true_states:
        topology = replace(topology, is_gollys=False)
    return name, topology


def _look_up_rule(name: str, raw: RawPattern, path: Path | None) -> Rule:
    """The rule that a file means by a name. Its definition may lie beside the file."""
    assert raw.rule
    with in_line(raw.rule):
        rule = resolve.rule_named(name, [path.parent] if path else [])
    if re.fullmatch(r"[wW]\d*[02468]", name) and not raw.is_one_dimensional:
        return _drawn_down_the_plane(int(name[1:]))
    return rule


def _drawn_down_the_plane(wolfram_code: int) -> Rule:
    """Golly's meaning of W110: a dead cell follows the three above it, and a live one stays."""
    offsets = [(-1, 1), (-1, 0), (-1, -1), (0, 0)]
    if_dead = [wolfram_code >> above & 1 for above in range(8)]
    if_alive = [1] * 8
    return Rule.from_table(offsets, if_dead + if_alive)


def _whole_grid(
    values: np.ndarray, rule: Rule | None, legend: dict[int, str] | None = None
) -> Pattern:
    """An array is a whole grid, which wraps as it does in `evolve`."""
    require_cells(values.shape)
    states = rule.states if rule else 256
    try:
        checked = as_cells(backend_of(), values, states, rule or "a grid")
    except TypeError as error:
        raise ValueError(str(error)) from None
    cells = np.array(checked, ndmin=2)  # a copy, since the values may map a file
    torus = Topology("periodic", cells.shape[-2:])
    return Pattern(cells, rule, topology=torus, legend=legend or {})
