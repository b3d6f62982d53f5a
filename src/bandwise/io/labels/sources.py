"""Telling what kind of labels a source holds, and opening it."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.data.grid import Grid
from bandwise.errors import BandwiseError
from bandwise.io.cubes.xarray_objects import is_xarray
from bandwise.io.labels.arrays import array_raster, open_array_file, xarray_raster
from bandwise.io.labels.envi_roi import is_roi_text, roi_text_features, roi_xml_features
from bandwise.io.labels.features import Features, frame_features, vector_features
from bandwise.io.labels.id_raster import IdRaster
from bandwise.io.labels.json_files import json_features
from bandwise.io.labels.kml import kml_features
from bandwise.io.labels.point_tables import read_text, table_features

_VECTORS = ".gpkg .shp .geojson .json .geojsonl .kml .kmz .gml .fgb .gdb .sqlite .tab .mif .zip"
_TABLES = (".csv", ".tsv", ".txt")
ARRAYS = (".npy", ".npz", ".mat", ".h5", ".hdf5")
_EXPORT = {
    ".roi": "an ENVI Classic region file. In ENVI, save it as XML or output the ROIs to ASCII",
    ".xlsx": "a workbook. Save the sheet as 'CSV UTF-8'",
    ".xls": "a workbook. Save the sheet as 'CSV UTF-8'",
    ".dbf": "one part of a Shapefile. Give the .shp file",
    ".shx": "one part of a Shapefile. Give the .shp file",
    ".qgz": "a QGIS project. Give the file of the layer that holds the labels",
}


def is_gdal_raster(path: Path) -> bool:
    others = (*_VECTORS.split(), *_TABLES, *ARRAYS, *_EXPORT, ".xml")
    return path.is_file() and path.suffix.lower() not in others


def open_source(
    source: Any, grid: Grid, layer: str | None, kind: str = "label"
) -> IdRaster | Features:
    if isinstance(source, IdRaster | Features):
        return source
    if hasattr(source, "geometry") and hasattr(source, "columns"):
        return frame_features(source)
    if is_xarray(source):
        return xarray_raster(source, f"the {kind} array")
    if not isinstance(source, str | os.PathLike):
        return array_raster(np.asanyarray(source), f"the {kind} array")
    path = Path(source)
    suffix = path.suffix.lower()
    if not path.exists():
        raise BandwiseError(f"The {kind} file {path} does not exist. Check the path.")
    if suffix in _EXPORT:
        raise BandwiseError(f"{path} is {_EXPORT[suffix]}.")
    if suffix in (".json", ".geojson"):
        return json_features(path)
    if suffix in (".kml", ".kmz"):
        return kml_features(path, layer)
    if suffix in _VECTORS.split():
        return vector_features(path, layer)
    if suffix == ".xml":
        return roi_xml_features(path, grid)
    if suffix in _TABLES:
        text = read_text(path)
        if is_roi_text(text):
            return roi_text_features(path, text)
        return table_features(path, text, grid.ground.transform is not None)
    return open_raster(path, layer)


def open_raster(path: Path, layer: str | None = None) -> IdRaster:
    if path.suffix.lower() in ARRAYS:
        return open_array_file(path, layer)
    from bandwise.io.labels.rasters import open_gdal_raster

    return open_gdal_raster(path, layer)
