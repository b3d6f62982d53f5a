"""A change of light, undone: first what the whole cube shares, then what varies across it."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.ndimage import correlate1d, gaussian_filter, map_coordinates

from bandwise.arrays import Floats, Integers
from bandwise.data.conversion import Step
from bandwise.features.brightness import smooth_curves
from bandwise.features.products import Product

TAPS = (-2, -1, 1, 2)
"""The neighbouring bands from which a shift of wavelength is undone."""

_SAMPLES_PER_CELL = 4
_MOST_CELLS = 256
_LEAST_GAIN = 0.05


@dataclass(frozen=True, eq=False)
class Shift:
    """Undoes a shift of wavelength."""

    taps: Floats
    """For each of `TAPS`, the share of its difference from a band that is taken off that band."""
    breaks: Integers
    """The bands that follow a gap, across which no band is another's neighbour."""

    @property
    def bands(self) -> float:
        return abs(float(self.taps @ TAPS))

    def __call__(self, spectra: Floats) -> Floats:
        weights = np.insert(-self.taps, len(TAPS) // 2, 1 + self.taps.sum())
        runs = np.split(spectra, self.breaks, axis=-1)
        return np.concatenate([correlate1d(run, weights, mode="nearest") for run in runs], axis=-1)


@dataclass(frozen=True, eq=False)
class LightField:
    """Local light on a coarse grid: a gain and an offset, each a sum of the smooth curves."""

    values: Floats
    """(the gain's curves and then the offset's, rows, columns)"""
    cell: float
    """A cell's side, in pixels."""

    @classmethod
    def through(
        cls, places: Integers, light: Floats, weights: Floats, pixels: float
    ) -> "LightField":
        """A smooth field through the light at some of a cube's valid `pixels`."""
        cell = max(np.sqrt(_SAMPLES_PER_CELL * pixels / len(places)), places.max() / _MOST_CELLS, 1)
        at = np.round(places / cell).astype(int)
        sums = np.zeros((*at.max(axis=0) + 1, light.shape[1] + 1))
        np.add.at(sums, tuple(at.T), np.column_stack([light * weights[:, None], weights]))
        # A wider blur and then the mean, each counting for less, fill cells that hold no sample.
        near, far = (gaussian_filter(sums, (side, side, 0), mode="constant") for side in (0.6, 2))
        sums = near + 0.05 * far + 1e-4 * sums.mean(axis=(0, 1))
        means = np.moveaxis(sums[..., :-1] / sums[..., -1:], 2, 0)
        return cls(means.astype(np.float32), float(cell))

    def at(self, rows: Integers, columns: Integers) -> Floats:
        """(pixels, curves)"""
        where = np.array([rows.ravel(), columns.ravel()]) / self.cell
        parts = [map_coordinates(values, where, order=1, mode="nearest") for values in self.values]
        return np.column_stack(parts)


@dataclass(frozen=True, eq=False)
class LightCorrection(Step):
    """`spectra * gain + offset`, after any shift is undone and before any local light is."""

    gain: Floats
    offset: Floats
    shift: Shift | None = None
    local: LightField | None = None

    @classmethod
    def scaling(cls, factor: float | Floats, bands: int) -> "LightCorrection":
        return cls(np.full(bands, factor, np.float32), np.zeros(bands, np.float32))

    def __call__(self, spectra: Floats, rows: Integers, columns: Integers) -> Floats:
        spectra = self.shared(spectra)
        if self.local is not None:
            gain, offset = map(
                _over_bands(len(self.gain)), np.hsplit(self.local.at(rows, columns), 2)
            )
            spectra -= offset.reshape(spectra.shape)
            spectra /= np.maximum(gain, _LEAST_GAIN).reshape(spectra.shape)
        return spectra

    def shared(self, spectra: Floats) -> Floats:
        """A copy with only the whole cube's part undone."""
        corrected: Floats = (self.shift(spectra) if self.shift else spectra) * self.gain
        corrected += self.offset
        return corrected


@cache
def _over_bands(bands: int) -> Product:
    return Product(smooth_curves(bands))
