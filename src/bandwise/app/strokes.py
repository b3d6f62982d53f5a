"""From what the pointer did to a shape in (column, row)."""

import math

import numpy as np
import rasterio.features
import shapely
from affine import Affine
from scipy import ndimage

from bandwise.app.features import Features, Viewport, read_view
from bandwise.arrays import Floats, Mask
from bandwise.data.grid import Grid, Window
from bandwise.errors import BandwiseError
from bandwise.models.auto.tuning import GUIDE

_WAND_REACH = 160
"""The wand grows at most this many pixels from the click."""
_WAND_TOLERANCE = 0.5
"""In typical steps between neighbours, of features that are already smoothed within fields."""
_WAND_LIGHT = 0.15
"""The share by which its pixels may be brighter or darker."""
_MOST_SNAPPED = 1 << 22
"""A brush stroke that spans more pixels keeps its smooth outline."""


def shape_of(
    tool: str, points: Floats, size: float, features: Features, cube: int
) -> shapely.Geometry:
    """`size` is a brush's or eraser's width in pixels, or the wand's tolerance."""
    grid = features.scene.cubes[cube].grid
    match tool:
        case "point":
            return _point(points, grid)
        case "polygon":
            return _polygon(points, grid)
        case "wand":
            return _wand(points, size, features, cube)
    return _brush(points, size, grid)


def _frame(grid: Grid) -> shapely.Polygon:
    return shapely.box(0, 0, grid.columns, grid.rows)


def _traced(pixels: Mask, window: Window) -> shapely.Geometry:
    corner = Affine.translation(window.column, window.row)
    found = rasterio.features.shapes(pixels.view(np.uint8), pixels, transform=corner)
    return shapely.MultiPolygon([shapely.geometry.shape(own) for own, _ in found])


def _point(points: Floats, grid: Grid) -> shapely.Geometry:
    """The pixel's own square, so that one layer holds every kind of label."""
    column, row = np.floor(points[0])
    square = shapely.box(column, row, column + 1, row + 1)
    return square if _frame(grid).covers(square) else shapely.Polygon()


def _polygon(points: Floats, grid: Grid) -> shapely.Geometry:
    if len(points) < 3:
        return shapely.Polygon()
    whole = shapely.make_valid(shapely.Polygon(points), method="structure", keep_collapsed=False)
    parts = shapely.get_parts(whole.intersection(_frame(grid)))
    return shapely.MultiPolygon([*parts[shapely.area(parts) > 0]])


def _brush(points: Floats, width: float, grid: Grid) -> shapely.Geometry:
    """Whole pixels: those under the pointer's path, and those whose centres the brush covers."""
    path = shapely.LineString([*points, points[-1]])
    swept = path.buffer(width / 2, quad_segs=6)
    left, top, right, bottom = swept.bounds
    window = Window(math.floor(top), math.floor(left), int(bottom - top) + 2, int(right - left) + 2)
    if not (window := window.clipped(grid.window)).pixels:
        return shapely.Polygon()
    if window.pixels > _MOST_SNAPPED:
        return swept.simplify(0.5).intersection(_frame(grid))
    corner, size = Affine.translation(window.column, window.row), (window.rows, window.columns)
    under = [swept, shapely.MultiPoint(points), *([path] if path.length else [])]
    return _traced(rasterio.features.rasterize(under, size, transform=corner) > 0, window)


def _wand(points: Floats, tolerance: float, features: Features, cube: int) -> shapely.Geometry:
    """The pixels that are joined to the clicked one, and like it."""
    column, row = map(int, np.floor(points[0]))
    whole = features.scene.cubes[cube].grid.window
    if not Window(row, column, 1, 1).clipped(whole).pixels:
        return shapely.Polygon()
    window = Window(row, column, 1, 1).grown(_WAND_REACH).clipped(whole)
    values, valid = features.over(view := Viewport(cube, 1, window))
    seed, guide = (row - window.row, column - window.column), values[..., :GUIDE]
    if not valid[seed]:
        raise BandwiseError("There is no data at that pixel.")
    distances = np.linalg.norm(guide - guide[seed], axis=2) * features.basis.edge_gain
    alike = valid & (distances <= _WAND_TOLERANCE * tolerance)
    # The features make little of brightness, but to the eye a step in it is an edge.
    own = features.scene.cubes[cube]
    light, _ = read_view(own, view, lambda spectra: np.abs(spectra).mean(axis=1), 1)
    light = ndimage.median_filter(light[..., 0], 3)
    alike &= np.abs(light - light[seed]) <= _WAND_LIGHT * tolerance * light[seed]
    # A thread of pixels does not join two fields, but a click on one still finds it.
    solid = ndimage.binary_opening(alike, np.ones((2, 2)))
    regions, _ = ndimage.label(solid if solid[seed] else alike)
    return _traced(regions == regions[seed], window)
