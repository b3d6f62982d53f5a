"""The part of `classify` that fits the model to deliver, and says how accurate it is."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bandwise.assess.assessment import Assessment
from bandwise.assess.folds import Folds
from bandwise.assess.splits import RandomSplit
from bandwise.data.cube import Cube
from bandwise.data.training_set import TrainingSet
from bandwise.mapping.to_files import Outputs
from bandwise.models.estimator import Estimator
from bandwise.models.fitted import FittedModel
from bandwise.progress import timed
from bandwise.workflows.cross_validate import cross_validate

_PAPERS_SPLIT = RandomSplit(0.1)


@dataclass(frozen=True)
class Assessed:
    fitted: FittedModel
    """The model to deliver."""
    assessment: Assessment
    random: Assessment | None
    """Beside a spatial assessment, that on random pixels."""


def assess_and_fit(
    data: TrainingSet, estimator: Estimator, folds: Folds, work: Path, timings: dict[str, float]
) -> Assessed:
    data = replace(data, scene=replace(data.scene))  # What the fits share is freed on return.
    assessed = estimator.using(checkpoint=work / "fold")
    if len(folds) and folds.kind in ("random", "given"):
        models: list[FittedModel] = []
        with timed(timings, "assessing"):
            assessment = cross_validate(data, model=assessed, split=folds, on_fit=models.append)
        timings["fitting"] = assessment.folds[0].fit_seconds
        timings["assessing"] -= timings["fitting"]
        return Assessed(models[0], assessment, None)

    with timed(timings, "assessing"):
        assessment, random = cross_validate(data, model=assessed, split=folds), None
        if len(folds) and estimator.spec.quick:
            drawn = _PAPERS_SPLIT.draw(folds.labels, folds.gap, estimator.options.seed)
            random = cross_validate(data, model=assessed, split=drawn) if len(drawn) else None
    with timed(timings, "fitting"):
        fitted = estimator.using(checkpoint=work / "training").fit(data)
    return Assessed(fitted, assessment, random)


def accuracy_figures(
    assessed: Assessed, data: TrainingSet, maps: Mapping[Cube, Outputs], folder: Path
) -> dict[str, Any]:
    """The accuracy keys of metrics.json. `maps` has every cube that was mapped into `folder`."""
    random = assessed.random
    return {**assessed.assessment.to_json(), "random_pixels": random and random.to_json()}
