"""EMIT and AVIRIS-3. A swath keeps the sensor's geometry, and a lookup table places it."""

from dataclasses import replace

import numpy as np
from affine import Affine

from bandwise.arrays import Integers
from bandwise.data.grid import Grid, Lookup, Window
from bandwise.data.source import Source
from bandwise.io.cubes.named_array import first_of
from bandwise.io.products.hdf5_file import Hdf5File, without_water_vapour, wkt

# The producer's own fallback, for early files that flag no bands.
_EMIT_WATER_VAPOUR_NM = ((1325, 1435), (1770, 1962))
_EMIT_TABLE = ("location/glt_y", "location/glt_x")
_AVIRIS_TABLE = ("geolocation_lookup_table/line", "geolocation_lookup_table/sample")
_AVIRIS_CUBES = ("reflectance/reflectance", "radiance/radiance")


def open_emit(file: Hdf5File) -> Source | None:
    if not file.variables.keys() >= {*_EMIT_TABLE}:
        return None
    source = file.array(file.wanted, "bip")
    flagged = "sensor_band_parameters/good_wavelengths" in file.variables
    if "reflectance" in file.variables and not flagged:
        source = without_water_vapour(source, _EMIT_WATER_VAPOUR_NM)
    return source if source.transform is not None else _with_table(source, file, _EMIT_TABLE)


def open_aviris(file: Hdf5File) -> Source | None:
    name = next((name for name in _AVIRIS_CUBES if name in file.variables), None)
    tabled = file.variables.keys() >= {*_AVIRIS_TABLE}
    if name is None or not (tabled or "easting" in file.variables):
        return None
    source = file.array(file.wanted or name, "bsq")
    if tabled:
        return _with_table(replace(source, transform=None, crs=None), file, _AVIRIS_TABLE)
    transform, crs = _stated_place(file)
    # The transform settles what the coordinates mark, unless the file was cut or flipped since.
    if transform and source.transform:
        drift = ~source.transform @ transform
        if drift.almost_equals(Affine.translation(drift.c, drift.f), 1e-3) and (
            max(abs(drift.c), abs(drift.f)) < 0.75
        ):
            return replace(source, transform=transform, crs=crs)
    return source


def _stated_place(file: Hdf5File) -> tuple[Affine | None, str | None]:
    """From attributes of the file, or of the variable that describes its projection."""
    holders = [file.root.attrs, *(v.attributes for v in file.variables.values() if not v.shape[1:])]
    stated = {str(key).lower(): own[key] for own in holders for key in own}
    numbers = np.ravel(stated.get("geotransform", ())).tolist()
    if len(numbers) == 1:
        numbers = str(first_of(numbers)).replace(",", " ").strip("[]()").split()
    system = first_of(stated.get("spatial_ref", stated.get("crs_wkt")))
    if len(numbers) != 6 or not system:
        return None, None
    transform = Affine.from_gdal(*map(float, numbers))
    return None if transform.is_degenerate else transform, wkt(system)


def _with_table(source: Source, file: Hdf5File, names: tuple[str, str]) -> Source:
    transform, crs = _stated_place(file)
    lines, samples = map(file.image, names)

    def read(window: Window) -> tuple[Integers, Integers]:
        # Entries count from 1. A negative one repeats a neighbour, and 0 or a fill is empty.
        rows, columns = (
            np.nan_to_num(each.read(window, None)[:, :, 0]) for each in (lines, samples)
        )
        empty = (rows == 0) | (columns == 0) | ((rows == -9999) & (columns == -9999))
        rows, columns = (
            np.where(empty, 0, np.abs(part)).astype(np.int32) for part in (rows, columns)
        )
        return rows - 1, columns - 1

    if transform is None or lines.shape != samples.shape:
        return source.noting(f"The lookup table of {source.name} has no grid, so it is not used.")
    lookup = Lookup(Grid(lines.shape[0], lines.shape[1], transform, crs), source.shape[:2], read)
    for strip in lookup.strips():
        if any(part.max() >= n for part, n in zip(read(strip), source.shape, strict=False)):
            return source.noting(
                f"The lookup table of {source.name} describes a larger swath, so it is not used "
                "and the map is not placed. Use the file as it was delivered."
            )
    return replace(source, lookup=lookup).noting(
        f"{source.name} is a swath. Its lookup table places GIS labels and the written map; "
        "arrays keep the swath's rows and columns."
    )
