"""What can be scored without looking at the cube."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from bandwise.arrays import Floats, Integers
from bandwise.data.labels import Labels


class PositionOnly(NamedTuple):
    ids: Integers
    """For each test pixel, the class of the nearest training pixel."""
    distances: Floats
    """How far away that pixel is, in pixels."""


def position_only(train: Labels, test: Labels) -> PositionOnly:
    """The control for two sets of pixels that share none."""
    flat, width = train.flat, train.grid.columns
    # A training pixel amid four others is never the nearest, and polygons are mostly such pixels.
    inner = (train.columns > 0) & (train.columns < width - 1)
    for step in (-width, -1, 1, width):
        inner &= flat[np.searchsorted(flat, flat + step) % len(flat)] == flat + step
    rim = train.take(~inner)
    distances, nearest = KDTree(np.column_stack([rim.rows, rim.columns])).query(
        np.column_stack([test.rows, test.columns]), workers=-1 if len(test) > 50_000 else 1
    )
    return PositionOnly(rim.ids[nearest], distances)
