"""Runs and connected regions of a sparse table of pixels."""

from itertools import pairwise

import numpy as np

from bandwise.arrays import Array, Integers

# A long table is worked through in pieces, so that temporary arrays stay small.
PIECE = 1 << 18


def ranges(starts: Integers, lengths: Integers) -> Integers:
    """The concatenation of `arange(start, start + length)` for each pair, typed as `starts`."""
    offsets = np.cumsum(lengths) - lengths
    joined = np.arange(lengths.sum(), dtype=starts.dtype)
    joined += np.repeat((starts - offsets).astype(starts.dtype), lengths)
    return joined


def run_starts(values: Array) -> Integers:
    """Where each run of equal values begins."""
    changes = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changes[1:])
    return np.flatnonzero(changes)


def distinct(values: Array) -> Array:
    """`np.unique`, many times faster on ids and groups, which come in runs."""
    pieces = np.split(values, range(PIECE, len(values), PIECE))
    return np.unique(np.concatenate([np.unique(piece[run_starts(piece)]) for piece in pieces]))


def piece_size(width: int) -> int:
    """Pixels in a piece of a table that is so many columns wide: several rows at least."""
    return max(PIECE, 8 * width)


def row_pieces(rows: Integers, size: int, height: int = 1) -> list[slice]:
    """Cut a row-major table about every `size` pixels, at rows that are multiples of `height`."""
    cuts = np.searchsorted(rows, rows[size::size] // height * height).tolist()
    return [slice(*ends) for ends in pairwise(sorted({0, *cuts, len(rows)}))]


def connected_regions(rows: Integers, columns: Integers, ids: Integers) -> Integers:
    """Number the regions of one class that touch at an edge or corner. Pixels are row-major.

    Regions are numbered in the order of their first pixels.
    """
    regions = np.empty(len(ids), np.int32)
    pieces = row_pieces(rows, piece_size(int(columns.max(initial=0))))
    count, seams = 0, []
    for piece in pieces:
        # A piece repeats the row before it, whose pixels so get two numbers that mean one region.
        start = int(np.searchsorted(rows, rows[piece.start - 1])) if piece.start else 0
        part, repeated = slice(start, piece.stop), piece.start - start
        found = count + _regions_of_piece(rows[part], columns[part], ids[part])
        seam = np.stack([regions[start : piece.start], found[:repeated]])
        seams.append(seam[:, np.diff(seam, prepend=-1).any(axis=0)])
        regions[piece], count = found[repeated:], int(found.max()) + 1
    if len(pieces) > 1:
        numbers = _merged_numbers(count, np.hstack(seams))
        for piece in pieces:
            regions[piece] = numbers[regions[piece]]
    return regions


def _components(count: int, first: Integers, second: Integers) -> Integers:
    """Number the connected parts of a graph with these edges, in the order of their first nodes."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return np.asarray(connected_components(edges, directed=False)[1], np.int32)


def _merged_numbers(count: int, pairs: Integers) -> Integers:
    """New numbers, without gaps, for `count` regions of which these (2, n) pairs are one."""
    paired, positions = np.unique(pairs, return_inverse=True)
    components = _components(len(paired), *positions.reshape(2, -1))
    lowest = paired[np.unique(components, return_index=True)[1]][components]
    numbers = np.ones(count, np.int32)
    numbers[paired] = paired == lowest
    np.cumsum(numbers, dtype=np.int32, out=numbers)
    numbers[paired] = numbers[lowest]
    numbers -= 1
    return numbers


def _regions_of_piece(rows: Integers, columns: Integers, ids: Integers) -> Integers:
    """Runs are joined instead of pixels, so no image is made and the scene's size is no matter."""
    # The spare column keeps the end of one row from touching the start of the next.
    width = int(columns.max()) + 2
    keys = rows.astype(np.int64) * width + columns
    breaks = np.flatnonzero((np.diff(keys) != 1) | (ids[1:] != ids[:-1])) + 1
    starts, stops = np.append(0, breaks), np.append(breaks, len(ids))
    regions = regions_of_runs(keys[starts], keys[stops - 1], ids[starts], width)
    return np.repeat(regions, stops - starts)


def regions_of_runs(first: Integers, last: Integers, ids: Integers, width: int) -> Integers:
    """As `connected_regions`, from each run's first and last pixel as `row * width + column`.

    `width` leaves a column to spare.
    """
    lowest = np.searchsorted(last, first - width - 1)
    touching = np.searchsorted(first, last - width + 1, side="right") - lowest
    below, above = np.repeat(np.arange(len(first)), touching), ranges(lowest, touching)
    same = ids[below] == ids[above]
    return _components(len(first), below[same], above[same])
