"""MCell files (.mcl), for the games whose rules have a notation here."""

from cagpu.files import Line, LineError
from cagpu.patterns import runs
from cagpu.patterns.contents import RawPattern, integers, tagged

_GAMES = ("life", "generations", "larger than life", "margolus")
# MCell puts a to j before states above 24, where RLE puts p to y.
_PREFIXES = str.maketrans("abcdefghij", "pqrstuvwxy")


def read(lines: list[Line]) -> RawPattern:
    """Read the rule, the board and the runs. As in Golly, the pattern lies in the middle."""
    golly_rule = tagged(lines, "#GOLLY")
    for game in tagged(lines, "#GAME"):
        if game.text.lower() not in _GAMES and not golly_rule:
            raise LineError(game, f"this game is not supported; {', '.join(_GAMES)} are")
    rule_lines = golly_rule or tagged(lines, "#RULE") or [Line(1, "B3/S23")]
    name = "".join(line.text for line in rule_lines)
    rule = rule_lines[0].with_text(name + _topology_suffix(lines))
    body = [line.with_text(line.text.translate(_PREFIXES)) for line in tagged(lines, "#L")]
    return RawPattern(runs.decode(body), rule)


def _topology_suffix(lines: list[Line]) -> str:
    """The board in Golly's notation, such as ":T30,20"; "" if there is none."""
    boards = tagged(lines, "#BOARD")
    if not boards:
        return ""
    board = boards[0]
    width, height = integers(board.with_text(board.text.lower().replace("x", " ")), 2)
    wraps = any(line.text == "1" for line in tagged(lines, "#WRAP"))
    return f":{'T' if wraps else 'P'}{width},{height}"
