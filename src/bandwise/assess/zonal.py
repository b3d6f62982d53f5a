"""How much of each class lies in each zone of a map of any size."""

from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Array, Floats, Integers
from bandwise.data.grid import Window
from bandwise.data.pixel_areas import HECTARE, pixel_areas
from bandwise.data.regions import run_starts
from bandwise.data.zones import Runs
from bandwise.io.class_map import ClassMap
from bandwise.parallel import chunks, compiled, thread_map
from bandwise.progress import progress

_CELLS = 1 << 20
"""The most pairs of a zone and a class that are counted at once."""


@dataclass(frozen=True, eq=False)
class ZonalCounts:
    """An entry for each zone and class that share a pixel, in order of zone and then of class."""

    zones: Integers
    positions: Integers
    """In the map's `shown` legend."""
    pixels: Integers
    hectares: Floats | None
    basis: str | None
    """A sentence on how areas were found."""

    @property
    def shares(self) -> Floats:
        """Of each zone's mapped ground."""
        sizes = self.pixels if self.hectares is None else self.hectares
        return np.asarray(sizes / np.bincount(self.zones, sizes)[self.zones])

    @property
    def verdicts(self) -> Integers:
        """For each entry, the class with the most pixels in its zone; of equals, the first."""
        order, first = np.lexsort((-self.pixels, self.zones)), run_starts(self.zones)
        return np.repeat(self.positions[order[first]], np.diff(first, append=len(order)))


@compiled()
def _add(positions: Array, areas: Array, runs: Array, pixels: Array, metres: Array) -> None:
    """`runs` is (count, 4): zone, row, start and stop. `areas` is empty if all are equal."""
    for run in range(len(runs)):
        zone, row, start, stop = runs[run]
        for column in range(start, stop):
            pixels[zone, positions[row, column]] += 1
        if len(areas):
            for column in range(start, stop):
                metres[zone, positions[row, column]] += areas[row, column]


def count_zones(class_map: ClassMap, runs: Runs) -> ZonalCounts:
    """Only windows that hold part of a zone are read, one on each thread."""
    classes, ground = len(class_map.shown), pixel_areas(class_map.grid)
    varied = ground if ground and ground.uniform is None else None

    def count(window: Window) -> list[Array]:
        """Tables of (3, entries): a key for the zone and class, pixels and square metres."""
        own, found = runs.within(window), []
        if len(own.rows):
            positions = np.ascontiguousarray(class_map.positions(class_map.raster.read(window)))
            areas = varied.over(window) if varied else np.empty((0, 0))
            zones, local = np.unique(own.zones, return_inverse=True)
            table = np.column_stack([local, own.rows, own.starts, own.stops])
            for part in chunks(len(zones), _CELLS // (classes + 1)):
                pixels = np.zeros((part.stop - part.start, classes + 1), np.int64)
                metres = np.zeros(pixels.shape)
                some = table[(local >= part.start) & (local < part.stop)] - [part.start, 0, 0, 0]
                _add(positions, areas, some, pixels, metres)
                at = np.nonzero(pixels[:, :classes])  # The last column holds no-data.
                keys = zones[part][at[0]] * classes + at[1]
                found.append(np.stack([keys, pixels[at], metres[at]]))
        advance(window.pixels)
        return found

    with progress("Counting the map", class_map.grid.window.pixels, "pixels") as advance:
        tables = [table for found in thread_map(count, class_map.windows) for table in found]
    keys, pixels, metres = np.hstack([np.empty((3, 0)), *tables])
    keys, entries = np.unique(keys.astype(np.int64), return_inverse=True)
    pixels, metres = np.bincount(entries, pixels), np.bincount(entries, metres)
    hectares = None
    if ground:
        hectares = (metres if ground.uniform is None else pixels * ground.uniform) / HECTARE
    zones, positions = np.divmod(keys, classes)
    basis = ground.basis if ground else None
    return ZonalCounts(zones, positions, pixels.astype(np.int64), hectares, basis)
