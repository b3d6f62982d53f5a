"""The accuracy of a scene's maps, estimated from a sample of their unlabelled pixels."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from bandwise.arrays import Array, Floats, Integers, Mask
from bandwise.assess.assessment import Assessment
from bandwise.assess.blocks import lie_wall_to_wall
from bandwise.assess.ground import ground_of
from bandwise.assess.intervals import Interval, effective_count
from bandwise.assess.map_accuracy import HeldOut, MapAccuracy, Opinion, estimate_map_accuracy
from bandwise.assess.map_sample import MapSample, Sheet, labels_on_boundaries, sample_maps
from bandwise.assess.reach import Reach
from bandwise.assess.splits import field_labels
from bandwise.data import coordinates
from bandwise.data.cube import Cube
from bandwise.data.grid import Window
from bandwise.data.scene import Scene
from bandwise.data.training_set import TrainingSet
from bandwise.models.fitted import FittedModel
from bandwise.models.neighbourhoods import affordable_side, score_pixels
from bandwise.workflows.opinions import Opinions

_WINDOWS, _WINDOWS_MAPPED = 96, 6
"""Of the maps, that are sampled: if they are written, and if they must be mapped for it."""


class Estimate(NamedTuple):
    """The sample of a scene's maps, with each pixel's row and column on that scene."""

    result: MapAccuracy
    sample: MapSample
    reach: Reach
    rows: Integers
    columns: Integers


def expected_accuracy(
    training: TrainingSet, default: FittedModel, memory: int
) -> tuple[float, Interval] | None:
    """`map_accuracy` of the default model on its own scene, with no written map and no folds.

    It maps a few windows. It is None if those hold no unlabelled ground.
    """
    scene, classifier = training.scene, default.classifier
    parts = {cube: own for cube, own, _ in training.by_cube(training.labels)}

    @cache
    def read(cube: Cube, window: Window) -> tuple[Array, Mask, Floats]:
        prepared = default.preparation.cube(cube)
        mapped = prepared.spectra(window)[1]
        rows, columns = np.nonzero(mapped)
        ids, confidence = np.zeros(mapped.shape, np.int64), np.zeros(mapped.shape)
        side, at = affordable_side(classifier, memory), (rows + window.row, columns + window.column)
        for own, scores in score_pixels(classifier, Scene((prepared,)), side, *at):
            ids[rows[own], columns[own]] = default.legend.to_ids(scores.classes)
            confidence[rows[own], columns[own]] = scores.confidence
        return ids, mapped, confidence

    sheets = {
        number: Sheet(partial(read, cube), cube.grid.window, parts.get(cube))
        for number, cube in enumerate(scene.cubes)
    }
    found = estimate(training, default, default, None, scene, sheets, memory)
    return None if found is None else (found.result.accuracy, found.result.interval)


def estimate(
    training: TrainingSet,
    fitted: FittedModel,
    default: FittedModel,
    assessment: Assessment | None,
    scene: Scene,
    sheets: dict[int, Sheet],
    memory: int,
) -> Estimate | None:
    """`sheets` go by the position of their cubes in `scene`, which begins with the training's."""
    labels, seed, windows = (
        training.labels,
        fitted.seed,
        _WINDOWS if assessment else _WINDOWS_MAPPED,
    )
    if (sample := sample_maps([*sheets.values()], windows, seed)) is None:
        return None
    rows, columns = _on_scene(scene, sheets, sample)
    ground, known = ground_of(scene), np.isin(sample.ids, fitted.legend.ids)
    places = ground.places(labels.rows, labels.columns), ground.places(rows, columns)
    reach = Reach.of(places[0], labels, places[1], sample.ids, sample.weights, seed)

    opinions, best = Opinions(default, scene, rows, columns), sample.ids
    opinion = Opinion(sample.confidence, sample.confidence, known)
    if default is not fitted:
        table, ids = opinions.probabilities(memory), default.legend.ids
        mapped = table[np.arange(len(table)), np.searchsorted(ids, sample.ids) % len(ids)]
        best = ids[table.argmax(axis=1)]
        opinion = Opinion(table.max(axis=1), mapped, best == sample.ids)
    # Labels that lie wall to wall hold each class's variety, and were calibrated block by block.
    doubted = reach.far_share > 0 and not lie_wall_to_wall(training)
    result = estimate_map_accuracy(
        sample,
        opinion,
        _held_out(training, assessment, sample, opinion, reach.far_share),
        known=known,
        group_sizes=np.unique(labels.groups, return_counts=True)[1],
        far_share=reach.far_share,
        labels_on_boundaries=labels_on_boundaries([*sheets.values()], windows // 3, seed),
        seconded=opinions.plain_ids(training) == best if doubted else None,
    )
    return Estimate(result, sample, reach, rows, columns)


def _on_scene(
    scene: Scene, sheets: dict[int, Sheet], sample: MapSample
) -> tuple[Integers, Integers]:
    rows, columns = sample.rows.copy(), sample.columns.copy()
    for position, (number, sheet) in enumerate(sheets.items()):
        grid, own = scene.cubes[number].grid, sample.sheets == position
        if grid.lookup and sheet.extent == grid.ground.window:
            rows[own], columns[own] = coordinates.looked_up(grid.lookup, rows[own], columns[own])
        rows[own] += scene.tops[number]
    return rows, columns


def _held_out(
    training: TrainingSet,
    assessment: Assessment | None,
    sample: MapSample,
    opinion: Opinion,
    far_share: float,
) -> HeldOut | None:
    if assessment and not assessment.split.has_test_labels:
        return HeldOut.calibrated(assessment, sample.confidence) if assessment.folds else None
    if not far_share:
        return None
    # No held-out result may enter, but the more fields calibration had, the less it misleads.
    fields = field_labels(training)[0]
    count = effective_count(np.sqrt(np.bincount(fields.groups)))
    return HeldOut(opinion.mapped, count, len(fields.legend))
