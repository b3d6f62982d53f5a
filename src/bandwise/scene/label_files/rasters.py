"""Opening arrays, NumPy and MATLAB files, pictures and GDAL rasters as layers of class ids."""

import threading
import warnings
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.arrays import Array
from bandwise.errors import BandwiseError, unknown_name
from bandwise.scene.grid import Grid, Window
from bandwise.scene.label_files.id_raster import TRANSPARENT, IdRaster
from bandwise.scene.label_files.styles import raster_style

MAX_LOADED_PIXELS = 10**9


def open_raster(path: Path, layer: str | None = None) -> IdRaster:
    suffix = path.suffix.lower()
    if suffix not in (".npy", ".npz", ".mat", ".h5", ".hdf5"):
        return _open_gdal(path, layer)
    from scipy.io.matlab import MatReadError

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
        MatReadError,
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
    shapes = {
        name: shape
        for name, shape, kind in io.whosmat(path)
        if kind not in ("char", "cell", "struct")
    }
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
    if np.prod(shapes[layer], dtype=float) > MAX_LOADED_PIXELS:
        raise BandwiseError(
            f"{layer} in {path} has the shape {shapes[layer]}, past the limit of "
            f"{MAX_LOADED_PIXELS:,} values for an array that is read whole. Save it as a GeoTIFF."
        )
    return layer


def _open_gdal(path: Path, layer: str | None) -> IdRaster:
    import rasterio
    from rasterio.enums import ColorInterp
    from rasterio.errors import NotGeoreferencedWarning, RasterioError

    def refusal(error: Exception) -> BandwiseError:
        return BandwiseError(
            f"Cannot read {path} as a raster of classes: {error.__cause__ or error} "
            "Check that the file is whole, or export it again as a GeoTIFF."
        )

    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            dataset = rasterio.open(_envi_data(path) if path.suffix.lower() == ".hdr" else path)
    except (RasterioError, UnicodeError) as error:
        raise refusal(error) from error
    _check_size(dataset, path)

    alpha = dataset.count in (2, 4) and dataset.colorinterp[-1] == ColorInterp.alpha
    shown = dataset.count - alpha
    if layer is None and shown == 3 and dataset.dtypes[0] == "uint8":
        bands = [1, 2, 3]
    elif layer is None and shown == 1:
        bands = [1]
    elif layer is not None and layer.isdecimal() and 1 <= int(layer) <= shown:
        bands = [int(layer)]
    else:
        raise BandwiseError(
            f"{path} has {shown} bands, and classes come as one band of ids or as a colour "
            "picture. Check that this is the right file, or give a band's number with --layer."
        )
    if "complex" in dataset.dtypes[0]:
        raise BandwiseError(f"{path} holds complex numbers. Give a raster of class ids.")
    lock = threading.Lock()

    def read(window: Window) -> Array:
        part = tuple((span.start, span.stop) for span in window.slices)
        try:
            with lock:
                planes: Array = dataset.read(bands, window=part)
                opacity = dataset.read(dataset.count, window=part) if alpha else None
        except RasterioError as error:
            raise refusal(error) from error
        values: Array = planes[0]
        if len(bands) == 3:
            values = values.astype(np.int32) << 16 | planes[1].astype(np.int32) << 8 | planes[2]
        return values if opacity is None else np.where(opacity == 0, np.int32(TRANSPARENT), values)

    nodata = dataset.nodatavals[bands[0] - 1]
    if len(bands) == 3 and nodata is not None:
        nodata = sum(
            int(part) << bits for part, bits in zip(dataset.nodatavals, (16, 8, 0), strict=False)
        )
    placed = not dataset.transform.is_identity and not dataset.transform.is_degenerate
    crs = dataset.crs.to_wkt() if placed and dataset.crs else None
    names, colours = ({}, {}) if len(bands) == 3 else raster_style(dataset, bands[0], path)
    tags = dataset.tags() | dataset.tags(ns="ENVI")
    return IdRaster(
        name=str(path),
        grid=Grid(dataset.height, dataset.width, dataset.transform if placed else None, crs),
        read=read,
        nodata=TRANSPARENT if alpha and nodata is None else nodata,
        block_shape=dataset.block_shapes[0],
        coloured=len(bands) == 3,
        names=names,
        colours=colours,
        tags={key.lower(): value for key, value in tags.items()},
        files=tuple(dict.fromkeys([path, *map(Path, dataset.files)])),
    )


def _envi_data(header: Path) -> Path:
    tried = [header.with_name(header.stem + end) for end in ("", ".img", ".dat", ".raw", ".bsq")]
    for candidate in tried:
        if candidate.is_file():
            return candidate
    raise BandwiseError(f"{header} has no data file. Tried: {', '.join(p.name for p in tried)}.")


def _check_size(dataset: Any, path: Path) -> None:
    """GDAL reads what is missing from a raw file as zeros, which would pass for unlabelled."""
    if dataset.driver != "ENVI" or dataset.tags(ns="ENVI").get("file_compression") == "1":
        return
    start = int(dataset.tags(ns="ENVI").get("header_offset") or 0)
    pixels = dataset.width * dataset.height * dataset.count
    expected = start + pixels * np.dtype(dataset.dtypes[0]).itemsize
    found = Path(dataset.name).stat().st_size
    if not expected <= found < 2 * expected - start:
        raise BandwiseError(
            f"The data of {path} has {found:,} bytes, and its header describes {expected:,}. "
            "Copy it again, or mend the header's sizes and data type."
        )
