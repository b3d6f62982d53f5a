"""What can be scored without looking at the cube."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from bandwise.arrays import Floats, Integers, Mask
from bandwise.assess.ground import Ground
from bandwise.data.labels import Labels


class PositionOnly(NamedTuple):
    ids: Integers
    """For each test pixel, the class of the nearest training pixel."""
    distances: Floats
    """How far away that pixel is, in pixels. It is infinite between cubes with no place."""

    @property
    def means_something(self) -> bool:
        """Position says nothing where most test pixels are in cubes of their own, with no place."""
        return bool(2 * np.isfinite(self.distances).sum() > len(self.distances))

    def accuracy(self, reference: Integers) -> float | None:
        return float((self.ids == reference).mean()) if self.means_something else None


def position_only(train: Labels, test: Labels, ground: Ground | None = None) -> PositionOnly:
    """The control for two sets of pixels that share none: of one cube, or on a scene's ground."""
    ids, distances = np.full(len(test), test.legend.nodata), np.full(len(test), np.inf)
    related: Mask | slice = slice(None)
    if ground:
        trained, tested = np.zeros(len(ground.tops), bool), ground.owners(test.rows)
        trained[ground.owners(train.rows)] = True
        related = (trained | (ground.placed & (trained & ground.placed).any()))[tested]
    if not len(test := test.take(related)):
        return PositionOnly(ids, distances)
    flat, width = train.flat, train.grid.columns
    # A training pixel amid four others is never the nearest, and polygons are mostly such pixels.
    inner = (train.columns > 0) & (train.columns < width - 1)
    for step in (-width, -1, 1, width):
        inner &= flat[np.searchsorted(flat, flat + step) % len(flat)] == flat + step
    rim = train.take(~inner)
    known, asked = (
        ground.places(own.rows, own.columns) if ground else np.column_stack([own.rows, own.columns])
        for own in (rim, test)
    )
    distances[related], nearest = KDTree(known).query(
        asked, workers=-1 if len(test) > 50_000 else 1
    )
    ids[related] = rim.ids[nearest]
    return PositionOnly(ids, distances)
