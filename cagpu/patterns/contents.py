"""What the readers of text formats share: their result, tagged lines, and Golly's topologies."""

import re
from dataclasses import dataclass

import numpy as np

from cagpu.files import Line, LineError
from cagpu.patterns.pattern import Topology
from cagpu.rules import resolve
from cagpu.rules.resolve import RuleLike
from cagpu.rules.rule import Rule

_ANY_TOPOLOGY = re.compile(r":\s*[tpkcs][\d\s,*+-]+$", re.IGNORECASE)
_TORUS_OR_PLANE = re.compile(r"(?P<kind>[tp])(?P<width>\d{1,10})(?:,(?P<height>\d{1,10}))?")
_OTHER_SURFACES = {"k": "a Klein bottle", "c": "a cross-surface", "s": "a sphere"}


@dataclass(frozen=True)
class RawPattern:
    """A pattern as its text gives it, before its rule is looked up."""

    cells: np.ndarray
    """`[row, column]`."""
    rule: Line | None = None
    """A rule, a topology or both, as written: "B3/S23", ":T30,20" or "B3/S23:T30,20"."""
    origin: tuple[int, int] | None = None
    generation: int = 0
    is_one_dimensional: bool = False
    """Whether W110 means the elementary rule, and not Golly's drawing of it on a plane."""
    has_true_states: bool = False
    """Whether the cells of a B0 rule on a finite grid are as they are, not as Golly shows them."""


def split_topology(text: str) -> tuple[str, Topology | None]:
    """Split a rule such as B3/S23:T30,20 into its name and its topology."""
    name, _, suffix = text.partition(":")
    suffix = "".join(suffix.lower().split())
    if not suffix:
        return name.strip(), None
    match = _TORUS_OR_PLANE.fullmatch(suffix)
    if not match:
        is_shifted = re.match(r"t.*[+-]", suffix)
        kind = "a shifted torus" if is_shifted else _OTHER_SURFACES.get(suffix[0], "this topology")
        raise ValueError(f"{kind} is not supported; a torus :T30,20 and a plane :P30,20 are")
    width = int(match["width"])
    height = int(match["height"] or width)
    if width == height == 0:  # unbounded along both axes
        return name.strip(), None
    boundary = "periodic" if match["kind"] == "t" else "fixed"
    return name.strip(), Topology(boundary, (height, width), is_gollys=True)


def rule_with_topology(spec: RuleLike | None) -> tuple[Rule | None, Topology | None]:
    """Resolve a user's rule, which may end in a topology as it does in a pattern file."""
    if spec is None:
        return None, None
    suffix = _ANY_TOPOLOGY.search(spec) if isinstance(spec, str) else None
    if suffix is None:
        return resolve.rule(spec), None
    _, topology = split_topology(suffix[0])
    return resolve.rule(suffix.string[: suffix.start()]), topology


def tagged(lines: list[Line], tag: str) -> list[Line]:
    """The lines that begin with a tag and a space, in any letter case, without the tag."""
    form = re.compile(rf"{tag}(?:\s+|$)(.*)", re.IGNORECASE)
    matches = ((line, form.match(line.text)) for line in lines)
    return [line.with_text(match[1]) for line, match in matches if match]


def integers(line: Line, count: int) -> list[int]:
    """Read a line of `count` whole numbers."""
    words = line.text.replace(",", " ").split()
    if len(words) != count or not all(re.fullmatch(r"[+-]?\d{1,18}", word) for word in words):
        raise LineError(line, f"expected {count} whole number(s) of 18 digits at most")
    return list(map(int, words))
