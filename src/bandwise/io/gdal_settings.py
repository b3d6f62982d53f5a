"""GDAL's settings for the length of one task, after which the host has its own again.

`rasterio.Env` alone does not do that. Inside another `Env` it forgets what it replaced, and among
threads it takes another thread's passing value for the host's, and puts that back.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import rasterio
from rasterio._env import del_gdal_config
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.session import DummySession

_CACHE = "GDAL_CACHEMAX"
# Given no session, every `Env` would set up one for AWS. Opening a file does that where needed.
_NO_SESSION = DummySession()
_lock = threading.Lock()
# The host's own limit on the cache, then one for each task that is running. Empty between tasks.
_cache_limits: list[int] = []


@contextmanager
def _changes() -> Iterator[ExitStack]:
    """A stack of changes, which are undone while no other thread makes any."""
    changes = ExitStack()
    try:
        yield changes
    finally:
        with _lock:
            changes.close()


@contextmanager
def cache_limit(size: int) -> Iterator[None]:
    """Hold GDAL's block cache to at most `size` bytes. Tasks that overlap share the one cache."""
    with _changes() as changes:
        with _lock:
            if not _cache_limits:
                _cache_limits.append(get_gdal_config(_CACHE))
            _cache_limits.append(size)
            changes.callback(_lift_limit, size)
            # Opening a file sets the options of the innermost `Env` again: let that be ours.
            ours = rasterio.Env(_NO_SESSION, GDAL_CACHEMAX=min(size, _cache_limits[0]))
            changes.enter_context(ours)
            set_gdal_config(_CACHE, min(_cache_limits))
        yield


def _lift_limit(size: int) -> None:
    del _cache_limits[_cache_limits.index(size, 1)]
    set_gdal_config(_CACHE, min(_cache_limits))
    if len(_cache_limits) == 1:
        _cache_limits.clear()


@contextmanager
def gdal_options(**options: str | bool) -> Iterator[None]:
    """Set options other than the cache's limit. Those of the main thread reach all threads."""
    with _changes() as changes:
        with _lock:
            for name in options:
                changes.callback(_put_back, name, _take_away(name))
            changes.enter_context(rasterio.Env(_NO_SESSION, **options))
        yield


def _take_away(name: str) -> str | None:
    """Unset an option. Gives its value if this thread had set it, and None if it was inherited."""
    value: str | None = get_gdal_config(name, normalize=False)
    del_gdal_config(name)
    return None if value == get_gdal_config(name, normalize=False) else value


def _put_back(name: str, value: str | None) -> None:
    del_gdal_config(name)
    if value is not None:
        set_gdal_config(name, value, normalize=False)
