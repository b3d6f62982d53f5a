"""The features that no label affects. All fits and scorings on one scene share them."""

from collections import ChainMap
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from bandwise.arrays import Array, Floats, Integers, Mask
from bandwise.data.cube import Cube
from bandwise.data.grid import Window
from bandwise.data.scene import Scene
from bandwise.features.smoothing import reach
from bandwise.memo import once_each
from bandwise.models.auto.basis import Basis
from bandwise.models.auto.tile import Layer, Tile, within
from bandwise.models.auto.tuning import LEADING, SMOOTHED_COMPONENTS
from bandwise.models.neighbourhoods import project_window, windows_around
from bandwise.parallel import chunks, thread_count, thread_map

Result = TypeVar("Result")

_CELL = 16
"""Features are kept in squares of this side, so that only the ground near labels takes room."""
_MEMORY_SHARE = 0.25
"""Of the limit: once for the features that are kept, and once for the tiles in hand."""
_VALID = -1.0
"""Stands for the validity mask among the scales."""

Cells = dict[tuple[float, Window], Array]


class SceneFeatures:
    """The leading components, as they are and smoothed, kept as far as memory allows."""

    def __init__(self, scene: Scene) -> None:
        self.basis = Basis.of(scene)
        self._project = self.basis.projector(LEADING)
        self._kept: dict[Cube, Cells] = {cube: {} for cube in scene.cubes}
        self._kept_bytes = 0

    def map_tiles(
        self,
        function: Callable[[Cube, Tile, Integers], Result],
        scene: Scene,
        pixels: tuple[Integers, Integers],
        margins: dict[float, int],
        memory: int,
        side: int,
        bytes_per_pixel: int = 0,
    ) -> Iterator[tuple[Integers, Result]]:
        """Cover the pixels with tiles, and call a function on each, with which pixels it holds.

        A tile has the features at each scale of `margins`, that far around its pixels.
        """
        halo = max(reach(scale) + margin for scale, margin in margins.items())
        windows = list(windows_around(scene, *pixels, halo, side))

        def visit(item: tuple[Cube, Window, Mask, Integers]) -> tuple[Integers, Result]:
            cube, window, wanted, members = item
            tile = self._tile(cube, Layer(window, wanted), margins, memory)
            return members, function(cube, tile, members)

        largest = (side + 2 * halo) ** 2 * (bytes_per_pixel + 8 * LEADING * (1 + len(margins)))
        # Threads take a tile each where there is room, and otherwise share the work on one.
        at_once = 8 * thread_count() if thread_count() * largest < _MEMORY_SHARE * 2 * memory else 1
        for part in chunks(len(windows), at_once):
            yield from thread_map(visit, windows[part])

    def _tile(self, cube: Cube, wanted: Layer, margins: dict[float, int], memory: int) -> Tile:
        margins = {_VALID: margins[0]} | margins
        near = {margin: _cells_near(cube, wanted, margin) for margin in set(margins.values())}
        kept = self._kept[cube]
        keys = [(scale, cell) for scale, margin in margins.items() for cell in near[margin]]
        found = self._compute(cube, [key for key in keys if key not in kept])
        if self._kept_bytes < _MEMORY_SHARE * memory:
            self._kept_bytes += sum(values.nbytes for values in found.values())
            kept.update(found)
        cells = ChainMap(found, kept)
        layers = {
            scale: _joined({cell: cells[scale, cell] for cell in near[margin]})
            for scale, margin in margins.items()
        }
        tile = Tile(layers.pop(0), layers.pop(_VALID).values, wanted, self.basis.edge_gain)
        tile.smoothed = layers
        return tile

    def _compute(self, cube: Cube, keys: list[tuple[float, Window]]) -> Cells:
        if not keys:
            return {}
        scales = {scale for scale, _ in keys}
        extents = {s: Window.enclosing([cell for own, cell in keys if own == s]) for s in scales}
        reaches = [extent.grown(reach(scale)) for scale, extent in extents.items()]
        read = Window.enclosing(reaches).clipped(cube.grid.window)
        features, valid = project_window(cube, self._project, read)
        tile = Tile(Layer(read, features), valid, Layer(read, valid), self.basis.edge_gain)
        layers = {_VALID: tile.valid, 0: tile.features}
        first = Layer(read, features[..., :SMOOTHED_COMPONENTS])
        layers |= {s: tile.smooth(first, s, extents[s]) for s in scales if s > 0}
        return {(scale, cell): layers[scale].over(cell).copy() for scale, cell in keys}


scene_features = once_each(SceneFeatures)


def _cells_near(cube: Cube, wanted: Layer, margin: int) -> list[Window]:
    window = wanted.window.grown(margin).clipped(cube.grid.window)
    up, left = window.row % _CELL, window.column % _CELL
    window = Window(window.row - up, window.column - left, window.rows + up, window.columns + left)
    near = within(wanted, margin, window)
    for axis in (0, 1):
        near = np.logical_or.reduceat(near, np.arange(0, near.shape[axis], _CELL), axis)
    corners = np.argwhere(near) * _CELL + (window.row, window.column)
    return [
        Window(row, column, _CELL, _CELL).clipped(cube.grid.window)
        for row, column in corners.tolist()
    ]


def _joined(cells: dict[Window, Floats]) -> Layer:
    """Zero, and so invalid, between the cells."""
    window, first = Window.enclosing(list(cells)), next(iter(cells.values()))
    layer = Layer(window, np.zeros((window.rows, window.columns, *first.shape[2:]), first.dtype))
    for cell, values in cells.items():
        layer.over(cell)[...] = values
    return layer
