"""Halving a block of a raster. GDAL's own overviews need memory in step with a scene's width."""

import numpy as np

from bandwise.arrays import Array, Floats, Integers


def _corners(values: Array) -> list[Array]:
    """The four pixels of each 2 x 2 square of (bands, rows, columns); an odd edge is repeated."""
    _, rows, columns = values.shape
    if rows % 2 or columns % 2:
        values = np.pad(values, [(0, 0), (0, rows % 2), (0, columns % 2)], mode="edge")
    return [values[:, row::2, column::2] for row in (0, 1) for column in (0, 1)]


def commonest(values: Integers, nodata: float | None) -> Integers:
    """The first class that a square holds twice, or else its first. No-data never outvotes one."""
    a, b, c, d = (np.ascontiguousarray(corner) for corner in _corners(values))
    chosen = d
    for corner, agreed in [
        (c, True),
        (b, True),
        (a, True),
        (c, c == d),
        (b, (b == c) | (b == d)),
        (a, (a == b) | (a == c) | (a == d)),
    ]:
        chosen = np.where((corner != nodata) & agreed, corner, chosen)
    return chosen


def mean(values: Floats) -> Floats:
    """The mean of each square's pixels that are not NaN."""
    missing = np.isnan(values)
    total: Floats = np.sum(_corners(np.where(missing, 0, values)), axis=0)
    with np.errstate(invalid="ignore"):
        total /= np.sum(_corners(~missing), axis=0, dtype=np.uint8)
    return total
