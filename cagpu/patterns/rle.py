"""RLE, with Golly's extensions for many states, position, generation and topology."""

import re
from dataclasses import dataclass
from typing import BinaryIO

from cagpu.files import Line, LineError
from cagpu.patterns import runs
from cagpu.patterns.contents import RawPattern, integers, tagged
from cagpu.patterns.pattern import Pattern
from cagpu.rules.rule import Rule

_HEADER = re.compile(
    r"x\s*=\s*(?P<width>-?\d{1,18})\s*,?\s*y\s*=\s*(?P<height>-?\d{1,18})\s*,?\s*"
    r"(?:rule\s*=(?P<rule>.+))?",
    re.IGNORECASE,
)
# Cells on the header's line begin with the first word that could be no part of a rule's name.
_RUNS = r"[\dbo.$A-Xp-y]*"
_CELLS_AFTER_HEADER = re.compile(
    rf"(?<=[^\s=])\s++(?={_RUNS}[$!]|(?={_RUNS}\d[bo.]){_RUNS}(?:\s|$)|[bo]+(?:\s|$))"
)
_COMMENT = re.compile(r"(?<![Nn])#|\s#")  # N# is a neighbourhood


@dataclass(frozen=True, kw_only=True)
class _Sections:
    """The lines of an RLE file, sorted by what they hold."""

    comments: list[Line]
    header: Line | None
    body: list[Line]
    """The runs, up to the "!"."""
    has_end_mark: bool
    has_side_comments: bool
    """Whether there is text beside the header or the runs, or after the "!"."""


def read(lines: list[Line]) -> RawPattern:
    """Read the comments, the header and the runs."""
    sections = _sections_of(lines)
    shape, header_rule = _read_header(sections.header) if sections.header else ((1, 1), None)
    body = sections.body
    if not body:
        raise ValueError("it has no cells; it may have been cut short")
    if _is_upper_cased(sections.header, body):
        body = [line.with_text(line.text.lower()) for line in body]

    extras = _extras(sections.comments)
    origin = None
    if "pos" in extras:
        x, y = integers(extras["pos"], 2)
        origin = (y, x)
    generation = 0
    if "gen" in extras:  # Golly puts commas between its thousands
        (generation,) = integers(extras["gen"].with_text(extras["gen"].text.replace(",", "")), 1)
    return RawPattern(
        cells=runs.decode(body, shape, has_end_mark=sections.has_end_mark),
        rule=header_rule or _rule_in_comments(sections.comments, extras),
        origin=origin,
        generation=generation,
        is_one_dimensional="dim" in extras,
        has_true_states="states" in extras,
    )


def has_comments(lines: list[Line]) -> bool:
    """Whether `read` passes over any text. A #CXRLE line is no comment, but holds facts."""
    sections = _sections_of(lines)
    is_read = (line.text.upper().startswith("#CXRLE") for line in sections.comments)
    return sections.has_side_comments or not all(is_read)


def _sections_of(lines: list[Line]) -> _Sections:
    comments: list[Line] = []
    body: list[Line] = []
    header = None
    end_mark = after_end = ""
    has_side_comments = False
    unread = iter(lines)
    for line in unread:
        if line.text.startswith("#"):
            comments.append(line)
            continue
        if not header and not body and re.match(r"x\s*=", line.text, re.IGNORECASE):
            has_side_comments = bool(_COMMENT.search(line.text))
            header, line = _split_header(line)
        if line.text:
            uncommented = re.split(r"\s#", line.text)[0] if "#" in line.text else line.text
            has_side_comments |= uncommented != line.text
            text, end_mark, after_end = uncommented.partition("!")
            body.append(line.with_text(text))
        if end_mark:
            break
    has_text_after_end = bool(after_end) or any(line.text for line in unread)
    return _Sections(
        comments=comments,
        header=header,
        body=body,
        has_end_mark=bool(end_mark),
        has_side_comments=has_side_comments or has_text_after_end,
    )


def _split_header(line: Line) -> tuple[Line, Line]:
    """The header, and any cells that follow it on its line, as when RLE is pasted."""
    text = _COMMENT.split(line.text)[0].strip()
    gap = _CELLS_AFTER_HEADER.search(text)
    if gap and _HEADER.fullmatch(text[: gap.start()]):
        return line.with_text(text[: gap.start()]), line.with_text(text[gap.end() :])
    return line.with_text(text), line.with_text("")


def _read_header(header: Line) -> tuple[tuple[int, int], Line | None]:
    """The shape that a header declares, and its rule if it has one."""
    match = _HEADER.fullmatch(header.text)
    if not match:
        raise LineError(header, "the header should read like 'x = 3, y = 3, rule = B3/S23'")
    shape = int(match["height"]), int(match["width"])
    rule = header.with_text(match["rule"].rstrip(", ")) if match["rule"] else None
    return shape, rule


def _rule_in_comments(comments: list[Line], extras: dict[str, Line]) -> Line | None:
    """The rule after "#r" ("#R" gives a position), or else a topology that has no rule."""
    for line in comments:
        if line.text.startswith("#r "):
            return line.with_text(line.text.removeprefix("#r"))
    grid = extras.get("grid")
    return grid.with_text(f":{grid.text}") if grid else None


def _extras(comments: list[Line]) -> dict[str, Line]:
    """The values in lines such as "#CXRLE Pos=0,0 Gen=7", by their keys in lower case."""
    extras = {}
    for line in tagged(comments, "#CXRLE"):
        tidy = re.sub(r" ?([=,]) ?", r"\1", " ".join(line.text.split()))
        for key, value in re.findall(r"(\w+)=(\S+)", tidy):
            extras[key.lower()] = line.with_text(value)
    return extras


def _is_upper_cased(header: Line | None, body: list[Line]) -> bool:
    """Whether a header in capitals shows that B and O are b and o, not states 2 and 15."""
    if not header or not header.text.startswith("X"):
        return False
    return all(re.fullmatch(r"[\dBO$\s]*", line.text) for line in body)


def can_name(rule: Rule) -> bool:
    """Whether a rule has a notation that reads back from a header. A file's name may not."""
    name = rule.notation
    if not name or not name.isprintable() or ":" in name or name != name.strip(", "):
        return False
    header = Line(1, f"x = 1, y = 1, rule = {name}")
    return _split_header(header)[0] == header


def write(file: BinaryIO, pattern: Pattern) -> None:
    """Write a pattern with all that is known of it."""
    states = pattern.rule.states if pattern.rule else int(pattern.cells.max()) + 1
    file.write(_header(pattern, states).encode())
    if not pattern.cells.any():  # otherwise the first run begins a new line
        file.write(b"\n")
    file.writelines(runs.encode(pattern.cells, two_states=states <= 2))


def _header(pattern: Pattern, states: int) -> str:
    """Golly reads Pos and Gen in a #CXRLE line, and passes over the other keys."""
    height, width = pattern.cells.shape
    rule = pattern.rule
    topology = pattern.topology
    header = f"x = {width}, y = {height}"
    extras = []
    if pattern.origin:
        extras.append(f"Pos={pattern.origin[1]},{pattern.origin[0]}")
    if pattern.generation:
        extras.append(f"Gen={pattern.generation}")
    if rule and rule.ndim == 1:
        extras.append("Dim=1")
    if rule and rule.has_b0 and topology and not topology.is_gollys:
        extras.append("States=true")
    if topology and not rule and states > 2:  # Life cannot stand in for the unknown rule
        extras.append(f"Grid={topology}")
    elif topology:
        header += f", rule = {rule or 'B3/S23'}:{topology}"
    elif rule:
        header += f", rule = {rule}"
    return f"#CXRLE {' '.join(extras)}\n{header}" if extras else header
