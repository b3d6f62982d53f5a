"""The one way to open a cube, whatever it is stored in."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.errors import BandwiseError
from bandwise.scene.bands import Exclude, excluded_bands
from bandwise.scene.cube import Cube
from bandwise.scene.cube_readers.axes import Axes
from bandwise.scene.cube_readers.numpy_arrays import open_array, open_npy
from bandwise.scene.cube_readers.source import Source
from bandwise.scene.datasets import find_dataset


def open_cube(
    source: Any,
    *,
    variable: str | None = None,
    axes: Axes = None,
    exclude: Exclude = None,
    mask: Any = None,
) -> Cube:
    if isinstance(source, Cube):
        return source
    if isinstance(source, np.ndarray):
        return Cube(open_array(source, axes=axes))
    if dataset := find_dataset(source):
        return Cube(dataset.source(), origin={"source": dataset.name})
    path = Path(source)
    if not path.exists():
        raise BandwiseError(f"{path} does not exist. Check the path.")
    origin = {"source": str(path.absolute())}
    if path.suffix == ".npy":
        return Cube(open_npy(path, axes), origin=origin)
    from bandwise.scene.cube_readers.gdal import open_gdal

    return Cube(open_gdal(str(path), str(path.absolute())), origin=origin)
