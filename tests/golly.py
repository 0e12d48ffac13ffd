"""bgolly as an oracle, and the patterns that ship with it.

`python -m tests.golly` compares every shipped pattern with bgolly, and counts the outcomes.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import cagpu as ca

HOME = Path(os.environ.get("GOLLY_HOME", "/usr/share/golly"))
INSTALLED = bool(shutil.which("bgolly")) and HOME.is_dir()
ALGORITHMS = ("QuickLife", "HashLife", "Generations", "Larger than Life", "Super", "RuleLoader")


def run(path, steps, rules=HOME / "Rules"):
    """The live cells, as {(row, column): state} from their own corner, after some steps."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out.rle")
        for algorithm in ALGORITHMS:
            command = ["bgolly", "-a", algorithm, "-s", f"{rules}/", "-m", str(steps), "-q", "-q"]
            subprocess.run([*command, "-o", out, path], capture_output=True, check=False)
            if out.exists():
                return decode(out.read_text())
    raise AssertionError(f"bgolly cannot run {path}")


def decode(text):
    """A plain RLE reader, independent of the library's."""
    body = "".join(line for line in text.splitlines() if not re.match("#|x =", line))
    cells, row, column = {}, 0, 0
    for digits, prefix, symbol in re.findall(r"(\d*)([p-y]?)([bo.$A-X])", body):
        count = int(digits or 1)
        if symbol == "$":
            row, column = row + count, 0
            continue
        if symbol not in "b.":
            state = 1 if symbol == "o" else ord(symbol) - 64 + 24 * (ord(prefix or "o") - 111)
            cells.update({(row, column + i): state for i in range(count)})
        column += count
    top, left = (min((place[axis] for place in cells), default=0) for axis in (0, 1))
    return {(row - top, column - left): state for (row, column), state in cells.items()}


def live(grid):
    """A grid in the form that `run` returns."""
    grid = np.atleast_2d(ca.to_numpy(grid))
    places = np.argwhere(grid)
    corner = places.min(axis=0) if len(places) else 0
    return dict(zip(map(tuple, (places - corner).tolist()), grid[grid > 0].tolist(), strict=True))


def outcome(path, steps=100):
    """ "match", "DIFFERS", or the reason for which a shipped file is not compared."""
    try:
        pattern = ca.read_pattern(path)
        if max(pattern.cells.shape) > 4096:
            return "larger than 4096"
        sim = ca.Simulation.from_pattern(pattern).advance(steps, progress=False)
    except ValueError as error:
        causes = (
            "too large|zip archive|Klein bottle|cross-surface|sphere|shifted torus|no \\.rule file"
        )
        return f"refused: {(re.findall(causes, str(error)) or [error])[0]}"
    return "match" if live(sim.grid) == run(path, pattern.generation + steps) else "DIFFERS"


def shipped():
    return sorted(path for path in (HOME / "Patterns").rglob("*.*") if path.suffix != ".lua")


if __name__ == "__main__":
    os.environ["GOLLY_RULES"] = str(HOME / "Rules")
    counts = Counter()
    for path in shipped():
        counts[result := outcome(path)] += 1
        if result != "match":
            print(path.relative_to(HOME), result, flush=True)
    print(*(f"{count:4} {result}" for result, count in counts.most_common()), sep="\n")
    raise SystemExit("DIFFERS" in counts)
