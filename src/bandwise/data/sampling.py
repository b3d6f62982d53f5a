"""Reading a cube in bounded parts, and drawing well-spread samples that are cheap to read."""

import math
from collections.abc import Iterator

import numpy as np

from bandwise.arrays import Array, Integers, Mask
from bandwise.data.grid import Window
from bandwise.data.source import Bands, Source

READ_VALUES = 1 << 23
# A read's fixed cost, in values that could have been read in the same time.
_READ_COST = 1 << 17
_WINDOW_COST = 1024
"""The same for a window around labels, in pixels."""
_STRIPS = 64
# Past this many values decoded, a sample keeps to some of the file's blocks.
_DECODED_VALUES = 1 << 29
_FEWEST_BLOCKS = 32
_PIXELS_PER_BLOCK = 2048
_GOLDEN = (math.sqrt(5) - 1) / 2


def part_shape(source: Source, window: Window, values: int) -> tuple[int, int]:
    """Whole blocks that hold about this many values of the window, or else one block."""
    block_rows, block_columns = source.block_shape
    pixels = max(values // source.shape[2], 1)
    across = pixels // min(block_rows, window.rows)
    columns = max(across // block_columns, 1) * block_columns
    if across >= window.columns:
        columns = source.shape[1]
    rows = max(pixels // min(columns, window.columns) // block_rows, 1) * block_rows
    return rows, columns


def parts(source: Source, window: Window, values: int) -> list[Window]:
    """Cover a window with parts that share no block of the file."""
    rows, columns = part_shape(source, window, values)
    top, left = window.row % source.block_shape[0], window.column % columns
    outer = Window(window.row - top, window.column - left, window.rows + top, window.columns + left)
    return [part.clipped(window) for part in outer.tiles(rows, columns)]


def _halved(
    rows: Integers, columns: Integers, members: Integers, halo: int, fixed: int
) -> tuple[int, list[Integers]]:
    """Halve a box of pixels for as long as reading the halves apart is cheaper."""
    box = Window.around(rows[members], columns[members])
    cost = box.grown(halo).pixels + fixed
    if cost <= 2 * (len(members) + (2 * halo + 1) ** 2 + fixed):
        return cost, [members]
    if box.rows >= box.columns:
        first = rows[members] < box.row + box.rows // 2
    else:
        first = columns[members] < box.column + box.columns // 2
    cost_a, parts_a = _halved(rows, columns, members[first], halo, fixed)
    cost_b, parts_b = _halved(rows, columns, members[~first], halo, fixed)
    return (cost_a + cost_b, parts_a + parts_b) if cost_a + cost_b < cost else (cost, [members])


def clusters(
    rows: Integers, columns: Integers, shape: tuple[int, int], halo: int = 0, block: int = 1
) -> list[Integers]:
    """Divide pixels into clusters that are each worth one read with a halo, and fit this shape.

    A cluster lists its pixels in row-major order. Any read costs at least a `block` of pixels.
    """
    if not len(rows):
        return []
    width = np.int64(columns.max()) + 1
    cells = rows // shape[0] * width + columns // shape[1]
    order = np.argsort(rows * width + columns, kind="stable")
    order = order[np.argsort(cells[order], kind="stable")]
    return [
        members
        for cell in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)
        for members in _halved(rows, columns, cell, halo, max(_WINDOW_COST, block))[1]
    ]


def _runs(positions: Integers, block: int, gap: int, longest: int) -> list[Integers]:
    """Split ascending positions into runs that are each worth one read."""
    apart = (np.diff(positions) > gap) & (np.diff(positions // block) > 0)
    longest = longest // block * block or longest
    return np.split(positions, np.flatnonzero(apart | (np.diff(positions // longest) > 0)) + 1)


def gather(
    source: Source, rows: Integers, columns: Integers, bands: Bands = None
) -> Iterator[tuple[Integers, Integers, Array, Mask]]:
    """The pixels where ascending rows and columns cross, a bounded part at a time.

    Yields each part's rows and columns, its stored values, and which pixels are inside the area.
    """
    block_rows, block_columns = source.block_shape
    pixels = max(READ_VALUES // source.shape[2], 2)
    if block_rows * block_columns <= 4 * pixels:
        # Two reads of one block would decode it twice.
        pixels = max(pixels, block_rows * block_columns)
    width = min(block_columns, int(columns[-1] - columns[0]) + 1)
    tallest = max(pixels // width, 2) if block_columns > 1 else max(block_rows, 128)
    for down in _runs(rows, block_rows, 1, tallest + tallest % 2):
        height = int(down[-1] - down[0]) + 1
        gap = max(_READ_COST // (height * source.shape[2]), 1)
        for across in _runs(columns, block_columns, gap, max(pixels // height, 2)):
            window = Window(int(down[0]), int(across[0]), height, int(across[-1] - across[0]) + 1)
            whole = len(down) * len(across) == window.pixels
            chosen = np.s_[:, :] if whole else np.ix_(down - down[0], across - across[0])
            inside = source.inside(window)[chosen]
            if inside.any():
                yield down, across, source.read(window, bands)[chosen], inside


def spread(length: int, count: int, run: int = 2) -> Integers:
    """Ascending positions in `count` short runs, jittered so as not to beat with crop rows."""
    slots = -(-length // run)
    if count >= slots:
        return np.arange(length)
    steps = np.arange(count)
    starts = np.unique(((steps + (steps * _GOLDEN + 0.5) % 1) * slots / count).astype(np.int64))
    positions: Integers = (starts[:, None] * run + np.arange(run)).ravel()
    return positions[positions < length]


def _lattice(window: Window, pixels: float) -> tuple[Integers, Integers]:
    """Pairs of rows and of columns, so that each pixel has neighbours to measure noise against."""
    if pixels >= window.pixels:
        strips, pairs = window.rows, window.columns
    else:
        # Most files store rows together, so more columns cost nothing and more rows do.
        strips = min(_STRIPS, math.ceil(math.sqrt(pixels) / 2), -(-window.rows // 2))
        strips = max(strips, math.ceil(pixels / 2 / window.columns))
        pairs = math.ceil(pixels / 4 / strips)
    return window.row + spread(window.rows, strips), window.column + spread(window.columns, pairs)


def lattices(source: Source, pixels: float) -> list[tuple[Integers, Integers]]:
    """Rows and columns that cross in about this many pixels, or in all of a smaller cube.

    They depend on the cube's shape alone, unless that would decode much of a large, tiled file.
    """
    rows, columns = _lattice(source.window, pixels)
    height, width = source.block_shape
    touched = len(np.unique(rows // height)) * len(np.unique(columns // width))
    down, across = -(-source.shape[0] // height), -(-source.shape[1] // width)
    count = max(_FEWEST_BLOCKS, int(pixels) // _PIXELS_PER_BLOCK)
    if (
        min(height, width) == 1
        or count >= touched
        or touched * height * width * source.shape[2] <= _DECODED_VALUES
        or pixels >= count * height * width
    ):
        return [(rows, columns)]
    steps = np.arange(count)
    tops = ((steps + 0.5) / count * down).astype(int)
    lefts = ((steps * _GOLDEN + 0.5) % 1 * across).astype(int)
    blocks = sorted(set(zip(tops.tolist(), lefts.tolist(), strict=True)))
    return [
        _lattice(
            Window(top * height, left * width, height, width).clipped(source.window),
            pixels / len(blocks),
        )
        for top, left in blocks
    ]
