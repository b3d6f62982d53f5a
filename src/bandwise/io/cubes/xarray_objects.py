"""xarray's DataArray and Dataset, recognised without importing xarray."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.data.source import Order, Source, sliceable, squeezed
from bandwise.errors import BandwiseError
from bandwise.io.cubes.axes import Axes
from bandwise.io.cubes.formats import open_file
from bandwise.io.cubes.named_array import Variable
from bandwise.io.cubes.variables import open_variables


def is_xarray(source: object) -> bool:
    return hasattr(source, "coords") and hasattr(source, "dims")


def _decoded_limits(stored: Any) -> dict[str, Any]:
    """xarray unpacks the values, and leaves the limits of the packed ones."""
    scale, offset = stored.encoding.get("scale_factor", 1), stored.encoding.get("add_offset", 0)
    margins = {"valid_min": -0.5, "valid_max": 0.5, "valid_range": np.array([-0.5, 0.5])}
    return {
        key: (limit + margin) * scale + offset
        for key, margin in margins.items()
        if (limit := np.asarray(stored.attrs.get(key))).dtype.kind in "iu"
    }


def _variable(name: str, stored: Any) -> Variable:
    shape = squeezed(stored.shape)
    values = stored[(0,) * (stored.ndim - len(shape))]

    def source(cube_name: str, order: Order) -> Source:
        cube = values if values.ndim == 3 else values.set_dims(("band", *values.dims))
        chunks = tuple(sizes[0] for sizes in cube.chunks) if cube.chunks else (1, 1, 1)
        return sliceable(cube_name, cube, order, chunks)

    # Decoding moves the scale and fill value, once applied, from `attrs` to `encoding`.
    attributes = {"grid_mapping": stored.encoding.get("grid_mapping"), **stored.attrs}
    if {"scale_factor", "add_offset", "_Unsigned"} & stored.encoding.keys():
        attributes |= _decoded_limits(stored)
    dimensions, numeric = tuple(map(str, values.dims)), stored.dtype.kind in "biuf"
    return Variable(
        name, shape, lambda: np.asarray(values), source, dimensions, attributes, numeric
    )


def open_xarray(source: Any, variable: str | None, axes: Axes) -> Source:
    if hasattr(source, "data_vars"):
        stored = dict(source.variables)
    else:
        stored = {**source.coords.variables, source.name or "values": source.variable}
    variables = [_variable(str(name), each) for name, each in stored.items()]
    try:
        opened = open_variables("the cube", variables, variable, axes, usual=(0, 1, 2))
        return opened if opened.wavelengths_nm else _with_bands_of_file(opened, source)
    except BandwiseError:
        raise
    except (ValueError, TypeError) as error:
        raise BandwiseError(f"Cannot read the xarray object: {error}. Check its attrs.") from error


def _with_bands_of_file(opened: Source, array: Any) -> Source:
    """rioxarray drops each band's tags, but keeps the file's name and the bands' numbers."""
    path, numbers = Path(str(array.encoding.get("source"))), np.ravel(array.coords.get("band", ()))
    if not path.is_file() or numbers.dtype.kind not in "iu" or len(numbers) != opened.shape[2]:
        return opened
    try:
        whole = open_file(path, None, None)
    except BandwiseError:
        return opened
    if whole.wavelengths_nm is None or not 1 <= numbers.min() <= numbers.max() <= whole.shape[2]:
        return opened
    return replace(
        opened,
        wavelengths_nm=tuple(whole.wavelengths_nm[number - 1] for number in numbers),
        bad_bands=tuple(np.flatnonzero(np.isin(numbers - 1, whole.bad_bands)).tolist()),
        notes=(),
    )
