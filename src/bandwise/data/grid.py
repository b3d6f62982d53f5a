"""Where pixels are: rectangles of them, and their place on the ground."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from affine import Affine


@dataclass(frozen=True)
class Window:
    """A rectangle of pixels: its first row and column, and its size."""

    row: int
    column: int
    rows: int
    columns: int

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
