"""Runs and connected regions of a sparse table of pixels."""

import numpy as np

from bandwise.arrays import Array, Integers


def ranges(starts: Integers, lengths: Integers) -> Integers:
    """The concatenation of `arange(start, start + length)` for each pair."""
    offsets = np.cumsum(lengths) - lengths
    joined = np.arange(lengths.sum(), dtype=np.int64)
    joined += np.repeat(starts - offsets, lengths)
    return joined


def run_starts(values: Array) -> Integers:
    """Where each run of equal values begins."""
    changes = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changes[1:])
    return np.flatnonzero(changes)


def distinct(values: Array) -> Array:
    """`np.unique`, many times faster on ids and groups, which come in runs."""
    return np.unique(values[run_starts(values)])


def connected_regions(rows: Integers, columns: Integers, ids: Integers) -> Integers:
    """Number the regions of one class that touch at an edge or corner. Pixels are row-major.

    Runs are joined instead of pixels, so no image is made and the scene's size is of no account.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not len(ids):
        return np.empty(0, np.int64)
    # The spare column keeps the end of one row from touching the start of the next.
    width = int(columns.max()) + 2
    keys = rows.astype(np.int64) * width + columns
    breaks = np.flatnonzero((np.diff(keys) != 1) | (ids[1:] != ids[:-1])) + 1
    starts, stops = np.append(0, breaks), np.append(breaks, len(ids))
    first, last = keys[starts], keys[stops - 1]
    lowest = np.searchsorted(last, first - width - 1)
    touching = np.searchsorted(first, last - width + 1, side="right") - lowest
    below, above = np.repeat(np.arange(len(starts)), touching), ranges(lowest, touching)
    same = ids[starts[below]] == ids[starts[above]]
    links = coo_array(
        (np.ones(same.sum(), bool), (below[same], above[same])), shape=(len(starts), len(starts))
    )
    regions = connected_components(links, directed=False)[1]
    return np.repeat(regions.astype(np.int64), stops - starts)
