"""The one way to map a cube with any model.

Cells of the cube are read and projected in row-major order. The tiles that get scored lag one
halo up and to the left of the cell just read, so all that they need is already projected: the
cell itself, and two halos' depth of features kept from the cells above it and before it.
"""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from bandwise.arrays import Floats, Integers, Mask
from bandwise.data.band_matching import matched
from bandwise.data.cube import Cube
from bandwise.data.grid import Window
from bandwise.errors import BandwiseError
from bandwise.mapping.tiling import Shape, Tiling, aligned, choose_tiling, piece_shape
from bandwise.models.contract import DEFAULT_MEMORY, Classifier
from bandwise.models.fitted import FittedModel
from bandwise.models.neighbourhoods import Neighbourhood
from bandwise.parallel import one_blas_thread, thread_map
from bandwise.progress import progress


class Mapped(NamedTuple):
    ids: Integers
    """(rows, columns) of the user's ids, with the legend's `nodata` and `unknown`."""
    confidence: Floats
    """(rows, columns) float32, NaN where there is no data."""
    probabilities: Floats | None
    """(rows, columns, classes) float32, likewise."""


Tiles = Generator[tuple[Window, Mapped], None, None]


class Step(NamedTuple):
    cell: Window
    tiles: list[Window]
    """The tiles that can be scored once this cell is read."""


class _Features(NamedTuple):
    window: Window
    values: Floats
    valid: Mask

    def part(self, window: Window) -> "_Features":
        window = window.clipped(self.window)
        place = window.within(self.window).slices
        return _Features(window, self.values[place], self.valid[place])

    def copy(self) -> "_Features":
        return _Features(self.window, self.values.copy(), self.valid.copy())

    def paste(self, other: "_Features") -> None:
        other = other.part(self.window)
        target = self.part(other.window)
        target.values[...], target.valid[...] = other.values, other.valid


def _even_tiles(window: Window, shape: Shape) -> list[Window]:
    """Tiles of nearly equal size, so that none is a sliver with a whole halo to pay for."""

    def cuts(start: int, length: int, size: int) -> Iterator[tuple[int, int]]:
        count = -(-length // size)
        return pairwise(start + length * part // count for part in range(count + 1))

    if not window.pixels:
        return []
    return [
        Window(top, left, bottom - top, right - left)
        for (top, bottom), (left, right) in product(
            cuts(window.row, window.rows, shape[0]), cuts(window.column, window.columns, shape[1])
        )
    ]


def steps(tiling: Tiling, region: Window, scene: Window, halo: int) -> Iterator[Step]:
    """The cells to read for a region, in order, each with the tiles that it completes."""
    for cell in aligned(region.grown(halo).clipped(scene), tiling.cell):
        rows = cell.rows + halo * (cell.row + cell.rows == scene.rows)
        columns = cell.columns + halo * (cell.column + cell.columns == scene.columns)
        ready = Window(cell.row - halo, cell.column - halo, rows, columns).clipped(region)
        yield Step(cell, _even_tiles(ready, tiling.tile))


def _project_cell(
    cube: Cube, classifier: Classifier, cell: Window, held: _Features, readers: int
) -> None:
    def project(queue: Iterator[Window]) -> None:
        for piece in queue:
            spectra, valid = cube.spectra(piece)
            if not valid.any():
                continue
            values = classifier.project(spectra.reshape(piece.pixels, -1)).reshape(*valid.shape, -1)
            target = held.part(piece)
            target.values[...], target.valid[...] = values, valid
            target.values[~valid] = 0
            del spectra, values

    shape = piece_shape(cube, cell.columns)
    # Pieces of one block follow each other, so that the reader decodes it once.
    outer = max(shape[0], cube.source.block_shape[0]), max(shape[1], cube.source.block_shape[1])
    pieces = [piece for block in aligned(cell, outer) for piece in aligned(block, shape)]
    thread_map(project, [iter(pieces)] * min(readers, len(pieces)))


def _project_region(
    cube: Cube, classifier: Classifier, todo: list[Step], readers: int
) -> Iterator[tuple[_Features, list[Window]]]:
    halo, depth = classifier.halo, 2 * classifier.halo
    above: dict[int, _Features] = {}
    before = None
    corner, last = todo[0].cell, todo[-1].cell
    for cell, tiles in todo:
        up, left = min(depth, cell.row - corner.row), min(depth, cell.column - corner.column)
        window = Window(cell.row - up, cell.column - left, cell.rows + up, cell.columns + left)
        shape = (window.rows, window.columns)
        values = np.zeros((*shape, classifier.projection.features), np.float32)
        held = _Features(window, values, np.zeros(shape, bool))
        if cell.column in above:
            held.paste(above.pop(cell.column))
        if left and before is not None:
            held.paste(before)
        _project_cell(cube, classifier, cell, held, readers)
        if halo:
            bottom, right = cell.row + cell.rows, cell.column + cell.columns
            if cell.row < last.row:
                edge = Window(bottom - depth, cell.column, depth, cell.columns)
                above[cell.column] = held.part(edge).copy()
            if cell.column < last.column:
                before = held.part(Window(window.row, right - depth, window.rows, depth)).copy()
        yield held, tiles


def _score(
    fitted: FittedModel, held: _Features, tile: Window, scene: Window, probabilities: bool
) -> Mapped:
    classifier, legend = fitted.classifier, fitted.legend
    wanted = np.ascontiguousarray(held.part(tile).valid)
    mapped = _blank(fitted, (tile.rows, tile.columns), probabilities)
    if not wanted.any():
        return mapped
    read, values, valid = held.part(tile.grown(classifier.halo).clipped(scene))
    part = Neighbourhood.of(
        values, valid, wanted, classifier.halo, classifier.padding, window=tile, read=read
    )
    scores = classifier.score(*part)
    mapped.ids[wanted] = legend.to_ids(scores.classes)
    mapped.confidence[wanted] = scores.confidence
    if mapped.probabilities is not None:
        mapped.probabilities[wanted] = scores.probabilities
    return mapped


def _blank(fitted: FittedModel, shape: Shape, probabilities: bool) -> Mapped:
    legend = fitted.legend
    return Mapped(
        np.full(shape, legend.nodata, legend.dtype),
        np.full(shape, np.nan, np.float32),
        np.full((*shape, len(legend)), np.nan, np.float32) if probabilities else None,
    )


def pending_steps(
    tiling: Tiling, region: Window, scene: Window, halo: int, finished: Callable[[Window], bool]
) -> list[Step]:
    """A region's steps without its finished tiles, from the first row of cells still needed."""
    todo = [
        Step(cell, [tile for tile in tiles if not finished(tile)])
        for cell, tiles in steps(tiling, region, scene, halo)
    ]
    first = min((tile.row for step in todo for tile in step.tiles), default=None)
    if first is None:
        return []
    return [step for step in todo if step.cell.row + step.cell.rows > first - halo]


def map_steps(
    cube: Cube,
    fitted: FittedModel,
    todo: list[Step],
    readers: int,
    *,
    probabilities: bool,
    read_ahead: bool,
) -> Tiles:
    """Map one region of a cube that has the model's bands, here or on a cluster's worker."""
    cells = _project_region(cube, fitted.classifier, todo, readers)
    read_ahead = read_ahead and len(todo) > 1
    # The reader and the scorer share the cores, so neither may use the BLAS's own threads.
    with (
        one_blas_thread() if read_ahead else nullcontext(),
        ThreadPoolExecutor(1, "bandwise-reader") as reader,
    ):
        coming = None
        for left in reversed(range(len(todo))):
            held, tiles = coming.result() if coming else next(cells)
            coming = reader.submit(next, cells) if read_ahead and left else None
            for tile in tiles:
                yield tile, _score(fitted, held, tile, cube.grid.window, probabilities)
            del held


def map_tiles(
    cube: Cube,
    fitted: FittedModel,
    tiling: Tiling,
    *,
    probabilities: bool = False,
    finished: Callable[[Window], bool] = lambda tile: False,
) -> Tiles:
    """Map every unfinished tile of a cube that has the model's bands, in this process."""
    scene = cube.grid.window
    for region in tiling.regions(scene):
        todo = pending_steps(tiling, region, scene, fitted.classifier.halo, finished)
        # An array has no disk to wait for, and a reader would only take cores from the scorer.
        read_ahead = cube.origin is not None
        yield from map_steps(
            cube, fitted, todo, tiling.readers, probabilities=probabilities, read_ahead=read_ahead
        )


def check_tile_size(tile_size: int | None) -> None:
    if tile_size is not None and tile_size < 1:
        raise BandwiseError(f"The tile size is {tile_size}, and must be at least 1 pixel.")


def map_to_arrays(
    cube: Cube,
    fitted: FittedModel,
    *,
    tile_size: int | None = None,
    memory: int | None = None,
    probabilities: bool = False,
) -> Mapped:
    """Map a whole cube into arrays. `memory` bounds the working space, in bytes, beside them."""
    check_tile_size(tile_size)
    cube = fitted.preparation.cube(matched(cube, fitted.bands))
    room = memory or DEFAULT_MEMORY // 2
    tiling = choose_tiling(cube, fitted.classifier, len(fitted.legend), room, tile_size=tile_size)
    whole = _blank(fitted, cube.grid.shape, probabilities)
    with (
        progress("Mapping", cube.grid.window.pixels, "pixels") as advance,
        closing(map_tiles(cube, fitted, tiling, probabilities=probabilities)) as tiles,
    ):
        for tile, mapped in tiles:
            whole.ids[tile.slices], whole.confidence[tile.slices] = mapped.ids, mapped.confidence
            if whole.probabilities is not None:
                whole.probabilities[tile.slices] = mapped.probabilities
            advance(tile.pixels)
    return whole
