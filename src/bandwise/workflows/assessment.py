"""Fitting on a fold's training pixels, scoring its test pixels, and pooling the folds."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.assess.controls import position_only
from bandwise.assess.metrics import Accuracy, group_intervals, reliability
from bandwise.data.labels import Labels
from bandwise.models.contract import Training
from bandwise.models.fitted import FittedModel, fit_model


@dataclass(frozen=True, eq=False)
class Tested:
    """One fold's outcome. The arrays have an entry per test pixel."""

    test: Labels
    predicted: Integers
    """The user's ids; the test legend's `unknown` where the model rejected the pixel."""
    confidence: Floats
    control: Integers
    """The class of the nearest pixel whose label the model saw."""
    distances: Floats
    training_pixels: int
    fit_seconds: float


def run_fold(
    name: str, settings: Mapping[str, Any], training: Training, test: Labels
) -> tuple[FittedModel, Tested]:
    """Fit without the test labels, then score the test pixels alone."""
    start = time.perf_counter()
    model = fit_model(name, training, settings)
    fitted = time.perf_counter()
    classes, probabilities = model.score_pixels(training.cube, test.rows, test.columns)
    return model, Tested(
        test,
        np.append(model.legend.ids, test.legend.unknown)[classes],
        np.where(
            classes < 0, probabilities.max(axis=1), probabilities[np.arange(len(test)), classes]
        ),
        *position_only(training.labels, test),
        training_pixels=len(training.labels),
        fit_seconds=fitted - start,
    )


def summarise(folds: Sequence[Tested], *, seed: int = 0) -> dict[str, Any]:
    """The figures of metrics.json, pooled over folds that share a legend and their groups."""
    legend = folds[0].test.legend
    reference = np.concatenate([fold.test.ids for fold in folds])
    groups = np.concatenate([fold.test.groups for fold in folds])
    predicted, confidence, control, distances = (
        np.concatenate([getattr(fold, column) for fold in folds])
        for column in ("predicted", "confidence", "control", "distances")
    )
    bins = reliability(confidence, predicted == reference)
    errors = np.abs(np.subtract(bins["confidence"], bins["accuracy"]))
    return {
        **Accuracy.of(reference, predicted, legend).to_json(),
        "position_only_accuracy": float((control == reference).mean()),
        "median_distance_pixels": float(np.median(distances)),
        "test_groups": len(np.unique(groups)),
        "intervals": group_intervals(reference, predicted, groups, legend, seed),
        "expected_calibration_error": float(np.average(errors, weights=bins["count"])),
        "reliability": bins,
        "folds": [
            {
                "training_pixels": fold.training_pixels,
                "test_pixels": len(fold.test),
                "overall_accuracy": float((fold.predicted == fold.test.ids).mean()),
                "position_only_accuracy": float((fold.control == fold.test.ids).mean()),
            }
            for fold in folds
        ],
    }
