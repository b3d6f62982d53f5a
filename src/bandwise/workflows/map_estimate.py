"""`map_accuracy` from the written maps, and where more labels would help most."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.assess.assessment import Assessment
from bandwise.assess.blocks import lie_wall_to_wall
from bandwise.assess.ground import ground_of, tree_of
from bandwise.assess.intervals import Interval, effective_count
from bandwise.assess.map_accuracy import HeldOut, Opinion, estimate_map_accuracy
from bandwise.assess.map_sample import MapSample, Sheet, labels_on_boundaries, sample_maps
from bandwise.assess.reach import Reach
from bandwise.assess.splits import field_labels
from bandwise.data import coordinates
from bandwise.data.cube import Cube
from bandwise.data.labels import Labels
from bandwise.data.legend import Legend
from bandwise.data.regions import distinct
from bandwise.data.scene import Scene
from bandwise.data.training_set import TrainingSet
from bandwise.mapping.to_files import Outputs
from bandwise.models.adaptation import adapt
from bandwise.models.fitted import FittedModel
from bandwise.models.neighbourhoods import affordable_side, score_pixels
from bandwise.workflows.held_out import places_in

_WINDOWS, _WINDOWS_SCORED = 256, 64
"""Of the maps, that are sampled: if they are only read, and if another model must score them."""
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
    labels, seed = training.labels, fitted.seed
    # The training cubes come first, so that their labels keep their rows on this larger scene.
    by_source = {cube.source.read: cube for cube in maps}
    trained = [by_source.pop(cube.source.read, cube) for cube in training.scene.cubes]
    everywhere = Scene((*trained, *by_source.values()))
    parts = {cube.source.read: own for cube, own, _ in training.by_cube(labels)}
    sheets = {
        number: _sheet(cube, maps[cube], parts.get(cube.source.read))
        for number, cube in enumerate(everywhere.cubes)
        if cube in maps
    }
    whole = _wholly_labelled(training) and bool(assessment.folds)
    numbers = [number for number in sheets if not whole or number >= len(trained)]
    windows = _WINDOWS if default is fitted else _WINDOWS_SCORED
    sample = sample_maps([sheets[number] for number in numbers], windows, seed)
    if sample is None:
        return _from_held_out(assessment)

    owners = np.array(numbers)[sample.sheets]
    rows, columns = _on_scene(everywhere, owners, sample)
    ground = ground_of(everywhere)
    places, known = ground.places(rows, columns), np.isin(sample.ids, fitted.legend.ids)
    groups = _groups(labels, assessment)
    reach = Reach.of(
        ground.places(labels.rows, labels.columns), labels, places, sample.ids, sample.weights, seed
    )
    opinion = Opinion(sample.confidence, sample.confidence, known)
    if default is not fitted:
        opinion = _opinion(default, everywhere, rows, columns, sample.ids, memory)
    estimate = estimate_map_accuracy(
        sample,
        opinion,
        _held_out(training, assessment, sample, opinion, reach.far_share),
        known=known,
        groups=groups,
        far_share=reach.far_share,
        labels_on_boundaries=labels_on_boundaries(list(sheets.values()), seed),
        wall_to_wall=lie_wall_to_wall(training),
    )
    names = {entry.id: entry.name for entry in fitted.legend.with_unknown}
    need = (1 - estimate.expected) * (1 + reach.ranks)
    label_next = []
    for at in _neediest(places, sample.weights * need):
        cube, top = everywhere.cubes[owners[at]], everywhere.tops[owners[at]]
        (place,) = places_in(cube, rows[[at]] - top, columns[[at]])
        chance = round(float(estimate.expected[at]), 4)
        label_next.append(place | {"mapped": names[sample.ids[at]], "expected_accuracy": chance})
    details = {
        "pixels": round(sample.weights.sum()),
        "mean_confidence": float(np.average(sample.confidence, weights=sample.weights)),
        "far_share": reach.far_share,
        "description": _description(default is fitted, reach.far_share),
        "classes": _by_class(fitted.legend, sample, estimate.expected),
    }
    figures = {"map_accuracy": estimate.accuracy, "map_estimate": details, "label_next": label_next}
    return figures, estimate.interval


def _sheet(cube: Cube, outputs: Outputs, labels: Labels | None) -> Sheet:
    """A swath's map is on another grid than its labels."""
    grid = cube.grid.ground
    if labels is not None and cube.grid.lookup:
        rows, columns, _ = coordinates.carry(labels.rows, labels.columns, cube.grid, grid)
        order = np.lexsort((columns, rows))
        labels = replace(labels, rows=rows[order], columns=columns[order], grid=grid)
    assert outputs.confidence is not None
    return Sheet(outputs.map, outputs.confidence, grid.window, labels)


def _on_scene(scene: Scene, owners: Integers, sample: MapSample) -> tuple[Integers, Integers]:
    rows, columns = sample.rows.copy(), sample.columns.copy()
    for number in np.unique(owners):
        if (grid := scene.cubes[number].grid).lookup:
            own = owners == number
            rows[own], columns[own] = coordinates.looked_up(grid.lookup, rows[own], columns[own])
    return rows + np.array(scene.tops)[owners], columns


def _wholly_labelled(training: TrainingSet) -> bool:
    """Whether the training cubes have a label for all their ground, though not all may be used."""
    counts, scene = training.labels.audit.counts, training.scene
    if counts.get("cubes_labelled_whole") == len(scene.cubes):
        return True
    left_out = counts.get("pixels_not_sampled", 0)
    return bool(left_out and len(training.labels) + left_out >= 0.98 * scene.valid_pixels)


def _groups(labels: Labels, assessment: Assessment) -> float:
    """How many separate places calibration had. Large regions that lie wall to wall are several."""
    count = len(distinct(labels.groups))
    if assessment.split.kind == "blocks":
        blocks = assessment.split.labels
        return max(count, int(blocks.groups_per_class.sum()))
    return count


def _held_out(
    training: TrainingSet, assessment: Assessment, sample: MapSample, opinion: Opinion, far: float
) -> HeldOut | None:
    folds = assessment.split
    if assessment.folds and not folds.has_test_labels:
        return HeldOut.calibrated(assessment, sample.confidence)
    if not (folds.has_test_labels and far):
        return None
    # Test labels must stay out of it, but the more fields calibration had, the less it misleads.
    fields = field_labels(training)[0]
    count = effective_count(np.sqrt(np.bincount(fields.groups)))
    return HeldOut(opinion.mapped, count, len(fields.legend))


def _opinion(
    default: FittedModel,
    scene: Scene,
    rows: Integers,
    columns: Integers,
    ids: Integers,
    memory: int,
) -> Opinion:
    """What the default model makes of pixels that another model mapped with these ids."""
    best, mapped = np.zeros((2, len(ids)))
    classes = np.searchsorted(default.legend.ids, ids) % len(default.legend)
    for cube, top, own in scene.by_cube(rows):
        read, model = adapt(cube, default).apply(cube, default)
        flat = (rows[own] - top) * cube.grid.columns + columns[own]
        pixels, back = np.unique(flat, return_inverse=True)
        found = np.empty((len(pixels), len(default.legend)), np.float32)
        side, at = affordable_side(model.classifier, memory), np.divmod(pixels, cube.grid.columns)
        for members, scores in score_pixels(model.classifier, Scene((read,)), side, *at):
            found[members] = scores.probabilities
        best[own], mapped[own] = found.max(axis=1)[back], found[back, classes[own]]
    return Opinion(best, mapped, mapped == best)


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
