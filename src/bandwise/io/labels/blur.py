"""Telling a mask whose edges were blurred, by JPEG or by smoothing, from one of many classes."""

import numpy as np

from bandwise.arrays import Integers
from bandwise.errors import BandwiseError
from bandwise.io.labels.id_raster import IdRaster

_FEWEST_BLURRED_VALUES = 8
"""In a format that loses nothing. Fewer may be small classes."""
_RARE = 0.1
"""A blurred value has under this share of the commonest value's pixels."""
_MOST_PIXELS = 1 << 18


def refuse_blur(
    raster: IdRaster, rows: Integers, columns: Integers, ids: Integers, present: Integers
) -> None:
    """For pixels in row-major order. A blurred value is rare, and mostly touches other values."""
    fewest = 1 if raster.lossy else _FEWEST_BLURRED_VALUES
    if len(present) <= fewest or (raster.names and not raster.lossy):
        return
    rows, columns, ids = (part[:_MOST_PIXELS] for part in (rows, columns, ids))
    width = np.int64(columns.max()) + 2
    flat, targets = rows * width + columns, np.searchsorted(present, ids)
    touching = np.zeros(len(flat), bool)
    for step in (1, -1, width, -width):
        beside = np.searchsorted(flat, flat + step) % len(flat)
        touching |= (flat[beside] == flat + step) & (ids[beside] != ids)
    pixels = np.bincount(targets, minlength=len(present))
    blurred = np.bincount(targets, touching, len(present)) > 0.9 * pixels
    blurred &= raster.lossy | (pixels < _RARE * pixels.max())
    if blurred.sum() >= max(fewest, 0 if raster.lossy else np.count_nonzero(pixels) / 2):
        cause = "JPEG compression" if raster.lossy else "JPEG loss or smoothing"
        raise BandwiseError(
            f"{raster.name} holds {len(present):,} different values, most of them blur from "
            f"{cause} and no classes. Save the original mask as PNG or TIFF, with no smoothing."
        )
