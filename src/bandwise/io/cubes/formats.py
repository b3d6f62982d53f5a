"""Choosing a file's reader by what it holds. Each loads late, with the library that it needs."""

import re
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from bandwise.data.source import Source
from bandwise.errors import BandwiseError
from bandwise.io.cubes.axes import Axes
from bandwise.io.cubes.envi import check_size, layout, open_envi, with_band_fields
from bandwise.io.cubes.envi_header import Header, find_header, is_envi_header, read_header
from bandwise.io.cubes.numpy_arrays import open_npy, open_npz

_HDF5 = b"\x89HDF\r\n\x1a\n"
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_NOT_RAW = (".vrt", ".jp2", ".png", ".jpg", ".jpeg")


def is_address(text: str) -> bool:
    """A URL, or a name in GDAL's own syntax such as /vsizip/... or NETCDF:"file":variable."""
    return bool(re.match(r"[a-zA-Z][\w+]+://|/vsi|[A-Z][A-Z0-9_]+:", text))


def open_address(address: str, variable: str | None, axes: Axes) -> Source:
    from bandwise.io.cubes.gdal import envi_fields, open_gdal, public

    parts = urlsplit(address)
    # The name reaches reports, so it leaves out passwords and signatures.
    name = public(address)
    if parts.netloc and re.search(r"\.(mat|np[yz]|h5|he5|hdf5|nc4?|hdr)$", parts.path.lower()):
        raise BandwiseError(
            f"{name} cannot be read in parts over a network. Download it first or, for ENVI, "
            "give the address of the data file."
        )
    source = open_gdal(name, address, variable, axes)
    if not (fields := envi_fields(address)):
        return source
    header = Header(name, fields)
    if parts.scheme in ("http", "https") and not header.whole("file compression", 0):
        with urlopen(Request(address, method="HEAD"), timeout=60) as reply:
            if size := reply.headers["Content-Length"]:
                check_size(name, layout(header), int(size))
    return with_band_fields(source, header)


def open_file(path: Path, variable: str | None, axes: Axes) -> Source:
    if not path.exists():
        beside = [each.name for each in path.parent.iterdir()] if path.parent.is_dir() else []
        hint = "".join(f" Did you mean {near}?" for near in get_close_matches(path.name, beside, 1))
        raise BandwiseError(
            f"{path} does not exist.{hint} Give a cube's file, or a name from `bandwise datasets`."
        )
    head, suffix = b"", path.suffix.lower()
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(520)
    if head.startswith(b"\x93NUMPY") or suffix == ".npy":
        return open_npy(path, axes)
    if suffix == ".npz":
        return open_npz(path, variable, axes)
    if _HDF5 in (head[:8], head[512:]):
        from bandwise.io.cubes.hdf5 import open_hdf5

        matlab = head.startswith(b"MATLAB") or suffix == ".mat"
        return open_hdf5(path, variable, axes, matlab=matlab)
    if head.startswith(b"MATLAB") or suffix == ".mat":
        from bandwise.io.cubes.matlab import open_matlab5

        return open_matlab5(path, variable, axes)
    if head[:4] in (b"CDF\x01", b"CDF\x02"):
        from bandwise.io.cubes.netcdf3 import open_netcdf3

        return open_netcdf3(path, variable, axes)
    if suffix == ".hdr" and path.is_file():
        if not is_envi_header(path):
            raise BandwiseError(
                f"{path} is no ENVI header: it must be UTF-8 or ASCII text that starts with the "
                "word ENVI. If it belongs to another format, give the data file."
            )
        return open_envi(read_header(path))
    if path.is_file() and suffix not in _NOT_RAW and (found := find_header(path)):
        header = read_header(found)
        # A GeoTIFF made from an ENVI cube often lies beside that cube's header.
        if head[:4] not in _TIFF or header.fields.get("file type", "").upper() == "TIFF":
            return open_envi(header, path)

    from bandwise.io.cubes.gdal import open_gdal, takes_bands_in_order

    source = open_gdal(str(path), str(path.absolute()), variable, axes)
    if suffix == ".vrt":
        return _mosaic(source, takes_bands_in_order(str(path)))
    return source


def _mosaic(mosaic: Source, same_bands: bool) -> Source:
    """Check a VRT's flight lines, and take from them what gdalbuildvrt leaves behind."""
    members = [path for path in mosaic.files[1:] if path.suffix.lower() != ".vrt"]
    headers = {path: read_header(found) for path in members if (found := find_header(path))}
    lines = [
        open_envi(header, path)
        for path, header in headers.items()
        if path.suffix.lower() not in (".hdr", ".tif", ".tiff")
    ]
    mosaic = replace(mosaic, files=(*mosaic.files, *(line.files[0] for line in lines)))
    if not same_bands or not members:
        return mosaic
    lines = lines or [open_file(path, None, None) for path in members[:1]]
    if any(line.shape[2] != mosaic.shape[2] for line in lines):
        return mosaic
    if len({line.units for line in lines}) > 1:
        raise BandwiseError(
            f"The flight lines of {mosaic.name} have different scale factors, and GDAL would mix "
            "their stored values. Map each line by itself, or convert them to one scale."
        )
    units = lines[0] if mosaic.units == ((1.0,), (0.0,)) else mosaic
    return replace(
        mosaic,
        wavelengths_nm=mosaic.wavelengths_nm or lines[0].wavelengths_nm,
        bad_bands=tuple({band for each in (mosaic, *lines) for band in each.bad_bands}),
        nodata=lines[0].nodata if mosaic.nodata is None else mosaic.nodata,
        scales=units.scales,
        offsets=units.offsets,
    )
