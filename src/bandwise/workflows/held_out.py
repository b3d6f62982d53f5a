"""Each held-out group's verdict, and the labels that a model firmly disagrees with."""

from pathlib import Path
from typing import Any

import numpy as np

from bandwise.arrays import Integers
from bandwise.assess.assessment import Assessment
from bandwise.assess.doubts import Doubt, firmest
from bandwise.assess.folds import Folds
from bandwise.assess.verdicts import Verdicts
from bandwise.data import coordinates
from bandwise.data.cube import Cube
from bandwise.data.scene import Scene
from bandwise.data.training_set import TrainingSet
from bandwise.models.auto.tuning import ALL_LABELS_USED
from bandwise.models.fitted import FittedModel
from bandwise.tables import write_csv

_PLACE = ("cube", "row", "column", "x", "y")
_VERDICT = ("fold", "pixels", "reference", "verdict", "correct", "confidence", "share_right")


def _places_in(cube: Cube, rows: Integers, columns: Integers) -> list[dict[str, Any]]:
    """Pixels of a cube as a user can find them. x and y are in the cube's coordinate system."""
    transform = cube.grid.transform
    x, y = (at.tolist() for at in coordinates.apply(transform, columns + 0.5, rows + 0.5))
    if transform is None:
        x = y = [None] * len(rows)
    places = zip(rows.tolist(), columns.tolist(), x, y, strict=True)
    return [dict(zip(_PLACE, (cube.name, *place), strict=True)) for place in places]


def places_on(scene: Scene, rows: Integers, columns: Integers) -> list[dict[str, Any]]:
    found: dict[int, dict[str, Any]] = {}
    for cube, top, own in scene.by_cube(rows):
        found |= zip(own.tolist(), _places_in(cube, rows[own] - top, columns[own]), strict=True)
    return [found[number] for number in range(len(rows))]


def write_held_out(path: Path, verdicts: Verdicts | None, folds: Folds, scene: Scene) -> None:
    """A row per group, and none if nothing was held out."""
    rows: Any = []
    if verdicts:
        names = {entry.id: entry.name for entry in folds.labels.legend.with_unknown}
        rows = zip(
            _group_names(verdicts, folds),
            *zip(*map(dict.values, places_on(scene, verdicts.rows, verdicts.columns)), strict=True),
            verdicts.folds.tolist(),
            verdicts.pixels.tolist(),
            map(names.get, verdicts.reference.tolist()),
            map(names.get, verdicts.verdict.tolist()),
            verdicts.correct.tolist(),
            verdicts.confidence.round(4).tolist(),
            verdicts.share_right.round(4).tolist(),
            strict=True,
        )
    write_csv(path, ("group", *_PLACE, *_VERDICT), rows)


def _group_names(verdicts: Verdicts, folds: Folds) -> list[str | int]:
    """The user's names where the groups are the user's, or else numbers from 1."""
    labels, numbers = folds.labels, (verdicts.groups + 1).tolist()
    if not labels.named_groups:
        return list(numbers)
    central = np.searchsorted(
        labels.flat, verdicts.rows * np.int64(labels.grid.columns) + verdicts.columns
    )
    names = dict(enumerate(labels.group_names))
    own = folds.training_groups[central].tolist()
    if folds.has_test_labels or len(set(own)) < len(own):  # Those names are not the groups' own.
        return list(numbers)
    return [names.get(group, number) for group, number in zip(own, numbers, strict=True)]


def doubtful_labels(
    training: TrainingSet, default: FittedModel, assessment: Assessment
) -> list[dict[str, Any]]:
    """Firmest first. The default model's inner folds hold out less at a time, so they know best.

    But they see only a sample of very many labels, and may divide the user's groups.
    """
    labels, folds = training.labels, assessment.split
    doubts = [Doubt(**entry) for entry in default.details["doubtful_labels"]]
    many = labels.named_groups or len(labels) > ALL_LABELS_USED
    if many and assessment.folds and not folds.has_test_labels:
        keys = folds.training_groups.astype(np.int64) * len(labels.legend) + labels.targets
        found = Verdicts.of(assessment, np.concatenate([keys[test] for _, test in folds.masks]))
        doubts = firmest(
            found.rows,
            found.columns,
            found.pixels,
            found.reference,
            found.verdict,
            found.confidence,
        )
    names = {entry.id: entry.name for entry in labels.legend.with_unknown}
    rows, columns = (np.array([doubt[axis] for doubt in doubts], int) for axis in (0, 1))
    return [
        place
        | {"pixels": doubt.pixels, "reference": names[doubt.reference]}
        | {"verdict": names[doubt.verdict], "confidence": doubt.confidence}
        for doubt, place in zip(doubts, places_on(training.scene, rows, columns), strict=True)
    ]
