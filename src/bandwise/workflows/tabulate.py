"""The area of each class in each parcel of a map, or in each object on it."""

from pathlib import Path
from typing import Any

import numpy as np

from bandwise.arrays import Array, Integers, Mask
from bandwise.assess.zonal import ZonalCounts, count_zones
from bandwise.data.legend import Legend
from bandwise.data.matching import listed
from bandwise.data.zones import Zones
from bandwise.errors import BandwiseError
from bandwise.files import PathLike, check_outputs
from bandwise.io.class_map import open_map
from bandwise.io.zones import DrawnZones, drawn_zones, objects_on, open_zones, whole_map
from bandwise.progress import log
from bandwise.tables import write_csv


def tabulate(
    class_map: Any,
    out: PathLike | None = None,
    *,
    zones: Any = None,
    zone_field: str | None = None,
    layer: str | None = None,
    objects: bool = False,
    min_pixels: int = 1,
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """A row per zone and class: `zone`, `class_id`, `class`, `pixels`, `hectares` and `share`.

    `zones` is a vector file or a GeoDataFrame. With `objects`, each connected region of mapped
    pixels is a zone, and has a `verdict` and its centre's `row` and `column` too. With neither,
    the whole map is one zone. The rows are also written to `out`, a .csv or .gpkg file.
    """
    out = None if out is None else Path(out)
    if out and out.suffix.lower() not in (".csv", ".gpkg"):
        raise BandwiseError(f"Cannot tell the format of {out}. End its name with .csv or .gpkg.")
    if zones is not None and objects:
        raise BandwiseError("Give --zones or --objects, and not both.")
    if zones is None and (zone_field or layer):
        raise BandwiseError("--zone-field and --layer describe the file of zones. Add --zones.")
    if min_pixels != 1 and not objects:
        raise BandwiseError("--min-pixels is the size of the smallest object. Add --objects.")
    opened = open_map(class_map)
    features = None if zones is None else open_zones(zones, opened.grid, layer)
    inputs = (*opened.raster.files, *(features.files if features else ()))
    check_outputs([out] if out else [], inputs, overwrite=overwrite)

    parts: Zones
    if objects:
        parts = objects_on(opened, min_pixels)
    else:
        parts = (
            drawn_zones(features, opened.grid, zone_field) if features else whole_map(opened.grid)
        )
        if opened.zero_may_be_background:
            log.info(f"{opened.name} declares no no-data value, so 0 is counted as a class.")
    counts = count_zones(opened, parts.runs)
    log.info(counts.basis or "The map has no coordinate system, so there are no hectares.")
    if isinstance(parts, DrawnZones):
        _report_gaps(parts, counts)
    elif not len(counts.zones):
        log.warning(f"Found no {'object' if objects else 'mapped pixel'} on {opened.name}.")

    owners, table = _table(parts, counts, opened.shown)
    if objects:
        rows, columns = parts.runs.centres()
        table["verdict"] = np.array(opened.shown.names, object)[counts.verdicts].tolist()
        table |= {"row": rows[owners].tolist(), "column": columns[owners].tolist()}
    if out and out.suffix.lower() == ".csv":
        write_csv(out, list(table), zip(*table.values(), strict=True))
    elif out:
        from bandwise.mapping.zone_layer import write_zone_layer

        write_zone_layer(out, parts, opened.grid, owners, table)
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def _table(
    zones: Zones, counts: ZonalCounts, legend: Legend
) -> tuple[Integers, dict[str, list[Any]]]:
    """Each row's zone, and the columns. A zone with no mapped pixel keeps a row, with no class."""
    empty = np.flatnonzero(np.bincount(counts.zones, minlength=len(zones.names)) == 0)
    places = np.searchsorted(counts.zones, empty)

    def column(values: Array | list[Any], if_empty: Any = None) -> list[Any]:
        return list(np.insert(np.array(values, object), places, if_empty))

    def rounded(values: Array) -> list[float]:
        """Without the noise in the last digits, which a spreadsheet would show."""
        return [float(f"{value:.12g}") for value in values.tolist()]

    owners, hectares = np.insert(counts.zones, places, empty), counts.hectares
    return owners, {
        "zone": [zones.names[zone] for zone in owners],
        "class_id": column(legend.ids[counts.positions]),
        "class": column(np.array(legend.names, object)[counts.positions]),
        "pixels": column(counts.pixels, 0),
        "hectares": [None] * len(owners) if hectares is None else column(rounded(hectares), 0.0),
        "share": column(rounded(counts.shares)),
    }


def _report_gaps(zones: DrawnZones, counts: ZonalCounts) -> None:
    total = len(zones.names)
    held, mapped = zones.runs.pixels(total), np.bincount(counts.zones, counts.pixels, total)

    def some(which: Mask) -> str:
        names = listed((zones.names[zone] for zone in np.flatnonzero(which)), 5)
        return f"{which.sum():,} of the {total:,} zones ({names})"

    if (empty := mapped == 0).any():
        log.warning(
            f"No mapped pixel lies in {some(empty)}: each is off the map, on no-data or too small "
            "to hold a pixel's centre, and has one row with no class."
        )
    if (partial := ~empty & (zones.beyond | (mapped < held))).any():
        log.warning(f"The map covers only part of {some(partial)}. Their rows are of that part.")
