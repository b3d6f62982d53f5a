"""The zones to tabulate: the features of a vector file, or the objects on a map."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from bandwise.arrays import Array, Integers, Mask
from bandwise.data.grid import Grid, Window
from bandwise.data.regions import run_starts
from bandwise.data.zones import Runs, Zones
from bandwise.errors import BandwiseError
from bandwise.io.class_map import ClassMap
from bandwise.io.labels.burning import burn
from bandwise.io.labels.features import Features
from bandwise.io.labels.sources import open_source
from bandwise.parallel import thread_map
from bandwise.progress import log

_NAMING_FIELDS = (r"^(zone|name)$", r"zone|name|parcel|plot|field", r"(^|[\W_])id$")
"""Fields that may name the zones, the likeliest first. Any other field of text comes next."""


@dataclass(frozen=True, eq=False)
class DrawnZones(Zones):
    features: Features
    of_feature: Integers
    """Each feature's zone."""
    beyond: Mask
    """Whether each zone reaches past the map's edge."""


def open_zones(source: Any, grid: Grid, layer: str | None) -> Features:
    features = open_source(source, grid, layer, "zone")
    if not isinstance(features, Features):
        raise BandwiseError(
            f"{features.name} is a raster, and zones are polygons. "
            "Give a vector file, such as a GeoPackage or a Shapefile."
        )
    return features


def drawn_zones(features: Features, grid: Grid, field: str | None) -> DrawnZones:
    """Features of one name are one zone. A feature with no name is a zone of its own."""
    field = features.field_named(field) if field else _naming_field(features)
    names = _names(features.attributes[field] if field else features.numbers)
    positions: dict[Any, int] = {}
    of_feature = np.empty(len(names), np.int64)
    taken = set(names)
    for feature, name in enumerate(names):
        if name is None:
            name = f"{features.noun} {features.numbers[feature]}"
            while name in taken:
                name += " (no name)"
            taken.add(name)
        of_feature[feature] = positions.setdefault(name, len(positions))

    burnt = burn(features, grid)
    for note in (*features.notes, *burnt.notes):
        log.info(note)
    if nameless := names.count(None):
        log.info(f"{nameless:,} of the features have no {field}, and are named by their number.")
    if len(positions) < len(names):
        log.info(f"Features of one name are one zone: {len(names):,} make {len(positions):,}.")
    if burnt.repaired.any():
        log.info(f"Repaired {burnt.repaired.sum():,} of the polygons, which were not valid.")
    stops = burnt.starts + burnt.lengths
    runs = Runs.united(of_feature[burnt.owners], burnt.rows, burnt.starts, stops, grid)
    beyond = np.bincount(of_feature, burnt.overhanging) > 0
    return DrawnZones(list(positions), runs, features, of_feature, beyond)


def _names(cells: Array) -> list[Any]:
    """As they were written, so that the table joins back to the file. None where there is none."""

    def name(cell: Any) -> int | float | str | None:
        if isinstance(cell, float):  # A column of whole numbers is read as floats if one is empty.
            return None if cell != cell else int(cell) if cell.is_integer() else cell
        if cell is None or type(cell) is int:
            return cell
        return str(cell) if str(cell).strip() else None

    return list(map(name, cells.tolist()))


def _naming_field(features: Features) -> str | None:
    """The likeliest field that gives each feature a name of its own."""
    fields = features.attributes
    likely = [name for form in _NAMING_FIELDS for name in fields if re.search(form, name.lower())]
    for field in (*likely, *(name for name in fields if fields[name].dtype == object)):
        names = set(_names(fields[field])) - {None}
        measured = "area" in field.lower() or any(isinstance(name, float) for name in names)
        if len(names) == len(features.numbers) and not measured:
            log.info(f"The zones are named by the field {field!r}. --zone-field chooses another.")
            return field
    log.info(
        f"No field names each zone, so a zone is its {features.noun}'s number."
        + f" --zone-field chooses one of: {', '.join(fields)}." * bool(fields)
    )
    return None


def whole_map(grid: Grid) -> Zones:
    rows, zeros = np.arange(grid.rows), np.zeros(grid.rows, np.int64)
    return Zones(["all"], Runs(zeros, rows, zeros, zeros + grid.columns))


def objects_on(class_map: ClassMap, min_pixels: int) -> Zones:
    """Each connected region of mapped pixels, numbered from 1 as a page is read."""
    grid, shown = class_map.grid, class_map.shown
    mapped = np.arange(len(shown) + 1) < len(shown)
    if class_map.zero_may_be_background:
        log.info(f"{class_map.name} declares no no-data value, so 0 is taken as the background.")
        mapped[:-1] = shown.ids != 0

    def runs(window: Window) -> Integers:
        lengths, positions = class_map.runs(window)
        joined = run_starts(mapped[positions])
        inside = np.repeat(mapped[positions[joined]], np.add.reduceat(lengths, joined))
        edges = np.diff(inside.reshape(window.rows, -1), axis=1, prepend=False, append=False)
        rows, columns = np.divmod(np.flatnonzero(edges), window.columns + 1)
        return np.stack([rows[::2] + window.row, *(columns.reshape(-1, 2).T + window.column)])

    rows, starts, stops = np.hstack(thread_map(runs, class_map.windows))
    ground = Runs.united(np.zeros_like(rows), rows, starts, stops, grid)
    if ground.pixels().sum() == grid.window.pixels:
        log.warning(
            f"{class_map.name} has no background, so all of it is one object. "
            "Map the cube with --mask auto, or mark the background as no-data."
        )
    objects = ground.objects(grid, min_pixels)
    return Zones(list(range(1, len(objects.pixels()) + 1)), objects)
