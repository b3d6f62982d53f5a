"""The arithmetic of spectral preparation. Each operation maps float32 (pixels, bands) to the same.

Bands are placed by wavelength, so they need be neither evenly spaced nor in order.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bandwise.arrays import Array, Floats
from bandwise.parallel import compiled

LEAST_DEVIATION = 1e-18
"""A flat spectrum is divided by this, and stays zero."""
_DEGREE = 2
"""Of the Savitzky-Golay polynomial."""
_GAP = 2.5
"""A step this many times those around it is a gap. One lost band is bridged, and two are not."""
_APART = 1e-3
"""In band steps: how far apart two bands of one wavelength are put."""


@dataclass(frozen=True)
class StandardNormalVariate:
    """Barnes, Dhanoa and Lister (1989)."""

    def __call__(self, spectra: Floats) -> Floats:
        centred = spectra - spectra[:, :1]  # So that a flat spectrum leaves no rounding errors.
        centred -= centred.mean(axis=1, keepdims=True)
        variance = np.einsum("pb,pb->p", centred, centred) / max(spectra.shape[1] - 1, 1)
        centred /= np.maximum(np.sqrt(variance), LEAST_DEVIATION)[:, None]
        return centred


@dataclass(frozen=True)
class Absorbance:
    floor: float
    """Darker values, zero and negative ones among them, count as this."""

    def __call__(self, spectra: Floats) -> Floats:
        return -np.log10(np.maximum(spectra, np.float32(self.floor)))


@dataclass(frozen=True, eq=False)
class SavitzkyGolay:
    """A parabola's value or slope, fitted to the bands around each band and never across a gap."""

    positions: Floats
    window: int
    derivative: int

    @cached_property
    def matrix(self) -> Floats:
        """(bands, bands), by which spectra are multiplied."""
        matrix = np.zeros((len(self.positions),) * 2, np.float32)
        for stretch in _stretches(self.positions):
            width = min(self.window, len(stretch))
            for place, band in enumerate(stretch):
                first = min(max(place - width // 2, 0), len(stretch) - width)
                near = stretch[first : first + width]
                offsets = self.positions[near] - self.positions[band]
                degree = min(_DEGREE, len(np.unique(offsets)) - 1)
                if self.derivative <= degree:
                    powers = np.vander(offsets, degree + 1, increasing=True)
                    matrix[near, band] = np.linalg.pinv(powers)[self.derivative]
        return matrix

    @cached_property
    def _diagonals(self) -> tuple[Array, Floats]:
        """Each distance from a band to one in its window, and every band's weight for that one."""
        sources, bands = np.nonzero(self.matrix)
        offsets, which = np.unique(sources - bands, return_inverse=True)
        weights = np.zeros((len(offsets), len(self.matrix)), np.float32)
        weights[which, bands] = self.matrix[sources, bands]
        return offsets, weights

    def __call__(self, spectra: Floats) -> Floats:
        out = np.zeros(spectra.shape, np.float32)
        _add_diagonals(np.require(spectra, np.float32, ["C", "W"]), *self._diagonals, out)
        return out


@compiled()
def _add_diagonals(spectra: Array, offsets: Array, weights: Array, out: Array) -> None:
    for pixel in range(len(spectra)):
        for diagonal, offset in enumerate(offsets):
            first, stop = max(-offset, 0), spectra.shape[1] - max(offset, 0)
            values = spectra[pixel, first + offset : stop + offset]
            factors, sums = weights[diagonal, first:stop], out[pixel, first:stop]
            for band in range(len(sums)):
                sums[band] += factors[band] * values[band]


def _stretches(positions: Floats) -> list[Array]:
    """The bands in order of wavelength, cut at each gap."""
    order, distinct = np.argsort(positions, kind="stable"), np.unique(positions)
    if len(distinct) < 2:
        return [order]
    steps = np.diff(distinct)
    usual = np.median(sliding_window_view(np.pad(steps, 3, "reflect"), 7), axis=1)
    return np.split(order, np.searchsorted(positions[order], distinct[1:][steps > _GAP * usual]))


@compiled()
def _divide_by_hull(spectra: Array, order: Array, x: Array, floor: float, out: Array) -> None:
    y, corners = np.empty(len(x)), np.empty(len(x), np.int64)
    for pixel in range(len(spectra)):
        top = -1
        for band in range(len(x)):  # Andrew's monotone chain.
            y[band] = max(spectra[pixel, order[band]], floor)
            while top > 0:
                a, b = corners[top - 1], corners[top]
                if (y[b] - y[a]) * (x[band] - x[a]) > (y[band] - y[a]) * (x[b] - x[a]):
                    break
                top -= 1
            top += 1
            corners[top] = band
        for corner in range(top):
            a, b = corners[corner], corners[corner + 1]
            slope = (y[b] - y[a]) / (x[b] - x[a])
            for band in range(a, b):
                out[pixel, order[band]] = y[band] / (y[a] + slope * (x[band] - x[a]))
        out[pixel, order[-1]] = 1


@dataclass(frozen=True, eq=False)
class ContinuumRemoval:
    """Each spectrum over its upper convex hull (Clark and Roush, 1984)."""

    positions: Floats
    floor: float
    """As for `Absorbance`."""

    @cached_property
    def ordered(self) -> tuple[Array, Floats]:
        """The bands in order of wavelength, and their positions, of which no two are equal."""
        order = np.argsort(self.positions, kind="stable")
        steps = np.diff(self.positions[order], prepend=self.positions.min())
        return order, np.cumsum(np.maximum(steps, _APART))

    def __call__(self, spectra: Floats) -> Floats:
        out = np.empty(spectra.shape, np.float32)
        _divide_by_hull(np.require(spectra, np.float32, ["C", "W"]), *self.ordered, self.floor, out)
        return out


Operation = StandardNormalVariate | Absorbance | SavitzkyGolay | ContinuumRemoval
