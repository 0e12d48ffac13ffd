"""What a reader finds in a text file, before its rule is looked up."""

import re
from dataclasses import dataclass

import numpy as np

from cagpu.files import Line, LineError
from cagpu.patterns.pattern import Topology
from cagpu.rules import resolve
from cagpu.rules.resolve import RuleLike
from cagpu.rules.rule import Rule

_TOPOLOGY = re.compile(r":\s*[tpkcs][\d\s,*+-]+$", re.IGNORECASE)
_OTHER_SURFACES = {"k": "a Klein bottle", "c": "a cross-surface", "s": "a sphere"}


@dataclass(frozen=True)
class Contents:
    """Cells, and the rule as it is written, perhaps with a topology."""

    cells: np.ndarray
    rule: Line | None = None
    origin: tuple[int, int] | None = None
    generation: int = 0
    one_dimensional: bool = False
    """Whether W110 means the elementary rule, and not Golly's drawing of it on a plane."""
    true_states: bool = False
    """Whether the cells of a B0 rule on a finite grid are as they are, not as Golly shows them."""
    topology: Line | None = None
    """A topology that stands alone, as in T30,20, because there is no rule for it to follow."""


def split_topology(text: str) -> tuple[str, Topology | None]:
    """Split a rule such as B3/S23:T30,20."""
    rule, _, suffix = text.partition(":")
    suffix = "".join(suffix.lower().split())
    if not suffix:
        return rule.strip(), None
    if not (match := re.fullmatch(r"([tp])(\d{1,10})(?:,(\d{1,10}))?", suffix)):
        is_shifted = re.match(r"t.*[+-]", suffix)
        kind = "a shifted torus" if is_shifted else _OTHER_SURFACES.get(suffix[0], "this topology")
        raise ValueError(f"{kind} is not supported; a torus :T30,20 and a plane :P30,20 are")
    shape = int(match[3] or match[2]), int(match[2])
    boundary = "periodic" if match[1] == "t" else "fixed"
    return rule.strip(), Topology(boundary, shape, is_gollys=True) if any(shape) else None


def rule_with_topology(spec: RuleLike | None) -> tuple[Rule | None, Topology | None]:
    """Resolve a user's rule, which may end in a topology as it does in a pattern file."""
    topology = None
    if isinstance(spec, str) and (suffix := _TOPOLOGY.search(spec)):
        spec, topology = spec[: suffix.start()], split_topology(suffix[0])[1]
    return None if spec is None else resolve.rule(spec), topology


def tagged(lines: list[Line], tag: str) -> list[Line]:
    """The lines that begin with a tag and a space, in any letter case, without the tag."""
    form = re.compile(rf"{tag}(?:\s+|$)(.*)", re.IGNORECASE)
    return [Line(line.number, match[1]) for line in lines if (match := form.match(line.text))]


def integers(line: Line, count: int) -> list[int]:
    """Read a line of `count` whole numbers."""
    words = line.text.replace(",", " ").split()
    if len(words) != count or not all(re.fullmatch(r"[+-]?\d{1,18}", word) for word in words):
        raise LineError(line, f"expected {count} whole number(s) of 18 digits at most")
    return list(map(int, words))
