"""Carrying positions between coordinate systems and grids."""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from affine import Affine

from bandwise.arrays import Array, Floats, Integers, Mask
from bandwise.data.grid import Grid, Lookup, Window
from bandwise.errors import BandwiseError
from bandwise.memo import once_each

if TYPE_CHECKING:
    from pyproj import Transformer


@lru_cache(maxsize=16)
def _transformer(source: str | None, target: str | None) -> "Transformer | None":
    """None where the two are one system, however spelled, or where either is unknown."""
    if source is None or target is None or source == target:
        return None
    from pyproj import CRS, Transformer
    from pyproj.exceptions import ProjError

    try:
        first, second = CRS(source), CRS(target)
        if first.equals(second, ignore_axis_order=True) or (
            first.is_engineering and second.is_engineering
        ):
            return None
        return Transformer.from_crs(first, second, always_xy=True)
    except ProjError as error:
        raise BandwiseError(
            f"No transformation leads from {crs_name(source)} to {crs_name(target)}. "
            "Give the labels the image's coordinate system."
        ) from error


def crs_name(crs: str | None) -> str:
    if crs is None:
        return "no coordinate system"
    return crs.split('"')[1] if '"' in crs else crs


def reproject(x: Array, y: Array, source: str | None, target: str | None) -> tuple[Floats, Floats]:
    """Positions that have no place in the target come back as infinite."""
    transformer = _transformer(source, target)
    if transformer is not None:
        x, y = transformer.transform(x, y)
    return x, y


def apply(transform: Affine | None, x: Array, y: Array) -> tuple[Floats, Floats]:
    a, b, c, d, e, f = (transform or Affine.identity())[:6]
    with np.errstate(invalid="ignore", over="ignore"):
        return a * x + b * y + c, d * x + e * y + f


def to_pixels(x: Array, y: Array, crs: str | None, grid: Grid) -> tuple[Floats, Floats]:
    """Fractional (columns, rows) on a georeferenced grid, whose first pixel spans 0 to 1."""
    assert grid.transform is not None
    a, b, c, d, e, f = grid.transform[:6]
    x, y = reproject(x, y, crs, grid.crs)
    # Taking off the origin first, and snapping, keeps a position on a pixel's edge on that edge.
    columns, rows = apply(~Affine(a, b, 0, d, e, 0), x - c, y - f)
    return _snapped(columns), _snapped(rows)


def _snapped(positions: Floats) -> Floats:
    """Only positions all but on a pixel's edge or centre move, so that others burn as in GDAL."""
    with np.errstate(over="ignore", invalid="ignore"):
        nearest = np.round(2 * positions) / 2
        return np.where(np.abs(positions - nearest) < 5e-7, nearest, positions)


def by_lookup(swath: Grid, other: Grid) -> bool:
    """Whether the first is a swath that its lookup table relates to the second.

    A raster of the swath's own shape was drawn on the swath, whatever georeference it was given.
    """
    drawn_on_it = other.shape == swath.shape != swath.ground.shape
    return swath.lookup is not None and other.transform is not None and not drawn_on_it


@once_each
def _ground_places(lookup: Lookup) -> Integers:
    """For each pixel of the swath, the row and column of one pixel that shows it, or -1."""
    places = np.full((2, *lookup.shape), -1, np.int32)
    for strip in lookup.strips():
        rows, columns = lookup.read(strip)
        down, across = np.nonzero(rows >= 0)
        places[:, rows[down, across], columns[down, across]] = down + strip.row, across
    return places


def looked_up(lookup: Lookup, rows: Integers, columns: Integers) -> tuple[Integers, Integers]:
    """The swath's pixels at these pixels of the ground, or -1."""
    found = np.full((2, len(rows)), -1, np.int64)
    for strip in lookup.strips():
        (own,) = np.nonzero((rows >= strip.row) & (rows < strip.row + strip.rows))
        if len(own):
            box = Window.around(rows[own], columns[own])
            found[:, own] = np.array(lookup.read(box))[
                :, rows[own] - box.row, columns[own] - box.column
            ]
    return found[0], found[1]


def offset(source: Grid, target: Grid) -> tuple[int, int] | None:
    """The (row, column) of the source's corner on the target, where their pixels coincide.

    Grids without a georeference are taken to share a corner.
    """
    if by_lookup(source, target) or by_lookup(target, source):
        return None
    if source.transform is None or target.transform is None:
        return 0, 0
    if _transformer(source.crs, target.crs) is not None:
        return None
    across, down = np.array([0, source.columns, 0]), np.array([0, 0, source.rows])
    columns, rows = to_pixels(*apply(source.transform, across, down), source.crs, target)
    row, column = round(rows[0]), round(columns[0])
    drift = np.abs([rows - down - row, columns - across - column]).max()
    return (row, column) if drift < 0.01 else None


def carry(
    rows: Integers, columns: Integers, source: Grid, target: Grid
) -> tuple[Integers, Integers, Mask]:
    """The target's pixels under the centres of the source's, and which of those exist."""
    if source.lookup and by_lookup(source, target):
        rows, columns = _ground_places(source.lookup)[:, rows, columns]
        shown = rows >= 0
        rows, columns, shown[shown.copy()] = carry(
            rows[shown], columns[shown], source.ground, target
        )
        return rows, columns, shown
    if target.lookup and by_lookup(target, source):
        rows, columns, inside = carry(rows, columns, source, target.ground)
        rows, columns = looked_up(target.lookup, rows, columns)
        inside[inside.copy()] = rows >= 0
        return rows[rows >= 0], columns[rows >= 0], inside
    shift = offset(source, target)
    down: Array
    across: Array
    if shift is None:
        x, y = apply(source.transform, columns + 0.5, rows + 0.5)
        across, down = to_pixels(x, y, source.crs, target)
    else:
        down, across = rows + shift[0], columns + shift[1]
    inside = (down >= 0) & (down < target.rows) & (across >= 0) & (across < target.columns)
    return down[inside].astype(np.int64), across[inside].astype(np.int64), inside


def footprint(window: Window, source: Grid, target: Grid) -> Window:
    """A window of the target that holds all of a window of the source. Both are placed."""
    if source.lookup:
        rows, columns = _ground_places(source.lookup)[:, *window.slices]
        if not (shown := rows >= 0).any():
            return Window(0, 0, 0, 0)
        return footprint(Window.around(rows[shown], columns[shown]), source.ground, target)
    if target.lookup:
        reached = footprint(window, source, target.ground).pixels
        return target.window if reached else Window(0, 0, 0, 0)
    across, down = np.meshgrid(
        window.column + np.linspace(0, window.columns, 33),
        window.row + np.linspace(0, window.rows, 33),
    )
    columns, rows = to_pixels(*apply(source.transform, across, down), source.crs, target)
    if not (np.isfinite(columns).all() and np.isfinite(rows).all()):
        return target.window
    row, column = int(rows.min()), int(columns.min())
    found = Window(row, column, int(rows.max()) - row + 1, int(columns.max()) - column + 1)
    # An edge may bow outwards between the sampled positions.
    return found.grown(1 + max(found.rows, found.columns) // 100).clipped(target.window)


def describe_extent(x: Array, y: Array, crs: str | None) -> str:
    return (
        f"x {x.min():.10g} to {x.max():.10g}, y {y.min():.10g} to {y.max():.10g} ({crs_name(crs)})"
    )


def grid_extent(grid: Grid) -> str:
    grid = grid.ground
    across, down = np.meshgrid([0, grid.columns], [0, grid.rows])
    return describe_extent(*apply(grid.transform, across, down), grid.crs)
