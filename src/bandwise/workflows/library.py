"""What `classify` does differently with a spectral library: only test labels can assess it."""

from pathlib import Path
from typing import Any

import numpy as np

from bandwise.assess.assessment import Assessment, FoldResult
from bandwise.assess.controls import PositionOnly
from bandwise.assess.folds import Folds
from bandwise.assess.intervals import exact_interval
from bandwise.assess.splits import field_labels
from bandwise.assess.verdicts import Verdicts
from bandwise.data.labels import Labels
from bandwise.data.training_set import TrainingSet
from bandwise.models.estimator import Estimator
from bandwise.progress import timed
from bandwise.workflows.assessing import Assessed
from bandwise.workflows.held_out import write_held_out

_NOT_ASSESSED = (
    "The model learnt from a spectral library, which says nothing of how often it is right on "
    "this ground, so accuracy was not assessed. To measure it, give --test-labels."
)
_NO_ESTIMATE = (
    "The model learnt from a spectral library, so its confidence is not calibrated, and nothing "
    "is estimated for the ground that has no test label."
)


def library_folds(data: TrainingSet, test: Labels | None, gap: int | None) -> Folds:
    """One fold in which every test label tests, or none. No mixture is ever tested."""
    if test is None:
        return Folds("given", data.labels, data.labels.groups, (), 0, _NOT_ASSESSED)
    fields, gap = field_labels(TrainingSet(data.ground, test), gap)
    everything = np.ones(len(test), bool)
    description = f"The library trains, and the test pixels are those of {test.name}."
    return Folds("given", fields, test.groups, ((~everything, everything),), gap, description)


def fit_and_test(
    data: TrainingSet, estimator: Estimator, folds: Folds, timings: dict[str, float]
) -> Assessed:
    with timed(timings, "fitting"):
        fitted = estimator.fit(data)
    results, memory = [], estimator.options.memory
    if len(folds):
        test = folds.labels
        with timed(timings, "assessing"):
            found = fitted.predict_pixels(data.ground, test, memory)
        no_control = PositionOnly(test.ids, np.zeros(len(test)))  # `library_figures` blanks it.
        times = timings["fitting"], timings["assessing"]
        results.append(FoldResult(test, *found, no_control, 0, *times))
    assessment = Assessment(folds, tuple(results), fitted.seed)
    return Assessed(fitted, fitted, data, assessment, None, memory)


def summary(data: TrainingSet) -> dict[str, Any]:
    """As that of other labels. No pixel is labelled, and each spectrum is a group."""
    assert data.library is not None
    found, ids = data.labels.summary(), data.library.ids
    classes = [
        entry | {"pixels": 0, "groups": int((ids == entry["id"]).sum())}
        for entry in found["classes"]
    ]
    return found | {"pixels": 0, "groups": len(ids), "spectra": len(ids), "classes": classes}


def library_figures(assessment: Assessment, data: TrainingSet, folder: Path) -> dict[str, Any]:
    """The accuracy keys of metrics.json. It also writes held-out.csv into `folder`."""
    figures, group_accuracy = assessment.to_json(), None
    intervals = {"map_accuracy": None, **(figures["intervals"] or {})}
    verdicts = Verdicts.of(assessment) if assessment.folds else None
    write_held_out(folder / "held-out.csv", verdicts, assessment.split, data.ground)
    if verdicts:
        group_accuracy = float(verdicts.correct.mean())
        intervals["group_accuracy"] = exact_interval(group_accuracy, len(verdicts.correct))
    # No training pixel has a position.
    control = {"position_only_accuracy": None}
    description = _NO_ESTIMATE if verdicts else _NOT_ASSESSED
    estimate = {"pixels": 0, "mean_confidence": None, "far_share": 0.0}
    return {
        "map_accuracy": None,
        "map_estimate": {**estimate, "description": description, "classes": []},
        "label_next": [],
        **figures,
        **control,
        "median_distance_pixels": None,
        "folds": [fold | control for fold in figures["folds"]],
        "group_accuracy": group_accuracy,
        "intervals": intervals,
        "doubtful_labels": [],
        "random_pixels": None,
    }
