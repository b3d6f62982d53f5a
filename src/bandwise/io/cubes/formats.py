"""Choosing a file's reader by what it holds. Each loads late, with the library that it needs."""

import re
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from bandwise.data.source import Source
from bandwise.errors import BandwiseError
from bandwise.io.cubes import containers
from bandwise.io.cubes.axes import INTERLEAVES, Axes
from bandwise.io.cubes.band_fields import with_band_fields
from bandwise.io.cubes.envi import check_size, layout, open_envi
from bandwise.io.cubes.envi_header import Header, find_header, no_data_file, read_header
from bandwise.io.cubes.numpy_arrays import open_npy, open_npz
from bandwise.io.products import enmap


def is_address(text: str) -> bool:
    """A URL, or a name in GDAL's own syntax such as /vsizip/... or NETCDF:"file":variable."""
    return bool(re.match(r"[a-zA-Z][\w+]+://|/vsi|[A-Z][A-Z0-9_]+:", text))


def open_address(address: str, variable: str | None, axes: Axes) -> Source:
    from bandwise.io.cubes.gdal import envi_tags, open_gdal, public, unreachable

    parts = urlsplit(address)
    # The name reaches reports, so it leaves out passwords and signatures.
    name = public(address)
    if parts.netloc and re.search(r"\.(mat|np[yz]|h5|he5|hdf5|nc4?|hdr)$", parts.path.lower()):
        raise BandwiseError(
            f"{name} cannot be read in parts over a network. Download it first or, for ENVI, "
            "give the address of the data file."
        )
    source = open_gdal(name, address, variable, axes)
    header = Header.of_tags(name, envi_tags(address))
    if not header.fields:
        return source
    _refuse_library(header)
    if parts.scheme in ("http", "https") and not header.whole("file compression", 0):
        try:
            with urlopen(Request(address, method="HEAD"), timeout=60) as reply:
                size = reply.headers["Content-Length"]
        except OSError as error:
            raise unreachable(address, error) from error
        if size:
            check_size(name, layout(header), int(size))
    # GDAL has applied some of the header's factors, and not the others.
    return with_band_fields(replace(source, scales=1.0, offsets=0.0), header)


def open_file(path: Path, variable: str | None, axes: Axes) -> Source:
    if not path.exists():
        beside = [each.name for each in path.parent.iterdir()] if path.parent.is_dir() else []
        hint = "".join(f" Did you mean {near}?" for near in get_close_matches(path.name, beside, 1))
        raise BandwiseError(
            f"{path} does not exist.{hint} Give a cube's file, or a name from `bandwise datasets`."
        )
    if product := enmap.find(path):
        return product.open(lambda image: _open_with_header(image, variable, axes))
    return _open_with_header(path, variable, axes)


def _open_with_header(path: Path, variable: str | None, axes: Axes) -> Source:
    """Open a file with its header, if it has one, whichever of the two is named."""
    name, given = str(path), path.suffix.lower() == ".hdr" and path.is_file()
    found = path if given else find_header(path)
    if found is None:
        return _open_container(path, variable, axes)
    header = read_header(found)
    data = containers.data_of(header) if given else path
    if not header.esri and not containers.is_container(data):
        _refuse_library(header)
        return open_envi(header, data, name)
    if not given and containers.has_raw_data(header):
        return _open_container(data, variable, axes)
    source = _open_container(data, variable, axes)
    if header.states_other("bands", source.shape[2]) and axes is None:
        # An array states no order of its axes, and the header does.
        interleave = header.fields.get("interleave", "").lower()
        if interleave in INTERLEAVES and not header.esri:
            turned = _open_container(data, variable, interleave)
            source = source if header.states_other("bands", turned.shape[2]) else turned
    if given and header.states_other("bands", source.shape[2]):
        raise no_data_file(path)
    if not containers.is_container(data):
        containers.check_esri_size(source, header, data)
    return containers.with_header(replace(source, name=name), header)


def _refuse_library(header: Header) -> None:
    if "spectral library" in header.fields.get("file type", "").lower():
        raise BandwiseError(
            f"{header.name} is a spectral library: a list of spectra, and not an image. To train "
            "on it, give it as the labels of a cube: classify CUBE --labels LIBRARY, or "
            "bandwise.fit(cube, library)."
        )


def _open_container(path: Path, variable: str | None, axes: Axes) -> Source:
    head, suffix = containers.head_of(path), path.suffix.lower()
    if head.startswith(b"\x93NUMPY") or suffix == ".npy":
        return open_npy(path, axes)
    if suffix == ".npz":
        return open_npz(path, variable, axes)
    if containers.HDF5 in (head[:8], head[512:]):
        from bandwise.io.cubes.hdf5 import open_hdf5

        matlab = head.startswith(b"MATLAB") or suffix == ".mat"
        return open_hdf5(path, variable, axes, matlab=matlab)
    if head.startswith(b"MATLAB") or suffix == ".mat":
        from bandwise.io.cubes.matlab import open_matlab5

        return open_matlab5(path, variable, axes)
    if head[:4] in (b"CDF\x01", b"CDF\x02"):
        from bandwise.io.cubes.netcdf3 import open_netcdf3

        return open_netcdf3(path, variable, axes)

    from bandwise.io.cubes.gdal import open_gdal, takes_bands_in_order

    source = open_gdal(str(path), str(path.absolute()), variable, axes)
    if suffix == ".vrt":
        return _mosaic(source, takes_bands_in_order(str(path)))
    return source


def _mosaic(mosaic: Source, same_bands: bool) -> Source:
    """Check a VRT's flight lines, and take from them what gdalbuildvrt leaves behind."""
    members = [path for path in mosaic.files[1:] if path.suffix.lower() != ".vrt"]
    described = [path for path in members if path.suffix.lower() != ".hdr" and find_header(path)]
    lines = [open_file(path, None, None) for path in described]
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
    units = mosaic if mosaic.scaled else lines[0]
    return replace(
        mosaic,
        wavelengths_nm=mosaic.wavelengths_nm or lines[0].wavelengths_nm,
        bad_bands=tuple({band for each in (mosaic, *lines) for band in each.bad_bands}),
        nodata=lines[0].nodata if mosaic.nodata is None else mosaic.nodata,
        scales=units.scales,
        offsets=units.offsets,
    )
