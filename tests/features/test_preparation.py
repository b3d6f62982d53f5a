import numpy as np
import pytest
from scipy.signal import savgol_filter
from scipy.stats import zscore
from spectral import remove_continuum

from bandwise.data.bands import BandSet
from bandwise.errors import BandwiseError
from bandwise.features.preparation import STEPS, Preparation, parse_steps

RNG = np.random.default_rng(0)
SPECTRA = (0.5 + np.cumsum(RNG.normal(0, 0.02, (50, 40)), axis=1)).astype(np.float32)
EVEN = 400 + 5.0 * np.arange(40)
UNEVEN = 400 + np.cumsum(RNG.uniform(4, 8, 40))


def prepared(steps, spectra=SPECTRA, centres=EVEN, used=None):
    used = tuple(range(spectra.shape[1]) if used is None else used)
    centres = None if centres is None else tuple(centres)
    bands = BandSet(spectra.shape[1], used, centres, level=0.5)
    return Preparation(parse_steps(steps), bands).apply(spectra[:, used].astype(np.float32))


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("snv", zscore(SPECTRA, axis=1, ddof=1)),
        ("absorbance", np.log10(1 / SPECTRA)),
        ("smooth", savgol_filter(SPECTRA, 7, 2)),
        ("smooth:11", savgol_filter(SPECTRA, 11, 2)),
        ("derivative", savgol_filter(SPECTRA, 7, 2, deriv=1)),
        (" Absorbance, SNV", zscore(-np.log10(SPECTRA), axis=1, ddof=1)),
    ],
)
def test_steps_equal_scipy(steps, expected):
    np.testing.assert_allclose(prepared(steps), expected, atol=2e-5)


def test_continuum_removal_equals_spectral_python():
    expected = remove_continuum(SPECTRA.astype(float), UNEVEN)
    np.testing.assert_allclose(prepared("continuum-removal", centres=UNEVEN), expected, atol=1e-6)


@pytest.mark.parametrize("step", STEPS)
def test_the_order_of_bands_does_not_matter(step):
    order = np.random.default_rng(1).permutation(40)
    found = prepared(step, SPECTRA[:, order], UNEVEN[order])
    np.testing.assert_allclose(found, prepared(step, centres=UNEVEN)[:, order], atol=1e-5)


@pytest.mark.parametrize("centres", [EVEN, None])
def test_filters_stop_at_a_gap(centres):
    found = prepared("derivative", centres=centres, used=[*range(15), *range(20, 40)])
    sides = [savgol_filter(side, 7, 2, deriv=1) for side in (SPECTRA[:, :15], SPECTRA[:, 20:])]
    np.testing.assert_allclose(found, np.hstack(sides), atol=1e-6)


@pytest.mark.parametrize("centres", [UNEVEN, np.r_[400:450:2, 450:600:10]])
def test_filters_follow_the_wavelengths(centres):
    parabola, step = ((centres[None] - 500) / 100) ** 2, np.median(np.diff(centres))
    np.testing.assert_allclose(prepared("smooth", parabola, centres), parabola, atol=1e-6)
    slope = 2 * (centres[None] - 500) / 100**2 * step
    np.testing.assert_allclose(prepared("derivative", parabola, centres), slope, atol=1e-6)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("centres", [[500], [500, 500], [400, 410, 410, 420, 900, 1500, 1510]])
def test_awkward_spectra_and_bands_give_finite_values(step, centres):
    spectra = np.array([[0.0] * 7, [0.3] * 7, [-1.0] * 7, [0, -0.1, 0.5, 0, 1e-30, 1e17, 0]])
    found = prepared(step, spectra[:, : len(centres)], centres)
    assert np.isfinite(found).all()
    assert step != "snv" or not found[:3].any()


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("snv,smoth", "Did you mean 'smooth'"),
        ("smooth:4", "odd count"),
        ("snv:3", "Only smooth"),
        (["snv", "absorbance"], "Put absorbance before"),
    ],
)
def test_mistakes_are_refused(steps, message):
    with pytest.raises(BandwiseError, match=message):
        parse_steps(steps)
