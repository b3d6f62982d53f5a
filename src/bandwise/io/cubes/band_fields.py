"""What a header, or a file's own tags in the same words, says of the bands and their values."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from bandwise.arrays import Floats
from bandwise.data.source import Source
from bandwise.io.cubes.envi_header import Header
from bandwise.io.cubes.wavelengths import (
    from_band_names,
    from_texts,
    list_items,
    names_wavelengths,
    widths_in_nanometres,
)

_FLAGS = {"true": True, "t": True, "yes": True, "false": False, "f": False, "no": False}


def warp_hint(name: str) -> str:
    return (
        f"{name} is placed by ground control points and has no grid, so its map has none either. "
        "To use GIS labels or to place the map, warp it first, such as with gdalwarp -r near."
    )


def is_good(flag: str) -> bool:
    """An entry of a bad band list. Raises ValueError unless it is a number or a truth value."""
    word = flag.strip().lower()
    return _FLAGS[word] if word in _FLAGS else float(word) != 0


def with_band_fields(source: Source, header: Header) -> Source:
    """Add what the header says of the bands and their values, wherever the source is silent."""
    return with_values(with_bands(source, header), header)


def with_bands(source: Source, header: Header) -> Source:
    count, fields = source.shape[2], header.fields
    if source.wavelengths_nm is None:
        source = _with_wavelengths(source, header)
    if "fwhm" in fields:
        with suppress(ValueError):
            widths = [float(item) for item in list_items(fields["fwhm"])]
            source = replace(source, widths_nm=widths_in_nanometres(widths, source.wavelengths_nm))
    if (listed := fields.get("bbl") or fields.get("bad band list")) is None:
        return source
    try:
        good = [is_good(flag) for flag in list_items(listed)]
    except ValueError:
        good = []
    if len(good) != count:
        return source.noting(
            f"Ignored the bad band list (bbl) in {header.name}: it is not {count} ones and zeros. "
            "Name any bad bands with --exclude."
        )
    bad = {*source.bad_bands, *(band for band in range(count) if not good[band])}
    return replace(source, bad_bands=tuple(sorted(bad)))


def _with_wavelengths(source: Source, header: Header) -> Source:
    count, fields = source.shape[2], header.fields
    unit = fields.get("wavelength units") or fields.get("wavelength unit")
    keys = sorted(filter(names_wavelengths, fields), key=lambda key: key != "wavelength")
    lists = [items for key in keys if len(items := list_items(fields[key])) == count]
    names = [fields.get(f"band {number}") for number in range(1, count + 1)]
    if "band names" in fields:
        names = [*fields["band names"].split(",")]
    centres = next(filter(None, (from_texts(items, unit) for items in lists)), None)
    if centres := centres or (from_band_names(names) if len(names) == count else None):
        return replace(source, wavelengths_nm=centres)
    if not keys:
        return source
    # Tools that cut bands often leave the old list, and a cube classifies without one.
    cause = "they are no band centres" if lists else f"they are not {count} numbers"
    return source.noting(f"Ignored the wavelengths in {header.name}: {cause}.")


def with_values(source: Source, header: Header) -> Source:
    count = source.shape[2]

    def per_band(key: str, usual: float) -> Floats | float:
        values = header.numbers(key)
        if values is not None and len(values) != count:
            raise header.refusal(key, f"{count} numbers, one per band (it has {len(values)})")
        return usual if values is None else np.array(values)

    if source.nodata is None:
        source = replace(source, nodata=header.number("data ignore value"))
    if source.scaled:
        return source
    gains, offsets = per_band("data gain values", 1.0), per_band("data offset values", 0.0)
    if "data reflectance gain values" in header.fields:
        if np.any(gains != 1) or np.any(offsets):
            source = source.noting(
                f"{header.name} has data gains and reflectance gains. The data gains are applied."
            )
        else:
            gains = per_band("data reflectance gain values", 1.0)
            offsets = per_band("data reflectance offset values", 0.0)
    divisor = header.number("reflectance scale factor") or 1.0
    with np.errstate(all="ignore"):
        # Some writers state one factor in both fields.
        if np.allclose(gains * divisor, 1):
            divisor = 1.0
        return replace(source, scales=gains / divisor, offsets=offsets / divisor)
