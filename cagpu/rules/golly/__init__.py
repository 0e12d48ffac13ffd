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
_AFTER_NUMBERS = re.compile(r"[^\d\s,]")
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
    return [*map(str, beside), *filter(None, os.environ.get("GOLLY_RULES", "").split(os.pathsep))]


def installed_folders() -> list[str]:
    """The folders of an installed Golly."""
    return list(map(os.path.expanduser, _INSTALLED))


def find(name: str, folders: Sequence[str]) -> Path | None:
    """The file for a rule's name. Only listings are searched, so a name never acts as a path."""
    for folder in filter(os.path.isdir, folders):
        files = os.listdir(folder)
        for suffix in SUFFIXES:
            wanted = name + suffix
            if wanted in files:
                return Path(folder, wanted)
            in_other_case = [file for file in files if file.lower() == wanted.lower()]
            if in_other_case:
                return Path(folder, min(in_other_case))
    return None


def read(path: Path) -> tuple[Update, Colours]:
    """Read the first @TABLE or @TREE of a file, and its @COLORS."""
    with naming(path):
        return parse(read_text(path))


@lru_cache(maxsize=16)
def parse(text: str) -> tuple[Update, Colours]:
    """Read the rule and the colours in the text of a file."""
    sections = _split_sections(text)
    for title, lines in sections.items():
        if title in _READERS:
            update = _READERS[title](lines)
            return update, _read_colours(sections.get("@COLORS", []), update.states)
    raise ValueError("it has no @TABLE or @TREE section, so it defines no rule")


def _split_sections(text: str) -> dict[str, list[Line]]:
    """The lines under each title, without comments. Of two sections of one title, the first."""
    sections: dict[str, list[Line]] = {}
    untitled: list[Line] = []
    section = untitled
    for number, line in numbered_lines(text):
        content = line.partition("#")[0].strip()
        if line.startswith("@"):
            section = []
            sections.setdefault(line.split()[0].upper(), section)
        elif content:
            section.append(Line(number, content))
    if untitled and not sections:  # a .table or .tree file is one section, without its title
        is_tree = untitled[0].text.lower().startswith("num_")
        return {"@TREE" if is_tree else "@TABLE": untitled}
    return sections


def _read_colours(lines: list[Line], states: int) -> Colours:
    """Read lines of a state and its colour, or of two colours: a gradient over the live states."""
    colours = {}
    for line in lines:
        leading_numbers = _AFTER_NUMBERS.split(line.text)[0]
        numbers = [int(digits) for digits in re.findall(r"\d{1,9}", leading_numbers)]
        if len(numbers) in (4, 6) and max(numbers) > 255:
            raise LineError(line, "states and colours run from 0 to 255")
        if len(numbers) == 4:
            colours[numbers[0]] = numbers[1:]
        elif len(numbers) == 6:
            channels = list(zip(numbers[:3], numbers[3:], strict=True))
            for state in range(1, states):
                share = (state - 1) / max(states - 2, 1)
                colours[state] = [round(start + (end - start) * share) for start, end in channels]
    return tuple(
        (state, (red, green, blue))
        for state, (red, green, blue) in sorted(colours.items())
        if state < states
    )
