"""NEON's airborne reflectance."""

from dataclasses import replace

import numpy as np

from bandwise.data.source import Source
from bandwise.io.products.hdf5_file import Hdf5File, without_water_vapour, wkt


def open_neon(file: Hdf5File) -> Source | None:
    cubes = [name for name in file.variables if name.endswith("/Reflectance/Reflectance_Data")]
    if len(cubes) != 1 or not cubes[0].endswith(file.wanted or ""):
        return None
    group, source = cubes[0].rpartition("/")[0], file.array(cubes[0], "bip")
    attributes = file.root[group].attrs
    windows = [np.ravel(attributes[key]) for key in attributes if key.startswith("Band_Window_")]
    code = file.text(f"{group}/Metadata/Coordinate_System/EPSG Code")
    if code and source.transform is not None:
        source = replace(source, crs=wkt(code))
    return without_water_vapour(source, [window.astype(float).tolist() for window in windows])
