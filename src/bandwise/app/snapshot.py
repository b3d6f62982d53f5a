"""What a label file holds at one moment, and where that lies on the cubes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely

from bandwise.app.categories import Categories
from bandwise.arrays import Array, Floats, Integers, Mask
from bandwise.data import coordinates
from bandwise.data.cube import Cube
from bandwise.data.labels import Labels
from bandwise.errors import BandwiseError
from bandwise.io.labels.burning import in_pixels, lies_below
from bandwise.io.labels.cube_field import features_of_each
from bandwise.io.labels.features import Features
from bandwise.io.read_labels import read_labels_over


@dataclass(frozen=True, eq=False)
class Snapshot:
    features: Features
    categories: Categories
    owners: Integers
    """Each feature's position among the categories, or -1."""
    cubes: Sequence[Cube]

    @cached_property
    def _drawn(self) -> Mask:
        shapes = self.features.geometries
        drawn: Mask = (self.owners >= 0) & ~shapely.is_missing(shapes) & ~shapely.is_empty(shapes)
        return drawn

    @cached_property
    def _chosen(self) -> list[Mask | None]:
        if not self._drawn.any():
            return [None] * len(self.cubes)
        return features_of_each(self.features, self.cubes)[0]

    def of_cube(self, number: int) -> Integers:
        """The positions of the features that may label a cube."""
        chosen = self._chosen[number]
        return np.flatnonzero(self._drawn if chosen is None else self._drawn & chosen)

    def shapes_on(self, number: int) -> tuple[Integers, Array]:
        """The features that meet a cube, and their shapes as (column, row)."""
        grid, own = self.cubes[number].grid, self.of_cube(number)
        if not len(own):
            return own, np.empty(0, object)

        def placed(points: Floats) -> Floats:
            x, y = points.T
            return np.nan_to_num(np.column_stack(in_pixels(self.features, x, y, grid)[:2]))

        shapes = shapely.transform(self.features.geometries[own], placed)
        near = shapely.intersects(shapely.envelope(shapes), shapely.box(0, 0, *grid.shape[::-1]))
        return own[near], shapes[near]

    def to_file(self, shape: shapely.Geometry, number: int) -> shapely.Geometry:
        """From a cube's (column, row) to the file's coordinates."""
        grid = self.cubes[number].grid
        known = shapely.get_coordinates(self.features.geometries)[:, 1]
        down = -1 if lies_below(known) or not len(known) else 1

        def placed(points: Floats) -> Floats:
            if grid.transform is None:
                return points * [1, down]
            x, y = coordinates.apply(grid.transform, points[:, 0], points[:, 1])
            return np.column_stack(coordinates.reproject(x, y, grid.crs, self.features.crs))

        return shapely.transform(shape, placed)

    @cached_property
    def labels(self) -> list[Labels | None]:
        """Of each cube, with the ids of the categories' legend."""
        cubes = {k: cells for k, cells in self.features.attributes.items() if k.lower() == "cube"}
        ids = {"class": np.where(self._drawn, self.owners + 1, np.nan)}
        features = replace(self.features, attributes=ids | cubes, style=lambda field: {})
        try:
            found = read_labels_over(features, self.cubes, "class") if self._drawn.any() else []
        except BandwiseError:  # No feature lies on any cube's data yet.
            found = []
        legend = self.categories.legend
        return [own and replace(own, legend=legend) for own in found] or [None] * len(self.cubes)
