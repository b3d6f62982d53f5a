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
from bandwise.io.cubes.containers import data_of, has_raw_data, is_container
from bandwise.io.cubes.envi import check_size, layout, place
from bandwise.io.cubes.envi_header import Header, find_header, read_header
from bandwise.io.cubes.gdal import georeference
from bandwise.io.gdal_settings import gdal_options
from bandwise.io.labels.arrays import array_raster, check_loadable, is_binary
from bandwise.io.labels.id_raster import TRANSPARENT, IdRaster
from bandwise.io.labels.styles import parse_colour, raster_style
from bandwise.quiet import ignoring_warnings


@contextmanager
def _opened(path: Path | str, **open_options: str) -> Iterator[Any]:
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
    """`layer` is a band's number or, in a TIFF of several pages, a page's."""
    data, header = _checked_data(path)
    address: Path | str = data
    if len(pages := _pages(data)) > 1:
        if layer is None or not layer.isdecimal() or not 1 <= int(layer) <= len(pages):
            raise BandwiseError(
                f"{path} has {len(pages)} pages, and one is needed here. Save that page by itself "
                "or, for labels, give its number with --layer."
            )
        address, layer = pages[int(layer) - 1], None
    raster = _open(path, address, layer)
    return raster if header is None else _with_header(raster, header, data)


def _pages(path: Path) -> list[str]:
    """The addresses of a TIFF's pages, less thumbnails and the like."""
    with _opened(path) as dataset:
        listed = dataset.tags(ns="SUBDATASETS") if dataset.driver == "GTiff" else {}
        size = f"({dataset.width}P x {dataset.height}L"
    numbers = range(1, len(listed) // 2 + 1)
    return [
        listed[f"SUBDATASET_{n}_NAME"] for n in numbers if size in listed[f"SUBDATASET_{n}_DESC"]
    ]


def raster_planes(path: Path) -> dict[str, IdRaster]:
    """By name: a TIFF's pages, or bands that each mark one class. Empty for any other raster."""
    data, _ = _checked_data(path)
    if len(pages := _pages(data)) > 1:
        planes = [_open(path, page, None) for page in pages]
        return {f"page {n}": replace(own, grid=planes[0].grid) for n, own in enumerate(planes, 1)}
    with _opened(data) as dataset:
        alpha = dataset.count in (2, 4) and dataset.colorinterp[-1] == ColorInterp.alpha
        names = [text or f"band {n}" for n, text in enumerate(dataset.descriptions, 1)]
        picture = dataset.dtypes[:1] == ("uint8",) and (alpha or dataset.count == 3)
        corner = ((0, min(dataset.height, 64)), (0, min(dataset.width, 64)))
        if picture and not all(dataset.descriptions):
            return {}
        if len({*names}) < max(len(names), 2) or not is_binary(seen := dataset.read(window=corner)):
            return {}
        if seen.all():
            return {}
    bands = {name: _open(path, data, str(n), masks=True) for n, name in enumerate(names, 1)}
    return bands if all(is_binary(v) for own in bands.values() for _, v in own.tiles()) else {}


def _with_header(raster: IdRaster, header: Header, data: Path) -> IdRaster:
    """GDAL stops reading a header at its first long line, and ignores one beside a TIFF."""
    fields, grid = header.fields, raster.grid
    names = dict(enumerate(name.strip() for name in fields.get("class names", "").split(",")))
    levels = fields.get("class lookup", "").split(",")
    colours = (parse_colour(",".join(levels[at : at + 3])) for at in range(0, len(levels), 3))
    packed = is_container(data) or header.whole("file compression", 0)
    if not packed and header.whole("bands") == 1:
        raw = replace(layout(header), path=data.absolute())
        raster = replace(raster, read=lambda window: raw.read(window, None)[:, :, 0])
    return replace(
        raster,
        grid=grid if grid.transform else Grid(*grid.shape, *place(fields)),
        nodata=header.number("data ignore value") if raster.nodata is None else raster.nodata,
        names={value: name for value, name in names.items() if name not in ("", str(value))}
        | raster.names,
        colours={value: colour for value, colour in enumerate(colours) if colour} | raster.colours,
        tags={key.replace(" ", "_"): text for key, text in fields.items()} | raster.tags,
        files=tuple(dict.fromkeys([*raster.files, Path(header.name)])),
    )


def _open(path: Path, data: Path | str, layer: str | None, *, masks: bool = False) -> IdRaster:
    with _opened(data) as dataset:
        alpha = dataset.count in (2, 4) and dataset.colorinterp[-1] == ColorInterp.alpha
        alpha = alpha and not masks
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
            lossy="JPEG"
            in (dataset.driver, dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", "")[-4:]),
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


def _read(path: Path | str, bands: list[int], alpha: bool, window: Window) -> Array:
    part = tuple((span.start, span.stop) for span in window.slices)
    # Reading the georeference again would be slow. With "@", a driver may ignore the option.
    with _opened(path, **{"@GEOREF_SOURCES": "NONE"}) as dataset:
        planes: Array = dataset.read([*bands, dataset.count] if alpha else bands, window=part)
    values: Array = _packed(planes) if len(bands) == 3 else planes[0]
    return np.where(planes[-1] == 0, np.int32(TRANSPARENT), values) if alpha else values


def _packed(planes: Array) -> Array:
    red, green, blue = planes[:3].astype(np.int32)
    return np.asarray(red << 16 | green << 8 | blue)


def _checked_data(path: Path) -> tuple[Path, Header | None]:
    """The file for GDAL, which reads what an ENVI file lacks as zeros, and its ENVI header."""
    given = path.suffix.lower() == ".hdr"
    if (found := path if given else find_header(path)) is None:
        return path, None
    header = read_header(found)
    data = data_of(header) if given else path
    if header.esri:
        return data, None
    if is_container(data):
        foreign = not given and (has_raw_data(header) or header.states_other("bands", 1))
        return data, None if foreign else header
    if not header.whole("file compression", 0):
        check_size(str(data), layout(header), data.stat().st_size)
    return data, header
