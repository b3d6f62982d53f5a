"""GeoTIFF, VRT mosaics, URLs and whatever else GDAL opens."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp, Interleaving, MaskFlags
from rasterio.env import get_gdal_config
from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError

from bandwise.arrays import Array, Mask
from bandwise.data.grid import Window
from bandwise.data.source import Bands, Source, check_shape
from bandwise.errors import BandwiseError, unknown_name
from bandwise.io.cubes.axes import Axes, parse_axes
from bandwise.io.cubes.gdal_tags import with_tags
from bandwise.io.cubes.handles import Handles
from bandwise.io.cubes.packed import PIECE_BYTES, Packed
from bandwise.io.cubes.raw import RawArray
from bandwise.io.cubes.wavelengths import from_band_names
from bandwise.io.gdal_settings import cache_limit, gdal_options
from bandwise.quiet import ignoring_warnings

_DAMAGE = (RasterioError, CPLE_BaseError, CRSError, UnicodeError)
# GDAL's cache would otherwise grow to 5 % of the machine's memory.
_CACHE_BYTES = 1 << 26
# Without these, GDAL waits for ever on a server that has stopped answering.
_NETWORK = {
    "GDAL_HTTP_CONNECTTIMEOUT": "30",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    "GDAL_HTTP_MAX_RETRY": "2",
    "GDAL_HTTP_RETRY_DELAY": "1",
}


def _timeouts(address: str) -> AbstractContextManager[None]:
    """For a URL, the network options, with the host's own value wherever it has set one."""
    if "://" not in address:
        return nullcontext()
    return gdal_options(
        **{name: get_gdal_config(name, normalize=False) or ours for name, ours in _NETWORK.items()}
    )


def open_dataset(address: str, *, direct: bool = False) -> Any:
    try:
        with (
            ignoring_warnings(NotGeoreferencedWarning),
            _timeouts(address),
            # An uncompressed TIFF then gives a window without passing whole blocks through a cache.
            gdal_options(GTIFF_DIRECT_IO=direct),
        ):
            return rasterio.open(address)
    except _DAMAGE as error:
        if "://" in address and re.search(r"HTTP|CURL", str(error)):
            raise unreachable(address, error) from error
        raise BandwiseError(
            f"Cannot open {public(address)} as a cube: {public(str(error)).rstrip('.')}. "
            "Check that it is whole, "
            "and that it is ENVI (with its .hdr), GeoTIFF, MATLAB, HDF5, NetCDF, .npy or another "
            "format that GDAL reads."
        ) from error


def georeference(dataset: Any) -> tuple[Affine | None, str | None]:
    if dataset.transform.is_identity or dataset.transform.is_degenerate:
        return None, None
    return dataset.transform, dataset.crs.to_wkt() if dataset.crs else None


def unreachable(address: str, cause: object) -> BandwiseError:
    return BandwiseError(
        f"The server did not deliver {public(address)}: {public(str(cause)).rstrip('.')}. Check "
        "the address and your access to it. If they are right, try again later, or download it."
    )


def _damaged(address: str, cause: object) -> BandwiseError:
    cause = str(getattr(cause, "__cause__", None) or cause).rstrip(".")
    if "://" in address:
        return unreachable(address, cause)
    return BandwiseError(
        f"Cannot read {public(address)}: {public(cause)}. It is damaged or cut short, or a file "
        "that it refers to is. Copy it again."
    )


def public(text: str) -> str:
    """Without the passwords and signatures of any URL in it."""
    return re.sub(r"(://)(?:[^/\s]*@)?([^?\s]*)\S*", r"\1\2", text)


def _value_bytes(dataset: Any) -> int:
    return int(
        dataset.width * dataset.height * dataset.count * np.dtype(dataset.dtypes[0]).itemsize
    )


def _is_whole_tiff(address: str, dataset: Any) -> bool:
    """Whether direct reading is safe: it takes the missing end of a file for data."""
    if dataset.driver != "GTiff" or dataset.compression or not Path(address).is_file():
        return False
    rows, columns = dataset.block_shapes[0]
    last = f"{(dataset.width - 1) // columns}_{(dataset.height - 1) // rows}"
    start, length = (
        int(dataset.get_tag_item(f"BLOCK_{key}_{last}", "TIFF", bidx=dataset.count) or 0)
        for key in ("OFFSET", "SIZE")
    )
    return bool(
        length and Path(address).stat().st_size >= max(start + length, _value_bytes(dataset))
    )


class _Raster:
    def __init__(self, address: str, *, direct: bool = False) -> None:
        self._address, self._direct = address, direct
        self._handles = Handles(partial(open_dataset, address, direct=direct))

    @contextmanager
    def _handle(self) -> Iterator[Any]:
        with self._handles.lent() as dataset:
            large = _value_bytes(dataset) > _CACHE_BYTES and "GDAL_CACHEMAX" not in os.environ
            try:
                with (
                    _timeouts(self._address),
                    cache_limit(_CACHE_BYTES) if large else nullcontext(),
                ):
                    yield dataset
            except _DAMAGE as error:
                raise _damaged(self._address, error) from error

    def read(self, window: Window, bands: Bands) -> Array:
        with self._handle() as dataset:
            indexes = dataset.indexes if bands is None else [band + 1 for band in bands]
            size, dtype = (window.rows, window.columns), dataset.dtypes[0]
            # GDAL copies fastest into a buffer that is laid out as the file is, or as its cache.
            if self._direct and dataset.interleaving == Interleaving.pixel:
                values = np.empty((*size, len(indexes)), dtype)
            else:
                values = np.empty((len(indexes), *size), dtype).transpose(1, 2, 0)
            dataset.read(indexes, out=values.transpose(2, 0, 1), window=_ranges(window))
        return values

    def unmasked(self, window: Window) -> Mask:
        with self._handle() as dataset:
            return np.asarray(dataset.read_masks(1, window=_ranges(window)) > 0)


def _ranges(window: Window) -> tuple[tuple[int, int], ...]:
    return tuple((part.start, part.stop) for part in window.slices)


def _source(name: str, address: str, dataset: Any) -> Source:
    shape = (dataset.height, dataset.width, dataset.count)
    check_shape(name, shape)
    if len(set(dataset.dtypes)) > 1 or "complex" in dataset.dtypes[0]:
        raise BandwiseError(
            f"{name} has bands of type {', '.join(sorted(set(dataset.dtypes)))}, and a cube needs "
            "one type of real number. Convert it, such as with gdal_translate -ot Float32."
        )
    raster = _Raster(address, direct=_is_whole_tiff(address, dataset))
    alpha = [band for band, kind in enumerate(dataset.colorinterp) if kind == ColorInterp.alpha]
    # GDAL calls the fourth of any four 8-bit bands alpha, whatever it holds.
    if dataset.count == 4:
        alpha = []
    flags = dataset.mask_flag_enums[0]
    areas = [raster.unmasked] if flags == [MaskFlags.per_dataset] else []
    if alpha:
        areas.append(lambda window: raster.read(window, alpha[:1])[:, :, 0] > 0)
    source = Source(
        name,
        shape,
        np.dtype(dataset.dtypes[0]),
        raster.read,
        dataset.block_shapes[0],
        tuple(Path(file).absolute() for file in dataset.files if Path(file).is_file()),
        *georeference(dataset),
        bad_bands=tuple(alpha),
        nodata=dataset.nodata,
        scales=np.array(dataset.scales),
        offsets=np.array(dataset.offsets),
        areas=tuple(areas),
    )
    return with_tags(source, dataset)


def _pages(first: Source, addresses: Sequence[str], axes: Axes) -> Source:
    """A TIFF with a page for each band. Thumbnails and the like, of other sizes, are left out."""
    check_shape(first.name, (*first.shape[:2], len(addresses)))
    pages, names, factors = [], [], []
    for address in addresses:
        with open_dataset(address) as page:
            if (*page.shape, page.count) == first.shape and page.dtypes[0] == first.dtype:
                pages.append(address)
                names.append(page.descriptions[0] or page.tags().get("TIFFTAG_IMAGEDESCRIPTION"))
                factors.append((*page.scales, *page.offsets))
    order = parse_axes(axes or "bsq")
    raw = RawArray(Path(first.name), 0, (len(pages), *first.shape[:2]), first.dtype, order)

    def pieces() -> Iterator[bytes]:
        rows = max(PIECE_BYTES // (first.shape[1] * first.dtype.itemsize), 1)
        for raster in map(_Raster, pages):
            for strip in first.window.tiles(rows, first.shape[1]):
                yield raster.read(strip, None).tobytes()

    # A handle for every page would pass the system's limit on open files, so each is read once.
    source = replace(raw.source(first.name), read=Packed(raw, pieces))
    source = replace(source, files=first.files, nodata=first.nodata)
    if order != parse_axes("bsq"):
        return source
    centres, (scales, offsets) = from_band_names(names), np.transpose(factors)
    source = replace(source, scales=scales, offsets=offsets)
    return replace(source, transform=first.transform, crs=first.crs, wavelengths_nm=centres)


def _subdataset(name: str, addresses: Sequence[str], variable: str | None) -> str:
    named = {address.rsplit(":", 1)[-1].strip('"/'): address for address in addresses}
    if variable is None and len(named) > 1:
        raise BandwiseError(
            f"{name} holds several arrays: {', '.join(named)}. Choose one with --variable."
        )
    if variable is not None and variable not in named:
        raise unknown_name(f"array in {name}", variable, named)
    return named[variable] if variable else addresses[0]


def envi_tags(address: str) -> dict[str, str]:
    """The header's fields, if GDAL reads this as an ENVI cube."""
    with open_dataset(address) as dataset:
        return dict(dataset.tags(ns="ENVI")) if dataset.driver == "ENVI" else {}


def takes_bands_in_order(address: str) -> bool:
    """Whether each band of a VRT is the same band of its sources, with its values unchanged."""
    with open_dataset(address) as dataset:
        texts = [" ".join(dataset.tags(n, ns="vrt_sources").values()) for n in dataset.indexes]
    return all(
        set(re.findall(r"<SourceBand>(\d+)<", text)) == {str(index)} and "<Scale" not in text
        for index, text in enumerate(texts, 1)
    )


def open_gdal(name: str, address: str, variable: str | None = None, axes: Axes = None) -> Source:
    with _timeouts(address), open_dataset(address) as dataset:
        listed = dataset.tags(ns="SUBDATASETS")
        parts = [listed[f"SUBDATASET_{n + 1}_NAME"] for n in range(len(listed) // 2)]
        if not dataset.count and parts:
            return open_gdal(name, _subdataset(name, parts, variable))
        try:
            source = _source(name, address, dataset)
        except _DAMAGE as error:
            raise _damaged(address, error) from error
        if dataset.driver == "GTiff" and dataset.count == 1 and parts:
            source = _pages(source, parts, axes)
    return source
