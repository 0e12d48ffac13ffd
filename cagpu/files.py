"""Read text as users save it, and say where in a file a fault lies."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedIOBase
from itertools import islice
from pathlib import Path
from typing import NamedTuple

PathLike = str | os.PathLike[str]
MOST_TEXT = 1 << 30
_CHUNK = 1 << 20


class Line(NamedTuple):
    """A line of a file: its number from 1, and its text without the space around it."""

    number: int
    text: str

    def with_text(self, text: str) -> "Line":
        """A part or another spelling of the line, which errors report under the same number."""
        return Line(self.number, text)


class LineError(ValueError):
    """A fault in a line of a file."""

    def __init__(self, line: Line, cause: str) -> None:
        shown = line.text if len(line.text) <= 50 else f"{line.text[:47]}..."
        super().__init__(f"line {line.number} ({shown!r}): {cause}")


def read_text(path: Path) -> str:
    """Read a text file, which may be gzipped, with a line feed at the end of each line."""
    with path.open("rb") as file:
        is_zipped = file.peek(2).startswith(b"\x1f\x8b")
        data = _read_gzipped(file) if is_zipped else _read_up_to_limit(file)
    if len(data) > MOST_TEXT:
        raise ValueError("it holds more than 1 GiB of text; use a .npy file for a grid so large")
    if b"\0" in data[:4096]:
        raise ValueError("it is not UTF-8 text; if it is UTF-16 ('Unicode'), save it as UTF-8")
    return with_line_feeds(data.decode("utf-8-sig", errors="replace"))


def _read_up_to_limit(file: BufferedIOBase) -> bytes:
    """Read a little over `MOST_TEXT` at most, in chunks: `read` reserves all it is asked for."""
    chunks = iter(partial(file.read, _CHUNK), b"")
    return b"".join(islice(chunks, MOST_TEXT // _CHUNK + 1))


def _read_gzipped(file: BufferedIOBase) -> bytes:
    import gzip
    import zlib

    try:
        return _read_up_to_limit(gzip.GzipFile(fileobj=file))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"the gzip data is damaged: {error}") from None


def with_line_feeds(text: str) -> str:
    """Replace the line ends of any system by line feeds."""
    return re.sub("\r\r\n|\r\n?", "\n", text) if "\r" in text else text


def numbered_lines(text: str) -> list[Line]:
    """Split text from `read_text`."""
    return [Line(number, line.strip()) for number, line in enumerate(text.split("\n"), 1)]


@contextmanager
def in_line(line: Line) -> Iterator[None]:
    """Put a line's number and text before what is found wrong with it."""
    try:
        yield
    except ValueError as error:
        raise LineError(line, str(error)) from None


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Put a file's name before what is found wrong with it."""
    try:
        yield
    except ValueError as error:
        if not str(error).startswith(f"{path}: "):
            error.args = (f"{path}: {error}",)
        raise
