"""Arrays in memory, and `.npy` and `.npz` files."""

import mmap
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy

from bandwise.arrays import Array
from bandwise.data.source import Order, Source, check_shape, sliceable, sliced
from bandwise.errors import BandwiseError
from bandwise.io.cubes.axes import Axes, parse_axes
from bandwise.io.cubes.named_array import Variable
from bandwise.io.cubes.packed import PIECE_BYTES, Packed
from bandwise.io.cubes.raw import RawArray
from bandwise.io.cubes.variables import open_variables

_DAMAGE = (ValueError, TypeError, SyntaxError, TokenError, EOFError, zipfile.BadZipFile, zlib.error)
_USUAL = (0, 1, 2)


def _order(name: str, shape: tuple[int, ...], axes: Axes) -> Order:
    if len(shape) != 3:
        check_shape(name, shape)
    return _USUAL if axes is None else parse_axes(axes)


def open_array(values: Array, name: str = "the cube", axes: Axes = None) -> Source:
    order = _order(name, values.shape, axes)
    source = sliceable(name, values, order)
    if isinstance(values, np.ma.MaskedArray):
        dtype = np.result_type(source.dtype, np.float32)
        data, hidden = source.read, sliced(np.ma.getmaskarray(values), order)
        gap = dtype.type("nan")
        return replace(source, dtype=dtype, read=lambda *at: np.where(hidden(*at), gap, data(*at)))
    if (
        isinstance(values, np.memmap)
        and isinstance(values.base, mmap.mmap)
        and values.mode == "r"
        and values.flags.c_contiguous
        and (path := Path(values.filename or "")).is_file()
    ):
        # Pages read through the caller's map would stay resident.
        return RawArray(path, values.offset, values.shape, values.dtype, order).source(name)
    return source


def _header(path: Path, file: IO[bytes]) -> tuple[tuple[int, ...], RawArray]:
    """The array's shape, and how its values are stored if its axes are in the usual order."""
    first = npy.read_magic(file) == (1, 0)
    shape, fortran, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(
        file
    )
    stored = (1, 1, 1, *shape)[-3:]
    order = _USUAL[::-1] if fortran else _USUAL
    return shape, RawArray(
        path.absolute(), file.tell(), (*(stored[a] for a in order),), dtype, order
    )


def _ordered(raw: RawArray, order: Order) -> RawArray:
    return replace(raw, order=tuple(raw.order[axis] for axis in order))


def _damaged(path: Path, cause: object) -> BandwiseError:
    return BandwiseError(
        f"Cannot read {path} as a NumPy file: {cause}. Copy it again, or save it with numpy.save."
    )


def open_npy(path: Path, axes: Axes) -> Source:
    try:
        with path.open("rb") as file:
            shape, raw = _header(path, file)
    except _DAMAGE as error:
        raise _damaged(path, error) from error
    source = _ordered(raw, _order(str(path), shape, axes)).source(str(path))
    if (size := path.stat().st_size) < raw.end:
        raise _damaged(path, f"it has {size} bytes, but its header describes {raw.end}")
    return source


def _member(path: Path, archive: zipfile.ZipFile, member: str) -> Variable:
    with archive.open(member) as file:
        shape, raw = _header(path, file)

    def pieces() -> Iterator[bytes]:
        with zipfile.ZipFile(raw.path) as again, again.open(member) as file:
            yield from iter(partial(file.read, PIECE_BYTES), b"")

    def source(name: str, order: Order) -> Source:
        ordered = _ordered(raw, order)
        return replace(ordered.source(name), read=Packed(ordered, pieces))

    def load() -> Array:
        with archive.open(member) as file:
            return npy.read_array(file)

    return Variable(member[:-4], shape, load, source, numeric=raw.dtype.kind in "biuf")


def open_npz(path: Path, variable: str | None, axes: Axes) -> Source:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if name.endswith(".npy")]
            variables = [_member(path, archive, name) for name in members]
            return open_variables(str(path), variables, variable, axes, _USUAL)
    except BandwiseError:
        raise
    except (*_DAMAGE, RuntimeError) as error:
        raise _damaged(path, error) from error
