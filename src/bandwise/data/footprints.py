"""Which grids cover the same ground."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from bandwise.arrays import Array, Floats
from bandwise.data import coordinates
from bandwise.data.grid import Grid

_POINTS_PER_SIDE = 8
"""A straight side bows in another coordinate system."""


def outline(grid: Grid, crs: str | None, margin: float = 0) -> tuple[Floats, Floats]:
    """The x and y of a ring around a georeferenced grid, `margin` pixels out."""
    up = np.arange(_POINTS_PER_SIDE) / _POINTS_PER_SIDE
    ring = np.concatenate([up, np.ones_like(up), 1 - up, np.zeros_like(up)])
    across = ring * (grid.columns + 2 * margin) - margin
    down = np.roll(ring, _POINTS_PER_SIDE) * (grid.rows + 2 * margin) - margin
    return coordinates.reproject(*coordinates.apply(grid.transform, across, down), grid.crs, crs)


@lru_cache(maxsize=1 << 14)
def _bounds(grid: Grid, crs: str | None) -> tuple[float, ...]:
    x, y = outline(grid, crs, 1 + max(grid.shape) / 100)
    return (*map(float, (x.min(), y.min(), x.max(), y.max())),)


def may_overlap(first: Grid, second: Grid) -> bool:
    """A quick test on two georeferenced grids. Those of different systems always may."""
    if first.crs != second.crs:
        return True
    a, b = _bounds(first, first.crs), _bounds(second, first.crs)
    return a[0] <= b[2] and b[0] <= a[2] and a[1] <= b[3] and b[1] <= a[3]


def meeting_pairs(grids: Sequence[Grid], margin: float = 0) -> list[tuple[int, int]]:
    """The georeferenced grids that meet once grown by `margin` pixels, each pair in both orders."""
    placed = [number for number, grid in enumerate(grids) if grid.transform is not None]
    if len(placed) < 2:
        return []
    import shapely

    crs = next((grids[number].crs for number in placed if grids[number].crs), None)
    rings: Array = np.array([np.column_stack(outline(grids[n], crs, margin)) for n in placed])
    finite = np.isfinite(rings).all(axis=(1, 2))
    shapes, numbers = shapely.polygons(rings[finite]), np.array(placed)[finite]
    pairs = numbers[shapely.STRtree(shapes).query(shapes, predicate="intersects")]
    return [(first, second) for first, second in pairs.T.tolist() if first != second]


def is_stamped(grid: Grid) -> bool:
    """Whether a grid only counts pixels from a corner, as laboratory software writes one."""
    if grid.transform is None or not (grid.crs is None or grid.crs.startswith(("LOCAL_CS", "ENG"))):
        return False
    return tuple(map(abs, grid.transform[:6])) == (1, 0, 0, 0, 1, 0)
