"""A map as an xarray DataArray, which knows its place, its classes and its training pixels."""

from dataclasses import replace
from typing import Any

import numpy as np

from bandwise.arrays import Array
from bandwise.data.cube import Cube
from bandwise.data.fingerprint import fingerprint
from bandwise.data.grid import Grid
from bandwise.errors import import_extra
from bandwise.io.class_map import map_tags
from bandwise.io.cubes.axes import axis_role
from bandwise.io.cubes.xarray_objects import is_xarray
from bandwise.models.fitted import FittedModel


def class_array(ids: Array, given: Any, cube: Cube, fitted: FittedModel) -> Any:
    """`given` is what the caller passed as the cube. Names and place follow the CF conventions."""
    xarray = import_extra("xarray", "xarray", "A map as a DataArray")
    grid, legend = replace(cube.grid, lookup=None), fitted.legend
    dimensions, coordinates = _own_coordinates(given, grid) or (("y", "x"), _centres(grid))
    shown = legend.with_unknown if (ids == legend.unknown).any() else legend
    attributes = {
        "_FillValue": ids.dtype.type(legend.nodata),
        "flag_values": shown.ids.astype(ids.dtype),
        "flag_meanings": " ".join("_".join(name.split()) for name in shown.names),
        **map_tags(legend, fitted.seen_pixels, grid, fingerprint(cube.source)),
    }
    array = xarray.DataArray(ids, coordinates, dimensions, "class", attributes)
    if grid.transform is not None:
        place = {"GeoTransform": " ".join(map(repr, grid.transform.to_gdal()))}
        place |= dict.fromkeys(["crs_wkt", "spatial_ref"], grid.crs) if grid.crs else {}
        array = array.assign_coords(spatial_ref=((), 0, place))
        array.encoding["grid_mapping"] = "spatial_ref"
    return array


def _centres(grid: Grid) -> dict[str, Any]:
    """A rotated grid has no coordinate for each row or column, and only its transform places it."""
    if (transform := grid.transform) is None or transform.b or transform.d:
        return {}
    return {
        "y": transform.f + transform.e * (np.arange(grid.rows) + 0.5),
        "x": transform.c + transform.a * (np.arange(grid.columns) + 0.5),
    }


def _own_coordinates(given: Any, grid: Grid) -> tuple[tuple[Any, ...], dict[Any, Any]] | None:
    """The very coordinates of an xarray cube, so that the two align."""
    if not is_xarray(given):
        return None
    by_role = {axis_role(str(name)): name for name in given.dims}
    dimensions: tuple[Any, ...] = by_role.get(0), by_role.get(1)
    if None in dimensions:
        dimensions = (*(name for name in given.dims if axis_role(str(name)) != 2), None, None)[:2]
    if tuple(given.sizes.get(name) for name in dimensions) != grid.shape:
        return None
    shared = {*dimensions}
    return dimensions, {
        key: own.variable for key, own in given.coords.items() if {*own.dims} <= shared
    }
