"""One map from the maps of overlapping lines, of any rotation, pixel size and coordinate system."""

import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bandwise.arrays import Array, Floats, Integers, Mask
from bandwise.data import coordinates
from bandwise.data.grid import Grid, Window
from bandwise.data.legend import Legend
from bandwise.mapping.geotiff import Raster
from bandwise.mapping.ground import on_ground
from bandwise.mapping.store import TileStore
from bandwise.mapping.tiling import aligned
from bandwise.parallel import thread_map
from bandwise.progress import progress

_FEATHER = 16
"""A line's weight rises over this many pixels from its edge, so that no seam shows."""
_BLOCK_VALUES = 1 << 22


class Line(NamedTuple):
    """A mapped cube, on the ground."""

    grid: Grid
    read: Callable[[str, Window], Array]
    """A window of the layer "ids", "confidence" or "probabilities"."""

    @classmethod
    def of(cls, store: TileStore, legend: Legend) -> "Line":
        def read(layer: str, window: Window) -> Array:
            kind, nodata = store.layers[layer].base, legend.nodata if layer == "ids" else np.nan
            raster = Raster(store.grid, kind, nodata, partial(store.read, layer), (layer,))
            return on_ground(raster).read(window)

        return cls(store.grid.ground, read)


@dataclass(frozen=True)
class Overlap:
    """Counts of the mosaic's pixels. Each array has the whole mosaic, and then each line."""

    grid: Grid
    mapped: Integers
    shared: Integers
    """Those that several lines show."""
    disputed: Integers
    """Those on which the lines' own maps differ."""

    def disagreement(self, line: int | None = None) -> float | None:
        at = 0 if line is None else line + 1
        return float(self.disputed[at] / self.shared[at]) if self.shared[at] else None

    @property
    def sentence(self) -> str:
        if (share := self.disagreement()) is None:
            return "The lines of the mosaic do not overlap."
        return (
            f"The lines overlap on {self.shared[0] / self.mapped[0]:.0%} of the mosaic, and their "
            f"own maps disagree on {share:.1%} of that."
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "grid": self.grid.to_json(),
            "overlap_share": float(self.shared[0] / max(self.mapped[0], 1)),
            "disagreement": self.disagreement(),
        }


class _View(NamedTuple):
    """What one line shows of a block: the block's pixels, and the line's own under them."""

    line: int
    pixels: Integers
    """Row-major positions in the block."""
    box: Window
    places: Integers
    """Row-major positions in the box."""
    ids: Integers

    def read(self, line: Line, layer: str, which: Mask | slice = slice(None)) -> Array:
        values = line.read(layer, self.box)
        return values.reshape(self.box.pixels, *values.shape[2:])[self.places[which]]


def combine(
    lines: Sequence[Line], grid: Grid, legend: Legend, folder: Path, *, probabilities: bool
) -> tuple[TileStore, Overlap]:
    """Lay the lines on a grid by nearest neighbour. Where they meet, average the probabilities."""
    layers = {"ids": legend.dtype, "confidence": np.dtype(np.float32)}
    if probabilities:
        layers["probabilities"] = np.dtype((np.float32, (len(legend),)))
    mosaic = TileStore(folder, uuid.uuid4().hex, grid, layers)
    side = min(max(math.isqrt(_BLOCK_VALUES // len(legend)), 16), 512)
    covering: dict[Window, list[int]] = {block: [] for block in grid.window.tiles(side, side)}
    for number, line in enumerate(lines):
        for part in aligned(coordinates.footprint(line.grid.window, line.grid, grid), (side, side)):
            corner = Window(part.row // side * side, part.column // side * side, side, side)
            covering[corner.clipped(grid.window)].append(number)
    counts = np.zeros((3, len(lines) + 1), np.int64)

    def lay(block: Window) -> dict[int, list[int]]:
        views = [_view(number, lines[number], grid, block, legend) for number in covering[block]]
        values, found = _block(list(filter(None, views)), lines, block, legend, probabilities)
        mosaic.write(
            block,
            {name: own.reshape(block.rows, block.columns, -1) for name, own in values.items()},
        )
        advance(block.pixels)
        return found

    with progress("Joining the lines", grid.window.pixels, "pixels") as advance:
        for found in thread_map(lay, covering):
            for number, own in found.items():
                counts[:, number + 1] += own
    return mosaic, Overlap(grid, *counts)


def _view(number: int, line: Line, grid: Grid, block: Window, legend: Legend) -> _View | None:
    rows, columns = np.mgrid[block.slices].reshape(2, -1)
    down, across, inside = coordinates.carry(rows, columns, grid, line.grid)
    if not len(down):
        return None
    box = Window.around(down, across)
    places = (down - box.row) * box.columns + across - box.column
    ids = line.read("ids", box).ravel()[places]
    valid = ids != legend.nodata
    return _View(number, np.flatnonzero(inside)[valid], box, places[valid], ids[valid])


def _block(
    views: list[_View], lines: Sequence[Line], block: Window, legend: Legend, probabilities: bool
) -> tuple[dict[str, Array], dict[int, list[int]]]:
    """The block's layers, and its counts as in `Overlap`, by line and under -1 for the mosaic."""
    ids = np.full(block.pixels, legend.nodata, legend.dtype)
    confidence = np.full(block.pixels, np.nan, np.float32)
    seen, disputed = np.zeros(block.pixels, np.int32), np.zeros(block.pixels, bool)
    for view in views:
        disputed[view.pixels] |= (seen[view.pixels] > 0) & (ids[view.pixels] != view.ids)
        seen[view.pixels] += 1
        ids[view.pixels], confidence[view.pixels] = (
            view.ids,
            view.read(lines[view.line], "confidence"),
        )
    shared = seen > 1
    blended = seen > 0 if probabilities else shared
    mean, rejected = _blend(views, lines, blended, legend)
    # A class on which the lines agree stands, since a model's vote need not be its likeliest class.
    chosen = np.where(rejected, legend.unknown, legend.ids[mean.argmax(axis=1)])
    ids[disputed] = chosen[disputed[blended]]
    positions = np.searchsorted(legend.ids, ids[blended]).clip(max=len(legend) - 1)
    own = np.take_along_axis(mean, positions[:, None], axis=1)[:, 0]
    confidence[blended] = np.where(ids[blended] == legend.unknown, mean.max(axis=1), own)

    values: dict[str, Array] = {"ids": ids, "confidence": confidence}
    if probabilities:
        values["probabilities"] = np.full((block.pixels, len(legend)), np.nan, np.float32)
        values["probabilities"][blended] = mean
    owners = {-1: np.flatnonzero(seen)} | {view.line: view.pixels for view in views}
    return values, {
        line: [len(own), int(shared[own].sum()), int(disputed[own].sum())]
        for line, own in owners.items()
    }


def _blend(
    views: list[_View], lines: Sequence[Line], wanted: Mask, legend: Legend
) -> tuple[Floats, Mask]:
    """Of the wanted pixels, the weighted mean probabilities, and which are mostly unknown."""
    positions, count = np.cumsum(wanted) - 1, int(wanted.sum())
    sums, weights = np.zeros((count, len(legend)), np.float32), np.zeros((2, count), np.float32)
    for view in views:
        if not (which := wanted[view.pixels]).any():
            continue
        line, at = lines[view.line], positions[view.pixels[which]]
        down, across = np.divmod(view.places[which], view.box.columns)
        down, across = down + view.box.row, across + view.box.column
        edges = down + 1, across + 1, line.grid.rows - down, line.grid.columns - across
        weight = np.min(edges, axis=0).clip(max=_FEATHER).astype(np.float32)
        sums[at] += weight[:, None] * view.read(line, "probabilities", which)
        weights[:, at] += weight, weight * (view.ids[which] == legend.unknown)
    return sums / weights[0, :, None], weights[1] > weights[0] / 2
