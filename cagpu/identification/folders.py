"""The files of a folder of frames, in the order of time."""

import re
from itertools import pairwise
from pathlib import Path

_PICTURES = (".png", ".gif", ".bmp", ".tif", ".tiff", ".webp")
_SUFFIXES = (*_PICTURES, ".npy", ".csv", ".tsv", ".cells", ".rle", ".lif", ".life", ".mc")
_NUMBER = re.compile(r"((?:(?<![^_=\s])-)?\d+(?:\.\d+)?)", re.ASCII)
_REMEDY = "Name the files one after another, oldest first"


def frames_in(folder: Path) -> list[Path]:
    """Sort the frames by the number in their names. Names that leave the order open are refused."""
    files = sorted(
        each
        for each in folder.iterdir()
        if _kind(each) in _SUFFIXES and not each.name.startswith(".")
    )
    if len(kinds := sorted(set(map(_kind, files)))) != 1:
        raise ValueError(
            f"a folder of frames holds files of one kind, such as .png; this has {kinds or 'none'}"
        )
    parts = {file: _NUMBER.split(file.name.lower()) for file in files}
    for file in files:
        if parts[file][::2] != parts[files[0]][::2]:
            raise ValueError(
                f"{files[0].name} and {file.name} differ in more than a number, so their order in "
                f"time is unknown. {_REMEDY}"
            )
    times = _times(files, [parts[file][1::2] for file in files])
    files.sort(key=times.__getitem__)
    _require_no_gap(files, times)
    return files


def _kind(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix.replace(".tiff", ".tif")


def _times(files: list[Path], numbers: list[list[str]]) -> dict[Path, tuple[float, ...]]:
    """For each file, those of its numbers that change from file to file."""
    columns = list(zip(*numbers, strict=True))
    changing = [place for place, column in enumerate(columns) if len(set(column)) > 1]
    # Several numbers have one order only in a date that begins with its year.
    if len(changing) > 1 and not any(
        len(columns[place][0]) in (4, 8) for place in range(changing[0] + 1)
    ):
        raise ValueError(
            f"{files[0].name} and {files[-1].name} have several numbers that change, so their "
            f"order in time is unknown. {_REMEDY}"
        )
    return {
        file: tuple(float(own[place]) for place in changing)
        for file, own in zip(files, numbers, strict=True)
    }


def _require_no_gap(files: list[Path], times: dict[Path, tuple[float, ...]]) -> None:
    """Numbers that mostly rise by one step show where a frame is missing. Dates need not."""
    pairs = list(pairwise(files))
    for before, after in pairs:
        if times[before] == times[after]:
            raise ValueError(f"{before.name} and {after.name} have the same number. {_REMEDY}")
    if len(times[files[0]]) != 1 or times[files[0]][0] >= 10**5:
        return
    rises = [times[after][0] - times[before][0] for before, after in pairs]
    for rise, (before, after) in zip(rises, pairs, strict=True):
        if rise > 1 and 2 * rises.count(1) >= len(rises):
            raise ValueError(
                f"a frame is missing between {before.name} and {after.name}. If none is, name the "
                "files one after another"
            )
