"""PNG, GIF and MP4 files with exactly `scale` by `scale` pixels for each cell."""

import math
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from cagpu.arrays import check_int
from cagpu.files import PathLike
from cagpu.outputs import writing
from cagpu.pixels.notes import PNG_KEY, Note
from cagpu_backends.dispatch import backend_of
from cagpu_backends.memory import require_memory

MOVIE_SUFFIXES = (".gif", ".mp4")
# Pixels along a side, and frames a second. A GIF counts its pauses in hundredths of a second.
_GIF_SIDE, _GIF_RATES = 65_535, (0.01, 50)
_MP4_SIDE, _MP4_RATES = 16_384, (0.01, 1000)


def write_png(
    file: BinaryIO,
    cells: np.ndarray,
    colours: np.ndarray,
    scale: int = 1,
    *,
    every: int | None = None,
    generation: int | None = None,
) -> None:
    """Write a PNG that reads back to the same cells. `every` and `generation` are as in `Note`."""
    from PIL import PngImagePlugin

    # A short palette makes Pillow pack several pixels in a byte, which deflates faster.
    colours = colours[: max(int(cells.max()) + 1, 2)]
    image = _rendered(cells, colours, scale)
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text(
        PNG_KEY, _note(cells, colours, scale, every=every, generation=generation).as_text()
    )
    image.save(file, "PNG", pnginfo=chunks, compress_level=3)


class PackedFrame:
    """A copy of a 2-D grid, in as few bits a cell as its states need. NumPy can unpack it."""

    def __init__(self, cells: np.ndarray) -> None:
        self.shape = cells.shape
        self._highest = int(cells.max())
        bits = range(max(self._highest.bit_length(), 1))
        self._planes = [np.packbits(cells & (1 << bit)) for bit in bits]

    def max(self) -> int:
        """Its highest state."""
        return self._highest

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        size = math.prod(self.shape)
        *lower_planes, highest_plane = self._planes
        cells = np.unpackbits(highest_plane, count=size)
        for plane in reversed(lower_planes):
            cells += cells
            cells += np.unpackbits(plane, count=size)
        return cells.reshape(self.shape)


Frame = np.ndarray | PackedFrame


@dataclass(frozen=True, kw_only=True, eq=False)
class Movie:
    """Grids of one shape, with all that is needed to play them."""

    frames: Sequence[Frame] = field(repr=False)
    colours: np.ndarray = field(repr=False)
    scale: int = 1
    fps: float = 20
    every: int | None = None
    """The steps between frames, if they are known."""

    def save(self, path: PathLike) -> None:
        """Write a .gif or an .mp4 file, whole or not at all."""
        require_movie(path)
        with writing(path) as file:
            if Path(path).suffix.lower() == ".gif":
                self.write_gif(file)
            else:
                self._write_mp4(file)

    def require_playable(self) -> None:
        """Refuse a size or a speed that neither format has."""
        self._require_within("An animation", _GIF_SIDE, _MP4_RATES)

    def write_gif(self, file: BinaryIO) -> None:
        """Write a GIF that loops, and that reads back to the same frames."""
        from PIL import GifImagePlugin

        self._require_within("A GIF", _GIF_SIDE, _GIF_RATES)
        states = max(int(frame.max()) for frame in self.frames) + 1
        colours = self.colours[: max(states, 2)]
        note = _note(self.frames[0], colours, self.scale, frames=len(self.frames), every=self.every)
        info = {"loop": 0, "comment": note.as_comment()}
        header, _ = GifImagePlugin.getheader(
            _rendered(self.frames[0], colours, self.scale), info=info
        )
        file.writelines(header)
        pause = 1000 / self.fps
        # Frame by frame, since Pillow's `save` would merge frames that look alike.
        for frame in self.frames:
            chunks = GifImagePlugin.getdata(_enlarged(frame, self.scale), duration=pause)
            file.writelines(chunks)
            chunks.clear()  # Pillow holds the list in a cycle, until garbage is next collected
        file.write(b";")

    def _write_mp4(self, file: BinaryIO) -> None:
        """Pipe the pixels to ffmpeg. H.264 needs even sides, so an odd one gains a pixel."""
        self._require_within("An MP4", _MP4_SIDE, _MP4_RATES)
        height, width = (length * self.scale for length in self.frames[0].shape)
        source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {self.fps} -i -"
        coding = "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -pix_fmt yuv420p -vcodec h264 -crf 16"
        with tempfile.TemporaryDirectory() as folder:
            video, log = Path(folder, "video.mp4"), Path(folder, "log")
            command = [_ffmpeg(), *f"-loglevel error {source} {coding}".split(), str(video)]
            with (
                log.open("wb") as errors,
                suppress(BrokenPipeError),  # ffmpeg has ended, and its log says why
                subprocess.Popen(command, stdin=subprocess.PIPE, stderr=errors) as process,
            ):
                assert process.stdin
                for frame in self.frames:
                    image = _rendered(frame, self.colours, self.scale)
                    process.stdin.write(image.convert("RGB").tobytes())
            if process.wait():
                raise ValueError(f"ffmpeg failed: {log.read_text(errors='replace')[-300:]}")
            with video.open("rb") as finished:
                shutil.copyfileobj(finished, file)

    def _require_within(self, kind: str, most_side: int, rates: tuple[float, float]) -> None:
        side = max(self.frames[0].shape) * check_int("scale", self.scale, 1)
        if side > most_side:
            raise ValueError(f"{kind} has {most_side:,} pixels a side at most, not {side:,}.")
        if not rates[0] <= self.fps <= rates[1]:
            raise ValueError(
                f"fps is {self.fps!r}. {kind} plays from {rates[0]} to {rates[1]} frames a second."
            )


def require_movie(path: PathLike) -> None:
    """Refuse a name for a movie before the work for it is done."""
    suffix = Path(path).suffix.lower()
    if suffix not in MOVIE_SUFFIXES:
        raise ValueError(f"{path}: end the name of an animation in .gif or .mp4.")
    if suffix == ".mp4":
        _ffmpeg()


def _ffmpeg() -> str:
    """The program that matplotlib is set up to make videos with."""
    from matplotlib.animation import FFMpegWriter

    if not FFMpegWriter.isAvailable():
        raise ValueError("An .mp4 file needs the program ffmpeg. Install it, or write a .gif.")
    return FFMpegWriter.bin_path()


def _note(cells: Frame, colours: np.ndarray, scale: int, **facts: Any) -> Note:
    rows, columns = cells.shape
    return Note(scale=int(scale), shape=(rows, columns), palette=colours.tobytes().hex(), **facts)


def _rendered(cells: Frame, colours: np.ndarray, scale: int) -> Any:
    """Make a Pillow image of a 2-D grid, whose palette indices are the states."""
    height, width = (length * check_int("scale", scale, 1) for length in cells.shape)
    require_memory(
        backend_of(), height * width, f"A picture of {width} x {height} pixels", "Lower the scale."
    )
    image = _enlarged(cells, scale)
    image.putpalette(colours.tobytes())
    return image


def _enlarged(cells: Frame, scale: int) -> Any:
    """Make a Pillow image without a palette, whose pixels hold the states."""
    from PIL import Image

    height, width = cells.shape
    pixels = np.ascontiguousarray(cells, np.uint8)
    image = Image.frombuffer("L", (width, height), cast(bytes, pixels))
    size = (width * scale, height * scale)
    return image.resize(size, Image.Resampling.NEAREST) if scale > 1 else image
