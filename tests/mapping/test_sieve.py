import numpy as np
import pytest
from rasterio.features import sieve
from scipy import ndimage

from bandwise import BandwiseError
from bandwise.data.grid import Grid
from bandwise.mapping import geotiff
from bandwise.mapping.geotiff import Raster
from bandwise.mapping.sieve import sieved


def run(values, min_pixels, folder, memory=10**11):
    grid = Grid(*values.shape)
    raster = Raster(grid, values.dtype, 0, lambda window: values[window.slices], ("",))
    return sieved(raster, min_pixels, folder, memory).read(grid.window)


def region_sizes(values):
    sizes = np.zeros(values.shape, int)
    for value in np.unique(values[values != 0]):
        regions, _ = ndimage.label(values == value)
        sizes[regions > 0] = np.bincount(regions.ravel())[regions[regions > 0]]
    return sizes


@pytest.mark.parametrize("seed", range(20))
def test_only_islands_stay_small_and_large_regions_stay_put(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    values = rng.choice(4, rng.integers(1, 40, 2), p=[0.2, 0.45, 0.2, 0.15]).astype(np.uint8)
    least = int(rng.choice([2, 5, 30, 10**12]))
    result = run(values, least, tmp_path / "whole")
    np.testing.assert_array_equal(result == 0, values == 0)
    large = region_sizes(values) >= least
    np.testing.assert_array_equal(result[large], values[large])
    sizes = region_sizes(result)
    assert ((sizes >= least) | (sizes == region_sizes(values > 0))).all()

    monkeypatch.setattr(geotiff, "_STRIP_PIXELS", 50)
    np.testing.assert_array_equal(run(values, least, tmp_path / "strips"), result)


def test_speckle_goes_as_in_gdal(tmp_path):
    rng = np.random.default_rng(0)
    values = np.repeat(np.uint8([1, 2, 3]), [10, 20, 40])[None].repeat(50, axis=0)
    values = np.where(rng.random(values.shape) < 0.1, rng.integers(0, 5, values.shape), values)
    values = values.astype(np.uint8)
    expected = sieve(values, 8, mask=values > 0)
    assert (expected != values).sum() > 100
    np.testing.assert_array_equal(run(values, 8, tmp_path), expected)


def test_more_regions_than_the_budget_holds_are_refused(tmp_path):
    chequers = np.tile(np.uint8([[1, 2], [2, 1]]), (700, 700))
    with pytest.raises(BandwiseError, match=r"run again with --memory \d"):
        run(chequers, 4, tmp_path, memory=10**6)
