"""Which stored values are measurements, and which only fill a gap."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bandwise.arrays import Array, Integers, Mask

# Nothing measured is this large, and headers round fills such as -9.22e18 and -3.4e38.
HUGE = 1e18
_ABSURD = 1000
_FEWEST_BANDS_TO_TELL_FILL = 4
BRIDGED_SHARE = 0.1
"""Of a pixel's bands, at most this share is ever interpolated."""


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


@dataclass(frozen=True, eq=False)
class Outage:
    """A detector that wrote zeros in places. Dark ground is dark in the bands beside it too."""

    silent: Mask
    """The detector's bands."""
    beside: Mask
    """The nearest bands of another detector."""
    dark: float
    """Ground is not taken to be bright until the mean of those passes this."""

    def pixels(self, values: Array) -> Mask:
        found: Mask = values[..., self.silent.argmax()] == 0
        suspects = values[found]
        bright = suspects[:, self.beside].mean(axis=1, dtype=np.float64) > self.dark
        found[found.copy()] = bright & ~suspects[:, self.silent].any(axis=1)
        return found


@dataclass(frozen=True, eq=False)
class ValidityRule:
    """Which pixels have data. It describes all the stored bands, until `on` chooses some."""

    nodata: float | None
    valid_range: tuple[float, float] = (-np.inf, np.inf)
    zero_is_data: bool = False
    """Whether a pixel of zeros is dark ground: they are rare, and the file fills gaps otherwise."""
    size: float = HUGE
    """A pixel with a value beyond this, of either sign, is no-data."""
    borders: tuple[Array, ...] = ()
    """Spectra that fill the scene's border."""
    outages: tuple[Outage, ...] = ()
    bridges: bool = False
    """Whether a pixel's few missing values are interpolated from the bands on either side."""

    def on(self, bands: Integers) -> "ValidityRule":
        outages = (Outage(o.silent[bands], o.beside[bands], o.dark) for o in self.outages)
        return replace(
            self,
            borders=tuple(spectrum[bands] for spectrum in self.borders),
            outages=tuple(each for each in outages if each.silent.any() and each.beside.any()),
        )

    def gaps(self, stored: Array) -> Mask | None:
        """The values that are no measurement, or None if there is none."""
        found = missing(stored, self.nodata, self.size)
        low, high = self.valid_range
        others = [each.pixels(stored)[..., None] & each.silent for each in self.outages]
        if np.isfinite(self.valid_range).any():
            others.append((stored < low) | (stored > high))
        for more in filter(np.any, others):
            found = more if found is None else found | more
        return found

    def bridged(self, stored: Array) -> Array:
        """With the gaps that this rule interpolates filled in. The array given is not changed."""
        if not self.bridges or (gaps := self.gaps(stored)) is None:
            return stored
        count, lost = stored.shape[-1], gaps.sum(axis=-1)
        few = (lost > 0) & (lost <= BRIDGED_SHARE * count)
        values, gaps, positions = stored[few], gaps[few], np.arange(count)
        pixel, band = np.nonzero(gaps)
        lower = np.maximum.accumulate(np.where(gaps, -1, positions), axis=1)[gaps]
        upper = np.minimum.accumulate(np.where(gaps, count, positions)[:, ::-1], axis=1)[:, ::-1]
        upper = upper[gaps]
        lower, upper = np.where(lower < 0, upper, lower), np.where(upper == count, lower, upper)
        weight = (band - lower) / np.maximum(upper - lower, 1) * (upper > lower)
        values[gaps] = values[pixel, lower] * (1 - weight) + values[pixel, upper] * weight
        stored = stored.copy()
        stored[few] = values
        return stored

    def __call__(self, stored: Array) -> Mask:
        """Which pixels (..., bands) have a measurement in each of these bands."""
        stored = self.bridged(stored)
        invalid = filled(stored, zero_is_data=self.zero_is_data)
        if (gaps := self.gaps(stored)) is not None:
            invalid |= gaps.any(axis=-1)
        for spectrum in self.borders:
            invalid |= equal_to(stored, spectrum)
        return ~invalid


def equal_to(values: Array, spectrum: Array) -> Mask:
    """Pixels (..., bands) that have exactly this spectrum."""
    same: Mask = values[..., 0] == spectrum[0]
    same[same.copy()] = (values[same] == spectrum).all(axis=1)
    return same
