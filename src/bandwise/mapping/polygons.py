"""A class map as polygons in a GeoPackage, traced block by block."""

from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from rasterio.features import shapes

from bandwise.arrays import Array, Floats, Integers
from bandwise.data.grid import Window
from bandwise.data.pixel_areas import HECTARE, PixelAreas, pixel_areas
from bandwise.mapping.geopackage import append_features, on_the_ground
from bandwise.mapping.geotiff import Raster, drafts
from bandwise.parallel import chunks

# Every pixel of a block can be a polygon, which takes about two kilobytes on its way out.
_BLOCK = 256
_BLOCK_BYTES = 2000 * _BLOCK**2
# Joining holds each vertex several times over.
_VERTEX_BYTES = 400


def _trace(raster: Raster, block: Window) -> tuple[Array, Integers]:
    """Polygons in pixel coordinates, whose seams are exact, and each one's place in the legend."""
    values = raster.read(block)
    places = np.searchsorted([entry.id for entry in raster.classes], values).astype(np.int32)
    corner = Affine.translation(block.column, block.row)
    points: list[tuple[float, float]] = []
    ring_ends, polygon_ends, found = [0], [0], []
    for shape, place in shapes(places, values != raster.nodata, transform=corner):
        for ring in shape["coordinates"]:
            points += ring
            ring_ends.append(len(points))
        polygon_ends.append(len(ring_ends) - 1)
        found.append(place)
    polygons = shapely.from_ragged_array(
        shapely.GeometryType.POLYGON,
        np.array(points, float).reshape(-1, 2),
        (np.array(ring_ends), np.array(polygon_ends)),
    )
    return polygons, np.array(found, np.int64)


def _hectares(polygons: Array, ground: PixelAreas | None) -> Floats:
    """Where pixels differ in area, a polygon's are taken to be like the one at its centroid."""
    if ground is None:
        return np.full(len(polygons), np.nan)
    columns, rows = shapely.get_coordinates(shapely.centroid(polygons)).T - 0.5
    metres = np.empty(len(polygons))
    for part in chunks(len(polygons), 1024):
        metres[part] = ground.at(rows[part], columns[part])
    return np.asarray(shapely.area(polygons) * metres / HECTARE)


def _append(
    path: Path, raster: Raster, ground: PixelAreas | None, polygons: Array, places: Integers
) -> None:
    colours = [f"#{bytes(entry.colour).hex()}" for entry in raster.classes]
    fields = {
        "class_id": np.array([entry.id for entry in raster.classes])[places],
        "class": np.array([entry.name for entry in raster.classes], object)[places],
        "colour": np.array(colours, object)[places],
        "pixels": shapely.area(polygons).round().astype(np.int64),
        "hectares": _hectares(polygons, ground),
    }
    placed = on_the_ground(polygons, raster.grid)
    append_features(path, "classes", "Polygon", raster.grid.crs, placed, fields)


def write_polygons(path: Path, raster: Raster, room: int) -> list[str]:
    """One polygon per four-connected region. Returns a note if some had to stay in pieces."""
    pieces: dict[int, list[shapely.Polygon]] = defaultdict(list)
    vertices, notes = 0, []
    append = partial(_append, path, raster, pixel_areas(raster.grid))

    def join() -> None:
        while pieces:
            place, parts = pieces.popitem()
            whole = shapely.get_parts(shapely.union_all(parts))
            append(whole, np.full(len(whole), place))

    with drafts(path, 0):
        append(np.empty(0, object), np.empty(0, np.int64))
        for block in raster.grid.window.tiles(_BLOCK, _BLOCK):
            polygons, places = _trace(raster, block)
            edges = [block.column, block.row, block.column + block.columns, block.row + block.rows]
            inner = np.not_equal(edges, [0, 0, raster.grid.columns, raster.grid.rows])
            cut = ((shapely.bounds(polygons) == edges) & inner).any(axis=1)
            if not cut.all():
                append(polygons[~cut], places[~cut])
            for polygon, place in zip(polygons[cut], places[cut].tolist(), strict=True):
                pieces[place].append(polygon)
            vertices += int(shapely.get_num_coordinates(polygons[cut]).sum())
            if vertices * _VERTEX_BYTES > max(room - _BLOCK_BYTES, _BLOCK_BYTES // 4):
                join()
                vertices = 0
                notes = [
                    f"Some regions in {path.name} are cut into several polygons, since joining "
                    "them needs more memory. Raise --memory, or simplify with --min-pixels."
                ]
        join()
    return notes
