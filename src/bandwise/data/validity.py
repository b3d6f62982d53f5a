"""Which stored values are measurements, and which only fill a gap."""

from typing import Any

import numpy as np

from bandwise.arrays import Array, Mask

# Nothing measured is this large, and headers round fills such as -9.22e18 and -3.4e38.
HUGE = 1e18
_ABSURD = 1000
_FEWEST_BANDS_TO_TELL_FILL = 4


def _declared(dtype: np.dtype[Any], nodata: float | None) -> Any:
    """The no-data value in the stored type, or None if single values cannot be told by it."""
    # Dark ground is truly zero in some bands, so zero means no-data only in all bands at once.
    if not nodata or not abs(nodata) < (HUGE if dtype.kind == "f" else np.inf):
        return None
    if dtype.kind == "f":
        return dtype.type(nodata) if abs(nodata) <= float(np.finfo(dtype).max) else None
    limits = np.iinfo(dtype)
    return dtype.type(nodata) if limits.min <= nodata <= limits.max and nodata % 1 == 0 else None


def plausible_size(pixels: Array) -> float:
    """A bound on measurements, far above all but the brightest thousandth of these pixels.

    One spike or undeclared fill beyond it would otherwise swamp the scene's covariance.
    """
    brightest = np.quantile(pixels.max(axis=1).astype(np.float64), 0.999, method="lower")
    usual = np.median(np.abs(pixels[:: len(pixels) // 256 + 1], dtype=np.float64))
    return min(_ABSURD * float(max(brightest, usual)) or HUGE, HUGE)


def missing(values: Array, nodata: float | None, size: float = HUGE) -> Mask | None:
    """Values that are no-data, NaN or beyond `size`. None, found quickly, if there are none."""
    declared = _declared(values.dtype, nodata)
    wide = values.dtype.kind == "f" or np.iinfo(values.dtype).max > size
    if not values.size or (declared is None and not wide):
        return None
    low, high = float(values.min()), float(values.max())
    found = None
    if not -size < low <= high < size:
        limit = np.float32(size)
        found = ~((values < limit) & (values > -limit))
    if declared is not None and not (float(declared) < low or float(declared) > high):
        found = values == declared if found is None else found | (values == declared)
    return found


def filled(values: Array, *, zero_is_data: bool = False) -> Mask:
    """Pixels (..., bands) with zero, or another customary fill, in every band."""
    first = values[..., 0]
    suspect: Mask = (first == 0) & (not zero_is_data)
    if values.shape[-1] >= _FEWEST_BANDS_TO_TELL_FILL and values.dtype.itemsize > 1:
        level = first.astype(np.float64)
        # AVIRIS pads its flight lines with -50.
        suspect |= (level <= -999) | (level == -50) | (level == 32767) | (level == 65535)
    if suspect.any():
        suspect &= first == values[..., values.shape[-1] // 2]
        spectra = values[suspect]
        suspect[suspect.copy()] = (spectra == spectra[:, :1]).all(axis=1)
    return suspect


def valid_pixels(
    values: Array, nodata: float | None, *, zero_is_data: bool = False, size: float = HUGE
) -> Mask:
    """Pixels (..., bands) that have a measurement in every band."""
    invalid = filled(values, zero_is_data=zero_is_data)
    if (gaps := missing(values, nodata, size)) is not None:
        invalid |= gaps.any(axis=-1)
    return ~invalid
