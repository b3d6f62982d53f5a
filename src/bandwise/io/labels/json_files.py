"""Labels in JSON: GeoJSON, and the shapes that labelme saves."""

import base64
import io
import json
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from bandwise.arrays import Array
from bandwise.errors import BandwiseError
from bandwise.io.labels.features import Features, vector_features

_MOST_CHECKED_BYTES = 1 << 26
"""Parsing takes ten times a file's size, so a larger one is left to GDAL alone."""
_INSIDE = 0.9
"""A shape with this share of its area within another is drawn on top of it."""


def json_features(path: Path) -> Features:
    try:
        small = path.stat().st_size <= _MOST_CHECKED_BYTES
        document = json.loads(path.read_bytes()) if small else None
    except (ValueError, RecursionError):
        document = None  # GDAL is more lenient, and words the refusal.
    if not isinstance(document, dict):
        return vector_features(path, None)
    if isinstance(document.get("shapes"), list):
        return _labelme_features(path, document)
    features, listed = vector_features(path, None), document.get("features")
    if not isinstance(listed, list) or len(listed) == len(features.numbers):
        return features
    # GDAL passes over an entry that does not call itself a feature, or that repeats an id.
    document["features"] = [
        {
            "type": "Feature",
            "geometry": entry.get("geometry"),
            "properties": entry.get("properties"),
        }
        for entry in (each if isinstance(each, dict) else {} for each in listed)
    ]
    features = vector_features(path, None, json.dumps(document).encode())
    if len(listed) != len(features.numbers):
        raise BandwiseError(
            f"Only {len(features.numbers):,} of the {len(listed):,} features of {path} can be "
            "read. Export it again."
        )
    return features


def _labelme_features(path: Path, document: dict[str, Any]) -> Features:
    import shapely

    shapes = document["shapes"]
    try:
        geometries = np.array([_geometry(shape) for shape in shapes], object)
        names = np.array([_text(shape["label"]) for shape in shapes], object)
        size = [int(document.get(key) or 0) for key in ("imageHeight", "imageWidth")]
        names[names == "__ignore__"] = None
        nested = _cut_out_inner_shapes(geometries, names)
    except (
        *(ValueError, TypeError, LookupError, AttributeError, OSError, OverflowError),
        shapely.errors.ShapelyError,
    ) as error:
        raise BandwiseError(
            f"Cannot read the labelme shapes in {path} ({str(error)[:80]}). Save it again."
        ) from error
    picture = PureWindowsPath(str(document.get("imagePath") or path.name)).stem
    attributes = {
        "label": names,
        "group_id": np.array([_text(shape.get("group_id")) for shape in shapes], object),
        "cube": np.full(len(shapes), picture, object),
    }
    return Features(
        str(path),
        geometries,
        attributes,
        np.arange(1, len(shapes) + 1),
        in_pixels=True,
        shape=(size[0], size[1]) if all(size) else None,
        noun="shape",
        notes=("A shape that lies inside one of another class is cut out of it.",) * nested,
        files=(path,),
    )


def _text(value: object) -> str:
    return "" if value is None else str(value)


def _geometry(shape: dict[str, Any]) -> Any:
    import shapely

    points, kind = np.array(shape["points"], float).reshape(-1, 2), shape.get("shape_type")
    if not (np.abs(points) < 1e9).all():
        raise ValueError("a position is no number of pixels")
    if not len(points):
        return None
    if kind == "circle":
        return shapely.Point(points[0]).buffer(float(np.hypot(*(points[1] - points[0]))), 32)
    if kind == "rectangle":
        return shapely.box(*points.min(axis=0), *points.max(axis=0))
    if kind == "mask":
        from PIL import Image

        picture = Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"])
        steps = np.diff(np.array(picture.convert("L")) > 0, axis=1, prepend=False, append=False)
        rows, columns = np.nonzero(steps)
        (left, top), rows = points.min(axis=0).astype(int), rows[::2]
        runs = shapely.box(left + columns[::2], top + rows, left + columns[1::2], top + rows + 1)
        return shapely.union_all(runs)
    if kind in ("point", "points") or len(points) == 1:
        return shapely.MultiPoint(points)
    if kind in ("line", "linestrip") or len(points) == 2:
        return shapely.LineString(points)
    return shapely.Polygon(points)


def _cut_out_inner_shapes(geometries: Array, names: Array) -> bool:
    """These tools draw no holes, so a bruise is outlined on top of its apple."""
    import shapely

    whole = shapely.make_valid(geometries)
    areas = shapely.area(whole)
    inner, outer = shapely.STRtree(whole).query(whole, "intersects")
    rivals = (
        (names[inner] != names[outer])
        & (areas[inner] > 0)
        & (areas[inner] < _INSIDE * areas[outer])
    )
    inner, outer = inner[rivals], outer[rivals]
    within = (
        shapely.area(shapely.intersection(whole[inner], whole[outer])) >= _INSIDE * areas[inner]
    )
    for host in np.unique(outer[within]):
        holes = shapely.union_all(whole[inner[within & (outer == host)]])
        geometries[host] = shapely.difference(whole[host], holes)
    return bool(within.any())
