"""Writing small label files and maps, as other software would."""

import warnings

import geopandas
import rasterio
import shapely
from affine import Affine
from pyproj import CRS

from bandwise.data.grid import Grid

UTM = Affine(10, 0, 500_000, 0, -10, 5_800_000)
GRID = Grid(20, 30, UTM, CRS(32633).to_wkt())


def write_raster(path, values, transform=UTM, crs=32633, colours=None, tags=None, **profile):
    """`values` is (rows, columns) or (bands, rows, columns)."""
    bands = values.reshape(-1, *values.shape[-2:])
    count, height, width = bands.shape
    profile |= {"count": count, "height": height, "width": width, "dtype": bands.dtype}
    if transform is not None:
        profile |= {"transform": transform, "crs": CRS(crs).to_wkt()}
    with warnings.catch_warnings(action="ignore"), rasterio.open(path, "w", **profile) as dataset:
        dataset.write(bands)
        dataset.update_tags(**tags or {})
        if colours:
            dataset.write_colormap(1, colours)
    return path


def block(row, column, rows, columns):
    """A rectangle of pixels, as a polygon in pixel coordinates."""
    return shapely.box(column, row, column + columns, row + rows)


def centre(row, column):
    return shapely.Point(column + 0.5, row + 0.5)


def frame(shapes, grid=GRID, **attributes):
    """A GeoDataFrame on the ground, from shapes in pixel coordinates."""
    placed = geopandas.GeoSeries(shapes, crs=grid.crs).affine_transform(grid.transform.to_shapely())
    return geopandas.GeoDataFrame(attributes, geometry=placed)


def named_pixels(labels):
    names = labels.legend.names
    pixels = zip(labels.rows.tolist(), labels.columns.tolist(), strict=True)
    return {pixel: names[target] for pixel, target in zip(pixels, labels.targets, strict=True)}
