"""How to cut a scene so that mapping it fits a budget and reads its file about once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

from bandwise.models.contract import Classifier
from bandwise.parallel import thread_count
from bandwise.scene.cube import Cube
from bandwise.scene.grid import Window

Shape = tuple[int, int]

# Spectra are read in pieces small enough to be projected while they are still in cache.
_PIECE_VALUES = 1 << 20
_LARGEST_PIECE_VALUES = 1 << 24
# What a reader of raw files maps at a time.
_MAPPED_BYTES = 1 << 24
# The fixed cost of a call to `score`, in pixels that could have been scored in the same time.
_TILE_COST = 2000


@dataclass(frozen=True)
class Plan:
    region: Shape
    """Regions share nothing, so the halos between them are projected twice. On one computer the
    whole scene is one region, unless a halo's depth of features across it outgrows the budget."""
    cell: Shape
    """The pixels whose features are held together, on the file's own grid of blocks."""
    tile: Shape
    """The most that one call of `score` takes."""
    memory: int
    """Bytes needed, beyond what the process already holds."""

    def regions(self, scene: Window) -> Iterator[Window]:
        return scene.tiles(*self.region)


def aligned(window: Window, shape: Shape) -> Iterator[Window]:
    """Cut a window along a grid that starts at the scene's corner."""
    up, left = window.row % shape[0], window.column % shape[1]
    whole = Window(window.row - up, window.column - left, window.rows + up, window.columns + left)
    return (part.clipped(window) for part in whole.tiles(*shape))


def _block(cube: Cube) -> Shape:
    return min(cube.block_shape[0], cube.grid.rows), min(cube.block_shape[1], cube.grid.columns)


def piece_shape(cube: Cube, columns: int) -> Shape:
    """The size of one read within a cell this wide: whole blocks, unless a block is huge."""
    block_rows, block_columns = _block(cube)
    bands = cube.shape[2]
    pixels = max(_PIECE_VALUES // bands, 1)
    columns = min(columns, max(pixels // (block_rows * block_columns), 1) * block_columns)
    rows = max(pixels // (block_rows * columns), 1) * block_rows
    return min(rows, max(_LARGEST_PIECE_VALUES // (bands * columns), 1)), columns


def readers(cube: Cube) -> int:
    """How many pieces are read at once. Large blocks take turns, since each is held whole."""
    rows, columns = _block(cube)
    return min(thread_count(), 8) if rows * columns * cube.shape[2] <= 4 * _PIECE_VALUES else 1


def reading_memory(cube: Cube, features: int) -> int:
    """A decoded block, and each piece as stored, as float32 and as features."""
    rows, columns = piece_shape(cube, cube.grid.columns)
    pixels = min(rows, cube.grid.rows) * columns
    block = _block(cube)
    stored = cube.shape[2] * cube.dtype.itemsize
    piece = pixels * (2 * stored + 9 * cube.shape[2] + 4 * features)
    return readers(cube) * (piece + max(2 * block[0] * block[1] * stored, _MAPPED_BYTES))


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


def make_plan(
    cube: Cube,
    classifier: Classifier,
    classes: int,
    room: int,
    *,
    tile_size: int | None = None,
    separate: bool = False,
) -> Plan:
    """The cheapest plan that needs at most `room` bytes, or else the one that needs least.

    With `separate`, each region is small and read in one go, as a task for a cluster's worker.
    """
    scene, block, halo = cube.grid.shape, _block(cube), classifier.halo
    features = classifier.projection.features
    held = 4 * features + 1
    reading = reading_memory(cube, features)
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

    widths = _sizes(scene[1], block[1], max(smallest, 32))
    options = []
    for rows, columns in product(_sizes(scene[0], block[0], smallest), widths):
        cell = (rows + 2 * halo) * (columns + 2 * halo)
        panels = [width for width in widths if width > columns and width % columns == 0]
        for panel in [columns] if separate else {scene[1], *([columns, *panels] if halo else [])}:
            reads = rereading(0, rows) * rereading(1, columns) * overlap(1, panel)
            if separate:
                reads *= overlap(0, rows)
                # Results wait in the worker until its whole region is done.
                kept = cell * held + rows * columns * 12 * (classes + 2)
            else:
                # One cell is scored while the next is read; `2 * halo` rows wait for those below.
                kept = held * (2 * cell + 2 * halo * (panel + rows + 4 * halo))
            for tile in tiles(rows, columns):
                pixels = tile[0] * tile[1]
                grown = (tile[0] + 2 * halo) * (tile[1] + 2 * halo)
                memory = reading + kept + working(*tile) + grown * held
                memory += pixels * 16 * (classes + 2)
                # The last term prefers small cells: they start sooner and lose less to a kill.
                cost = reads + (grown + _TILE_COST) / pixels + rows * columns / (50 * side * side)
                plan = (
                    Plan((rows, columns), scene, tile, memory)
                    if separate
                    else Plan((scene[0], panel), (rows, columns), tile, memory)
                )
                options.append((max(memory, room), cost, plan))
    return min(options, key=lambda option: option[:2])[2]
