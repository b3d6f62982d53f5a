"""A raster of a few marked pixels, such as a split, on a grid of any size."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from bandwise.arrays import Array, Integers
from bandwise.data.grid import Grid, Window
from bandwise.data.legend import Legend
from bandwise.mapping.geotiff import Raster, write_cog
from bandwise.mapping.ground import on_ground


def write_sparse(
    path: Path,
    grid: Grid,
    bands: Mapping[str, tuple[Integers, Integers]],
    legend: Legend | None = None,
) -> None:
    """Write a uint8 band per description from (row-major indices, values); the rest is no-data.

    `legend` names the values, in a sidecar.
    """
    marks = []
    for flat, values in bands.values():
        order = np.argsort(flat, kind="stable")
        marks.append((flat[order], values[order]))

    def read(window: Window) -> Array:
        block = np.zeros((window.rows, window.columns, len(marks)), np.uint8)
        starts = np.arange(window.row, window.row + window.rows) * grid.columns + window.column
        for band, (flat, values) in enumerate(marks):
            first, last = np.searchsorted(flat, [starts, starts + window.columns])
            for row in np.flatnonzero(last > first):
                run = slice(first[row], last[row])
                block[row, flat[run] - starts[row], band] = values[run]
        return block

    classes = (legend or Legend.of(np.concatenate([np.unique(v) for _, v in marks]))).classes
    write_cog(path, on_ground(Raster(grid, np.dtype(np.uint8), 0, read, tuple(bands), classes)))
