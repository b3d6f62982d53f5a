"""ENVI cubes. GDAL reads a short file as zeros and applies few fields, so it only places them."""

import math
import os
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import numpy as np
from affine import Affine

from bandwise.data.source import Source, check_shape
from bandwise.errors import BandwiseError
from bandwise.io.cubes.axes import INTERLEAVES
from bandwise.io.cubes.band_fields import warp_hint, with_band_fields
from bandwise.io.cubes.envi_header import Header
from bandwise.io.cubes.raw import RawArray

DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
_PLACE_KEYS = ("map info", "projection info", "coordinate system string")


def layout(header: Header) -> RawArray:
    """Where the values lie in the data file, whose path is yet to be filled in."""
    shape = (header.whole("lines"), header.whole("samples"), header.whole("bands"))
    check_shape(header.name, shape)
    if header.whole("data type") not in DATA_TYPES:
        raise header.refusal("data type", f"a real type: {', '.join(map(str, DATA_TYPES))}")
    if header.whole("byte order", 0) > 1:
        raise header.refusal("byte order", "0 (little-endian) or 1 (big-endian)")
    order = INTERLEAVES.get(header.fields.get("interleave", "bsq" * (shape[2] == 1)).lower())
    if order is None:
        raise header.refusal("interleave", "bsq, bil or bip")
    for key in ("major frame offsets", "minor frame offsets"):
        if any(header.numbers(key) or ()):
            raise header.refusal(key, "0, after gdal_translate has removed the frames' padding")
    dtype = np.dtype("<>"[header.whole("byte order", 0)] + DATA_TYPES[header.whole("data type")])
    stored = tuple(shape[order.index(axis)] for axis in range(3))
    return RawArray(Path(), header.whole("header offset", 0), stored, dtype, order)


def check_size(name: str, raw: RawArray, size: int) -> tuple[str, ...]:
    """Refuse data whose size shows the header to be wrong. A little padding gets a note."""
    excess, values = size - raw.end, raw.end - raw.offset
    if not excess:
        return ()
    # Whole rows, columns or bands too many are a wrong count, not padding.
    if 0 < excess < values / 4 and all(excess % (values // n) for n in raw.stored_shape):
        return (f"Ignored {excess:,} bytes at the end of {name} that its header leaves out.",)
    shape = " x ".join(str(raw.stored_shape[axis]) for axis in raw.order)
    remedy = "Copy the file again, or correct" if excess < 0 else "Correct"
    raise BandwiseError(
        f"{name} has {size} bytes, but its header describes {raw.end} ({shape} values of type "
        f"{raw.dtype.name}, from byte {raw.offset}). {remedy} the header's data type, lines, "
        "samples, bands or header offset."
    )


def place(fields: dict[str, str]) -> tuple[Affine | None, str | None]:
    """The transform and CRS that GDAL, and so QGIS, gives a header with these fields."""
    if "map info" not in fields:
        return None, None
    from rasterio.io import MemoryFile

    from bandwise.io.cubes.gdal import georeference, open_dataset

    lines = ["ENVI", "samples = 2", "lines = 2", "bands = 1", "data type = 1", "interleave = bsq"]
    lines += [f"{key} = {{{fields[key]}}}" for key in _PLACE_KEYS if key in fields]
    folder = uuid4().hex
    with (
        MemoryFile("\n".join([*lines, ""]).encode(), dirname=folder, filename="place.hdr"),
        MemoryFile(bytes(4), dirname=folder, filename="place.img") as data,
        open_dataset(data.name) as dataset,
    ):
        return georeference(dataset)


def _check_gzip(data: Path, raw: RawArray) -> None:
    with data.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 4, 0))
        # A gzip file ends with its unpacked size, modulo 2 ** 32.
        if int.from_bytes(file.read(), "little") != raw.end % 2**32:
            raise BandwiseError(
                f"{data} is compressed, and does not unpack to the {raw.end} bytes that its "
                "header describes. Copy it again, or correct the header."
            )


def with_place(source: Source, header: Header) -> Source:
    """Give a source the header's grid, if it has none."""
    if source.transform is not None:
        return replace(source, crs=source.crs or place(header.fields)[1])
    transform, crs = place(header.fields)
    if transform and math.isfinite(sum(transform)):
        return replace(source, transform=transform, crs=crs)
    if "map info" in header.fields:
        return source.noting(
            f"Ignored the map info in {header.name}: it does not place the pixels."
        )
    if "geo points" in header.fields or "rpc info" in header.fields:
        return source.noting(warp_hint(source.name))
    return source


def open_envi(header: Header, data: Path, name: str) -> Source:
    raw = layout(header)
    if header.whole("file compression", 0):
        from bandwise.io.cubes.gdal import open_gdal

        _check_gzip(data, raw)
        # GDAL has applied some of the header's factors, and all of them are applied below.
        source = replace(open_gdal(name, str(data.absolute())), scales=1.0, offsets=0.0)
    else:
        notes = check_size(str(data), raw, data.stat().st_size)
        if "byte order" not in header.fields and raw.dtype.itemsize > 1:
            notes += (f"{header.name} states no byte order, so little-endian is assumed.",)
        source = with_place(replace(raw, path=data.absolute()).source(name).noting(*notes), header)
    files = Path(header.name).absolute(), data.absolute()
    return with_band_fields(replace(source, files=files), header)
