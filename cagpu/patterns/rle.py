"""RLE, with Golly's extensions for many states, position, generation and topology."""

import re
from typing import BinaryIO

from cagpu.files import Line, LineError
from cagpu.patterns import runs
from cagpu.patterns.contents import Contents, integers, tagged
from cagpu.patterns.pattern import Pattern
from cagpu.rules.rule import Rule

_HEADER = re.compile(
    r"x\s*=\s*(-?\d{1,18})\s*,?\s*y\s*=\s*(-?\d{1,18})\s*,?\s*(?:rule\s*=(.+))?", re.IGNORECASE
)
# Cells on the header's line begin with the first word that could be no part of a rule's name.
_RUNS = r"[\dbo.$A-Xp-y]*"
_CELLS_AFTER_HEADER = re.compile(
    rf"(?<=[^\s=])\s++(?={_RUNS}[$!]|(?={_RUNS}\d[bo.]){_RUNS}(?:\s|$)|[bo]+(?:\s|$))"
)
_COMMENT = re.compile(r"(?<![Nn])#|\s#")  # N# is a neighbourhood


def read(lines: list[Line]) -> Contents:
    """Read the comments, the header and the runs."""
    header, comments, is_closed = None, [], False
    body: list[Line] = []
    for line in lines:
        if line.text.startswith("#"):
            comments.append(line)
            continue
        if not header and not body and re.match(r"x\s*=", line.text, re.IGNORECASE):
            header, line = _split_header(line)
        if line.text:
            text, end, _ = re.split(r"\s#", line.text)[0].partition("!")
            body.append(Line(line.number, text))
            if is_closed := bool(end):
                break
    # "#r" names a rule, but "#R" gives a position.
    rule = next(
        (Line(each.number, each.text[2:]) for each in comments if each.text.startswith("#r ")), None
    )
    size = (1, 1)
    if header:
        if not (match := _HEADER.fullmatch(header.text)):
            raise LineError(header, "the header should read like 'x = 3, y = 3, rule = B3/S23'")
        size = (int(match[2]), int(match[1]))
        rule = Line(header.number, match[3].rstrip(", ")) if match[3] else rule
    if not body:
        raise ValueError("it has no cells; it may have been cut short")
    if _is_upper_cased(header, body):
        body = [line._replace(text=line.text.lower()) for line in body]
    extras = _extras(comments)
    x, y = integers(extras["pos"], 2) if "pos" in extras else (0, 0)
    generation = extras.get("gen", Line(0, "0"))
    return Contents(
        cells=runs.decode(body, size, is_closed),
        rule=rule,
        origin=(y, x) if "pos" in extras else None,
        generation=integers(generation._replace(text=generation.text.replace(",", "")), 1)[0],
        one_dimensional="dim" in extras,
        true_states="states" in extras,
        topology=extras.get("grid"),
    )


def _split_header(line: Line) -> tuple[Line, Line]:
    """The header, and any cells that follow it on its line, as when RLE is pasted."""
    text = _COMMENT.split(line.text)[0].strip()
    start = _CELLS_AFTER_HEADER.search(text)
    if not start or not _HEADER.fullmatch(text[: start.start()]):
        return line._replace(text=text), line._replace(text="")
    return line._replace(text=text[: start.start()]), line._replace(text=text[start.end() :])


def _extras(comments: list[Line]) -> dict[str, Line]:
    """The values in lines such as "#CXRLE Pos=0,0 Gen=7", by their keys in lower case."""
    extras = {}
    for line in tagged(comments, "#CXRLE"):
        tidy = re.sub(r" ?([=,]) ?", r"\1", " ".join(line.text.split()))
        for key, value in re.findall(r"(\w+)=(\S+)", tidy):
            extras[key.lower()] = Line(line.number, value)
    return extras


def _is_upper_cased(header: Line | None, body: list[Line]) -> bool:
    """Whether a header in capitals shows that B and O are b and o, not states 2 and 15."""
    return bool(header and header.text.startswith("X")) and all(
        re.fullmatch(r"[\dBO$\s]*", line.text) for line in body
    )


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
    file.write(b"" if pattern.cells.any() else b"\n")
    file.writelines(runs.encode(pattern.cells, two_states=states <= 2))


def _header(pattern: Pattern, states: int) -> str:
    """Golly reads Pos and Gen in a #CXRLE line, and passes over the other keys."""
    (height, width), rule, topology = pattern.cells.shape, pattern.rule, pattern.topology
    header, extras = f"x = {width}, y = {height}", []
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
