"""Pictures of rasters of any size, small enough for a page."""

from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning

from bandwise.arrays import Array, Floats
from bandwise.io.class_map import ClassMap
from bandwise.quiet import ignoring_warnings

LONGEST_SIDE = 1400
RAMP = ((70, 10, 60), (170, 40, 70), (235, 130, 60), (250, 205, 120), (255, 250, 210))
"""Colours from no confidence to certainty. Doubt is dark, so that it stands out in grey too."""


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


def reduced_map(class_map: ClassMap, step: int) -> Array:
    """Every step-th pixel of any tool's map, as uint8 RGBA."""
    colours = np.array([*((*e.colour, 255) for e in class_map.shown), (0, 0, 0, 0)], np.uint8)
    picture = np.zeros((*(-(-side // step) for side in class_map.grid.shape), 4), np.uint8)
    for window in class_map.windows:
        values = class_map.raster.read(window)[
            -window.row % step :: step, -window.column % step :: step
        ]
        part = picture[-(-window.row // step) :, -(-window.column // step) :]
        part[: values.shape[0], : values.shape[1]] = colours[class_map.positions(values)]
    return picture


def shade(confidence: Floats) -> Array:
    """Probabilities as uint8 RGBA on `RAMP`, clear where there is no data."""
    stops = np.linspace(0, 255, len(RAMP))
    table = np.column_stack([np.interp(range(256), stops, part) for part in np.transpose(RAMP)])
    valid = (confidence >= 0) & (confidence <= 1)
    levels = np.where(valid, 255 * confidence, 0).astype(np.uint8)
    return np.dstack([table.astype(np.uint8)[levels], valid * np.uint8(255)])
