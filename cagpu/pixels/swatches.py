"""Compare colours, and group them. A colour is a word of four bytes, as from `read_pixels`."""

import numpy as np

SAME = 5
"""Colours that differ by no more than this are one. Each frame of a GIF rounds them anew."""
MOST_COLOURS = 32
"""A figure with more colours than this shows continuous values, and not states."""


def channels(colours: np.ndarray) -> np.ndarray:
    """Split colours into `[..., (red, green, blue, opacity)]`, in a type that can be subtracted."""
    return np.ascontiguousarray(colours)[..., None].view(np.uint8).astype(np.int16)


def distances(colours: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The greatest difference in any channel between two arrays of colours, which broadcast."""
    red, green, blue, opacity = np.moveaxis(np.abs(channels(colours) - channels(others)), -1, 0)
    return np.maximum(np.maximum(red, green), np.maximum(blue, opacity))


def nearest(colours: np.ndarray, swatches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each colour, the index of the nearest of some swatches, and its distance from that."""
    distinct = np.unique(colours)
    table = distances(distinct[:, None], swatches)
    places = distinct.searchsorted(colours)
    return table.argmin(axis=1).astype(np.uint8)[places], table.min(axis=1)[places]


def extended(
    swatches: np.ndarray, colours: np.ndarray, tolerance: float, least_share: float = 0
) -> np.ndarray:
    """Add those of some colours that are not within `tolerance` of a swatch, commonest first.

    A new swatch must stand for `least_share` of the colours. Adding stops once there are more
    than `MOST_COLOURS`.
    """
    distinct, counts = np.unique(colours, return_counts=True)
    for swatch in swatches:
        counts[distances(distinct, swatch) <= tolerance] = 0
    while counts.any() and len(swatches) <= MOST_COLOURS:
        commonest = distinct[counts.argmax()]
        is_alike = distances(distinct, commonest) <= tolerance
        if counts[is_alike].sum() >= least_share * colours.size:
            swatches = np.append(swatches, commonest)
        counts[is_alike] = 0
    return swatches
