"""A single layer of class ids, read by window: a label raster, a mask or a class map."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.arrays import Array, Integers, Mask
from bandwise.data import coordinates
from bandwise.data.grid import Grid, Window
from bandwise.data.legend import MAX_ID, Colour
from bandwise.data.regions import PIECE
from bandwise.errors import BandwiseError, OffImageError
from bandwise.parallel import chunks, thread_count, thread_map

MAX_PIXELS = 10**11
TRANSPARENT = -1
_TILE_PIXELS = 2**22


@dataclass(frozen=True, eq=False)
class IdRaster:
    name: str
    grid: Grid
    read: Callable[[Window], Array]
    nodata: float | None = None
    block_shape: tuple[int, int] | None = None
    """The rows and columns stored together; None where rows are stored one after another."""
    coloured: bool = False
    """Whether values are a picture's colours, packed as 0xRRGGBB."""
    lossy: bool = False
    """Whether the file's compression changes values."""
    names: dict[int, str] = field(default_factory=dict)
    colours: dict[int, Colour] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    files: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        if not 0 < self.grid.window.pixels <= MAX_PIXELS:
            raise BandwiseError(
                f"{self.name} declares {self.grid.rows:,} x {self.grid.columns:,} pixels, and a "
                f"raster of classes may have 1 to {MAX_PIXELS:,}. Check the file's header."
            )

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return self.read(Window(0, 0, 1, 1)).dtype

    @property
    def tile_shape(self) -> tuple[int, int]:
        """Whole blocks, and few enough of them to keep memory small."""
        rows, columns = self.block_shape or (1, self.grid.columns)
        if rows * columns > 4 * _TILE_PIXELS:
            rows, columns = 1, min(columns, _TILE_PIXELS)
        columns = min(columns * max(_TILE_PIXELS // (rows * columns), 1), self.grid.columns)
        return rows * max(_TILE_PIXELS // (rows * columns), 1), columns

    def tiles(self, window: Window | None = None) -> Iterator[tuple[Window, Array]]:
        tiles = list((window or self.grid.window).tiles(*self.tile_shape))
        for batch in chunks(len(tiles), thread_count()):
            yield from zip(tiles[batch], thread_map(self.read, tiles[batch]), strict=True)

    def at(self, rows: Integers, columns: Integers) -> Array:
        """The values of scattered pixels. Only the parts that hold one are read."""
        height, width = self.tile_shape
        tiles = rows.astype(np.int64) // height * self.grid.columns + columns // width
        order = np.argsort(tiles, kind="stable")
        values = np.empty(len(rows), self.dtype)

        def gather(members: Integers) -> None:
            down, across = rows[members], columns[members]
            row, column = int(down.min()), int(across.min())
            box = Window(row, column, int(down.max()) - row + 1, int(across.max()) - column + 1)
            values[members] = self.read(box)[down - row, across - column]

        if len(rows):
            thread_map(gather, np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1))
        return values

    def has_data(self, values: Array) -> Mask:
        present: Mask = np.isfinite(values)
        if self.nodata is not None:
            present &= values != self.nodata
        return present

    def check_fits(self, grid: Grid) -> None:
        """Refuse a raster that cannot be laid over the grid."""
        swath = coordinates.by_lookup(grid, self.grid)
        if swath or None not in (self.grid.transform, grid.transform):
            if not coordinates.footprint(self.grid.window, self.grid, grid).pixels:
                raise OffImageError(
                    f"{self.name} does not overlap the image. It covers "
                    f"{coordinates.grid_extent(self.grid)}, and the image covers "
                    f"{coordinates.grid_extent(grid)}. "
                    "Check the files and their coordinate systems."
                )
        elif self.grid.shape != grid.shape:
            remedy = (
                "They look transposed: swap the rows and columns of one."
                if self.grid.shape == grid.shape[::-1]
                else "Without a georeference on both, their shapes must be equal."
            )
            raise BandwiseError(
                f"{self.name} has {self.grid.rows} x {self.grid.columns} pixels (rows x columns), "
                f"and the image has {grid.rows} x {grid.columns}. {remedy}"
            )

    def over(
        self, grid: Grid, window: Window, wanted: Callable[[Array], Mask]
    ) -> Iterator[tuple[Integers, Integers, Array]]:
        """The (rows, columns, values) of wanted values in a grid's window, by nearest neighbour.

        They come in small pieces, and the pixels of any one row come from left to right.
        """
        shift = coordinates.offset(self.grid, grid)
        if shift is not None:
            shared = Window(
                window.row - shift[0], window.column - shift[1], window.rows, window.columns
            )
            if (shared := shared.clipped(self.grid.window)).pixels:
                for tile, values in self.tiles(shared):
                    top, left, flat = tile.row + shift[0], tile.column + shift[1], values.ravel()
                    for piece in chunks(len(flat), PIECE):
                        found = piece.start + np.flatnonzero(wanted(flat[piece]))
                        rows, columns = np.divmod(found, tile.columns)
                        yield rows + top, columns + left, flat[found]
            return
        window = window.clipped(coordinates.footprint(self.grid.window, self.grid, grid))
        for tile in window.tiles(512, 512):
            under = coordinates.footprint(tile, grid, self.grid)
            if not under.pixels or (
                under.pixels <= 4 * _TILE_PIXELS and not wanted(self.read(under)).any()
            ):
                continue
            rows, columns = np.mgrid[tile.slices].reshape(2, -1)
            down, across, inside = coordinates.carry(rows, columns, grid, self.grid)
            values = self.at(down, across)
            kept = wanted(values)
            yield rows[inside][kept], columns[inside][kept], values[kept]

    def whole_numbers(self, values: Array) -> Integers:
        if values.dtype.kind == "f" or values.dtype.itemsize >= 4:
            wrong = (np.abs(values) > np.float64(MAX_ID)) | (values != np.round(values))
            if wrong.any():
                raise BandwiseError(
                    f"{self.name} holds the value {values[wrong][0]:g}, and class ids are whole "
                    f"numbers up to {MAX_ID:,}. If it marks no label, declare it as no-data or "
                    "name it with --unlabelled; if the file was resampled, do that again by "
                    "nearest neighbour."
                )
        return values.astype(np.int32)
