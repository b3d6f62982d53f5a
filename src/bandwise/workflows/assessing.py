"""The part of `classify` that fits the model to deliver, and says how accurate it is."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bandwise.assess.assessment import Assessment
from bandwise.assess.folds import Folds
from bandwise.assess.intervals import exact_interval
from bandwise.assess.splits import RandomSplit
from bandwise.assess.verdicts import Verdicts
from bandwise.data.cube import Cube
from bandwise.data.training_set import TrainingSet
from bandwise.mapping.to_files import Outputs
from bandwise.models.calibration import temperature
from bandwise.models.estimator import Estimator
from bandwise.models.fitted import FittedModel
from bandwise.models.registry import DEFAULT_MODEL
from bandwise.progress import timed
from bandwise.workflows.cross_validate import cross_validate
from bandwise.workflows.held_out import doubtful_labels, write_held_out
from bandwise.workflows.map_figures import map_figures

_PAPERS_SPLIT = RandomSplit(0.1)
_LEAST_PER_CLASS = 50
"""With fewer labels for each class than this, on average, a tenth of them shows nothing."""


@dataclass(frozen=True)
class Assessed:
    fitted: FittedModel
    """The model to deliver."""
    default: FittedModel
    """The default model on the same labels, whose probabilities are calibrated. It may be that."""
    training: TrainingSet
    """What they were fitted on."""
    assessment: Assessment
    random: Assessment | None
    """Beside a spatial assessment, that on random pixels."""
    memory: int


def assess_and_fit(
    data: TrainingSet, estimator: Estimator, folds: Folds, work: Path, timings: dict[str, float]
) -> Assessed:
    shared = replace(data, scene=replace(data.scene))  # What the fits share is freed on return.
    assessed, options, random = estimator.using(checkpoint=work / "fold"), estimator.options, None
    if len(folds) and folds.has_test_labels:
        models: list[FittedModel] = []
        labelled = replace(shared, labels=folds[0].train)

        def keep(model: FittedModel) -> None:
            models.extend([model, _calibrate(model, labelled, estimator)])

        with timed(timings, "assessing"):
            assessment = cross_validate(shared, model=assessed, split=folds, on_fit=keep)
        timings["fitting"] = assessment.folds[0].fit_seconds
        timings["assessing"] -= timings["fitting"]
        (fitted, default, *_), labels = models, labelled.labels
    else:
        trained = (replace(shared, labels=folds[number].train) for number in range(len(folds)))

        def as_delivered(model: FittedModel) -> None:
            if model.classifier.temperature:
                _calibrate(model, next(trained), estimator)

        with timed(timings, "assessing"):
            assessment = cross_validate(shared, model=assessed, split=folds, on_fit=as_delivered)
            if estimator.spec.quick and _suits_random_pixels(folds):
                drawn = _PAPERS_SPLIT.draw(folds.labels, folds.gap, options.seed)
                random = cross_validate(shared, model=assessed, split=drawn) if len(drawn) else None
        with timed(timings, "fitting"):
            fitted = estimator.using(checkpoint=work / "training").fit(shared)
        with timed(timings, "calibrating"):
            default, labels = _calibrate(fitted, shared, estimator), data.labels
    training = replace(data, labels=labels)
    return Assessed(fitted, default, training, assessment, random, options.memory)


def _calibrate(fitted: FittedModel, data: TrainingSet, estimator: Estimator) -> FittedModel:
    """The default model on the same labels. A network takes its temperature from that."""
    if fitted.name == DEFAULT_MODEL:
        return fitted
    seed, memory = estimator.options.seed, estimator.options.memory
    default = Estimator.named(
        DEFAULT_MODEL, {}, prepare=estimator.prepare, seed=seed, memory=memory
    ).fit(data)
    if fitted.classifier.temperature:
        fitted.classifier.temperature = temperature(fitted, default, data.ground, memory)
    return default


def _suits_random_pixels(folds: Folds) -> bool:
    """Papers draw pixels from scenes. Nobody would from the same specimens."""
    labels = folds.labels
    specimens = folds.kind == "cubes" and labels.named_groups
    return not specimens and len(labels) >= _LEAST_PER_CLASS * len(labels.legend)


def accuracy_figures(
    assessed: Assessed, data: TrainingSet, maps: Mapping[Cube, Outputs], folder: Path
) -> dict[str, Any]:
    """The accuracy keys of metrics.json. `maps` has every cube that was mapped into `folder`.

    It also writes held-out.csv there.
    """
    assessment, random = assessed.assessment, assessed.random
    figures = assessment.to_json()
    intervals, group_accuracy = dict(figures["intervals"] or {}), None
    verdicts = Verdicts.of(assessment) if assessment.folds else None
    write_held_out(folder / "held-out.csv", verdicts, assessment.split, data.scene)
    if verdicts:
        group_accuracy = float(verdicts.correct.mean())
        intervals["group_accuracy"] = exact_interval(group_accuracy, len(verdicts.correct))
    estimate, interval = map_figures(
        assessed.training, assessed.fitted, assessed.default, assessment, maps, assessed.memory
    )
    return {
        **estimate,
        **figures,
        "group_accuracy": group_accuracy,
        "intervals": {"map_accuracy": interval, **intervals},
        "doubtful_labels": doubtful_labels(assessed.training, assessed.default, assessment),
        "random_pixels": random and random.to_json(),
    }
