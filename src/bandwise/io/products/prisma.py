"""PRISMA level 2: a cube for each of two detectors, each with its own scale."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from affine import Affine

from bandwise.arrays import Array
from bandwise.data.grid import Window
from bandwise.data.source import Bands, Source
from bandwise.io.cubes.wavelengths import in_nanometres
from bandwise.io.products.hdf5_file import Hdf5File, wkt

_DETECTORS = ("Vnir", "Swir")
_FULL_SCALE = 65535
_PIXEL_METRES = 30


def open_prisma(file: Hdf5File) -> Source | None:
    groups = (f"HDFEOS/SWATHS/PRS_L2{level}_HCO/Data Fields" for level in "BCD")
    group = next((each for each in groups if f"{each}/VNIR_Cube" in file.variables), "")
    names = {detector: f"{group}/{detector.upper()}_Cube" for detector in _DETECTORS}
    parts = [
        _detector(file, name, detector)
        for detector, name in names.items()
        if name in file.variables and f"/{name}".endswith(file.wanted or "")
    ]
    if not parts:
        return None
    source = parts[0] if file.wanted else _joined(parts)
    east, north, code = map(
        file.attribute, ("Product_ULcorner_easting", "Product_ULcorner_northing", "Epsg_Code")
    )
    if "L2D" not in group or None in (east, north, code):
        return source
    # The stated corner is the centre of the first pixel.
    size = _PIXEL_METRES
    transform = Affine(size, 0, float(east) - size / 2, 0, -size, float(north) + size / 2)
    return replace(source, transform=transform, crs=wkt(code))


def _detector(file: Hdf5File, name: str, detector: str) -> Source:
    source = file.array(name, "bil")
    centres = in_nanometres(file.root.attrs[f"List_Cw_{detector}"], "nm") or ()
    if len(centres) != source.shape[2]:
        raise ValueError(f"List_Cw_{detector} does not list {source.shape[2]} wavelengths")
    off = tuple(band for band, centre in enumerate(centres) if not centre)
    source = replace(source, wavelengths_nm=centres, bad_bands=off, nodata=0)
    low, high = (file.attribute(f"L2Scale{detector}{end}") for end in ("Min", "Max"))
    if None in (low, high):
        return source
    return replace(source, scales=(high - low) / _FULL_SCALE, offsets=float(low))


def _joined(parts: Sequence[Source]) -> Source:
    """The bands that are switched on, in order of wavelength."""
    if len({part.shape[:2] for part in parts}) > 1:
        raise ValueError("its two detectors differ in rows or columns")
    centres = np.concatenate([part.wavelengths_nm or () for part in parts])
    order = np.argsort(centres, kind="stable")[np.count_nonzero(centres == 0) :]
    scales, offsets = (
        np.concatenate([np.broadcast_to(getattr(p, key), p.shape[2]) for p in parts])[order]
        for key in ("scales", "offsets")
    )

    def read(window: Window, bands: Bands) -> Array:
        # Joined as stored, with each band's part of a row in one piece.
        rows = np.hstack([part.read(window, None).transpose(0, 2, 1) for part in parts])
        return rows.take(order if bands is None else order[list(bands)], axis=1).transpose(0, 2, 1)

    return replace(
        parts[0],
        shape=(*parts[0].shape[:2], len(order)),
        read=read,
        wavelengths_nm=tuple(centres[order].tolist()),
        bad_bands=(),
        scales=scales,
        offsets=offsets,
    )
