"""Checking a finished map, from any tool, against reference labels."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.arrays import Array, Integers, Mask
from bandwise.assess.area import MappedAreas, estimate_areas, mapped_areas
from bandwise.assess.intervals import accuracy_with_intervals
from bandwise.assess.metrics import mcnemar
from bandwise.assess.stratified import Design
from bandwise.data import coordinates
from bandwise.data.labels import Labels
from bandwise.data.matching import listed, recoded
from bandwise.data.regions import distinct
from bandwise.errors import BandwiseError
from bandwise.files import PathLike, check_outputs
from bandwise.io.class_map import ClassMap, open_map
from bandwise.io.labels.features import Features, joined
from bandwise.io.labels.several import Several
from bandwise.io.read_labels import labels_of_dataset, open_labels, read_labels


@dataclass(frozen=True, eq=False)
class _Checked:
    """One map at the reference pixels. The arrays have an entry for each."""

    class_map: ClassMap
    reference: Labels
    """With the map's ids."""
    mapped: Integers
    has_data: Mask
    trains: Mask


def evaluate(
    class_map: Any,
    labels: Any,
    other_map: Any = None,
    *,
    label_field: str | None = None,
    group_field: str | None = None,
    layer: str | None = None,
    unlabelled: str | float | None = None,
    seed: int = 0,
    report: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """A map's accuracy, with the keys of metrics.json. `labels` is as for `read_labels`.

    Pixels that trained the map are left out. Points from `sample` add "area_weighted". With
    `other_map`, both are scored on the same pixels, and compared by McNemar's test.
    `report` names an HTML page to write as well. Nothing is random, so `seed` has no effect.
    """
    maps = [open_map(source) for source in (class_map, other_map) if source is not None]
    grid = maps[0].grid
    maps[-1].raster.check_fits(grid)
    source = open_labels(labels_of_dataset(labels, grid) or labels, grid, layer)
    reference = read_labels(
        source, grid, label_field=label_field, group_field=group_field, unlabelled=unlabelled
    )
    if report is not None:
        if Path(report).suffix.lower() not in (".html", ".htm"):
            raise BandwiseError(f"The report is a web page, so end {report} with .html.")
        inputs = [*reference.files, *(file for opened in maps for file in opened.raster.files)]
        check_outputs([Path(report)], inputs, overwrite=overwrite)
    parts = [part for _, part in source.parts] if isinstance(source, Several) else [source]
    points = [part for part in parts if isinstance(part, Features)]
    design = Design.recorded_in(joined(points)) if points else None
    checks = [_check(opened, reference, design is not None) for opened in maps]
    has_data = np.all([check.has_data for check in checks], axis=0)
    trained = np.any([check.trains for check in checks], axis=0) & has_data
    tested = has_data & ~trained
    names = " or ".join(opened.name for opened in maps)
    if not has_data.any():
        raise BandwiseError(
            f"Every label in {reference.name} lies where {names} has no data. "
            "Check that they belong together."
        )
    if not tested.any():
        raise BandwiseError(
            f"All {trained.sum():,} usable pixels of {reference.name} trained {names}, so none is "
            "left to test on. Give other labels (`bandwise sample` draws points to check), or see "
            "the held-out accuracy in the map's report."
        )

    notes = list(dict.fromkeys(note for check in checks for note in check.reference.audit.notes))
    if not has_data.all():
        notes.append(f"Left out {(~has_data).sum():,} labelled pixels where {names} has no data.")
    if trained.any():
        notes.append(f"Left out {trained.sum():,} labelled pixels that trained {names}.")
    notes += [
        f"{opened.name} records no training pixels on this ground. If any of these labels trained "
        "it, the figures are too high."
        for opened in maps
        if opened.training_pixels is None
    ]
    results, counted = [], [mapped_areas(opened) for opened in maps]
    for check, areas in zip(checks, counted, strict=True):
        weighted = None if design is None else _area_weighted(check, design, areas, notes)
        figures = _counted(check, tested)
        results.append(figures | {"areas": areas.to_json(), "area_weighted": weighted})
    result = results[0] | {
        "training_pixels_left_out": int(trained.sum()),
        "nodata_pixels_left_out": int((~has_data).sum()),
        "labels": reference.summary(),
        "own_estimate": _own_estimate(maps[0], counted[0]),
    }
    if len(checks) == 2:
        test = mcnemar(*((check.mapped == check.reference.ids)[tested] for check in checks))
        result |= {f"mcnemar_{key}": value for key, value in test._asdict().items()}
        result["other_map"] = results[1]
        if results[0]["test_groups"] < tested.sum():
            notes.append(
                "McNemar's test takes pixels to be independent. Those of one field are not, so it "
                "overstates the evidence here."
            )
    result["notes"] = notes
    if report is not None:
        from bandwise.report.evaluation import write_evaluation

        test_pixels, mapped = checks[0].reference.take(tested), checks[0].mapped[tested]
        write_evaluation(Path(report), result, maps[0], counted[0], test_pixels, mapped)
    return result


def _own_estimate(class_map: ClassMap, areas: MappedAreas) -> dict[str, Any] | None:
    """What `classify` said of this map, if its metrics.json lies beside it and counts it alike."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        metrics = json.loads(class_map.raster.files[0].with_name("metrics.json").read_bytes())
        counts = [entry["pixels"] for entry in metrics["areas"]["classes"]]
        if class_map.recorded is not None and counts == areas.pixels.tolist():
            low, high = map(float, metrics["intervals"]["map_accuracy"])
            return {"map_accuracy": float(metrics["map_accuracy"]), "interval": [low, high]}
    return None


def _check(class_map: ClassMap, reference: Labels, sampled: bool) -> _Checked:
    shown = class_map.shown
    rows, columns, inside = coordinates.carry(
        reference.rows, reference.columns, reference.grid, class_map.grid
    )
    positions = np.full(len(reference), len(shown))
    positions[inside] = class_map.positions(class_map.raster.at(rows, columns))
    trained = np.zeros(len(reference), bool)
    if class_map.training_pixels is not None:
        trained = class_map.training_pixels.holds(reference)
    matched = recoded(reference, shown, class_map.name, ids_agreed=sampled)
    return _Checked(
        class_map, matched, shown.ids.take(positions, mode="clip"), positions < len(shown), trained
    )


def _counted(check: _Checked, tested: Mask) -> dict[str, Any]:
    test, mapped = check.reference.take(tested), check.mapped[tested]
    # Rejected pixels are errors, and no class, unless the reference too calls some ground unknown.
    legend = test.legend.only(np.append(check.class_map.legend.ids, distinct(test.ids)))
    return {
        "map": check.class_map.name,
        **accuracy_with_intervals(test.ids, mapped, test.groups, legend),
        **_control(check.class_map, test),
    }


def _control(class_map: ClassMap, test: Labels) -> dict[str, float | None]:
    """The position-only control, where the test pixels lie in the scene that trained the map."""
    accuracy = distance = None
    if (
        (trained := class_map.training_pixels) is not None
        and trained.ids is not None
        and trained.ids.size
    ):
        rows, columns, inside = coordinates.carry(test.rows, test.columns, test.grid, trained.grid)
        if inside.all():
            from bandwise.assess.controls import position_only

            down, across = np.divmod(trained.flat, trained.grid.columns)
            train = Labels(down, across, trained.ids, trained.ids, class_map.legend, trained.grid)
            control = position_only(train, replace(test, rows=rows, columns=columns))
            accuracy = float((control.ids == test.ids).mean())
            distance = float(np.median(control.distances))
    return {"position_only_accuracy": accuracy, "median_distance_pixels": distance}


def _area_weighted(
    check: _Checked, design: Design, areas: MappedAreas, notes: list[str]
) -> dict[str, Any] | None:
    """Estimates from the points that still lie on the pixels drawn for them. Adds to `notes`."""
    class_map, reference = check.class_map, check.reference
    aligned = coordinates.offset(reference.grid, class_map.grid) == (0, 0)
    if not aligned or not design.drawn_from(class_map, areas):
        notes.append(
            f"The points were drawn from another map than {class_map.name}, or it has changed "
            "since, so it gets no area estimates. Rare classes were over-sampled, so its counted "
            "accuracy is not that of the whole map. Give the sampled map, or sample this one."
        )
        return None
    drawn = np.isin(reference.flat, design.rows * reference.grid.columns + design.columns)
    if strays := int((~drawn).sum()):
        notes.append(
            f"{strays:,} points were added or moved, and are no part of the area estimates."
        )
    if not drawn.any():
        return None
    planned = sum(dict(zip(design.strata.tolist(), design.drawn.tolist(), strict=True)).values())
    if (missing := planned - int(drawn.sum())) > 0:
        notes.append(
            f"{missing:,} of the {planned:,} drawn points have no usable class. The area estimates "
            "hold only if those are like the rest."
        )
    if check.trains[drawn].any():
        notes.append(
            f"{check.trains[drawn].sum():,} drawn points fell on training pixels. Those are part "
            "of the map's area, so they stay in the area-weighted figures."
        )
    points, mapped = reference.take(drawn), check.mapped[drawn]
    weights: Array = np.ones(len(points))
    if areas.ground is not None and areas.ground.uniform is None:
        weights = areas.ground.at(points.rows, points.columns)
    legend = points.legend.only(np.append(areas.legend.ids, points.ids))
    estimate = estimate_areas(areas, legend, mapped, points.ids, weights)
    if unsampled := [c["name"] for c in estimate["classes"] if c["area"] is None]:
        notes.append(
            f"No checked point is mapped as: {listed(unsampled)}. The estimates cover only the "
            f"other {estimate['share_of_map_covered']:.1%} of the map."
        )
    if unseen := [c["name"] for c in estimate["classes"] if c["area"] == 0 < c["mapped_area"]]:
        notes.append(
            f"No point was found to be: {listed(unseen)}. An estimate of 0 means too rare for "
            "this sample, not absent."
        )
    if estimate["overall_accuracy_margin"] is None:
        notes.append("Intervals need at least two checked points in each mapped class.")
    return estimate
