"""The belt or tray on which specimens lie, and the mask that leaves it out."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bandwise.arrays import Floats, Mask
from bandwise.data.bands import BandSet

_BINS = 16
"""Spectra are compared as the means of this many runs of bands, which averages out noise."""
_SHADE = (0.4, 2.5)
"""The background is still itself when it is only darker or brighter by these factors."""


def binned(spectra: Floats) -> Floats:
    """(..., bands) to (..., bins)."""
    bands = spectra.shape[-1]
    members = np.arange(bands)[:, None] * min(_BINS, bands) // bands == np.arange(min(_BINS, bands))
    means: Floats = (members / members.sum(axis=0)).astype(np.float32)
    return spectra @ means


def distances(bins: Floats, spectrum: Floats) -> tuple[Floats, Floats]:
    """From a spectrum as it is, and from that spectrum in the shade or light that fits best."""
    shade = np.clip(bins @ spectrum / (float(spectrum @ spectrum) or 1), *_SHADE)
    plain, shaded = bins - spectrum, bins - shade[..., None] * spectrum
    return np.linalg.norm(plain, axis=-1), np.linalg.norm(shaded, axis=-1)


@dataclass(frozen=True)
class Background:
    """Plain values only: a model file stores them as JSON."""

    bands: BandSet
    spectra: tuple[tuple[float, ...], ...]
    """Binned: one for each belt, tray or lamp."""
    radius: float
    """Background lies within this distance of one of them,"""
    tolerance: float
    """or within this distance of one that is shaded."""

    def __post_init__(self) -> None:
        if self._spectra.shape[1:] != (min(_BINS, len(self.bands.used)),) or not (
            np.isfinite(self._spectra).all() and self.radius >= 0 and self.tolerance >= 0
        ):
            raise ValueError("the background is damaged")

    @cached_property
    def _spectra(self) -> Floats:
        return np.array(self.spectra, np.float32)

    def covers(self, spectra: Floats) -> Mask:
        """Which of these spectra, (..., bands), are background."""
        bins, covered = binned(spectra), np.zeros(spectra.shape[:-1], bool)
        for spectrum in self._spectra:
            plain, shaded = distances(bins, spectrum)
            covered |= (plain <= self.radius) | (shaded <= self.tolerance)
        return covered

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Background":
        bands, spectra = BandSet.from_json(stored["bands"]), tuple(map(tuple, stored["spectra"]))
        return cls(bands, spectra, stored["radius"], stored["tolerance"])
