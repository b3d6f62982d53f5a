"""The one way to open a cube, whatever it is stored in."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.data.bands import Exclude, excluded_bands
from bandwise.data.cube import Cube
from bandwise.errors import BandwiseError
from bandwise.io.cubes.axes import Axes
from bandwise.io.cubes.formats import is_address, open_address, open_file
from bandwise.io.cubes.numpy_arrays import open_array
from bandwise.io.cubes.xarray_objects import is_xarray, open_xarray
from bandwise.io.datasets import find_dataset


def _open(source: Any, variable: str | None, axes: Axes) -> Cube:
    if isinstance(source, Cube):
        return source
    if is_xarray(source):
        return Cube(open_xarray(source, variable, axes))
    if not isinstance(source, str | os.PathLike):
        if not hasattr(source, "__array__") and not isinstance(source, list):
            raise BandwiseError(
                f"Cannot open a {type(source).__name__} as a cube. Give a path, a URL, a data "
                "set's name, an array (rows, columns, bands) or an xarray object."
            )
        return Cube(open_array(np.asanyarray(source), axes=axes))
    name = os.fspath(source)
    if dataset := find_dataset(name):
        opened, name = dataset.source(variable), dataset.name
    elif is_address(name):
        opened = open_address(name, variable, axes)
    else:
        path = Path(name).expanduser()
        opened, name = open_file(path, variable, axes), str(path.absolute())
    return Cube(opened, origin={"source": name, "variable": variable, "axes": axes})


def open_cube(
    source: Any,
    *,
    variable: str | None = None,
    axes: Axes = None,
    exclude: Exclude = None,
    mask: Any = None,
) -> Cube:
    """Open a cube lazily, from a path, a URL, a data set's name, an array or an xarray object.

    `variable` names the array in a file that holds several, and `axes` gives its stored order,
    such as "row,band,column". `exclude` drops bands, counted from 1, or wavelengths:
    "1-4,220,1340-1460nm". `mask`, a raster, polygons or a boolean array, limits the area.
    """
    cube = _open(source, variable, axes)
    if exclude is None and mask is None:
        return cube
    opened, origin = cube.source, cube.origin
    if exclude is not None:
        text = exclude if isinstance(exclude, str) else ",".join(map(str, exclude))
        named = excluded_bands(text, cube.name, cube.shape[2], cube.wavelengths_nm)
        opened = replace(opened, excluded=tuple(sorted({*opened.excluded, *named})))
        origin = origin and origin | {"exclude": [band + 1 for band in opened.excluded]}
    if mask is not None:
        from bandwise.io.mask import read_mask

        opened = replace(opened, areas=(*opened.areas, read_mask(mask, cube.grid)))
        path = Path(mask).absolute() if isinstance(mask, str | os.PathLike) else None
        if path:
            opened = replace(opened, files=(*opened.files, path))
        reopens = origin is not None and path is not None and "mask" not in origin
        origin = {**(origin or {}), "mask": str(path)} if reopens else None
    return Cube(opened, origin)
