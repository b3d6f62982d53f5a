"""The area to work in, from a raster or from polygons."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bandwise.arrays import Mask
from bandwise.data.grid import Grid, Window
from bandwise.errors import BandwiseError
from bandwise.io.labels.features import Features
from bandwise.io.labels.id_raster import IdRaster
from bandwise.io.labels.sources import open_source


def read_mask(source: Any, grid: Grid) -> Callable[[Window], Mask]:
    """A function that gives a window's pixels inside the mask. Threads may share it.

    Inside are the pixels whose centres lie in a polygon, or on a raster's non-zero data.
    """
    opened = open_source(source, grid, None, "mask")
    return (
        _from_raster(opened, grid) if isinstance(opened, IdRaster) else _from_features(opened, grid)
    )


def _from_raster(raster: IdRaster, grid: Grid) -> Callable[[Window], Mask]:
    raster.check_fits(grid)

    def inside(window: Window) -> Mask:
        mask = np.zeros((window.rows, window.columns), bool)
        for rows, columns, _ in raster.over(grid, window, lambda v: raster.has_data(v) & (v != 0)):
            mask[rows - window.row, columns - window.column] = True
        return mask

    if not any(inside(tile).any() for tile in grid.window.tiles(1024, 1024)):
        raise BandwiseError(
            f"{raster.name} is zero or no-data over the whole image, so it leaves nothing. "
            "Mark the area to keep with a value other than 0."
        )
    return inside


def _from_features(features: Features, grid: Grid) -> Callable[[Window], Mask]:
    from bandwise.io.labels.burning import burn

    burnt = burn(features, grid)
    if not len(burnt.rows):
        raise BandwiseError(f"{features.name} holds no pixel's centre. Draw a larger area.")
    order = np.argsort(burnt.rows, kind="stable")
    rows, starts, stops = (
        burnt.rows[order],
        burnt.starts[order],
        (burnt.starts + burnt.lengths)[order],
    )

    def inside(window: Window) -> Mask:
        runs = slice(*np.searchsorted(rows, [window.row, window.row + window.rows]))
        steps = np.zeros((window.rows, window.columns + 1), np.int32)
        for columns, step in ((starts, 1), (stops, -1)):
            across = np.clip(columns[runs] - window.column, 0, window.columns)
            np.add.at(steps, (rows[runs] - window.row, across), step)
        return np.cumsum(steps, axis=1, dtype=np.int32)[:, :-1] > 0

    return inside
