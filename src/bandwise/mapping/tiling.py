"""How to cut a scene so that mapping it fits a budget and reads its file about once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

from bandwise.data.cube import Cube
from bandwise.data.grid import Window
from bandwise.models.contract import Classifier
from bandwise.parallel import thread_count

Shape = tuple[int, int]

# Spectra are read in pieces small enough to be projected while they are still in cache.
_PIECE_VALUES = 1 << 21
_LARGEST_PIECE_VALUES = 1 << 24
# What a reader of raw files maps at a time.
_MAPPED_BYTES = 1 << 24
# The fixed cost of a call to `score`, in pixels that could have been scored in the same time.
_TILE_COST = 2000
# That of a task on a cluster, in tiles.
_TASK_COST = 0.3
_MOST_READERS = 8
_PROCESS = 300_000_000


@dataclass(frozen=True)
class Tiling:
    region: Shape
    """Regions share nothing, so the halos between them are projected twice. On one computer the
    whole scene is one region, unless a halo's depth of features across it outgrows the budget."""
    cell: Shape
    """The pixels whose features are held together, on the file's own grid of blocks."""
    tile: Shape
    """The most that one call of `score` takes."""
    readers: int = 1
    """Threads that read and project a cell."""
    memory: int = 0
    """Bytes needed, beyond what the process already holds."""

    def regions(self, scene: Window) -> Iterator[Window]:
        return scene.tiles(*self.region)


def aligned(window: Window, shape: Shape) -> Iterator[Window]:
    """Cut a window along a grid that starts at the scene's corner."""
    up, left = window.row % shape[0], window.column % shape[1]
    whole = Window(window.row - up, window.column - left, window.rows + up, window.columns + left)
    return (part.clipped(window) for part in whole.tiles(*shape))


def _block(cube: Cube) -> Shape:
    return min(cube.source.block_shape[0], cube.grid.rows), min(
        cube.source.block_shape[1], cube.grid.columns
    )


def piece_shape(cube: Cube, columns: int) -> Shape:
    """The size of one read within a cell this wide: whole blocks, unless a block is huge."""
    block_rows, block_columns = _block(cube)
    bands = cube.shape[2]
    pixels = max(_PIECE_VALUES // bands, 1)
    columns = min(columns, max(pixels // (block_rows * block_columns), 1) * block_columns)
    rows = max(pixels // (block_rows * columns), 1) * block_rows
    return min(rows, max(_LARGEST_PIECE_VALUES // (bands * columns), 1)), columns


def reading_memory(cube: Cube, features: int, cell: Shape | None = None) -> int:
    """What one reader holds: a decoded block, and a piece as stored, as float32 and projected."""
    cell = cell or cube.grid.shape
    rows, columns = piece_shape(cube, cell[1])
    pixels = min(rows, cell[0]) * columns
    block = _block(cube)
    stored = cube.shape[2] * cube.dtype.itemsize
    piece = pixels * (2 * stored + 4 * cube.shape[2] + 4 * features)
    return piece + max(2 * block[0] * block[1] * stored, _MAPPED_BYTES)


def _sizes(length: int, block: int, smallest: int) -> list[int]:
    """The whole length, then halves, quarters and so on, in whole blocks down to one block."""
    sizes, size = [length], length
    while size > smallest:
        size = -(-size // 2)
        sizes.append(min(-(-size // block) * block, length) if 2 * size > block else size)
    return list(dict.fromkeys(sizes))


def _share(size: int, margin: int, length: int) -> float:
    """Pixels touched per pixel gained, when each part of a length drags a margin along."""
    return 1 + (-(-length // size) - 1) * margin / length


def choose_tiling(
    cube: Cube,
    classifier: Classifier,
    classes: int,
    room: int,
    *,
    tile_size: int | None = None,
    separate: bool = False,
) -> Tiling:
    """The quickest tiling that needs at most `room` bytes, or else the most frugal sensible one.

    With `separate`, each region is small and read in one go, as a task for a cluster's worker.
    """
    scene, block, halo = cube.grid.shape, _block(cube), classifier.halo
    features = classifier.projection.features
    held = 4 * features + 1
    threads = min(thread_count(), _MOST_READERS)
    working = cache(classifier.working_memory)
    side = tile_size or (max(512, 6 * halo) if halo else 256)
    # Thinner tiles would spend nearly all their time on halos.
    smallest = min(side, max(halo // 2, 16 if halo else 1))

    def tiles(rows: int, columns: int) -> Iterator[Shape]:
        if tile_size:
            yield min(rows, tile_size), min(columns, tile_size)
            return
        for width in _sizes(columns, 1, max(smallest, 32)):
            height = min(rows, 2 * max(width, side), side * side // width)
            if height >= min(rows, smallest):
                yield height, width
                if height >= 2 * width:
                    yield width, width

    def rereading(axis: int, size: int) -> float:
        return _share(size, block[axis], scene[axis]) if size % block[axis] else 1

    def overlap(axis: int, size: int) -> float:
        return _share(size, 2 * -(-halo // block[axis]) * block[axis], scene[axis])

    def options() -> Iterator[tuple[float, Tiling]]:
        """Each tiling with its time per pixel, where reading once and scoring once cost 1 each."""
        widths = _sizes(scene[1], block[1], max(smallest, 32))
        for rows, columns in product(_sizes(scene[0], block[0], smallest), widths):
            area, cell = rows * columns, (rows + 2 * halo) * (columns + 2 * halo)
            pieces = -(-area // math.prod(piece_shape(cube, columns)))
            reading = reading_memory(cube, features, (rows, columns))
            panels = [width for width in widths if halo and width % columns == 0]
            for panel in [columns] if separate else {scene[1], *panels}:
                reads = rereading(0, rows) * rereading(1, columns) * overlap(1, panel)
                # Small cells start sooner and lose less to a kill; wide ones read in long runs.
                other = area / (50 * side * side) + 0.05 * (columns < scene[1])
                if separate:
                    reads *= overlap(0, rows)
                    other += _TASK_COST * side * side / area
                    # Results wait in the worker until its whole region is done.
                    kept = cell * held + area * 12 * (classes + 2)
                    shapes = (rows, columns), scene
                else:
                    # One cell is scored while the next is read; two halos wait for those below.
                    kept = held * (2 * cell + 2 * halo * (panel + rows + 4 * halo))
                    shapes = (scene[0], panel), (rows, columns)
                for tile, readers in product(tiles(rows, columns), {1, min(threads, pieces)}):
                    pixels, grown = math.prod(tile), (tile[0] + 2 * halo) * (tile[1] + 2 * halo)
                    memory = readers * reading + kept + working(*tile) + grown * held
                    memory += pixels * 16 * (classes + 2)
                    cost = reads * (1 + 1 / readers) / 2 + (grown + _TILE_COST) / pixels + other
                    yield cost, Tiling(*shapes, tile, readers, memory)

    tilings = list(options())
    # The very least memory can mean reading a file a hundred times to save a few megabytes.
    # Twice the time has to save a sixth of the process's size.
    _, frugal = min(tilings, key=lambda option: (option[1].memory + _PROCESS) * option[0] ** 0.25)
    fitting = (option for option in tilings if option[1].memory <= max(room, frugal.memory))
    return min(fitting, key=lambda option: option[0])[1]
