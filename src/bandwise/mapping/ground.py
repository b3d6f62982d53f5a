"""A swath's map, laid on the ground through its lookup table."""

from dataclasses import replace

import numpy as np

from bandwise.arrays import Array
from bandwise.data.grid import Window
from bandwise.mapping.geotiff import Raster

# A swath lies aslant, so only a square of the ground is fed by a small part of it.
_SIDE = 256


def on_ground(raster: Raster) -> Raster:
    """The raster itself, unless it has a swath's rows and columns."""
    if (lookup := raster.grid.lookup) is None:
        return raster

    def read(window: Window) -> Array:
        depth = raster.read(Window(0, 0, 1, 1)).shape[2:]
        placed = np.full((window.rows, window.columns, *depth), raster.nodata, raster.dtype)
        table = lookup.read(window)
        for part in window.tiles(_SIDE, _SIDE):
            where = part.within(window).slices
            shown = table[0][where] >= 0
            if shown.any():
                rows, columns = (entries[where][shown] for entries in table)
                box = Window.around(rows, columns)
                placed[where][shown] = raster.read(box)[rows - box.row, columns - box.column]
        return placed

    return replace(raster, grid=lookup.grid, read=read)
