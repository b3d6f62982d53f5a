import numpy as np
from scipy.linalg import eigh

from bandwise.features.noise import noise_fraction_axes


def test_axes_solve_the_generalised_eigenproblem():
    rng = np.random.default_rng(0)
    noise, signal = (np.cov(rng.normal(size=(6, 50))) for _ in range(2))
    covariance = noise + 9 * signal
    axes = noise_fraction_axes(covariance, noise)
    np.testing.assert_allclose(axes.T @ noise @ axes, np.eye(6), atol=1e-4)
    ratios = eigh(covariance, noise, eigvals_only=True)[::-1]
    np.testing.assert_allclose(axes.T @ covariance @ axes, np.diag(ratios), atol=1e-3)


def test_copied_and_constant_bands_leave_the_axes_invertible():
    values = np.random.default_rng(0).normal(size=(3, 100))
    values = np.vstack([values, values[:1], np.ones((1, 100))])
    axes = noise_fraction_axes(np.cov(values), np.cov(np.diff(values)) / 2)
    np.testing.assert_allclose(axes @ np.linalg.inv(axes), np.eye(5), atol=1e-6)
