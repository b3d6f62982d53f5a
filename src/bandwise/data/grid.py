"""Where pixels are: rectangles of them, and their place on the ground."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from affine import Affine

from bandwise.arrays import Integers

_STRIP_PIXELS = 1 << 20


@dataclass(frozen=True)
class Window:
    """A rectangle of pixels: its first row and column, and its size."""

    row: int
    column: int
    rows: int
    columns: int

    @classmethod
    def around(cls, rows: Integers, columns: Integers) -> "Window":
        """The smallest window that holds these pixels."""
        top, left = int(rows.min()), int(columns.min())
        return cls(top, left, int(rows.max()) - top + 1, int(columns.max()) - left + 1)

    @classmethod
    def enclosing(cls, windows: Sequence["Window"]) -> "Window":
        rows = [row for own in windows for row in (own.row, own.row + own.rows - 1)]
        columns = [at for own in windows for at in (own.column, own.column + own.columns - 1)]
        return cls.around(np.array(rows), np.array(columns))

    @property
    def places(self) -> tuple[Integers, Integers]:
        """Its rows (rows, 1) and its columns (columns,)."""
        rows, columns = (np.arange(span.start, span.stop) for span in self.slices)
        return rows[:, None], columns

    @property
    def slices(self) -> tuple[slice, slice]:
        return (
            slice(self.row, self.row + self.rows),
            slice(self.column, self.column + self.columns),
        )

    @property
    def pixels(self) -> int:
        return self.rows * self.columns

    def grown(self, halo: int) -> "Window":
        return Window(
            self.row - halo, self.column - halo, self.rows + 2 * halo, self.columns + 2 * halo
        )

    def clipped(self, bounds: "Window") -> "Window":
        row, column = max(self.row, bounds.row), max(self.column, bounds.column)
        bottom = min(self.row + self.rows, bounds.row + bounds.rows)
        right = min(self.column + self.columns, bounds.column + bounds.columns)
        return Window(row, column, max(bottom - row, 0), max(right - column, 0))

    def within(self, outer: "Window") -> "Window":
        """The same pixels, counted from the corner of `outer`."""
        return Window(self.row - outer.row, self.column - outer.column, self.rows, self.columns)

    def part_around(self, row: int, column: int, side: int) -> "Window":
        """A square of this window around a pixel, moved or cut to fit."""
        top = max(min(row - side // 2, self.row + self.rows - side), self.row)
        left = max(min(column - side // 2, self.column + self.columns - side), self.column)
        return Window(top, left, side, side).clipped(self)

    def margins(self, outer: "Window") -> list[tuple[int, int]]:
        """How far `outer` reaches past this window: above and below, then left and right."""
        top, left = self.row - outer.row, self.column - outer.column
        return [(top, outer.rows - self.rows - top), (left, outer.columns - self.columns - left)]

    def tiles(self, rows: int, columns: int) -> Iterator["Window"]:
        """Cover this window, row by row, with tiles of at most the given size."""
        for row in range(self.row, self.row + self.rows, rows):
            for column in range(self.column, self.column + self.columns, columns):
                yield Window(row, column, rows, columns).clipped(self)


@dataclass(frozen=True)
class Grid:
    """A raster's size and, where it is georeferenced, its transform and its CRS as WKT."""

    rows: int
    columns: int
    transform: Affine | None = None
    crs: str | None = None
    lookup: "Lookup | None" = field(default=None, compare=False, repr=False)
    """What places a swath, which has no transform."""

    @property
    def ground(self) -> "Grid":
        """The grid of a written map."""
        return self if self.lookup is None else self.lookup.grid

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def window(self) -> Window:
        return Window(0, 0, self.rows, self.columns)

    def to_json(self) -> dict[str, Any]:
        transform = None if self.transform is None else list(self.transform)[:6]
        return {"rows": self.rows, "columns": self.columns, "transform": transform, "crs": self.crs}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Grid":
        transform = stored["transform"] and Affine(*stored["transform"])
        return cls(stored["rows"], stored["columns"], transform, stored["crs"])


@dataclass(frozen=True, eq=False)
class Lookup:
    """A table that says which pixel of a swath lies at each pixel of a georeferenced grid."""

    grid: Grid
    shape: tuple[int, ...]
    """The swath's rows and columns."""
    read: Callable[[Window], tuple[Integers, Integers]]
    """The swath's rows and columns over a window of the grid, or -1 where there is no swath."""

    def strips(self) -> Iterator[Window]:
        columns = self.grid.columns
        return self.grid.window.tiles(max(_STRIP_PIXELS // columns, 1), columns)
