"""Draw runs with matplotlib, as people do."""

from dataclasses import dataclass

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image


@dataclass
class Style:
    pitch: float = 5.3
    """The pixels that a cell is wide."""
    aspect: float = 1
    dpi: int = 100
    colour_map: str = "Greys"
    paper: str = "white"
    axes: str = "box"
    """"box", "two" or "none"."""
    lines: str = "none"
    """"none", "borders", or "ticks" for the lines of `ax.grid()`, through the middles of cells."""
    line_width: float = 0.5
    ticks: str = "out"
    interpolation: str = "antialiased"
    has_title: bool = True
    has_colour_bar: bool = False


CHOICES = {
    "aspect": [1, 1, 1.37],
    "dpi": [72, 100, 113],
    "colour_map": ["Greys", "gray", "viridis", "coolwarm", "jet", "Blues"],
    "paper": ["white", "white", "ivory"],
    "axes": ["box", "two", "none"],
    "lines": ["none", "borders", "ticks"],
    "ticks": ["out", "in"],
    "interpolation": ["antialiased", "nearest", "none"],
    "has_title": [False, True],
    "has_colour_bar": [False, True],
}


def random_style(rng, pitch):
    return Style(pitch, **{name: each[rng.integers(len(each))] for name, each in CHOICES.items()})


def draw(path, frames, style, states=2):
    """Save `frames[frame, row, column]` as a picture, or as an animation if there are several."""
    rows, columns = frames[0].shape
    plot = np.array([columns, rows * style.aspect]) * style.pitch / style.dpi
    size = plot + np.array([1.63, 1.07])
    figure = Figure(figsize=size, dpi=style.dpi, facecolor=style.paper)
    canvas = FigureCanvasAgg(figure)
    ax = figure.add_axes((*(np.array([0.613, 0.497]) / size), *(plot / size)))
    image = ax.imshow(
        frames[0],
        cmap=style.colour_map,
        vmin=0,
        vmax=states - 1,
        aspect="auto",
        interpolation=style.interpolation,
    )
    if style.lines == "borders":
        ax.vlines(np.arange(columns - 1) + 0.5, -0.5, rows - 0.5, "grey", lw=style.line_width)
        ax.hlines(np.arange(rows - 1) + 0.5, -0.5, columns - 0.5, "grey", lw=style.line_width)
    if style.lines == "ticks":
        ax.grid(color="white", linewidth=style.line_width)
    ax.tick_params(direction=style.ticks)
    ax.spines[["top", "right"]].set_visible(style.axes == "box")
    if style.axes == "none":
        ax.set_axis_off()
    if style.has_colour_bar:
        figure.colorbar(image, cax=ax.inset_axes((1 + 0.2 / plot[0], 0, 0.15 / plot[0], 1)))
    pictures = []
    for time, frame in enumerate(frames):
        image.set_data(frame)
        ax.set_title(f"Step {time}" if style.has_title else "")
        canvas.draw()
        pictures.append(Image.fromarray(np.array(canvas.buffer_rgba())))
    pictures[0].save(path, save_all=len(frames) > 1, append_images=pictures[1:])
