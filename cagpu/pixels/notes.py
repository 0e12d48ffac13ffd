"""What cagpu records inside its own pictures, so that reading them back needs no guess."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

PNG_KEY = "cagpu"
_FORMAT_1_KEY = "cagpu scale"
_GIF_PREFIX = b"cagpu "
VERSION = 2


@dataclass(frozen=True, kw_only=True)
class Note:
    """A PNG holds this as JSON in a text chunk, and a GIF in its comment."""

    scale: int
    """The pixels along the side of a cell."""
    shape: tuple[int, int] | None = None
    """The rows and columns of cells."""
    palette: str | None = None
    """Six hex digits for the colour of each state. A pixel's palette index is its state."""
    frames: int = 1
    every: int | None = None
    """The steps between frames, or between the rows of a space-time picture, if they are known."""
    generation: int | None = None
    """That of a picture of one grid, if it is known."""

    def as_text(self) -> str:
        return json.dumps({"version": VERSION, **vars(self)})

    def as_comment(self) -> bytes:
        return _GIF_PREFIX + self.as_text().encode()

    @classmethod
    def found_in(cls, info: Mapping[Any, Any]) -> Self | None:
        """The note among what Pillow lists as a picture's `info`, if there is one."""
        if _FORMAT_1_KEY in info:
            return cls(scale=max(int(info[_FORMAT_1_KEY]), 1))
        comment = info.get("comment")
        if isinstance(comment, bytes) and comment.startswith(_GIF_PREFIX + b"{"):
            return cls._from_text(comment.removeprefix(_GIF_PREFIX))
        return cls._from_text(info[PNG_KEY]) if PNG_KEY in info else None

    @classmethod
    def _from_text(cls, text: str | bytes) -> Self:
        try:
            fields = json.loads(text)
            version = fields.pop("version")
            if version <= VERSION:
                scale, (rows, columns) = max(int(fields["scale"]), 1), fields["shape"]
                return cls(**fields | {"scale": scale, "shape": (rows, columns)})
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ValueError("the note that cagpu left in it is damaged") from None
        raise ValueError(f"it has format version {version}; upgrade cagpu to read it")
