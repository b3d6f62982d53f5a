"""The minimum noise fraction (MNF) transform (Green, Berman, Switzer and Craig, 1988)."""

import numpy as np

from bandwise.arrays import Floats
from bandwise.features.projection import principal_axes


def noise_fraction_axes(covariance: Floats, noise_covariance: Floats) -> Floats:
    """Weights (bands, bands) of axes in order of signal, each with noise of variance 1."""
    deviations = np.sqrt(np.diag(covariance))
    deviations = np.where(deviations > 0, deviations, 1)
    outer = np.outer(deviations, deviations)
    # The floor keeps copied or interpolated bands from magnifying rounding errors.
    noise = noise_covariance / outer + 1e-7 * np.eye(len(outer))
    whitening = np.linalg.inv(np.linalg.cholesky(noise)).T
    axes = principal_axes(whitening.T @ (covariance / outer) @ whitening, len(outer))
    weights: Floats = whitening @ axes / deviations[:, None]
    return weights
