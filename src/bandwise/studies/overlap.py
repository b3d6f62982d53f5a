"""The share of a run's test patches that hold a pixel whose label fitting saw."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from bandwise.assess.ground import Ground, ground_of
from bandwise.assess.overlap import USUAL_PATCH, patches_with_training
from bandwise.report.study.results import Comparison
from bandwise.studies.design import ComparisonDesign
from bandwise.studies.scenes import TEST, TRAIN, VALIDATION
from bandwise.studies.trials import Trial


def _shares(trial: Trial, ground: Ground, sides: Collection[int]) -> dict[int, float]:
    """By the patch's side, pooled over the folds."""
    labels, counts = trial.folds[0].labels, Counter[int]()
    places = ground.places(labels.rows, labels.columns)
    for fold in trial.folds:
        seen = places[np.isin(fold.roles, (TRAIN, VALIDATION))]
        counts.update(patches_with_training(seen, places[fold.roles == TEST], sides))
    tested = sum(fold.count(TEST) for fold in trial.folds)
    return {side: counts[side] / tested for side in sorted(sides)}


def add_overlap(design: ComparisonDesign, comparison: Comparison, trial: Trial) -> None:
    """To the comparison's last run: at each side that a model may use, and at the usual one."""
    assert design.scene
    ground = ground_of(design.scene.cubes.layout)
    sides = {USUAL_PATCH}.union(*(variant.patches for variant in design.variants))
    comparison.overlap.append(shares := _shares(trial, ground, sides))
    for row_design, row in zip(design.rows, comparison.rows, strict=True):
        if (run := row.runs[-1]).accuracy and not row_design.recorded:
            side, own = run.settings.get("patch") or USUAL_PATCH, row_design.trials[run.number - 1]
            known = shares if run.paired and side in sides else _shares(own, ground, [side])
            run.facts.update(patch_overlap=known[side], overlap_patch=side)
