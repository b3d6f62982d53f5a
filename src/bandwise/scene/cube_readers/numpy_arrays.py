"""Arrays in memory, and `.npy` files."""

import mmap
from pathlib import Path
from tokenize import TokenError

import numpy as np

from bandwise.arrays import Array
from bandwise.errors import BandwiseError
from bandwise.scene.cube_readers.axes import Axes, parse_axes
from bandwise.scene.cube_readers.raw import RawArray
from bandwise.scene.cube_readers.source import Order, Source, check_shape, sliced
from bandwise.scene.grid import Window


def _order(name: str, shape: tuple[int, ...], axes: Axes) -> Order:
    if len(shape) != 3:
        check_shape(name, shape)
    return (0, 1, 2) if axes is None else parse_axes(axes)


def open_array(values: Array, name: str = "the cube", axes: Axes = None) -> Source:
    order = _order(name, values.shape, axes)
    shape = tuple(values.shape[axis] for axis in order)
    if isinstance(values, np.ma.MaskedArray):
        dtype = np.result_type(values.dtype, np.float32)
        data, hidden = sliced(values.data, order), sliced(np.ma.getmaskarray(values), order)
        return Source(
            name, shape, dtype, lambda *at: np.where(hidden(*at), dtype.type("nan"), data(*at))
        )
    return Source(name, shape, values.dtype, sliced(values, order))


def open_npy(path: Path, axes: Axes) -> Source:
    try:
        # Mapping checks the header against the file's size, and touches no value.
        mapped = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError, SyntaxError, TokenError, TypeError) as error:
        raise BandwiseError(
            f"{path} is cut short or is not an array of numbers ({error}). "
            "Copy it again, or save it with numpy.save."
        ) from error
    shape, order = mapped.shape, _order(str(path), mapped.shape, axes)
    if not mapped.flags.c_contiguous:
        shape, order = shape[::-1], tuple(2 - axis for axis in order)
    return RawArray(path.absolute(), mapped.offset, shape, mapped.dtype, order).source(str(path))
