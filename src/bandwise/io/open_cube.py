"""The one way to open a cube, whatever it is stored in."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.data.background import Background
from bandwise.data.bands import Exclude, excluded_bands
from bandwise.data.cube import Cube
from bandwise.data.source import Source
from bandwise.data.specimens import find_background, without_background
from bandwise.errors import BandwiseError
from bandwise.files import expanded
from bandwise.io.captures import capture_in, is_none, with_references
from bandwise.io.cubes.axes import Axes
from bandwise.io.cubes.formats import is_address, open_address, open_file
from bandwise.io.cubes.numpy_arrays import open_array
from bandwise.io.cubes.xarray_objects import is_xarray, open_xarray
from bandwise.io.datasets import find_dataset


def _open(source: Any, variable: str | None, axes: Axes, counts: bool) -> Cube:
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
        opened, name = replace(dataset.source(variable), dataset=dataset.name), dataset.name
    elif is_address(name):
        opened = open_address(name, variable, axes)
    else:
        path = expanded(name)
        capture = capture_in(path, counts=counts) if path.is_dir() else None
        opened, name = open_file(capture or path, variable, axes), str(path.absolute())
        opened = replace(opened, name=str(path)) if capture else opened
    return Cube(opened, origin={"source": name, "variable": variable, "axes": axes})


def open_cube(
    source: Any,
    *,
    variable: str | None = None,
    axes: Axes = None,
    exclude: Exclude = None,
    mask: Any = None,
    white: Any = None,
    dark: Any = None,
) -> Cube:
    """Open a cube lazily, from a path, a URL, a data set's name, an array or an xarray object.

    `variable` names the array in a file that holds several, and `axes` gives its stored order,
    such as "row,band,column". `exclude` drops bands, counted from 1, or wavelengths:
    "1-4,220,1340-1460nm". `mask`, a raster, polygons or a boolean array, limits the area; "auto"
    leaves out a belt or tray, and "none" keeps a model from doing so. `white` and `dark` are
    references that turn counts into reflectance. Those beside a Specim capture are found, unless
    `white` is "none".
    """
    cube = _open(source, variable, axes, counts=white is not None or dark is not None)
    if not isinstance(source, Cube) or white is not None or dark is not None:
        opened = with_references(
            cube.source, white, dark, lambda own: _open(own, variable, axes, True).source
        )
        cube = _changed(cube, opened, white=white, dark=dark)
    if exclude is not None:
        text = exclude if isinstance(exclude, str) else ",".join(map(str, exclude))
        named = excluded_bands(text, cube.name, cube.shape[2], cube.wavelengths_nm)
        excluded = tuple(sorted({*cube.source.excluded, *named}))
        opened = replace(cube.source, excluded=excluded)
        cube = _changed(cube, opened, exclude=[band + 1 for band in excluded])
    return cube if mask is None else _masked(cube, mask)


def _changed(cube: Cube, source: Source, **options: Any) -> Cube:
    """With the options by which it is opened again elsewhere, if they can be written down."""
    origin = cube.origin
    for key, value in options.items():
        if origin is None or value is None:
            continue
        if isinstance(value, str | os.PathLike):
            kept = is_none(value) or is_address(str(value))
            value = value if kept else str(expanded(value).absolute())
        # Of two masks, only the last would be applied again.
        twice = key == "mask" and not is_none(origin.get(key, "none"))
        written = isinstance(value, str | dict) or key == "exclude"
        origin = origin | {key: value} if written and not twice else None
    if origin is not None and is_none(origin.get("white")):
        origin = {key: value for key, value in origin.items() if key != "dark"}
    return Cube(source, origin, masking=cube.masking)


def _masked(cube: Cube, mask: Any) -> Cube:
    if is_none(mask):
        return replace(cube, masking=cube.masking or "none")
    if isinstance(mask, dict):
        mask = Background.from_json(mask)
    elif isinstance(mask, str) and mask.lower() == "auto":
        mask = find_background([cube], cube.bands)
        if mask is None:
            note = f"Found no background to mask in {cube.name}."
            return _changed(cube, replace(cube.source, notes=(*cube.source.notes, note)))
    if isinstance(mask, Background):
        opened = without_background(cube, mask)
        return replace(_changed(cube, opened, mask=mask.to_json()), masking=mask)
    from bandwise.io.mask import read_mask

    files = [Path(mask).absolute()] if isinstance(mask, str | os.PathLike) else []
    areas = (*cube.source.areas, read_mask(mask, cube.grid))
    opened = replace(cube.source, areas=areas, files=(*cube.files, *files))
    return replace(_changed(cube, opened, mask=mask), masking="given")
