"""Where a scene's pixels lie on the ground, so that distances hold between overlapping cubes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from bandwise.arrays import Floats, Integers, Mask
from bandwise.data import coordinates
from bandwise.data.grid import Grid
from bandwise.data.labels import Labels
from bandwise.data.scene import SPACING, Scene
from bandwise.errors import BandwiseError
from bandwise.memo import once_each


@dataclass(frozen=True, eq=False)
class Ground:
    """One frame for every cube, in pixels of the first that is georeferenced.

    A cube with no place on that frame lies apart from all others.
    """

    tops: Integers
    frames: Floats
    """(cubes, 2, 3): from a cube's own (row, column, 1) to a place."""
    placed: Mask
    """The cubes whose places are true of the ground."""

    def owners(self, rows: Integers) -> Integers:
        """The position of the cube that holds each row of the scene."""
        return np.searchsorted(self.tops, rows, side="right") - 1

    def places(self, rows: Integers, columns: Integers) -> Floats:
        """(pixels, 2), for pixels of the scene."""
        owners = self.owners(rows)
        rows = rows - self.tops[owners]
        return np.column_stack(
            [
                axis[owners, 0] * rows + axis[owners, 1] * columns + axis[owners, 2]
                for axis in self.frames.swapaxes(0, 1)
            ]
        )

    def pixels(self, cube: int, places: Floats) -> Integers:
        """(2, places): their rows and columns on one cube's grid, which may not hold them."""
        frame = self.frames[cube]
        return np.rint(np.linalg.solve(frame[:, :2], (places - frame[:, 2]).T)).astype(np.int64)

    def moved(self, labels: Labels) -> Labels:
        """The labels at their places, in the same order. Two cubes' labels may share a pixel."""
        if len(self.tops) == 1:
            return labels
        places = np.rint(self.places(labels.rows, labels.columns)).astype(np.int64)
        places -= places.min(axis=0).clip(max=0)
        grid = Grid(*(places.max(axis=0) + 1).tolist())
        return replace(labels, rows=places[:, 0], columns=places[:, 1], grid=grid)


def _frame(grid: Grid, first: Grid | None) -> Floats | None:
    if grid.transform is None or first is None:
        return None
    down, across = np.array([0, grid.rows, 0]), np.array([0, 0, grid.columns])
    x, y = coordinates.apply(grid.transform, across + 0.5, down + 0.5)
    try:
        corners = np.array(coordinates.to_pixels(x, y, grid.crs, first)[::-1]) - 0.5
    except BandwiseError:  # No transformation leads from one system to the other.
        return None
    steps = (corners[:, 1:] - corners[:, :1]) / grid.shape
    return np.column_stack([steps, corners[:, 0]]) if np.isfinite(corners).all() else None


@once_each
def ground_of(scene: Scene) -> Ground:
    grids = [cube.grid for cube in scene.cubes]
    first = next((grid for grid in grids if grid.transform is not None), None)
    frames = [_frame(grid, first if len(grids) > 1 else None) for grid in grids]
    bottoms = [
        np.abs(frame[0]) @ (*grid.shape, 1) + SPACING
        for grid, frame in zip(grids, frames, strict=True)
        if frame is not None
    ]
    below = round(max(bottoms, default=0))
    placed = [
        [[1, 0, below + top], [0, 1, 0]] if frame is None else frame
        for frame, top in zip(frames, scene.tops, strict=True)
    ]
    on_frame = np.array([frame is not None for frame in frames])
    return Ground(np.array(scene.tops), np.array(placed, float), on_frame)


def tree_of(places: Floats) -> KDTree:
    return KDTree(places, balanced_tree=False, compact_nodes=False)


def beyond(places: Floats, test: Mask, gap: int) -> Mask:
    """The labels that are more than `gap` rows or columns from every test label."""
    clear = ~test
    if gap and test.any():
        tree, workers = tree_of(places[test]), -1 if len(places) > 50_000 else 1
        apart = tree.query(places[clear], p=np.inf, distance_upper_bound=gap + 0.5, workers=workers)
        clear[clear] = np.isinf(apart[0])
    return clear
