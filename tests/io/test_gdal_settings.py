"""The host keeps its GDAL cache, its GDAL options and its warnings filters."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext

import numpy as np
import pytest
import rasterio
from rasterio._env import del_gdal_config
from rasterio.env import get_gdal_config, set_gdal_config

import bandwise
from bandwise.io.cubes import gdal
from bandwise.io.gdal_settings import cache_limit, gdal_options
from bandwise.quiet import ignoring_warnings
from tests.label_files import write_raster
from tests.scenes import fields

HOST_CACHE = 300_000_000


def cache():
    return get_gdal_config("GDAL_CACHEMAX")


@pytest.fixture(autouse=True)
def _host_cache(monkeypatch):
    monkeypatch.delenv("GDAL_CACHEMAX", raising=False)
    before = cache()
    set_gdal_config("GDAL_CACHEMAX", HOST_CACHE)
    yield
    set_gdal_config("GDAL_CACHEMAX", before)


@pytest.fixture
def other_thread():
    """Runs a function on one thread that outlives the call."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


@pytest.fixture
def large_tiff(tmp_path, monkeypatch):
    """A compressed cube that is larger than the cache, which is made small for it."""
    monkeypatch.setattr(gdal, "_CACHE_BYTES", 10_000)
    return write_raster(tmp_path / "cube.tif", fields()[0].transpose(2, 0, 1), compress="deflate")


def during_reads(monkeypatch, look):
    seen, ranges = set(), gdal._ranges
    monkeypatch.setattr(gdal, "_ranges", lambda window: seen.add(look()) or ranges(window))
    return seen


@pytest.mark.parametrize("host", [nullcontext, rasterio.Env])
def test_the_cache_is_small_only_while_a_large_cube_is_read(
    large_tiff, monkeypatch, tmp_path, host
):
    seen = during_reads(monkeypatch, cache)
    with host():
        model = bandwise.fit(large_tiff, fields()[1], model="svm", C=1, gamma=0.1)
        assert cache() == HOST_CACHE
        model.save(tmp_path / "model.safetensors")
        bandwise.predict(tmp_path / "model.safetensors", large_tiff, out=tmp_path / "map.tif")
        assert cache() == HOST_CACHE
    assert seen == {10_000}


def test_a_limit_holds_inside_the_hosts_own_env_and_never_raises_the_cache(large_tiff):
    with rasterio.Env(GDAL_CACHEMAX=2 * HOST_CACHE):
        with cache_limit(20_000), rasterio.open(large_tiff):
            assert cache() == 20_000
        with cache_limit(3 * HOST_CACHE):
            assert cache() == 2 * HOST_CACHE
        assert cache() == 2 * HOST_CACHE


def test_tasks_that_overlap_leave_nothing_behind(other_thread):
    def start(task, size):
        task.enter_context(cache_limit(size))
        task.enter_context(gdal_options(GTIFF_DIRECT_IO=True))
        task.enter_context(ignoring_warnings(UserWarning))

    filters, first, second = list(warnings.filters), ExitStack(), ExitStack()
    start(first, 20_000)
    other_thread(start, second, 30_000)
    assert cache() == 20_000
    first.close()
    assert cache() == 30_000
    assert other_thread(get_gdal_config, "GTIFF_DIRECT_IO") is True
    other_thread(second.close)
    assert cache() == HOST_CACHE
    assert get_gdal_config("GTIFF_DIRECT_IO") is None
    assert other_thread(get_gdal_config, "GTIFF_DIRECT_IO") is None
    assert warnings.filters == filters


@pytest.mark.parametrize("host", [nullcontext, rasterio.Env])
def test_timeouts_last_for_a_read_and_give_way_to_the_hosts(large_tiff, monkeypatch, host):
    def timeouts():
        return get_gdal_config("GDAL_HTTP_CONNECTTIMEOUT"), get_gdal_config("GDAL_HTTP_MAX_RETRY")

    seen = during_reads(monkeypatch, timeouts)
    set_gdal_config("GDAL_HTTP_MAX_RETRY", "7")
    try:
        with host():
            source = gdal.open_gdal("cube", large_tiff.as_uri())
            np.testing.assert_array_equal(source.read(source.window, None), fields()[0])
        assert seen == {(30, 7)}
        assert timeouts() == (None, 7)
    finally:
        del_gdal_config("GDAL_HTTP_MAX_RETRY")
