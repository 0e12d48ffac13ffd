"""Pictures inside HTML, which is how a notebook shows patterns, simulations and animations."""

import base64
import html
import io
from typing import Any

import numpy as np

from cagpu.pixels.views import colours_for, view_of

COMFORTABLE = 400
"""The side, in pixels, that a notebook's pictures are enlarged towards."""


def image_tag(kind: str, data: bytes) -> str:
    """HTML that holds a picture."""
    source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return f'<img src="{source}" style="image-rendering: pixelated">'


def captioned(source: Any) -> str:
    """HTML for a Pattern or a Simulation: its description, and a small picture if it has one."""
    from PIL import Image

    caption = f"<pre>{html.escape(repr(source))}</pre>"
    if len(getattr(source, "cells", source).shape) > 2:
        return caption
    view, file = view_of(source, None), io.BytesIO()
    picture = view.picture(colours_for(None, [view]), COMFORTABLE)
    scale = max(1, min(16, COMFORTABLE // max(picture.shape[:2])))
    Image.fromarray(np.repeat(np.repeat(picture, scale, 0), scale, 1)).save(file, "PNG")
    return caption + image_tag("png", file.getvalue())
