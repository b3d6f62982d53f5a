"""Pictures of rasters of any size, small enough for a page."""

from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning

from bandwise.arrays import Array, Floats
from bandwise.quiet import ignoring_warnings

LONGEST_SIDE = 1400


def reduced(path: Path, shape: tuple[int, ...] | None = None) -> Array:
    """A raster's first band at a given or a bounded size, read from its overviews."""
    with (
        ignoring_warnings(NotGeoreferencedWarning),
        rasterio.open(path) as raster,
    ):
        step = -(-max(raster.shape) // LONGEST_SIDE)
        shape = shape or tuple(-(-side // step) for side in raster.shape)
        values: Array = raster.read(1, out_shape=shape)
    return values


def shade(confidence: Floats) -> Array:
    """Probabilities as uint8 RGBA on the viridis scale, clear where there is no data."""
    from matplotlib import colormaps

    pixels: Array = colormaps["viridis"](np.ma.masked_outside(confidence, 0, 1), bytes=True)
    return pixels
