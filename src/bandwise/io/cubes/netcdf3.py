"""Classic NetCDF. GDAL would take the last two axes for rows and columns, whatever they are."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import netcdf_file

from bandwise.data.source import MAX_SIDE, Order, Source, squeezed
from bandwise.errors import BandwiseError
from bandwise.io.cubes.axes import Axes
from bandwise.io.cubes.named_array import Variable
from bandwise.io.cubes.raw import RawArray
from bandwise.io.cubes.variables import open_variables
from bandwise.quiet import ignoring_warnings


def _variable(path: Path, name: str, stored: Any) -> Variable:
    """Keeps nothing of SciPy's map of the file but the place of the values in it."""
    values = whole = stored.data
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    offset, dtype = values.ctypes.data - whole.ctypes.data, values.dtype
    shape, together = squeezed(values.shape), values.flags.c_contiguous
    listed = values.copy() if values.ndim < 2 and values.size <= MAX_SIDE else None

    def source(cube_name: str, order: Order) -> Source:
        if not together:
            raise BandwiseError(
                f"{name} in {path} is interleaved with other variables along an unlimited "
                "dimension. Convert the file with nccopy -u, or save it as NetCDF-4."
            )
        return RawArray(path.absolute(), offset, (1, *shape)[-3:], dtype, order).source(cube_name)

    dimensions = tuple(stored.dimensions)[-len(shape) :]
    numeric = dtype.kind in "iuf"
    return Variable(name, shape, lambda: listed, source, dimensions, stored._attributes, numeric)


def open_netcdf3(path: Path, variable: str | None, axes: Axes) -> Source:
    try:
        with (
            ignoring_warnings(RuntimeWarning),
            netcdf_file(path, mmap=True) as file,
        ):
            variables = [_variable(path, name, stored) for name, stored in file.variables.items()]
        return open_variables(str(path), variables, variable, axes)
    except BandwiseError:
        raise
    except (ValueError, TypeError, LookupError, OverflowError, MemoryError) as error:
        raise BandwiseError(
            f"Cannot read {path} as NetCDF: {error}. It may be cut short: copy it again."
        ) from error
