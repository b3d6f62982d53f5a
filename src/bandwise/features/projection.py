"""Spectra to a few features, pixel by pixel."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bandwise.arrays import Array, Floats
from bandwise.parallel import chunks, thread_map

Preprocessing = Literal[
    "pca",  # PCA, with one scale that gives the components a mean variance of 1
    "whitened-pca",
    "pca-unit-range",  # PCA without whitening, then each pixel's components stretched to [0, 1]
    "pca-unit-components",  # PCA, then each component stretched to [0, 1] over the scene
    "grouped-pca",  # whitened PCA of each of four contiguous groups of bands
    "mnf",  # minimum noise fraction, scaled as "pca" is
    "standardised",  # every band, with a mean of 0 and a variance of 1
    "unit-range",  # every band; the scene's minimum and maximum become 0 and 1
    "unit-range-centred",  # the same, less each band's mean
    "unscaled",  # every band, as read
]

_CHUNK_VALUES = 1 << 17


@dataclass(frozen=True, eq=False)
class Projection:
    """`(spectra - centre) @ weights`; weights of one dimension scale each band by itself."""

    centre: Floats
    weights: Floats
    unit_range: bool = False
    """Then stretch each pixel's own features to [0, 1]."""

    @property
    def features(self) -> int:
        return int(self.weights.shape[-1])

    def __call__(self, spectra: Floats) -> Floats:
        """(pixels, bands) to float32 (pixels, features)."""
        centre, weights = self.centre.astype(np.float32), self.weights.astype(np.float32)
        features = np.empty((len(spectra), self.features), np.float32)
        apply = np.matmul if weights.ndim == 2 else np.multiply

        def project(part: slice) -> None:
            # Centring comes first: folded into a bias, it would cancel float32's digits.
            out = apply(spectra[part] - centre, weights, out=features[part])
            if self.unit_range:
                out -= out.min(axis=1, keepdims=True)
                out /= np.maximum(out.max(axis=1, keepdims=True), np.finfo(np.float32).tiny)

        thread_map(project, chunks(len(spectra), max(_CHUNK_VALUES // len(centre), 1)))
        return features

    def to_arrays(self) -> dict[str, Array]:
        return {
            "projection.centre": self.centre,
            "projection.weights": self.weights,
            "projection.unit_range": np.array([self.unit_range]),
        }


def principal_axes(covariance: Floats, components: int, *, whiten: bool = False) -> Floats:
    """Weights (bands, components) of the leading principal components, at most one per band.

    Each axis has its largest loading positive, so that results do not depend on the solver.
    """
    variances, axes = np.linalg.eigh(covariance)
    variances, axes = variances[::-1][:components], axes[:, ::-1][:, :components]
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    if whiten:
        # The floor keeps an axis with no variance from magnifying rounding errors.
        axes = axes / np.sqrt(np.maximum(variances, variances[0] * 1e-9))
    return np.ascontiguousarray(axes)
