"""A class map as polygons in a GeoPackage, traced block by block."""

import errno
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyogrio.errors
import pyogrio.raw
import shapely
from affine import Affine
from rasterio.features import shapes

from bandwise.arrays import Array, Integers
from bandwise.data.grid import Window
from bandwise.mapping.geotiff import Raster, drafts
from bandwise.quiet import ignoring_warnings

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


def _append(path: Path, raster: Raster, polygons: Array, places: Integers) -> None:
    a, b, c, d, e, f = (raster.grid.transform or Affine.scale(1, -1))[:6]
    placed = shapely.transform(polygons, lambda points: points @ [[a, d], [b, e]] + [c, f])
    colours = [f"#{bytes(entry.colour).hex()}" for entry in raster.classes]
    fields = {
        "class_id": np.array([entry.id for entry in raster.classes])[places],
        "class": np.array([entry.name for entry in raster.classes], object)[places],
        "colour": np.array(colours, object)[places],
        "pixels": shapely.area(polygons).round().astype(np.int64),
    }
    try:
        pyogrio.raw.write(
            path,
            shapely.to_wkb(placed),
            list(fields.values()),
            list(fields),
            layer="classes",
            driver="GPKG",
            geometry_type="Polygon",
            crs=raster.grid.crs,
            append=path.exists(),
            # Later versions make the GDAL in long-term QGIS releases warn.
            dataset_options=None if path.exists() else {"VERSION": "1.2"},
        )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OSError(errno.ENOSPC, f"the disk seems to be full ({error})") from error


def write_polygons(path: Path, raster: Raster, room: int) -> list[str]:
    """One polygon per four-connected region. Returns a note if some had to stay in pieces."""
    pieces: dict[int, list[shapely.Polygon]] = defaultdict(list)
    vertices, notes = 0, []

    def join() -> None:
        while pieces:
            place, parts = pieces.popitem()
            whole = shapely.get_parts(shapely.union_all(parts))
            _append(path, raster, whole, np.full(len(whole), place))

    with drafts(path, 0), ignoring_warnings(UserWarning):
        _append(path, raster, np.empty(0, object), np.empty(0, np.int64))
        for block in raster.grid.window.tiles(_BLOCK, _BLOCK):
            polygons, places = _trace(raster, block)
            edges = [block.column, block.row, block.column + block.columns, block.row + block.rows]
            inner = np.not_equal(edges, [0, 0, raster.grid.columns, raster.grid.rows])
            cut = ((shapely.bounds(polygons) == edges) & inner).any(axis=1)
            if not cut.all():
                _append(path, raster, polygons[~cut], places[~cut])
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
