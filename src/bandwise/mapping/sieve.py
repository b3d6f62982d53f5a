"""A minimum mapping unit: small regions take the class of their largest neighbour."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio
from rasterio.features import sieve

from bandwise.arrays import Array
from bandwise.errors import BandwiseError
from bandwise.mapping.geotiff import Raster, drafts, ranges, verify, write_plain
from bandwise.mapping.memory import format_memory, room_within
from bandwise.scene.grid import Window

# GDAL reads the map line by line, and keeps a few numbers per region in tables that it doubles.
_REGION_BYTES = 32


def _most_regions(raster: Raster) -> int:
    """A region can start only at a pixel unlike the one before it and the one above it."""
    count = 0
    for strip in raster.strips():
        values = raster.read(strip)
        starts = values != raster.nodata
        starts[1:] &= values[1:] != values[:-1]
        starts[:, 1:] &= values[:, 1:] != values[:, :-1]
        count += int(np.count_nonzero(starts))
    return count


@contextmanager
def sieved(raster: Raster, min_pixels: int, beside: Path, memory: int) -> Iterator[Raster]:
    """The map without four-connected regions of fewer pixels. No-data neither grows nor shrinks."""
    short = _most_regions(raster) * _REGION_BYTES - max(room_within(memory), 20_000_000)
    if short > 0:
        raise BandwiseError(
            f"This map has too many regions for --min-pixels within {format_memory(memory)}. Its "
            f"tiles are kept: run again with --memory {format_memory(memory + 1.3 * short + 3e7)}."
        )
    # GDAL sieves only some integer types, so classes go by their place in the legend, from 1.
    ids = np.array([raster.nodata, *(entry.id for entry in raster.classes)], raster.dtype)
    dtype = np.dtype(np.uint8 if len(ids) <= 256 else np.int32)

    def to_places(window: Window) -> Array:
        values = raster.read(window)
        places = np.searchsorted(ids[1:], values) + 1
        return np.where(values == raster.nodata, 0, places).astype(dtype)

    def to_mask(window: Window) -> Array:
        mask: Array = raster.read(window) != raster.nodata
        return mask.view(np.uint8)

    grid = raster.grid
    layers = {
        "places.tif": Raster(grid, dtype, None, to_places, ("",)),
        "mask.tif": Raster(grid, np.dtype(np.uint8), None, to_mask, ("",)),
    }
    with drafts(beside, grid.window.pixels * (dtype.itemsize + 1)) as folder:
        for name, layer in layers.items():
            write_plain(folder / name, layer)
            verify(folder / name, layer, layer.strips())
        with (
            rasterio.open(folder / "places.tif", "r+") as file,
            rasterio.open(folder / "mask.tif") as mask,
        ):
            band = rasterio.band(file, 1)
            # A unit as large as the scene leaves no region to merge into.
            if min_pixels < grid.window.pixels:
                sieve(band, min_pixels, out=band, mask=rasterio.band(mask, 1))
        # Direct reads take a block's part of each line, however wide the lines are.
        with rasterio.Env(GTIFF_DIRECT_IO=True):
            file = rasterio.open(folder / "places.tif")
        with file:
            yield replace(raster, read=lambda window: ids[file.read(1, window=ranges(window))])
