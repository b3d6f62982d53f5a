"""Finished tiles on disk, from which a run continues and the outputs are written."""

import shutil
import struct
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.arrays import Array
from bandwise.data.grid import Grid, Window

# A tile's row, column, rows and columns, and the checksum of its pixels.
_RECORD = struct.Struct("<5Q")


class TileStore:
    """One raw file per layer, pixel by pixel in row-major order, and a journal of finished tiles.

    A tile counts only if its pixels still match the journal's checksum, so neither a kill nor a
    power cut can leave a wrong one, and no write has to wait for the disk. Files are written and
    not mapped: mapped pages count as memory, and a full disk would be a crash.
    """

    def __init__(
        self, folder: Path, identity: str, grid: Grid, layers: Mapping[str, np.dtype[Any]]
    ) -> None:
        """`layers` gives each layer's type for one pixel. Tiles of another `identity` go."""
        self._folder, self.grid, self.layers = folder, grid, layers
        self._journal = folder / f"{identity}.journal"
        self.discarded = not self._journal.exists() and any(folder.glob("*.journal"))
        """An earlier run left tiles of another cube, model or settings."""
        if folder.exists() and not self._journal.exists():
            shutil.rmtree(folder)
        folder.mkdir(parents=True, exist_ok=True)
        for path in (*(folder / name for name in layers), self._journal):
            path.touch()
        with self._journal.open("r+b") as journal:
            records = journal.read()
            records = records[: journal.truncate(len(records) - len(records) % _RECORD.size)]
        sound = []
        for *place, checksum in _RECORD.iter_unpack(records):
            tile = Window(*place)
            if tile.pixels and tile == tile.clipped(grid.window):
                stored = {name: self.read(name, tile) for name in layers}
                if self._checksum(stored) == checksum:
                    sound.append(place)
        self._earlier = np.array(sound, np.int64).reshape(-1, 4)
        self.earlier_pixels = int(self._earlier[:, 2:].prod(axis=1).sum())

    def finished(self, tile: Window) -> bool:
        """Whether earlier runs covered this tile, whatever shape their own tiles had."""
        if not len(self._earlier):
            return False
        rows, columns, heights, widths = self._earlier.T
        touching = (rows < tile.row + tile.rows) & (rows + heights > tile.row)
        touching &= (columns < tile.column + tile.columns) & (columns + widths > tile.column)
        covered = np.zeros((tile.rows, tile.columns), bool)
        for place in self._earlier[touching].tolist():
            covered[Window(*place).clipped(tile).within(tile).slices] = True
        return bool(covered.all())

    def _checksum(self, values: Mapping[str, Array]) -> int:
        checksum = 0
        for name in self.layers:
            checksum = zlib.crc32(values[name].data, checksum)
        return checksum

    def _runs(self, name: str, window: Window, values: Array) -> Iterator[tuple[int, Array]]:
        """The parts of `values` that are contiguous in the file, each with its offset."""
        width, size = self.grid.columns, self.layers[name].itemsize
        start = (window.row * width + window.column) * size
        for row, run in enumerate(values[None] if window.columns == width else values):
            yield start + row * width * size, run

    def write(self, tile: Window, values: Mapping[str, Array]) -> None:
        for name in self.layers:
            with (self._folder / name).open("r+b") as file:
                for offset, run in self._runs(name, tile, values[name]):
                    file.seek(offset)
                    file.write(run.data)
        with self._journal.open("ab") as journal:
            journal.write(_RECORD.pack(*astuple(tile), self._checksum(values)))

    def read(self, name: str, window: Window) -> Array:
        values = np.zeros((window.rows, window.columns), self.layers[name])
        with (self._folder / name).open("rb", buffering=0) as file:
            for offset, run in self._runs(name, window, values):
                file.seek(offset)
                file.readinto(run.data)
        return values
