"""xarray's DataArray and Dataset, recognised without importing xarray."""

from typing import Any

import numpy as np

from bandwise.data.source import Order, Source, sliceable, squeezed
from bandwise.errors import BandwiseError
from bandwise.io.cubes.axes import Axes
from bandwise.io.cubes.variables import Variable, open_variables


def is_xarray(source: object) -> bool:
    return hasattr(source, "coords") and hasattr(source, "dims")


def _variable(name: str, stored: Any) -> Variable:
    shape = squeezed(stored.shape)
    values = stored[(0,) * (stored.ndim - len(shape))]

    def source(cube_name: str, order: Order) -> Source:
        cube = values if values.ndim == 3 else values.set_dims(("band", *values.dims))
        chunks = tuple(sizes[0] for sizes in cube.chunks) if cube.chunks else (1, 1, 1)
        return sliceable(cube_name, cube, order, chunks)

    # Decoding moves the scale and fill value, once applied, from `attrs` to `encoding`.
    attributes = {"grid_mapping": stored.encoding.get("grid_mapping"), **stored.attrs}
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
        return open_variables("the cube", variables, variable, axes, usual=(0, 1, 2))
    except BandwiseError:
        raise
    except (ValueError, TypeError) as error:
        raise BandwiseError(f"Cannot read the xarray object: {error}. Check its attrs.") from error
