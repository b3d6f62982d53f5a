"""Files that describe their own pixels, and the header that may lie beside one."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from bandwise.data.source import Source
from bandwise.errors import BandwiseError
from bandwise.io.cubes.band_fields import with_bands, with_values
from bandwise.io.cubes.envi import DATA_TYPES, layout, with_place
from bandwise.io.cubes.envi_header import Header, find_data

HDF5 = b"\x89HDF\r\n\x1a\n"
_SIGNATURES = (
    *(b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"CDF\x01", b"CDF\x02", b"\x0e\x03\x13\x01", HDF5),
    *(b"\x89PNG", b"\0\0\0\x0cjP  ", b"\xffO\xffQ", b"EHFA_HEADER", b"NITF0", b"PCIDSK  "),
    *(b"\x93NUMPY", b"MATLAB", b"SQLite format", b"<VRTDataset", b"GIF8", b"HEAD74"),
)
# Formats whose signature is too short to trust, or may be missing from a damaged file.
_ENDINGS = (".vrt", ".jp2", ".png", ".jpg", ".jpeg", ".bmp", ".gis", ".npy", ".npz", ".mat")


def head_of(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(520)


def is_container(path: Path) -> bool:
    head = head_of(path)
    return head.startswith(_SIGNATURES) or head[512:] == HDF5 or path.suffix.lower() in _ENDINGS


def _raw_size(header: Header) -> int | None:
    try:
        return layout(header).end
    except BandwiseError:
        return None


def data_of(header: Header) -> Path:
    return find_data(Path(header.name), _raw_size(header))


def has_raw_data(header: Header) -> bool:
    """A GeoTIFF made from an ENVI cube may lie beside that cube's header, and is not its data."""
    try:
        data = data_of(header)
    except BandwiseError:
        return True
    return not header.esri and not is_container(data) and data.stat().st_size == _raw_size(header)


def check_esri_size(source: Source, header: Header, data: Path) -> None:
    """GDAL reads what such a file lacks as zeros, and never looks at what is left over."""
    needed = math.prod(source.shape) * header.whole("nbits", 8 * source.dtype.itemsize) // 8
    size = data.stat().st_size - header.whole("skipbytes", 0)
    if not needed <= size < 2 * needed:
        raise BandwiseError(
            f"{data} has {size} bytes of values, but its header describes {needed}. "
            "Copy the file again, or correct the header's NROWS, NCOLS, NBANDS or NBITS."
        )


def with_header(source: Source, header: Header) -> Source:
    """The container gives the pixels, the grid and the scale. The header adds what it lacks."""
    rows, columns, bands = source.shape
    if header.states_other("bands", bands):
        return source.noting(f"Ignored {header.name}: it does not describe {bands} bands.")
    files = dict.fromkeys([Path(header.name).absolute(), *source.files])
    source = with_bands(replace(source, files=tuple(files)), header)
    if not (header.states_other("lines", rows) or header.states_other("samples", columns)):
        source = with_place(source, header)
    stated = np.dtype(DATA_TYPES.get(header.whole("data type", 0), source.dtype))
    if stated.kind != "f" and source.dtype.kind == "f":
        # Whatever made fractions of the integers has most likely applied their scale.
        nodata = {key: text for key, text in header.fields.items() if key == "data ignore value"}
        header = replace(header, fields=nodata)
    return with_values(source, header)
