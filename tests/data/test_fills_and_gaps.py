import numpy as np
import pytest

import bandwise
from bandwise import open_cube, read_labels
from bandwise.data import screening
from tests.cube_files import noise

HALVES = np.tile(1 + (np.arange(30) >= 15), (30, 1))


def scene(seed=0):
    return noise((30, 30, 20), "f4", seed) + 500 * HALVES[..., None].astype("f4")


def valid_of(values):
    cube = open_cube(values)
    return cube.spectra(cube.grid.window)[1]


def fitted(values, ids):
    return bandwise.fit(values, ids, "svm")


@pytest.mark.parametrize("fill", [-1, 4095, -0.005, -0.9999 * np.linspace(0.98, 1.02, 20)])
@pytest.mark.parametrize("sampled", [False, True])
def test_a_border_of_one_spectrum_is_no_data(monkeypatch, fill, sampled):
    if sampled:
        monkeypatch.setattr(screening, "_EXACT_VALUES", 1 << 14)
        monkeypatch.setattr(screening, "_SAMPLE_VALUES", 1 << 13)
        monkeypatch.setattr(screening, "_ENOUGH_PIXELS", 64)
    values = scene()
    values[:, 0] = fill
    assert np.array_equal(valid_of(values), np.tile(np.arange(30) > 0, (30, 1)))
    assert "repeated spectrum" in open_cube(values).notes[0]
    assert sampled or "30 pixels" in open_cube(values).notes[0]


def test_other_repeated_spectra_are_ground():
    inner = scene()
    inner[5:20, 5:20] = 4095
    enlarged = scene()[:6, :6].repeat(5, axis=0).repeat(5, axis=1)
    noiseless = noise((3, 20))[HALVES]
    assert all(valid_of(values).all() for values in (inner, enlarged, noiseless))


def test_a_border_that_holds_a_class_is_that_class_in_any_cube():
    values, other, ids = scene(), scene(1), HALVES.copy()
    values[:6], other[:6], ids[:6] = 4095, 4095, 3
    assert len(read_labels(ids, values)) == 900
    model = fitted(values, ids)
    assert np.array_equal(model.predict(values), ids)
    assert np.array_equal(model.predict(other), ids)


def test_labels_that_stray_onto_a_border_are_left_out():
    values = scene()
    values[:3] = 4095
    assert read_labels(HALVES, values).audit.counts["pixels_on_nodata"] == 90
    assert not fitted(values, HALVES).predict(values)[:3].any()


@pytest.mark.parametrize("rows", [2, 13])
def test_a_band_goes_so_that_pixels_stay(rows):
    values = scene()
    values[:rows, :, 7] = np.nan
    assert valid_of(values).all()
    assert open_cube(values).describe()["dropped_bands"] == [8]
    assert np.array_equal(fitted(scene(), HALVES).predict(values), HALVES)


def test_strewn_gaps_are_interpolated():
    whole = (noise((30, 30, 1)) + 10 * np.arange(40)).astype("f4")
    values = whole.copy()
    values[np.random.default_rng(0).random(values.shape) < 0.015] = np.nan
    values[0, 0] = np.nan
    cube = open_cube(values)
    spectra, valid = cube.spectra(cube.grid.window)
    assert np.argwhere(~valid).tolist() == [[0, 0]]
    np.testing.assert_allclose(spectra[valid][:, 2:-2], whole[valid][:, 2:-2], rtol=1e-5)


def test_a_detector_at_zero_is_a_gap_and_dark_water_is_not():
    values = scene()
    values[20:24, 3:13] = noise((4, 10, 20)) / 10
    values[20:24, 3:13, 10:] = 0
    assert valid_of(values).all()
    values[:2, :, 10:] = 0
    assert np.array_equal(valid_of(values).all(axis=1), np.arange(30) >= 2)
    values[:12, :, 10:] = 0
    assert valid_of(values).all()
    assert open_cube(values).bands.used == tuple(range(10))
    # A model that needs the detector maps the pixels that have it.
    mapped = fitted(scene(), HALVES).predict(values, adapt="never")
    assert np.array_equal(mapped[:20], (HALVES * (np.arange(30)[:, None] >= 12))[:20])
