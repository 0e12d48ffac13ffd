"""Match a regular expression against all the fields of a large table, by trying it on a few.

A field's *outline* is its text with most digits made alike: 3.1415 and 9.1093 both become 2.1000.
It keeps the length of each run of digits, and whether that begins with 0, 1 or a higher one.
That is enough to tell a number or a date, and even a long table has few distinct outlines.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

_HIGH_DIGITS_AS_TWO = bytes.maketrans(b"3456789", b"2222222")


@dataclass(frozen=True)
class Outlines:
    """The outlines of an array of fields."""

    distinct: list[str]
    indices: np.ndarray
    """For each field, the place of its outline in `distinct`."""

    @classmethod
    def of(cls, fields: np.ndarray) -> Self:
        """The outlines of an array of strings, none of which holds a line feed."""
        outlines = _outline("\n".join(fields.ravel().tolist())).split("\n")
        index_of = {outline: index for index, outline in enumerate(dict.fromkeys(outlines))}
        indices = np.fromiter(map(index_of.__getitem__, outlines), np.intp)
        return cls(list(index_of), indices.reshape(fields.shape))

    def matches(self, pattern: str) -> np.ndarray:
        """For each field, whether the pattern matches all of its outline, in any letter case."""
        compiled = re.compile(pattern, re.IGNORECASE | re.ASCII)
        is_match = [bool(compiled.fullmatch(outline)) for outline in self.distinct]
        return np.array(is_match)[self.indices]

    def translate(self, table: Mapping[int, str | int | None]) -> Self:
        """Replace or remove characters, as `str.translate` does."""
        return type(self)([outline.translate(table) for outline in self.distinct], self.indices)


def _outline(text: str) -> str:
    characters = np.frombuffer(bytearray(text.encode().translate(_HIGH_DIGITS_AS_TWO)), np.uint8)
    is_digit = (characters >= ord("0")) & (characters <= ord("9"))
    np.putmask(characters[1:], is_digit[1:] & is_digit[:-1], ord("0"))
    return characters.tobytes().decode()
