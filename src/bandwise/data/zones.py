"""Named parts of a grid, held as runs of pixels along rows. They may overlap one another."""

from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Array, Integers
from bandwise.data.grid import Grid, Window
from bandwise.data.regions import regions_of_runs


@dataclass(frozen=True, eq=False)
class Runs:
    """In order of row. Each covers the columns from its start up to, and without, its stop."""

    zones: Integers
    rows: Integers
    starts: Integers
    stops: Integers

    @classmethod
    def united(
        cls, zones: Integers, rows: Integers, starts: Integers, stops: Integers, grid: Grid
    ) -> "Runs":
        """From runs in any order. Those of one zone that touch or overlap become one."""
        if not len(rows):
            return cls(zones, rows, starts, stops)
        # The spare column keeps the end of one line from touching the start of the next.
        width, count = grid.columns + 1, int(zones.max()) + 1
        lines = (rows.astype(np.int64) * count + zones) * width
        order = np.argsort(lines + starts, kind="stable")
        first, reach = (lines + starts)[order], np.maximum.accumulate((lines + stops)[order])
        apart = first[1:] > reach[:-1]
        lines, starts = np.divmod(first[np.append(True, apart)], width)
        rows, zones = np.divmod(lines, count)
        return cls(zones, rows, starts, reach[np.append(apart, True)] % width)

    def take(self, which: Array | slice) -> "Runs":
        return Runs(self.zones[which], self.rows[which], self.starts[which], self.stops[which])

    def within(self, window: Window) -> "Runs":
        """Cut to a window, and counted from its corner."""
        own = self.take(slice(*np.searchsorted(self.rows, [window.row, window.row + window.rows])))
        starts, stops = (
            np.clip(columns - window.column, 0, window.columns)
            for columns in (own.starts, own.stops)
        )
        return Runs(own.zones, own.rows - window.row, starts, stops).take(stops > starts)

    def pixels(self, zones: int = 0) -> Integers:
        """The size of each zone, of which there are at least this many."""
        return np.bincount(self.zones, self.stops - self.starts, zones).astype(np.int64)

    def centres(self) -> tuple[Integers, Integers]:
        """The row and the column of each zone's centre of mass."""
        lengths, pixels = self.stops - self.starts, self.pixels()
        rows, columns = (
            (np.bincount(self.zones, middles * lengths) // pixels).astype(np.int64)
            for middles in (self.rows + 0.5, (self.starts + self.stops) / 2)
        )
        return rows, columns

    def objects(self, grid: Grid, min_pixels: int = 1) -> "Runs":
        """One zone's connected regions as zones, in the order of their first pixels.

        Pixels that meet at a corner are connected. Smaller regions than `min_pixels` are left out.
        """
        width = grid.columns + 2
        first, last = self.rows * width + self.starts, self.rows * width + self.stops - 1
        regions = regions_of_runs(first, last, self.zones, width).astype(np.int64)
        large = np.bincount(regions, self.stops - self.starts) >= min_pixels
        numbers = np.cumsum(large) - 1
        return Runs(numbers[regions], self.rows, self.starts, self.stops).take(large[regions])


@dataclass(frozen=True, eq=False)
class Zones:
    names: list[int | float | str]
    runs: Runs
    """Each run's zone is a position in `names`."""
