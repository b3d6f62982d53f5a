"""A table of zones as a GeoPackage layer, in which each row has its zone's outline."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely

from bandwise.arrays import Array, Integers
from bandwise.data.grid import Grid
from bandwise.data.regions import run_starts
from bandwise.data.zones import Zones
from bandwise.files import atomic
from bandwise.io.zones import DrawnZones
from bandwise.mapping.geopackage import append_features, on_the_ground

_TYPES = {"class": object, "verdict": object, "hectares": float, "share": float}


def write_zone_layer(
    path: Path, zones: Zones, grid: Grid, owners: Integers, table: dict[str, list[Any]]
) -> None:
    """`owners` holds each row's zone. Drawn zones keep their file's coordinate system."""
    if isinstance(zones, DrawnZones):
        crs, shapes = zones.features.crs, zones.features.geometries.copy()
        broken = ~shapely.is_valid(shapes)
        shapes[broken] = shapely.make_valid(shapes[broken], method="structure")
        outlines = _united(shapes, zones.of_feature)
    else:
        runs, crs = zones.runs, grid.crs
        boxes = shapely.box(runs.starts, runs.rows, runs.stops, runs.rows + 1)
        outlines = on_the_ground(shapely.simplify(_united(boxes, runs.zones), 0), grid)
    areas = np.isin(shapely.get_type_id(outlines), [-1, 3, 6]).all()
    fields = {name: _field(name, values) for name, values in table.items()}
    with atomic(path) as scratch:
        kind = "MultiPolygon" if areas else "Unknown"
        append_features(scratch, "zones", kind, crs, outlines[owners], fields)


def _united(shapes: Array, zones: Integers) -> Array:
    order = np.argsort(zones, kind="stable")
    shapes, first = shapes[order], run_starts(zones[order])
    united, sizes = shapes[first], np.diff(first, append=len(shapes))
    for zone in np.flatnonzero(sizes > 1):
        united[zone] = shapely.union_all(shapes[first[zone] : first[zone] + sizes[zone]])
    return united


def _field(name: str, values: list[Any]) -> Array:
    if name == "zone" and not all(isinstance(value, int) for value in values):
        return np.array(list(map(str, values)), object)
    if name in _TYPES:
        return np.array(values, _TYPES[name])
    missing = [value is None for value in values]
    return np.ma.array([value or 0 for value in values], np.int64, mask=missing)
