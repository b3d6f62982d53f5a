"""What metrics.json says of the written maps: their accuracy, and where labels would help."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from bandwise.arrays import Array, Floats, Mask
from bandwise.assess.assessment import Assessment
from bandwise.assess.ground import ground_of, tree_of
from bandwise.assess.intervals import Interval
from bandwise.assess.map_sample import MapSample, Sheet
from bandwise.data import coordinates
from bandwise.data.cube import Cube
from bandwise.data.grid import Window
from bandwise.data.labels import Labels
from bandwise.data.legend import Legend
from bandwise.data.scene import Scene
from bandwise.data.training_set import TrainingSet
from bandwise.io.labels.sources import open_raster
from bandwise.mapping.to_files import Outputs
from bandwise.models.fitted import FittedModel
from bandwise.workflows.held_out import places_on
from bandwise.workflows.map_estimate import Estimate, estimate

_MUCH = 0.25
"""A share of far ground that the user should hear of."""
_PLACES = 10
_NEIGHBOURHOODS = 60
"""A new label is taken to help about one of this many parts of the map."""


def map_figures(
    training: TrainingSet,
    fitted: FittedModel,
    default: FittedModel,
    assessment: Assessment,
    maps: Mapping[Cube, Outputs],
    memory: int,
) -> tuple[dict[str, Any], Interval | None]:
    """The keys of metrics.json that describe the map's unlabelled ground, and the interval."""
    # The training cubes come first, so that their labels keep their rows on this larger scene.
    by_source = {cube.source.read: cube for cube in maps}
    trained = [by_source.pop(cube.source.read, cube) for cube in training.scene.cubes]
    scene = Scene((*trained, *by_source.values()))
    parts = {cube.source.read: own for cube, own, _ in training.by_cube(training.labels)}
    whole = _wholly_labelled(training) and bool(assessment.folds)
    sheets = {
        number: _written(cube, maps[cube], parts.get(cube.source.read))
        for number, cube in enumerate(scene.cubes)
        if cube in maps and not (whole and number < len(trained))
    }
    found = estimate(training, fitted, default, assessment, scene, sheets, memory)
    if found is None:
        return _from_held_out(assessment)
    sample, far_share = found.sample, found.reach.far_share
    details = {
        "pixels": round(sample.weights.sum()),
        "mean_confidence": float(np.average(sample.confidence, weights=sample.weights)),
        "far_share": far_share,
        "description": _description(default is fitted, far_share),
        "classes": _by_class(fitted.legend, sample, found.result.expected),
    }
    return {
        "map_accuracy": found.result.accuracy,
        "map_estimate": details,
        "label_next": _label_next(found, scene, fitted.legend),
    }, found.result.interval


def _written(cube: Cube, outputs: Outputs, labels: Labels | None) -> Sheet:
    """A swath's map is on another grid than its labels."""
    grid = cube.grid.ground
    if labels is not None and cube.grid.lookup:
        rows, columns, _ = coordinates.carry(labels.rows, labels.columns, cube.grid, grid)
        order = np.lexsort((columns, rows))
        labels = replace(labels, rows=rows[order], columns=columns[order], grid=grid)
    opened = cache(open_raster)

    def read(window: Window) -> tuple[Array, Mask, Floats]:
        ids = opened(outputs.map).read(window)
        return ids, opened(outputs.map).has_data(ids), opened(outputs.confidence).read(window)

    return Sheet(read, grid.window, labels)


def _wholly_labelled(training: TrainingSet) -> bool:
    """Whether the training cubes have a label for all their ground, though not all may be used."""
    counts, scene = training.labels.audit.counts, training.scene
    if counts.get("cubes_labelled_whole") == len(scene.cubes):
        return True
    left_out = counts.get("pixels_not_sampled", 0)
    return bool(left_out and len(training.labels) + left_out >= 0.98 * scene.valid_pixels)


def _label_next(found: Estimate, scene: Scene, legend: Legend) -> list[dict[str, Any]]:
    sample, expected = found.sample, found.result.expected
    need = sample.weights * (1 - expected) * (1 + found.reach.ranks)
    chosen = _neediest(ground_of(scene).places(found.rows, found.columns), need)
    names = {entry.id: entry.name for entry in legend.with_unknown}
    places = places_on(scene, found.rows[chosen], found.columns[chosen])
    return [
        place
        | {"mapped": names[sample.ids[at]], "expected_accuracy": round(float(expected[at]), 4)}
        for at, place in zip(chosen, places, strict=True)
    ]


def _neediest(places: Floats, need: Floats) -> list[int]:
    """Pixels amid the most need, no two of them in one neighbourhood."""
    some = np.arange(0, len(places), len(places) // 2000 + 1)
    count = max(len(some) // _NEIGHBOURHOODS, 1)
    near = tree_of(places[some]).query(places[some], list(range(1, 2 * count + 1)))[1] % len(some)
    scores = need[some][near[:, :count]].sum(axis=1) * np.sqrt(need[some])
    chosen: list[int] = []
    while len(chosen) < _PLACES and scores.max() > 0:
        chosen.append(int(some[best := scores.argmax()]))
        scores[near[best]] = scores[best] = 0
    return chosen


def _by_class(legend: Legend, sample: MapSample, expected: Floats) -> list[dict[str, Any]]:
    rows = []
    for entry in legend:
        own = sample.weights * (sample.ids == entry.id)
        accuracy = float(np.average(expected, weights=own)) if own.any() else None
        share = float(own.sum() / sample.weights.sum())
        rows.append({"id": entry.id, "name": entry.name, "share": share, "accuracy": accuracy})
    return rows


def _description(own_confidence: bool, far_share: float) -> str:
    basis = "the model's confidence" if own_confidence else "the default model's probabilities"
    text = (
        f"It is estimated from {basis} across the map, calibrated on held-out labels, and "
        "supposes that all the ground belongs to the labelled classes."
    )
    if far_share >= _MUCH:
        text += (
            f" About {100 * far_share:.0f} % of the map lies beyond the ground that the labels "
            "sample, so labels in more places would make it surer."
        )
    return text


def _from_held_out(assessment: Assessment) -> tuple[dict[str, Any], Interval | None]:
    description = "Every mapped pixel has a label, so " + (
        "this is the accuracy on held-out labels, which more such ground would have."
        if assessment.folds
        else "there is no other ground to estimate it for."
    )
    details = {"pixels": 0, "mean_confidence": None, "far_share": 0.0, "description": description}
    return {
        "map_accuracy": assessment.overall_accuracy,
        "map_estimate": details | {"classes": []},
        "label_next": [],
    }, (assessment.intervals or {}).get("overall_accuracy")
