import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

from bandwise import BandwiseError, open_cube
from bandwise.data import sampling, screening
from bandwise.data import statistics as statistics_module
from bandwise.data.band_matching import matched
from bandwise.data.composite import composite
from bandwise.data.cube import Cube
from bandwise.data.fingerprint import fingerprint
from bandwise.data.statistics import statistics
from tests.cube_files import LAYOUTS, noise, write_envi


def valid_of(cube):
    return cube.spectra(cube.grid.window)[1]


@pytest.fixture
def small_samples(monkeypatch):
    """Make a cube of a few megabytes count as large."""
    monkeypatch.setattr(screening, "_EXACT_VALUES", 1 << 16)
    monkeypatch.setattr(screening, "_SAMPLE_VALUES", 1 << 13)
    monkeypatch.setattr(statistics_module, "_EXACT_VALUES", 1 << 16)
    monkeypatch.setattr(statistics_module, "_SAMPLE_VALUES", 1 << 15)


@pytest.mark.parametrize("dead", [np.nan, np.inf, -7, 0, 3])
def test_a_dead_band_goes_before_any_pixel(tmp_path, dead):
    values = noise((12, 12, 8), "f4")
    values[..., [0, 5]] = dead
    values[:2, :, 1:5] = values[:2, :, 6:] = 0
    cube = open_cube(write_envi(tmp_path / "x", values, data_ignore_value=-7))
    assert cube.bands.used == (1, 2, 3, 4, 6, 7)
    assert valid_of(cube).sum() == 120
    assert "1, 6" in cube.notes[0]


def test_a_band_that_is_mostly_gaps_goes_too():
    values = noise((12, 12, 8), "f4")
    values[:9, :, 2] = values[0, 0, 4] = np.nan
    cube = open_cube(values)
    assert (screening.screen(cube.source).dropped, valid_of(cube).sum()) == (
        {"without data": (2,)},
        143,
    )


@pytest.mark.parametrize(
    ("fill", "declared"),
    [(np.nan, None), (-np.inf, None), (0, None), (-9999, None), (-2, -2), (-(2.0**63), "-9.22e18")],
)
def test_no_data_stays_out_of_statistics(tmp_path, monkeypatch, fill, declared):
    monkeypatch.setattr(statistics_module, "_STRIP_VALUES", 300)
    values, valid = noise((20, 15, 6), "f4"), np.ones((20, 15), bool)
    valid[:, :3] = valid[7:9, 8:10] = False
    values[~valid] = fill
    cube = open_cube(write_envi(tmp_path / "x", values, data_ignore_value=declared))
    spectra, found = cube.spectra(cube.grid.window)
    assert np.array_equal(found, valid)
    assert not spectra[~valid].any()
    assert np.array_equal(cube.valid_at(*np.indices(valid.shape).reshape(2, -1)), valid.ravel())
    assert np.array_equal(composite(cube, 20)[0][..., 3] > 0, valid)
    gappy = np.where(valid[..., None], values, np.nan).astype(float)
    steps = np.concatenate([np.diff(gappy, axis=axis).reshape(-1, 6) for axis in (0, 1)])
    found = statistics(cube)
    np.testing.assert_allclose(found.mean, gappy[valid].mean(axis=0))
    np.testing.assert_allclose(found.covariance, np.cov(gappy[valid].T))
    np.testing.assert_allclose(found.noise_covariance, np.cov(steps[~np.isnan(steps[:, 0])].T) / 2)
    assert found.pixels / valid.size == valid.mean()


def test_zero_in_some_bands_is_dark_ground(tmp_path):
    values = noise()
    values[1, 1, :4] = values[2, 2] = 0
    cube = open_cube(write_envi(tmp_path / "x", values, data_ignore_value=0))
    assert np.argwhere(~valid_of(cube)).tolist() == [[2, 2]]


def test_rare_zeros_are_dark_water_where_the_file_marks_its_own_gaps(tmp_path):
    values = noise((40, 40, 6), "i2")
    values[:5], values[20, 20] = -32768, 0
    cube = open_cube(write_envi(tmp_path / "x", values, data_ignore_value=-32768))
    assert valid_of(cube).sum() == 35 * 40
    values[:, 0] = 0
    cube = open_cube(write_envi(tmp_path / "y", values, data_ignore_value=-32768))
    assert valid_of(cube).sum() == 35 * 39 - 1


def test_masked_array():
    values = np.ma.masked_array(noise())
    values[3, 4] = np.ma.masked
    assert np.argwhere(~valid_of(open_cube(values))).tolist() == [[3, 4]]


@pytest.mark.parametrize("value", [0, -0.005, 7, np.arange(6.0), np.nan])
def test_a_constant_cube_is_refused(value):
    with pytest.raises(BandwiseError, match="constant"):
        open_cube(np.full((5, 5, 6), value)).describe()


@pytest.mark.parametrize(
    ("exclude", "used"),
    [
        ("1-2,6", (2, 3, 4)),
        (" 1 - 2; 6 ", (2, 3, 4)),
        ([1, 6], (1, 2, 3, 4)),
        ("450-700nm", (0, 4, 5)),
        ("0.45 - 0.7 um, 1", (4, 5)),
        ("502nm 6", (0, 2, 3, 4)),
    ],
)
def test_exclude(tmp_path, exclude, used):
    header = write_envi(tmp_path / "x", noise(), wavelength=range(400, 1000, 100))
    cube = open_cube(header, exclude=exclude)
    assert cube.bands.used == open_cube(**cube.origin).bands.used == used
    assert cube.read().shape[2] == 6


@pytest.mark.parametrize(
    ("exclude", "message"),
    [
        ("0", "1 to 6"),
        ("400-500", "400-500nm"),
        ("5nm", "no wavel"),
        ("x", "'x'"),
        ("1-6", "Every"),
    ],
)
def test_bad_exclude(exclude, message):
    with pytest.raises(BandwiseError, match=message):
        open_cube(noise(), exclude=exclude).describe()


def test_mask(tmp_path):
    values, inside = noise(), np.zeros((9, 11), bool)
    inside[2:6, 3:9] = True
    np.save(tmp_path / "mask.npy", inside)
    cube = open_cube(
        **open_cube(write_envi(tmp_path / "x", values), mask=tmp_path / "mask.npy").origin
    )
    assert np.array_equal(valid_of(cube), inside)
    np.testing.assert_allclose(statistics(cube).mean, values[inside].mean(axis=0))
    assert fingerprint(cube.source) == fingerprint(open_cube(values).source)


@pytest.mark.usefixtures("small_samples")
def test_samples_are_the_same_in_any_layout(tmp_path):
    values = noise((300, 200, 8)) + np.arange(300, dtype="u2")[:, None, None]
    expected = open_cube(values)
    assert expected.describe()["sampled"]
    np.testing.assert_allclose(statistics(expected).mean, values.mean(axis=(0, 1)), rtol=0.02)
    for layout in ("envi-bsq", "envi-bil", "npy-fortran", "tiff-deflate", "hdf5-chunked"):
        cube = open_cube(LAYOUTS[layout](tmp_path, values))
        np.testing.assert_allclose(statistics(cube).covariance, statistics(expected).covariance)
        np.testing.assert_allclose(
            statistics(cube).noise_covariance, statistics(expected).noise_covariance, atol=1e-6
        )
        assert np.array_equal(composite(cube, 64)[0], composite(expected, 64)[0])


@pytest.mark.usefixtures("small_samples")
def test_a_mosaic_that_is_nearly_all_no_data():
    values = np.zeros((600, 600, 8), "u2")
    values[401:425, 130:160] = patch = noise((24, 30, 8))
    cube = open_cube(values)
    assert len(cube.bands.used) == 8
    np.testing.assert_allclose(statistics(cube).mean, patch.mean(axis=(0, 1)), rtol=0.05)


@pytest.mark.usefixtures("small_samples")
def test_a_sample_of_a_large_tiled_file_keeps_to_few_tiles(monkeypatch):
    monkeypatch.setattr(sampling, "_DECODED_VALUES", 1 << 16)
    source, touched = open_cube(noise((640, 640, 8))).source, set()

    def read(window, bands):
        touched.add((window.row // 32, window.column // 32))
        assert len(sampling.parts(tiled, window, 1)) == 1
        return source.read(window, bands)

    tiled = replace(source, read=read, block_shape=(32, 32))
    np.testing.assert_allclose(statistics(Cube(tiled)).mean, 125, rtol=0.05)
    # The corners are read too, to look for a border.
    assert len(touched - {(0, 0), (0, 19), (19, 0), (19, 19)}) in (31, 32)
    assert len({row for row, _ in touched}) == 20


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_reading_leaves_nothing_resident(tmp_path, interleave):
    header = write_envi(tmp_path / "x", noise(), interleave, lines=1000, samples=1000, bands=100)
    os.truncate(tmp_path / "x", 200_000_000)
    cube, process = open_cube(header), psutil.Process()
    before = process.memory_info().rss
    assert sum(cube.read(tile).size for tile in cube.grid.window.tiles(100, 500)) == 10**8
    assert process.memory_info().rss - before < 60e6


@pytest.mark.skipif("BANDWISE_SAMPLES" not in os.environ, reason="BANDWISE_SAMPLES is not set")
def test_potsdam():
    folder = Path(os.environ["BANDWISE_SAMPLES"], "potsdam")
    cube, tile = open_cube(folder / "cube.tif"), open_cube(folder / "tile-with-wavelengths.tif")
    assert screening.screen(cube.source).dropped == {"without data": tuple(range(129, 135))}
    assert valid_of(cube).sum() == 18 * 32 * 32
    assert tile.wavelengths_nm[0] == 418.24
    spectra = matched(tile, cube.bands).spectra(tile.grid.window)[0]
    assert 0.5 < spectra.mean() / statistics(cube).mean.mean() < 2
