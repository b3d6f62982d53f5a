"""A minimum mapping unit: small regions take the class of their largest neighbour.

This is the rule of GDAL's sieve, which rasterio offers only for a map held in memory. Here the map
is read in strips, and only a few numbers per region are kept.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from bandwise.arrays import Array, Integers
from bandwise.data.grid import Window
from bandwise.errors import BandwiseError
from bandwise.mapping.geotiff import Raster
from bandwise.mapping.memory import format_memory, room_within
from bandwise.mapping.store import TileStore
from bandwise.parallel import compiled


@compiled()
def _number(values: Integers, nodata: int, parts: Integers, count: int) -> int:
    """Number each pixel below the first row as an equal one above or before it, or else anew."""
    for row in range(1, values.shape[0]):
        for column in range(values.shape[1]):
            value = values[row, column]
            if value == nodata:
                parts[row, column] = 0
            elif value == values[row - 1, column]:
                parts[row, column] = parts[row - 1, column]
            elif column and value == values[row, column - 1]:
                parts[row, column] = parts[row, column - 1]
            else:
                parts[row, column] = count
                count += 1
    return count


@compiled()
def _root(regions: Integers, part: int) -> int:
    while regions[part] != part:
        regions[part] = regions[regions[part]]
        part = regions[part]
    return part


@compiled()
def _join(
    values: Integers, parts: Integers, regions: Integers, sizes: Integers, classes: Integers
) -> None:
    """Unite the parts of a region that meet side by side, and add up their pixels."""
    for row in range(1, values.shape[0]):
        for column in range(values.shape[1]):
            here = _root(regions, parts[row, column])
            sizes[here] += 1
            classes[here] = values[row, column]
            if column and values[row, column] == values[row, column - 1]:
                before = _root(regions, parts[row, column - 1])
                if before != here:
                    regions[here] = before
                    sizes[before] += sizes[here]


@compiled()
def _compare(parts: Integers, regions: Integers, sizes: Integers, largest: Integers) -> None:
    """Record each region's largest neighbour; of equals, the one with the higher number."""
    for row in range(1, parts.shape[0]):
        for column in range(parts.shape[1]):
            for part in (parts[row - 1, column], parts[row, max(column - 1, 0)]):
                if part and parts[row, column] and part != parts[row, column]:
                    a, b = _root(regions, part), _root(regions, parts[row, column])
                    for one, other in ((a, b), (b, a)):
                        best = largest[one]
                        if a != b and (sizes[other], other) > (sizes[best], best):
                            largest[one] = other


@compiled()
def _merge(
    regions: Integers, sizes: Integers, largest: Integers, classes: Integers, min_pixels: int
) -> bool:
    """Give each part its final class. Returns whether a region too small may be left."""
    again = False
    for region in range(1, len(regions)):
        other = largest[region]
        if other and sizes[region] < min_pixels:
            # Two small regions can be each other's largest neighbour, and then the larger stays.
            if largest[other] == region and (sizes[region], region) > (sizes[other], other):
                again = True
            else:
                regions[region] = other
    for part in range(1, len(regions)):
        classes[part] = classes[_root(regions, part)]
    return again


def _numbered(raster: Raster, dtype: type[np.integer]) -> Iterator[tuple[Window, Array, Array]]:
    """Each strip's values and part numbers, both under the last row of the strip before."""
    nodata, count = int(raster.nodata or 0), 1
    values = np.full((1, raster.grid.columns), nodata, raster.dtype)
    parts = np.zeros(values.shape, dtype)
    for strip in raster.strips():
        values = np.concatenate([values[-1:], raster.read(strip)])
        parts = np.concatenate([parts[-1:], np.empty((strip.rows, strip.columns), dtype)])
        count = _number(values, nodata, parts, count)
        yield strip, values, parts


def _sieve_once(raster: Raster, min_pixels: int, store: TileStore, memory: int) -> bool:
    index = np.int32 if raster.grid.window.pixels < 2**31 - 1 else np.int64
    count = 1 + max(int(parts.max()) for _, _, parts in _numbered(raster, index))
    size = count * (3 * np.dtype(index).itemsize + raster.dtype.itemsize)
    if (short := size - max(room_within(memory), 20_000_000)) > 0:
        raise BandwiseError(
            f"This map has too many regions for --min-pixels within {format_memory(memory)}. Its "
            f"tiles are kept: run again with --memory {format_memory(memory + 1.3 * short + 3e7)}."
        )
    regions: Array = np.arange(count, dtype=index)
    classes = np.full(count, raster.nodata, raster.dtype)
    sizes, largest = np.zeros((2, count), index)
    for _, values, parts in _numbered(raster, index):
        _join(values, parts, regions, sizes, classes)
    sizes[0] = 0
    for _, _, parts in _numbered(raster, index):
        _compare(parts, regions, sizes, largest)
    again = _merge(regions, sizes, largest, classes, min(min_pixels, raster.grid.window.pixels))
    for strip, _, parts in _numbered(raster, index):
        store.write(strip, {"ids": classes[parts[1:]]})
    return again


def sieved(raster: Raster, min_pixels: int, scratch: Path, memory: int) -> Raster:
    """The map, kept in `scratch`, with no smaller four-connected region but islands in no-data."""
    store = TileStore(scratch, "sieved", raster.grid, {"ids": raster.dtype})
    result = replace(raster, read=partial(store.read, "ids"))
    while _sieve_once(raster, min_pixels, store, memory):
        raster = result
    return result
