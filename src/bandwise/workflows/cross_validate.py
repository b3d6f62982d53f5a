"""Fitting a model on each fold's training pixels, and scoring it on the fold's test pixels."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bandwise.assess.assessment import Assessment, FoldResult
from bandwise.assess.controls import position_only
from bandwise.assess.folds import Folds
from bandwise.assess.ground import ground_of
from bandwise.assess.splits import Split, parse_split
from bandwise.data.training_set import TrainingSet
from bandwise.features.preparation import Prepare
from bandwise.io.campaign import Campaign, ReadOptions
from bandwise.models.estimator import Estimator
from bandwise.models.fitted import FittedModel
from bandwise.models.registry import DEFAULT_MODEL
from bandwise.progress import progress
from bandwise.workflows import preparation


def cross_validate(
    cubes: Any,
    labels: Any = None,
    model: str | Estimator = DEFAULT_MODEL,
    *,
    split: str | Split | Folds = "spatial",
    gap: int | None = None,
    prepare: Prepare = None,
    seed: int = 0,
    device: str = "auto",
    memory: str | int | None = None,
    on_fit: Callable[[FittedModel], object] | None = None,
    **settings: Any,
) -> Assessment:
    """Assess a model on labels that it was not fitted on. It runs every fold, and writes nothing.

    `cubes`, `labels`, `prepare` and further keywords are those of `fit`, and `split` and `gap`
    those of `classify`. `on_fit` is given each fold's model, which is not otherwise kept.
    """
    split = parse_split(split, gap) if isinstance(split, str) else split
    if isinstance(model, Estimator) and isinstance(cubes, TrainingSet):
        data, estimator = cubes, model
    else:
        campaign = Campaign.of(cubes, labels, ReadOptions.taken_from(settings))
        estimator = Estimator.named(str(model), settings, prepare=prepare, seed=seed, device=device)
        labelled, estimator = preparation.prepare(campaign, estimator, memory)
        data = labelled.data
    options, results = estimator.options, []
    folds = split if isinstance(split, Folds) else split.divide(data, options.seed)
    estimator.require_unseen(data, (folds[number].test for number in range(len(folds))))
    with progress("Assessing", len(folds), "folds") as advance:
        for number in range(len(folds)):
            train, test = folds[number]
            if options.checkpoint and len(folds) > 1:
                name = f"{number}-{options.checkpoint.name}"
                estimator = estimator.using(checkpoint=options.checkpoint.with_name(name))
            start = time.perf_counter()
            fitted, scorer = estimator.fit_for_scoring(replace(data, labels=train))
            seconds = time.perf_counter() - start
            if on_fit:
                on_fit(fitted)
            start = time.perf_counter()
            found = fitted.predict_pixels(data.scene, test, options.memory, scorer)
            times = seconds, time.perf_counter() - start
            control = position_only(train, test, ground_of(data.scene))
            results.append(FoldResult(test, *found, control, len(train), *times))
            advance(1)
    return Assessment(folds, tuple(results), options.seed)
