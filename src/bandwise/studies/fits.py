"""One fit, and the files that come of it. The same code runs here and on Dask's workers."""

import io
import json
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bandwise import __version__
from bandwise.arrays import Array, Integers
from bandwise.assess.splits import GivenSplit
from bandwise.data.cube import Cube
from bandwise.data.labels import Labels
from bandwise.data.scene import Scene
from bandwise.data.training_set import TrainingSet
from bandwise.errors import BandwiseError
from bandwise.mapping.engine import map_to_arrays
from bandwise.mapping.memory import fitting_limit
from bandwise.models.estimator import Estimator
from bandwise.models.file import model_bytes, model_from_bytes
from bandwise.models.fitted import FittedModel
from bandwise.studies.embedding import embed
from bandwise.studies.machine import describe_machine
from bandwise.studies.scenes import StudyScene
from bandwise.studies.trials import Fold, Pixels
from bandwise.workflows.cross_validate import cross_validate

FIT, MODEL, MAP, FAILURE = "fit.json", "model.safetensors", "map.npz", "failure.json"
CHECKPOINT, REQUEST = "checkpoint.safetensors", "request.json"


class Request(NamedTuple):
    """What a fit was made from. It is stored, so that any later release can recognise the fit."""

    cube: str
    """The scene's `digest`."""
    pixels: str
    """The fold's `fitting_digest`."""
    model: str
    seed: int
    code: str
    """A digest of the model's source and defaults."""
    settings: dict[str, Any]
    """All of them, before fitting chose any."""
    changed: list[str]
    """The settings that differ from the defaults of that code."""

    @property
    def apart_from_settings(self) -> tuple[object, ...]:
        return self.cube, self.pixels, self.model, self.seed, self.code


@dataclass(eq=False)
class Fit:
    key: str
    """A digest of all that the fit depends on."""
    title: str
    run: int
    scene: StudyScene
    fold: Fold
    request: Request
    given: dict[str, Any]
    """The settings that the study gives."""
    keep_model: bool = False
    scored: dict[str, Pixels] = field(default_factory=dict)
    """With `embedded`, by the name of the file that holds the result."""
    embedded: dict[str, Pixels] = field(default_factory=dict)
    mapped: bool = False

    def accepts(self, stored: Request, defaults: dict[str, Any]) -> bool:
        """Whether they agree on each setting that the user gave, then or now."""
        then, now = defaults | stored.settings, self.request.settings
        return all(then.get(key) == now.get(key) for key in (*stored.changed, *self.given))

    @property
    def files(self) -> set[str]:
        return {FIT, *self.scored, *self.embedded, *[MAP] * self.mapped}


@dataclass(frozen=True, eq=False)
class Task:
    """What is left to do of a fit, as a Dask worker can be sent it."""

    title: str
    model: str
    settings: dict[str, Any]
    seed: int
    train: Labels
    validation: Labels | None
    fitted: bytes | None
    """The model, if an earlier fit kept it."""
    keep_model: bool
    scored: dict[str, Labels]
    embedded: dict[str, Labels]
    mapped: bool
    checkpoint: Path
    device: str
    memory: int | None


Save = Callable[[str, bytes], None]
"""Takes a file's name and content."""


def _arrays(seconds: float, **arrays: Array) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, seconds=np.array(seconds), **arrays)
    return buffer.getvalue()


def _predictions(pixels: Labels, ids: Integers, seconds: float) -> bytes:
    return _arrays(
        seconds, ids=ids.astype(pixels.legend.dtype), rejected=ids == pixels.legend.unknown
    )


def _json(value: dict[str, Any]) -> bytes:
    return json.dumps(value, indent=1).encode()


def failure(title: str, error: Exception) -> bytes:
    message = str(error) if isinstance(error, BandwiseError) else f"{type(error).__name__}: {error}"
    return _json({"run": title, "error": message, "traceback": traceback.format_exception(error)})


def _fit_and_test(scene: Scene, task: Task, save: Save) -> FittedModel:
    """Cross-validate on one fold, whose test pixels are the last that the task scores."""
    # A worker that cannot see the study's folder trains without a checkpoint.
    checkpoint = task.checkpoint if task.checkpoint.parent.is_dir() else None
    data = TrainingSet(scene, task.train, task.validation)
    estimator = Estimator.named(
        task.model, task.settings, seed=task.seed, device=task.device, checkpoint=checkpoint
    )
    estimator = estimator.using(memory=fitting_limit(task.memory, data, estimator))
    models, start = [], time.perf_counter()

    def keep(fitted: FittedModel) -> None:
        models.append(fitted)
        record = {
            "run": task.title,
            "model": task.model,
            "seed": task.seed,
            "seconds": time.perf_counter() - start,
            "version": __version__,
            "machine": describe_machine(fitted.details.get("device", "cpu")),
            "settings": fitted.settings,
            "details": fitted.details,
        }
        save(FIT, _json(record))
        if task.keep_model:
            save(MODEL, model_bytes(fitted))

    name, test = task.scored.popitem()
    (result,) = cross_validate(
        data, model=estimator, split=GivenSplit(test, gap=0), on_fit=keep
    ).folds
    save(name, _predictions(test, result.predicted, result.scoring_seconds))
    return models[0]


def _produce(cube: Cube, task: Task, save: Save) -> None:
    scene = Scene.of([cube])
    if task.fitted is None:
        fitted = _fit_and_test(scene, task, save)
    else:
        fitted = model_from_bytes(task.fitted)
        fitted.classifier.to(task.device)
    for name, pixels in task.scored.items():
        start = time.perf_counter()
        ids, _ = fitted.predict_pixels(scene, pixels)
        save(name, _predictions(pixels, ids, time.perf_counter() - start))
    if task.mapped:
        start = time.perf_counter()
        ids = map_to_arrays(cube, fitted).ids
        save(MAP, _arrays(time.perf_counter() - start, ids=ids))
    for name, pixels in task.embedded.items():
        start = time.perf_counter()
        points, chosen = embed(scene, fitted.classifier, pixels, task.seed)
        save(name, _arrays(time.perf_counter() - start, points=points, chosen=chosen))


def execute(cube: Cube, task: Task, save: Save) -> None:
    """Save each file as soon as it is made."""
    try:
        _produce(cube, task, save)
    except Exception as error:  # noqa: BLE001  (whatever one model raises, the rest go on)
        save(FAILURE, failure(task.title, error))
