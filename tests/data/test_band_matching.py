import numpy as np
import pytest

from bandwise import BandwiseError, open_cube
from bandwise.data.band_matching import matched
from tests.cube_files import noise, write_envi

CENTRES = np.arange(400.0, 1000, 20)
VALUES = noise((12, 12, 30)) * 20


@pytest.fixture
def flight(tmp_path):
    def write(values=VALUES, centres=CENTRES, **fields):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.img"
        return open_cube(write_envi(path, values, wavelength=centres, **fields))

    return write


def spectra(cube, trained=None):
    return (matched(cube, trained.bands) if trained else cube).spectra(cube.grid.window)[0]


def test_the_training_cube_gives_the_same_spectra(flight):
    values, centres = VALUES.astype("f4"), CENTRES.copy()
    values[..., 3], values[..., 9], values[5, 5, 20], centres[12] = np.nan, 4, np.nan, centres[11]
    fields = {"bbl": [0] + [1] * 29, "reflectance_scale_factor": 1e4}
    trained = open_cube(flight(values, centres, **fields), exclude="21")
    again = flight(values, centres, **fields)
    assert np.array_equal(spectra(again, trained), spectra(trained))
    assert not matched(again, trained.bands).steps[0].notes


def test_other_order_and_more_bands(flight):
    order = np.random.default_rng(0).permutation(32)
    values, centres = np.dstack([VALUES, noise((12, 12, 2))]), np.append(CENTRES, [410, 1200])
    assert np.array_equal(spectra(flight(values[..., order], centres[order]), flight()), VALUES)


def test_resampling_agrees_with_numpy(flight):
    centres, values = np.linspace(395, 990, 41), noise((12, 12, 41))
    expected = np.apply_along_axis(lambda pixel: np.interp(CENTRES, centres, pixel), 2, values)
    np.testing.assert_allclose(spectra(flight(values, centres), flight()), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("kept", "missing"), [(np.r_[:20], "800-980nm"), (np.r_[2:10, 16:30], "400-420nm, 600-700nm")]
)
def test_a_missing_range_is_named(flight, kept, missing):
    with pytest.raises(BandwiseError, match=missing):
        matched(flight(VALUES[..., kept], CENTRES[kept]), flight().bands)


def test_another_count_needs_wavelengths(flight):
    with pytest.raises(BandwiseError, match=r"29 bands.*30.*no wavelengths"):
        matched(open_cube(VALUES[..., 1:]), flight().bands)


@pytest.mark.parametrize("centres", [CENTRES, None])
@pytest.mark.parametrize("dead", [np.nan, 0])
def test_a_used_band_that_is_dead_in_the_second_cube(flight, centres, dead):
    trained, values = flight(centres=centres), VALUES.astype("f4")
    values[..., [7, 29]] = dead
    second = matched(flight(values, centres), trained.bands)
    np.testing.assert_allclose(spectra(second)[..., 7], VALUES[..., [6, 8]].mean(axis=2))
    assert np.array_equal(spectra(second)[..., 29], VALUES[..., 28])
    assert "(8, 30)" in second.steps[0].notes[0]
    values[..., 7:14] = dead
    with pytest.raises(BandwiseError, match="8-14" if centres is None else "540-660nm"):
        matched(flight(values, centres), trained.bands)


def test_a_small_crop_keeps_bands_that_are_constant_by_chance(flight):
    crop = VALUES[:2, :2].copy()
    crop[..., 4] = 60
    assert np.array_equal(spectra(open_cube(crop), flight()), crop)


def test_scale_factors(flight):
    scaled, plain = flight(reflectance_scale_factor=1e4), flight()
    for second in (
        flight(VALUES // 10, reflectance_scale_factor=1e3),
        open_cube(VALUES / 1e4),
        plain,
    ):
        np.testing.assert_allclose(spectra(second, scaled), spectra(scaled), rtol=1e-6)
    np.testing.assert_allclose(spectra(scaled, plain), VALUES, rtol=1e-6)
    assert "0.0001" in matched(plain, scaled.bands).steps[0].notes[0]
