"""Golly's .rule, .table and .tree files, and the folders in which they are looked for."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from cagpu.files import Line, LineError, naming, numbered_lines, read_text
from cagpu.rules.golly.table import read_table
from cagpu.rules.golly.tree import read_tree
from cagpu.rules.update import Update

Colours = tuple[tuple[int, tuple[int, int, int]], ...]
"""States, each with its red, green and blue."""
SUFFIXES = (".rule", ".table", ".tree")
_READERS = {"@TABLE": read_table, "@TREE": read_tree}
# Where Golly keeps a user's own rules on Linux, macOS and Windows, and where packages put its own.
_INSTALLED = (
    "~/.golly/Rules",
    "~/Library/Application Support/Golly/Rules",
    "~/AppData/Roaming/Golly/Rules",
    "/usr/local/share/golly/Rules",
    "/usr/share/golly/Rules",
)


def chosen_folders(beside: Sequence[Path]) -> list[str]:
    """The folders that a user has pointed to: those `beside`, then those of GOLLY_RULES."""
    return [*map(str, beside), *os.environ.get("GOLLY_RULES", "").split(os.pathsep)]


def installed_folders() -> list[str]:
    """The folders of an installed Golly."""
    return list(map(os.path.expanduser, _INSTALLED))


def find(name: str, folders: Sequence[str]) -> Path | None:
    """The file for a rule's name. Only listings are searched, so a name never acts as a path."""
    for folder in filter(os.path.isdir, folders):
        files = os.listdir(folder)
        for wanted in (name + suffix for suffix in SUFFIXES):
            if found := [file for file in files if file.lower() == wanted.lower()]:
                return Path(folder, wanted if wanted in found else min(found))
    return None


def read(path: Path) -> tuple[Update, Colours]:
    """Read the first @TABLE or @TREE of a file, and its @COLORS."""
    with naming(path):
        return parse(read_text(path))


@lru_cache(maxsize=16)
def parse(text: str) -> tuple[Update, Colours]:
    """Read the text of a file."""
    sections: dict[str, list[Line]] = {}
    lines = untitled = list[Line]()
    for number, line in numbered_lines(text):
        if line.startswith("@"):
            sections.setdefault(line.split()[0].upper(), lines := [])
        elif line := line.partition("#")[0].strip():
            lines.append(Line(number, line))
    if not sections and untitled:  # a .table or .tree file is one section, without its title
        sections["@TREE" if untitled[0].text.lower().startswith("num_") else "@TABLE"] = untitled
    kind = next((name for name in sections if name in _READERS), None)
    if not kind:
        raise ValueError("it has no @TABLE or @TREE section, so it defines no rule")
    update = _READERS[kind](sections[kind])
    return update, _colours(sections.get("@COLORS", []), update.states)


def _colours(lines: list[Line], states: int) -> Colours:
    colours = {}
    for line in lines:
        numbers = [int(n) for n in re.findall(r"\d{1,9}", re.split(r"[^\d\s,]", line.text)[0])]
        if len(numbers) in (4, 6) and max(numbers) > 255:
            raise LineError(line, "states and colours run from 0 to 255")
        if len(numbers) == 4:
            colours[numbers[0]] = numbers[1:]
        elif len(numbers) == 6:  # a gradient over the live states
            for state in range(1, states):
                share = (state - 1) / max(states - 2, 1)
                colours[state] = [
                    round(a + (b - a) * share) for a, b in zip(numbers, numbers[3:], strict=False)
                ]
    return tuple(
        (state, (r, g, b)) for state, (r, g, b) in sorted(colours.items()) if state < states
    )
