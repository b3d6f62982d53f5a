"""HDF5 in all its guises: plain, NetCDF-4 and MATLAB 7.3."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from bandwise.arrays import Array
from bandwise.data.source import Order, Source, sliceable, squeezed
from bandwise.errors import BandwiseError
from bandwise.io.cubes.axes import Axes
from bandwise.io.cubes.handles import Handles
from bandwise.io.cubes.named_array import Variable
from bandwise.io.cubes.raw import RawArray
from bandwise.io.cubes.variables import open_variables
from bandwise.io.cubes.wavelengths import names_wavelengths
from bandwise.io.products.hdf5_file import Hdf5File
from bandwise.io.products.neon import open_neon
from bandwise.io.products.prisma import open_prisma
from bandwise.io.products.swaths import open_aviris, open_emit
from bandwise.io.products.tanager import open_tanager

_PRODUCTS = (open_prisma, open_tanager, open_neon, open_emit, open_aviris)
_DAMAGE = (OSError, RuntimeError, KeyError, ValueError, TypeError, ZeroDivisionError)


def _damaged(path: Path, error: Exception) -> BandwiseError:
    return BandwiseError(
        f"Cannot read {path} as HDF5: {error}. It may be damaged or cut short, or open in a "
        "program that is writing it. Close that program, or copy the file again."
    )


class _Chunked:
    """A dataset as three axes, whether it has two or leading axes of length one."""

    def __init__(self, path: Path, dataset: Any, shape: tuple[int, ...]) -> None:
        self._path, self.shape, self.dtype = path, shape, dataset.dtype
        file, name = path.absolute(), dataset.name
        self._handles = Handles(lambda: h5py.File(file, "r")[name])

    def __getitem__(self, index: tuple[slice, ...]) -> Array:
        try:
            with self._handles.lent() as dataset:
                extra = dataset.ndim - 3
                return np.asarray(
                    dataset[index[1:]][None] if extra < 0 else dataset[(0,) * extra + index]
                )
        except _DAMAGE as error:
            raise _damaged(self._path, error) from error


def _dimensions(dataset: Any) -> tuple[str, ...]:
    if "DIMENSION_LIST" not in dataset.attrs and "DIMENSION_LABELS" not in dataset.attrs:
        return ()
    return tuple(
        axis.label or (axis[0].name.rpartition("/")[2] if len(axis) else "")
        for axis in dataset.dims
    )


def _variable(path: Path, name: str, dataset: Any, matlab: bool, shared: Any) -> Variable:
    shape = squeezed(dataset.shape)
    stored = (1, *shape)[-3:]

    def source(cube_name: str, order: Order) -> Source:
        if matlab:
            order = (*(2 - axis for axis in order),) if len(shape) == 3 else (2, 1, 0)
        plain = dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
        if plain and dataset.id.get_storage_size() and (offset := dataset.id.get_offset()):
            return RawArray(path.absolute(), offset, stored, dataset.dtype, order).source(cube_name)
        chunks = (1, 1, 1, *(dataset.chunks or ()))[-3:]
        return sliceable(cube_name, _Chunked(path, dataset, stored), order, chunks)

    image = len(shape) >= 2
    own = {key: dataset.attrs[key] for key in dataset.attrs if not key.endswith("_LIST")}
    if len(shape) == 3:
        group = dataset.parent.attrs
        shared = shared | {key: group[key] for key in group if names_wavelengths(key)}
    return Variable(
        name,
        shape[::-1] if matlab else shape,
        lambda: dataset[()],
        source,
        _dimensions(dataset)[-len(shape) :] if image else (),
        {**shared, **own} if len(shape) == 3 else own,
        dataset.dtype.kind in "biuf" and own.get("MATLAB_class") != b"char",
    )


def open_hdf5(path: Path, variable: str | None, axes: Axes, *, matlab: bool) -> Source:
    """MATLAB stores its axes reversed; `axes` then gives the order that MATLAB shows."""
    try:
        with h5py.File(path, "r") as file:
            source = _open(path, file, variable, axes, matlab)
    except BandwiseError:
        raise
    except _DAMAGE as error:
        raise _damaged(path, error) from error
    return replace(source, files=(path.absolute(),))


def _open(path: Path, file: Any, variable: str | None, axes: Axes, matlab: bool) -> Source:
    datasets: dict[str, Any] = {}

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape is not None and name[0] != "#":
            datasets[name] = item

    file.visititems(note)
    # PRISMA lists its wavelengths in attributes of the file.
    shared = {key: file.attrs[key] for key in file.attrs if key.lower() != "crs"}
    matlab = matlab or any("MATLAB_class" in item.attrs for item in datasets.values())
    variables = [_variable(path, name, item, matlab, shared) for name, item in datasets.items()]
    usual = (0, 1, 2) if matlab else None

    def array(name: str | None, order: Axes) -> Source:
        return open_variables(str(path), variables, name, axes or order, usual, matlab=matlab)

    opened = Hdf5File(str(path), file, {each.name: each for each in variables}, variable, array)
    products = (product(opened) for product in _PRODUCTS)
    return next(filter(None, products), None) or array(variable, None)
