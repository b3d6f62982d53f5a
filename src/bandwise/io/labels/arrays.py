"""Opening arrays and NumPy, MATLAB and HDF5 files as layers of class ids. None needs GDAL."""

import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.arrays import Array
from bandwise.data.grid import Grid, Window
from bandwise.errors import BandwiseError, unknown_name
from bandwise.io.cubes.xarray_objects import open_xarray
from bandwise.io.labels.id_raster import IdRaster

MAX_LOADED_PIXELS = 10**9


def open_array_file(path: Path, layer: str | None) -> IdRaster:
    try:
        values = _load_array(path, layer)
    except BandwiseError:
        raise
    except (
        ValueError,
        TypeError,
        IndexError,
        OSError,
        EOFError,
        zlib.error,
        zipfile.BadZipFile,
    ) as error:
        raise BandwiseError(
            f"Cannot read {path} as an array of numbers ({error}). Save or copy it again."
        ) from error
    return replace(array_raster(values, str(path)), files=(path,))


def array_raster(values: Array, name: str) -> IdRaster:
    if values.ndim == 3 and 1 in (values.shape[0], values.shape[2]):
        values = values[..., 0] if values.shape[2] == 1 else values[0]
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise BandwiseError(
            f"{name} has the shape {values.shape} and the type {values.dtype}. "
            "Give numeric class ids as (rows, columns)."
        )

    def read(window: Window) -> Array:
        part = values[window.slices]
        if np.ma.isMaskedArray(part):
            return np.asarray(np.ma.filled(part.astype(np.float64), np.nan))
        return np.asarray(part, np.uint8 if part.dtype == bool else None)

    return IdRaster(name, Grid(*values.shape), read)


def xarray_raster(array: Any, name: str) -> IdRaster:
    """A DataArray keeps its place, its no-data value and the names of its CF flags."""
    if hasattr(array, "data_vars"):
        raise BandwiseError(f"{name.capitalize()} is a Dataset. Give one of its variables.")
    image = array.squeeze(drop=True) if array.ndim > 2 else array
    if image.ndim != 2 or image.dtype.kind not in "biuf":
        return array_raster(np.asarray(array), name)
    image = image.astype(np.uint8) if image.dtype == bool else image
    source = open_xarray(image.expand_dims("only_band", axis=-1), None, None)
    meanings = array.attrs.get("flag_meanings", "")
    flags = np.ravel(array.attrs.get("flag_values", ())).tolist()
    words = meanings.split() if isinstance(meanings, str) else list(map(str, meanings))
    names = dict(zip(flags, words, strict=True)) if len(flags) == len(words) else {}
    return IdRaster(
        name,
        source.grid,
        lambda window: source.read(window, None)[:, :, 0],
        source.nodata,
        names={value: word.replace("_", " ") for value, word in names.items()},
        tags={str(key): text for key, text in array.attrs.items() if isinstance(text, str)},
    )


def is_binary(values: Array) -> bool:
    """Whether it holds 0, and at most one other value."""
    marked = values[(values != 0) & (values == values)]
    return bool((marked == marked[:1]).all())


def array_planes(values: Array, grid: Grid, name: str) -> dict[str, IdRaster]:
    """By name: planes that each mark one class, as in a one-hot array. Empty for any other."""
    if values.ndim != 3 or values.dtype.kind not in "biuf":
        return {}
    planes = np.moveaxis(values, 2, 0) if values.shape[:2] == grid.shape else values
    colours = values.shape[2] in (3, 4) and values.max() > 1
    if (
        len(planes) < 2
        or planes.shape[1:] != grid.shape
        or colours
        or not all(map(is_binary, planes))
    ):
        return {}
    return {f"plane {n}": array_raster(plane, name) for n, plane in enumerate(planes, 1)}


def _load_array(path: Path, layer: str | None) -> Array:
    if path.suffix.lower() == ".npy":
        return np.lib.format.open_memmap(path, mode="r")
    if path.suffix.lower() == ".npz":
        with np.load(path) as archive:
            shapes = {name: archive[name].shape for name in archive}
            return np.asarray(archive[_choose_array(path, shapes, layer)])
    import h5py
    from scipy import io, sparse

    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            names: list[str] = []
            file.visit(names.append)
            shapes = {
                name: file[name].shape
                for name in names
                if isinstance(file[name], h5py.Dataset) and not name.startswith("#")
            }
            stored = file[_choose_array(path, shapes, layer)]
            # MATLAB 7.3 stores its axes reversed.
            reverse = "MATLAB_class" in stored.attrs or path.suffix.lower() == ".mat"
            return np.asarray(stored).T if reverse else np.asarray(stored)
    try:
        listed = io.whosmat(path)
    except io.matlab.MatReadError as error:
        raise ValueError(error) from error
    shapes = {name: shape for name, shape, kind in listed if kind not in ("char", "cell", "struct")}
    name = _choose_array(path, shapes, layer)
    values = io.loadmat(path, variable_names=[name])[name]
    return np.asarray(values.toarray() if sparse.issparse(values) else values)


def _choose_array(path: Path, shapes: dict[str, tuple[int, ...]], layer: str | None) -> str:
    if layer is None:
        images = [name for name, shape in shapes.items() if sum(n > 1 for n in shape) == 2]
        if len(images) != 1:
            listed = ", ".join(f"{name} {shapes[name]}" for name in images or shapes) or "none"
            raise BandwiseError(
                f"{path} holds {len(images)} arrays of (rows, columns). "
                f"Choose the labels with --layer. Arrays: {listed}."
            )
        layer = images[0]
    elif (layer := layer.lstrip("/")) not in shapes:
        raise unknown_name(f"array in {path}:", layer, shapes)
    check_loadable(f"{layer} in {path}", shapes[layer])
    return layer


def check_loadable(name: str, shape: tuple[int, ...]) -> None:
    if np.prod(shape, dtype=float) > MAX_LOADED_PIXELS:
        raise BandwiseError(
            f"{name} has the shape {shape}, past the limit of {MAX_LOADED_PIXELS:,} values for a "
            "format that is read whole. Save it as a GeoTIFF."
        )
