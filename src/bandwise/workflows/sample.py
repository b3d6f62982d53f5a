"""Drawing points at which to check a map."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.assess.area import MappedAreas, mapped_areas
from bandwise.assess.stratified import Design, allocate, draw, sample_size
from bandwise.errors import BandwiseError
from bandwise.files import PathLike, atomic, check_outputs
from bandwise.io.class_map import ClassMap, open_map
from bandwise.progress import log

MAX_POINTS = 1_000_000


def sample(
    class_map: Any,
    out: PathLike,
    *,
    standard_error: float = 0.02,
    expected_accuracy: float = 0.8,
    points: int | None = None,
    min_per_class: int = 30,
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write stratified random points to a GeoPackage, and return how many each class got.

    `class_map` is a path, an array, a DataArray or a `Result`. The number of points gives
    `standard_error` in overall accuracy if the map is as good as `expected_accuracy`; `points`
    sets it directly. Fill in the field `reference`, then `evaluate`.
    """
    out = Path(out)
    if out.suffix.lower() != ".gpkg":
        raise BandwiseError(f"The points are written as a GeoPackage, so end {out} with .gpkg.")
    if not (0.0005 <= standard_error < 0.5 and 0 < expected_accuracy < 1):
        raise BandwiseError(
            "Give --standard-error from 0.0005 to under 0.5, and --expected-accuracy between 0 "
            "and 1. Both are fractions: 0.02 is two percentage points."
        )
    if min_per_class < 2:
        raise BandwiseError("An interval needs two points a class. Raise --min-per-class.")
    opened = open_map(class_map)
    check_outputs([out], opened.raster.files, overwrite=overwrite)
    areas, unclassified = _classified(opened, mapped_areas(opened))
    if not (strata := np.count_nonzero(areas.pixels)):
        raise BandwiseError(f"{opened.name} holds only no-data. Give a map of classes.")
    if points is not None and points < 2 * strata:
        raise BandwiseError(
            f"{opened.name} has {strata} classes, and each needs two points for an interval. "
            f"Give --points {2 * strata} or more."
        )
    total = points or sample_size(standard_error, expected_accuracy)
    counts = allocate(areas, total, min_per_class, exact=points is not None)
    if counts.sum() > MAX_POINTS:
        raise BandwiseError(
            f"That makes {counts.sum():,} points, past the limit of {MAX_POINTS:,}. Ask for fewer."
        )
    if unclassified:
        log.info(
            f"{unclassified:.1%} of {opened.name} is unclassified or no-data, and gets no points. "
            "The shares, and any estimate from these points, are of the rest."
        )
    if opened.recorded is None and opened.raster.nodata is None and 0 in areas.legend.ids:
        log.info("%s declares no no-data value, so 0 is sampled as a class.", opened.name)
    _write(out, opened, draw(opened, areas, counts, seed))

    classes = areas.to_json()["classes"]
    inverse = sum(c["share"] ** 2 / n for c, n in zip(classes, counts, strict=True) if n)
    return {
        "points": int(counts.sum()),
        "expected_standard_error": float(
            np.sqrt(expected_accuracy * (1 - expected_accuracy) * inverse)
        ),
        "basis": areas.basis,
        "unclassified_share": unclassified,
        "classes": [c | {"points": int(n)} for c, n in zip(classes, counts, strict=True)],
    }


def _classified(class_map: ClassMap, areas: MappedAreas) -> tuple[MappedAreas, float]:
    """The areas of the values that are classes, and the share of the others."""
    kept = ~np.isin(areas.legend.ids, class_map.unclassified)
    if not kept.any():
        raise BandwiseError(f"All of {class_map.name} is unclassified. Give a map of classes.")
    sizes = areas.pixels if areas.hectares is None else areas.hectares
    classified = replace(
        areas,
        legend=areas.legend.only(areas.legend.ids[kept]),
        window_pixels=areas.window_pixels[:, kept],
        hectares=None if areas.hectares is None else areas.hectares[kept],
    )
    return classified, float(sizes[~kept].sum() / (sizes.sum() or 1))


def _write(out: Path, class_map: ClassMap, design: Design) -> None:
    import shapely

    from bandwise.mapping.geopackage import append_features, on_the_ground

    grid, count = class_map.grid, len(design.rows)
    names = np.array(class_map.shown.names, object)
    attributes = {
        "point": np.arange(1, count + 1),
        "reference": np.full(count, None),
        "map_class": names[np.searchsorted(class_map.shown.ids, design.strata)],
        **design.attributes(),
    }
    points = on_the_ground(shapely.points(design.columns + 0.5, design.rows + 0.5), grid)
    with atomic(out) as scratch:
        append_features(scratch, "points", "Point", grid.crs, points, attributes)
