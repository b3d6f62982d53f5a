"""Whether some grids make a mosaic, and the grid that it lies on."""

import math
from collections.abc import Sequence

import numpy as np
from affine import Affine

from bandwise.arrays import Integers
from bandwise.data import coordinates
from bandwise.data.footprints import meeting_pairs, outline
from bandwise.data.grid import Grid
from bandwise.data.groups import joined_groups
from bandwise.errors import BandwiseError

MAX_PIXELS = 10**10
_EMPTIEST = 50
"""Unless asked for, no mosaic is this many times larger than its lines together."""
_SMALL = 10**8
"""But one of this many pixels is, if every line meets another."""
_TOUCHING, _OVERLAPPING = 0.25, -0.01
"""Lines do that if they meet once each is grown by this many pixels."""


def mosaic_grid(grids: Sequence[Grid]) -> Grid:
    """Their union: on the lattice that they share, or else north up with the finest pixels."""
    projected = [grid for grid in grids if not (grid.crs or "").startswith("GEOG")] or grids
    common = projected[0].crs
    # Rounding keeps a coordinate system's own scale error from choosing among equals.
    finest = min(projected, key=lambda grid: round(math.log(_pixel_size(grid, common)), 2))
    transform = finest.transform
    assert transform is not None
    if not transform.is_rectilinear and any(coordinates.offset(g, finest) is None for g in grids):
        size = _pixel_size(finest, finest.crs)
        transform = Affine(size, 0, transform.c, 0, -size, transform.f)
    lattice = Grid(1, 1, transform, finest.crs)
    x, y = np.hstack([outline(grid, finest.crs) for grid in grids])
    places = np.array(coordinates.to_pixels(x, y, None, lattice))
    # Headers round their corners by a little.
    first, last = np.floor(places.min(axis=1) + 0.02), np.ceil(places.max(axis=1) - 0.02)
    if not np.prod(last - first) <= MAX_PIXELS:
        raise BandwiseError(
            f"A mosaic of these cubes would pass the limit of {MAX_PIXELS:.0e} pixels. "
            "Check their georeference, or make a mosaic of each site."
        )
    columns, rows = map(int, last - first)
    a, b, _, d, e, _ = transform[:6]
    west, north = map(float, coordinates.apply(transform, *first))
    return Grid(rows, columns, Affine(a, b, west, d, e, north), finest.crs)


def _pixel_size(grid: Grid, crs: str | None) -> float:
    x, y = (values - values[0] for values in outline(grid, crs))
    area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    return float(math.sqrt(area / grid.window.pixels))


def natural_mosaic(grids: Sequence[Grid]) -> Grid | None:
    """The mosaic's grid, if all are georeferenced and form a survey rather than scattered plots."""
    if any(grid.transform is None for grid in grids):
        return None
    distinct = list(dict.fromkeys(grids))
    meeting = {first for first, _ in meeting_pairs(distinct, _TOUCHING)}
    if not meeting and len(distinct) == len(grids):
        return None
    try:
        union = mosaic_grid(distinct)
    except BandwiseError:
        return None
    size = _pixel_size(union, union.crs)
    covered = sum(
        grid.window.pixels * (_pixel_size(grid, union.crs) / size) ** 2 for grid in distinct
    )
    most = max(_EMPTIEST * covered, _SMALL * (len(meeting) == len(distinct)))
    return union if union.window.pixels <= most else None


def sites(grids: Sequence[Grid]) -> Integers:
    """A number for each grid, which is the same for those that share ground, directly or not."""
    first: dict[Grid | int, int] = {}
    owners = [first.setdefault(g if g.transform else n, n) for n, g in enumerate(grids)]
    distinct = np.unique(owners)
    pairs = np.array(meeting_pairs([grids[n] for n in distinct], _OVERLAPPING), int).reshape(-1, 2)
    return joined_groups(np.array(owners), *distinct[pairs.T])
