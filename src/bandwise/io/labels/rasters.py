"""Opening pictures and GDAL rasters as layers of class ids."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from bandwise.arrays import Array
from bandwise.data.grid import Grid, Window
from bandwise.errors import BandwiseError
from bandwise.io.cubes.envi import check_size, layout
from bandwise.io.cubes.envi_header import find_data, find_header, read_header
from bandwise.io.cubes.gdal import georeference
from bandwise.io.gdal_settings import gdal_options
from bandwise.io.labels.arrays import array_raster, check_loadable
from bandwise.io.labels.id_raster import TRANSPARENT, IdRaster
from bandwise.io.labels.styles import raster_style
from bandwise.quiet import ignoring_warnings

_SELF_DESCRIBED = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".bmp", ".gif", ".vrt", ".gis")


@contextmanager
def _opened(path: Path, **open_options: str) -> Iterator[Any]:
    """A handle for one read: threads need their own, and closing it empties GDAL's cache."""
    try:
        with (
            # GDAL's short cuts through these formats take a truncated file without complaint.
            gdal_options(
                GDAL_PNG_WHOLE_IMAGE_OPTIM=False, GDAL_ONE_BIG_READ=False, GTIFF_DIRECT_IO=False
            ),
            ignoring_warnings(NotGeoreferencedWarning),
            rasterio.open(path, **open_options) as dataset,
        ):
            yield dataset
    except (RasterioError, UnicodeError) as error:
        cause = str(error.__cause__ or error).rstrip(".")
        raise BandwiseError(
            f"Cannot read {path} as a raster of classes: {cause}. "
            "Check that the file is whole, or export it again as a GeoTIFF."
        ) from error


def open_gdal_raster(path: Path, layer: str | None) -> IdRaster:
    data = _checked_data(path)
    with _opened(data) as dataset:
        alpha = dataset.count in (2, 4) and dataset.colorinterp[-1] == ColorInterp.alpha
        bands = _choose_bands(dataset, dataset.count - alpha, layer, path)
        coloured = len(bands) == 3
        nodata = dataset.nodatavals[bands[0] - 1]
        if coloured and nodata is not None:
            nodata = int(_packed(np.array([value or 0 for value in dataset.nodatavals])))
        names, colours = ({}, {}) if coloured else raster_style(dataset, bands[0], path)
        raster = IdRaster(
            name=str(path),
            grid=Grid(dataset.height, dataset.width, *georeference(dataset)),
            read=partial(_read, data, bands, alpha),
            nodata=TRANSPARENT if alpha and nodata is None else nodata,
            block_shape=dataset.block_shapes[0],
            coloured=coloured,
            names=names,
            colours=colours,
            tags={k.lower(): v for k, v in (dataset.tags() | dataset.tags(ns="ENVI")).items()},
            files=tuple(dict.fromkeys([path, *map(Path, dataset.files)])),
        )
        if dataset.driver not in ("PNG", "JPEG", "GIF"):
            return raster
    # These can only be decoded from the top, so they are read once.
    check_loadable(str(path), raster.grid.shape)
    return replace(raster, read=array_raster(raster.read(raster.grid.window), str(path)).read)


def _choose_bands(dataset: Any, count: int, layer: str | None, path: Path) -> list[int]:
    if count and "complex" in dataset.dtypes[0]:
        raise BandwiseError(f"{path} holds complex numbers. Give a raster of class ids.")
    if layer is None and (count == 1 or (count == 3 and dataset.dtypes[0] == "uint8")):
        return list(range(1, count + 1))
    if layer is not None and layer.isdecimal() and 1 <= int(layer) <= count:
        return [int(layer)]
    raise BandwiseError(
        f"{path} has {count} bands, and classes come as one band of ids or as a colour picture. "
        "Check that this is the right file; for labels, --layer takes a band's number."
    )


def _read(path: Path, bands: list[int], alpha: bool, window: Window) -> Array:
    part = tuple((span.start, span.stop) for span in window.slices)
    # Reading the georeference again would be slow. With "@", a driver may ignore the option.
    with _opened(path, **{"@GEOREF_SOURCES": "NONE"}) as dataset:
        planes: Array = dataset.read([*bands, dataset.count] if alpha else bands, window=part)
    values: Array = _packed(planes) if len(bands) == 3 else planes[0]
    return np.where(planes[-1] == 0, np.int32(TRANSPARENT), values) if alpha else values


def _packed(planes: Array) -> Array:
    red, green, blue = planes[:3].astype(np.int32)
    return np.asarray(red << 16 | green << 8 | blue)


def _checked_data(path: Path) -> Path:
    """The file for GDAL, which reads what an ENVI file lacks as zeros: as unlabelled."""
    given = path.suffix.lower() == ".hdr"
    found = path if given else None if path.suffix.lower() in _SELF_DESCRIBED else find_header(path)
    if found is None:
        return path
    header = read_header(found)
    raw = layout(header)
    data = find_data(found, raw.end) if given else path
    if not header.whole("file compression", 0) and data.suffix.lower() not in _SELF_DESCRIBED:
        check_size(str(data), raw, data.stat().st_size)
    return data
