"""The order in time of files that each hold a frame, as their names show it.

Names have an order if they differ in one place only, which holds a count or a date that begins
with its year. Any other order would be a guess, and a rule found from it would be wrong.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

_PICTURES = (".png", ".gif", ".bmp", ".tif", ".tiff", ".webp")
_SUFFIXES = (*_PICTURES, ".asc", ".npy", ".csv", ".tsv", ".cells", ".rle", ".lif", ".life", ".mc")

# A dash is a minus sign in "-2" and "t_-2", but not in "map-2".
_NUMBER = re.compile(r"((?:(?<![^_=\s])-)?[0-9]+)")
_YEAR = "(?:19|20)[0-9]{2}"
# Such as 2024-01-31 or 20240131t0930, in lower case. Its digits count as one number.
_WRITTEN_DATE = re.compile(
    rf"(?<![0-9]){_YEAR}([-_.]?)[0-9]{{2}}\1[0-9]{{2}}(t[0-9]{{2}}([-_:]?[0-9]{{2}})*)?(?![0-9])"
)
# No date that begins with its day or month matches, since its century would be the month.
_DIGITS_OF_A_DATE = re.compile(rf"{_YEAR}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])([0-9]{{2}})*")
# The digits of 99, 311299 and 31121999, after which time goes on with a lower number.
_DIGITS_OF_OTHER_DATES = (2, 6, 8)
_REMEDY = "Name the files one after another, oldest first"


class UnknownOrderError(ValueError):
    """The names of some files do not show their order."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}, so their order in time is unknown. {_REMEDY}")


def frames_in(folder: Path) -> list[Path]:
    """The frames of a folder, oldest first. Names that leave the order open are refused."""
    files = sorted(
        each
        for each in folder.iterdir()
        if _kind(each) in _SUFFIXES and not each.name.startswith(".")
    )
    kinds = sorted({_kind(file) for file in files})
    if len(kinds) != 1:
        raise ValueError(
            f"a folder of frames holds files of one kind, such as .png; this has {kinds or 'none'}"
        )
    if len(files) == 1:
        return files
    numbers = _changing_number([file.name for file in files])
    times = {file: int(number) for file, number in zip(files, numbers, strict=True)}
    files.sort(key=times.__getitem__)
    for before, after in pairwise(files):
        if times[before] == times[after]:
            raise UnknownOrderError(f"{before.name} and {after.name} have the same number")
    if not _are_dates(numbers):
        _require_no_gap(files, times)
        if not _are_years(numbers):
            _require_a_count(files, times)
    return files


def require_rising_numbers(files: Sequence[Path]) -> None:
    """Refuse listed files whose number goes back, as in a shell's order: 1, 10, 11, 2.

    Numbers that could be dates may go back, as from the year 99 to 00. Those all have one length,
    so no shell has put them in that order.
    """
    try:
        numbers = _changing_number([str(file) for file in files])
    except UnknownOrderError:
        return  # the list itself is the only order
    length = len(numbers[0])
    have_one_length = all(number.isdigit() and len(number) == length for number in numbers)
    if have_one_length and length in _DIGITS_OF_OTHER_DATES:
        return
    for (before, earlier), (after, later) in pairwise(zip(files, numbers, strict=True)):
        if int(later) < int(earlier):
            raise ValueError(
                f"{before} is listed before {after}, so the numbers of the frames go backwards. A "
                "shell puts 10 before 2: give the folder instead, or rename the files so that "
                "their numbers rise and have one length."
            )


def _kind(path: Path) -> str:
    """The suffix that tells a file's format, whether or not it is gzipped."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    return ".tif" if suffix == ".tiff" else suffix


def _changing_number(names: list[str]) -> list[str]:
    """The one number in which some names differ, as each of them writes it."""
    texts, numbers = zip(*map(_split, names), strict=True)
    for name, text in zip(names, texts, strict=True):
        if text != texts[0]:
            raise UnknownOrderError(f"{names[0]} and {name} differ in more than a number")
    changing = [column for column in zip(*numbers, strict=True) if len(set(column)) > 1]
    if not changing:
        raise UnknownOrderError(f"{names[0]} and {names[-1]} have the same number")
    if len(changing) > 1:
        raise UnknownOrderError(
            f"the names from {names[0]} to {names[-1]} have several numbers that change"
        )
    return list(changing[0])


def _split(name: str) -> tuple[list[str], list[str]]:
    """The text around the numbers in a name, and those numbers."""
    name = _WRITTEN_DATE.sub(lambda date: re.sub("[^0-9]", "", date[0]), name.lower())
    parts = _NUMBER.split(name)
    return parts[::2], parts[1::2]


def _are_dates(numbers: list[str]) -> bool:
    have_one_length = len({len(number) for number in numbers}) == 1
    return have_one_length and all(_DIGITS_OF_A_DATE.fullmatch(number) for number in numbers)


def _are_years(numbers: list[str]) -> bool:
    return all(re.fullmatch(_YEAR, number) for number in numbers)


def _require_no_gap(files: list[Path], times: dict[Path, int]) -> None:
    """Refuse numbers that keep to a step but leave some out, such as 0, 10, 20, 40."""
    rises = {(before, after): times[after] - times[before] for before, after in pairwise(files)}
    step = min(rises.values())
    if any(rise % step for rise in rises.values()):
        return
    for (before, after), rise in rises.items():
        if rise != step:
            raise ValueError(
                f"a frame is missing between {before.name} and {after.name}, or their numbers are "
                "not a count. If none is missing, name the files one after another, oldest first"
            )


def _require_a_count(files: list[Path], times: dict[Path, int]) -> None:
    """Refuse numbers that do not count, since dates such as 31122023 sort out of order.

    A count rises by 1, or through the multiples of a step. It takes three numbers to show a step:
    00 and 90 may be the years 2000 and 1990.
    """
    numbers = [times[file] for file in files]
    step = numbers[1] - numbers[0]
    is_even = all(later - earlier == step for earlier, later in pairwise(numbers))
    shows_its_step = step == 1 or (len(numbers) > 2 and numbers[0] % step == 0)
    if not (is_even and shows_its_step):
        raise UnknownOrderError(
            f"the numbers from {files[0].name} to {files[-1].name} are neither a count, such as "
            "1, 2, 3 or 0, 10, 20, nor dates that begin with a year of four digits"
        )
