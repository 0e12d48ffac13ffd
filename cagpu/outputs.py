"""The one place that decides whether a path may be written, and writes it whole or not at all."""

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from cagpu.files import PathLike

# Seconds between attempts to replace a file. On Windows that fails while another program, such as
# a backup or a virus scanner, has it open.
_PAUSES = (0.05, 0.2, 0.5, 1, 2, 4)


class UnwritableError(OSError, ValueError):
    """Writing a path would fail, or would lose something."""

    def __init__(self, path: PathLike, cause: str) -> None:
        super().__init__(f"Cannot write {path}: {cause}.")


class InUseError(UnwritableError):
    """A file could not be replaced. Its complete new contents are in the file `draft`."""

    def __init__(self, path: PathLike, draft: Path) -> None:
        super().__init__(path, f"another program seems to hold it. The new contents are in {draft}")
        self.draft = draft


def require_writable(*outputs: PathLike | None, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse outputs before the work for them is done. None stands for one that is not wanted.

    An output may not be read-only, one of the `inputs`, or the same file as another output.
    """
    sources = [Path(each) for each in inputs if each]
    targets = [Path(each) for each in outputs if each]
    for number, path in enumerate(targets):
        if any(_is_same(path, other) for other in targets[:number]):
            raise UnwritableError(path, "two outputs name the same file")
        is_replaced = _checked_target(path) is not None and path.exists()
        if is_replaced and any(_is_same(path, source) for source in sources):
            raise UnwritableError(path, "it is also an input, and would be lost. Name another file")


def _checked_target(path: Path) -> Path | None:
    """The file that writing `path` makes or replaces, past any links. None for a pipe or device."""
    try:
        mode = path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        mode = 0
    if stat.S_ISFIFO(mode) or stat.S_ISCHR(mode):
        return None
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    if stat.S_ISDIR(mode) or not os.path.isdir(folder) or not os.access(folder, os.W_OK):
        raise UnwritableError(path, "name a file in a folder that exists and can be written")
    # The mode counts too, since root passes every test of access.
    if mode and not (mode & 0o222 and os.access(path, os.W_OK)):
        raise UnwritableError(path, "it is read-only")
    return Path(target)


@contextmanager
def writing(
    path: PathLike, require_replaceable: Callable[[Path], None] = lambda path: None
) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is complete and on the disk.

    If a file is there at that moment, `require_replaceable` may raise to keep it.
    A pipe or a device is not replaced: it is sent the contents.
    """
    path = Path(path)
    target = _checked_target(path)
    if target is None:
        yield from _spooled_to(path)
        return
    draft = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.part")
    is_stuck = False
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not _created(target, draft):
            require_replaceable(path)
            draft.chmod(stat.S_IMODE(target.stat().st_mode))
            is_stuck = not _replaced(target, draft)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if not is_stuck:
            draft.unlink(missing_ok=True)
    if is_stuck:
        raise InUseError(path, draft)


def _spooled_to(stream: Path) -> Iterator[BinaryIO]:
    """Give a temporary file, and then send it to a pipe or a device. Some writers need to seek."""
    import shutil
    import tempfile

    with tempfile.TemporaryFile() as spool:
        yield spool
        spool.seek(0)
        with stream.open("wb") as file:
            shutil.copyfileobj(spool, file)


def _created(target: Path, draft: Path) -> bool:
    """Give the draft the target's name, unless that is taken. Of two processes, one succeeds."""
    try:
        os.link(draft, target)
    except OSError:  # the name is taken, or the file system has no links
        return not target.exists() and _replaced(target, draft)
    return True


def _replaced(target: Path, draft: Path) -> bool:
    for pause in (*_PAUSES, 0):
        with suppress(PermissionError):
            draft.replace(target)
            return True
        time.sleep(pause)
    return False


def _is_same(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()
