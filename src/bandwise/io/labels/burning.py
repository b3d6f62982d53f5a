"""From features to pixels, with work that follows the features and not the scene."""

import math
from dataclasses import dataclass, replace

import numpy as np
import shapely
from shapely import GeometryType

from bandwise.arrays import Array, Floats, Integers, Mask
from bandwise.data import coordinates
from bandwise.data.grid import Grid, Lookup
from bandwise.data.legend import MAX_LABELLED_PIXELS
from bandwise.data.regions import ranges
from bandwise.errors import BandwiseError, OffImageError
from bandwise.io.labels.features import Features
from bandwise.io.labels.memory import BYTES_PER_RUN, reading_memory, require_room

_MAX_CROSSINGS = MAX_LABELLED_PIXELS // 2


@dataclass(frozen=True, eq=False)
class Burnt:
    """Runs of pixels along rows, each with the feature that covers it. Runs may overlap."""

    owners: Integers
    rows: Integers
    starts: Integers
    lengths: Integers
    shapeless: Mask
    """This and the next three have one entry per feature."""
    on_image: Mask
    overhanging: Mask
    """Whether it reaches past the image's edge by more than half a pixel."""
    repaired: Mask
    notes: tuple[str, ...]


def burn(
    features: Features, grid: Grid, room: float = math.inf, chosen: Mask | None = None
) -> Burnt:
    """A polygon covers the pixels whose centres it holds; a point or line, those it falls in.

    Features that are not `chosen` count as off the image.
    """
    if grid.lookup and not features.in_pixels:
        try:
            return _on_swath(burn(features, grid.ground, room, chosen), grid.lookup)
        except OffImageError:
            # With no coordinate system of their own, they may have been drawn on the swath.
            if _is_on_earth(features):
                raise
    geometries = features.geometries
    vertices, owners = shapely.get_coordinates(geometries, return_index=True)
    shapeless = np.bincount(owners, minlength=len(geometries)) == 0
    if shapeless.all():
        raise BandwiseError(f"{features.name} holds no feature with a position. Check the file.")
    x, y, notes = in_pixels(features, vertices[:, 0], vertices[:, 1], grid)
    lost = np.zeros(len(geometries), bool) if chosen is None else ~chosen
    lost[owners[~(np.abs(x) + np.abs(y) < 1e15)]] = True
    # A survey's file holds many features that lie beside this image, and they need no more work.
    for beyond in (x < 0, x > grid.columns, y < 0, y > grid.rows):
        lost |= np.bincount(owners[~beyond], minlength=len(geometries)) == 0
    if lost.all():
        raise OffImageError(_off_image(features, vertices, grid))
    drawn = np.flatnonzero(~lost & ~shapeless)
    placed = np.column_stack([x, y])[~lost[owners]]

    repaired, on_image = np.zeros((2, len(geometries)), bool)
    if (shapely.get_type_id(geometries[drawn]) == GeometryType.POINT).all():
        runs = [_point_runs(placed, drawn, grid)]
    else:
        parts, whose = _parts(shapely.set_coordinates(geometries[drawn].copy(), placed), drawn)
        broken = (shapely.get_dimensions(parts) == 2) & ~shapely.is_valid(parts)
        repaired[whose[broken]] = True
        frame = shapely.box(0, 0, grid.columns, grid.rows)
        on_image[whose[broken][shapely.intersects(frame, shapely.envelope(parts[broken]))]] = True
        parts[broken] = shapely.make_valid(parts[broken], method="structure", keep_collapsed=False)
        parts, whose = _parts(parts, whose)
        dimensions = shapely.get_dimensions(parts)
        lines, areas = dimensions == 1, dimensions == 2
        parts[lines] = shapely.segmentize(shapely.intersection(parts[lines], frame), 0.25)
        points, which = shapely.get_coordinates(parts[~areas], return_index=True)
        runs = [
            _point_runs(points, whose[~areas][which], grid),
            _polygon_runs(parts[areas], whose[areas], grid, features.name, room),
        ]
        # A polygon may lie on the image and hold no pixel's centre.
        idle = ~np.isin(whose, runs[1][0])
        on_image[whose[idle][shapely.intersects(frame, parts[idle])]] = True
    past = (np.minimum(x, y) < -0.5) | (x > grid.columns + 0.5) | (y > grid.rows + 0.5)
    overhanging = np.bincount(owners[past], minlength=len(geometries)) > 0
    covering, rows, starts, lengths = np.concatenate(runs, axis=1)
    on_image[covering] = True
    if not on_image.any():
        raise OffImageError(_off_image(features, vertices, grid))
    return Burnt(covering, rows, starts, lengths, shapeless, on_image, overhanging, repaired, notes)


def _on_swath(burnt: Burnt, lookup: Lookup) -> Burnt:
    rows, columns = coordinates.looked_up(
        lookup, np.repeat(burnt.rows, burnt.lengths), ranges(burnt.starts, burnt.lengths)
    )
    owners, shown = np.repeat(burnt.owners, burnt.lengths), rows >= 0
    on_image = burnt.on_image.copy()
    on_image[owners] = False
    on_image[owners[shown]] = True
    owners, rows, columns = np.unique(np.stack([owners, rows, columns])[:, shown], axis=1)
    ones = np.ones_like(rows)
    return replace(burnt, owners=owners, rows=rows, starts=columns, lengths=ones, on_image=on_image)


def _is_on_earth(features: Features) -> bool:
    """Whether the coordinates are plainly no pixels.

    Software stamps a coordinate system on anything, but real degrees barely span a pixel.
    """
    spans = np.ptp(shapely.get_coordinates(features.geometries), axis=0)
    return features.in_degrees or (features.crs is not None and bool(spans.max() < 2))


def _parts(geometries: Array, owners: Integers) -> tuple[Array, Integers]:
    while (shapely.get_type_id(geometries) >= GeometryType.MULTIPOINT).any():
        geometries, which = shapely.get_parts(geometries, return_index=True)
        owners = owners[which]
    return geometries, owners


def _point_runs(points: Floats, owners: Integers, grid: Grid) -> Integers:
    columns, rows = np.floor(points).astype(np.int64).T
    inside = (rows >= 0) & (rows < grid.rows) & (columns >= 0) & (columns < grid.columns)
    return np.stack([owners, rows, columns, np.ones_like(rows)])[:, inside]


def _polygon_runs(
    polygons: Array, owners: Integers, grid: Grid, name: str, room: float
) -> Integers:
    """Scan every polygon at once: where its edges cross a row's centre line, runs start and end.

    Unlike burning into an image, this keeps each of several polygons that cover one pixel.
    """
    if not len(polygons):
        return np.empty((4, 0), np.int64)
    points, polygon_of = shapely.get_coordinates(polygons, return_index=True)
    joined = polygon_of[1:] == polygon_of[:-1]
    holed = shapely.get_num_interior_rings(polygons) > 0
    ring_ends = np.cumsum(shapely.get_num_coordinates(shapely.get_rings(polygons[holed])))
    joined[np.flatnonzero(holed[polygon_of])[ring_ends[:-1] - 1]] = False

    # An edge is always taken downwards, so that two neighbours compute the same crossings.
    edges = np.flatnonzero(joined)
    upwards = points[edges, 1] > points[edges + 1, 1]
    (x0, y0), (x1, y1) = points[edges + upwards].T, points[edges + ~upwards].T
    first, stop = (np.clip(np.ceil(y - 0.5), 0, grid.rows).astype(np.int64) for y in (y0, y1))
    if (crossings := int((stop - first).sum())) > _MAX_CROSSINGS:
        raise BandwiseError(
            f"The outlines in {name} cross rows of pixels more than the limit of "
            f"{_MAX_CROSSINGS:,} times. Simplify them, or use fewer."
        )
    if BYTES_PER_RUN * (runs := crossings // 2) > room:
        # The pixels cannot even be counted, so their number is judged from the polygons' areas.
        pixels = int(np.minimum(shapely.area(polygons), grid.window.pixels).sum()) + runs
        require_room(name, reading_memory(grid, pixels, runs), room)
    edge, rows = np.repeat(np.arange(len(edges)), stop - first), ranges(first, stop - first)
    x = x0[edge] + (rows + 0.5 - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    columns = np.clip(np.floor(x + 0.5), 0, grid.columns).astype(np.int64)
    width = grid.columns + 1
    keys = np.sort((polygon_of[edges][edge] * grid.rows + rows) * width + columns)
    lengths = keys[1::2] - keys[::2]
    lines, starts = np.divmod(keys[::2][lengths > 0], width)
    polygon, rows = np.divmod(lines, grid.rows)
    return np.stack([owners[polygon], rows, starts, lengths[lengths > 0]])


def lies_below(y: Floats) -> bool:
    """Whether y is minus the row, as where QGIS shows an image that has no georeference."""
    return bool((y < 0).sum() > (y > 0).sum())


def in_pixels(
    features: Features, x: Floats, y: Floats, grid: Grid
) -> tuple[Floats, Floats, tuple[str, ...]]:
    """Coordinates as fractional (columns, rows), and what had to be assumed."""
    if features.shape is not None and features.shape != grid.shape:
        raise BandwiseError(
            f"{features.name} was drawn on an image of {features.shape[0]} x {features.shape[1]} "
            f"pixels (rows x columns), and this one has {grid.rows} x {grid.columns}. "
            "Give the image that it was drawn on."
        )
    if features.in_pixels:
        return x, y, ()
    if grid.transform is None:
        if _is_on_earth(features):
            raise BandwiseError(
                f"{features.name} has coordinates in {coordinates.crs_name(features.crs)}, and the "
                "image has no georeference. Georeference it (if it has ground control points, with "
                "gdalwarp), or give positions in pixels, as row and column."
            )
        below = lies_below(y)
        how = "-y" if below else "y"
        note = f"The image has no georeference, so x was read as the column and {how} as the row."
        return x, -y if below else y, (note,)

    def placed(crs: str | None) -> tuple[Floats, Floats, bool]:
        columns, rows = coordinates.to_pixels(x, y, crs, grid)
        inside = (rows >= 0) & (rows <= grid.rows) & (columns >= 0) & (columns <= grid.columns)
        return columns, rows, bool(inside.any())

    degrees = np.nanmedian(np.abs(x)) <= 360 and np.nanmedian(np.abs(y)) <= 90
    # GeoJSON claims to be in degrees whatever it holds.
    if features.crs is not None and (degrees or features.crs not in ("EPSG:4326", "EPSG:4979")):
        return *placed(features.crs)[:2], ()
    columns, rows, found = placed(None)
    assumed = "the image's coordinate system"
    if not found and degrees and grid.crs is not None and (retry := placed("EPSG:4326"))[2]:
        columns, rows, assumed = *retry[:2], "longitude and latitude (WGS 84)"
    return columns, rows, (f"The file names no usable coordinate system; assumed {assumed}.",)


def _off_image(features: Features, vertices: Floats, grid: Grid) -> str:
    x, y = vertices.T
    crs = "pixels" if features.in_pixels else features.crs
    extent = coordinates.describe_extent(x, y, crs)
    if features.in_pixels or grid.transform is None:
        covers = f"has {grid.rows} rows and {grid.columns} columns"
        covers += "" if grid.transform is not None else " and no georeference"
    else:
        covers = f"covers {coordinates.grid_extent(grid)}"
    return (
        f"Nothing in {features.name} lies on the image. Its features cover {extent}, and the image "
        f"{covers}. Check the files, their coordinate systems, and that x and y are not swapped."
    )
