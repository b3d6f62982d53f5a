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
from bandwise.data.labels import Labels
from bandwise.data.training_set import TrainingSet
from bandwise.errors import BandwiseError
from bandwise.mapping.engine import map_to_arrays
from bandwise.mapping.memory import fitting_limit
from bandwise.models.estimator import Estimator
from bandwise.models.file import model_bytes, model_from_bytes
from bandwise.studies.conditions import Light
from bandwise.studies.cubes import StudyCubes
from bandwise.studies.embedding import embed
from bandwise.studies.examiner import Examiner
from bandwise.studies.machine import describe_machine
from bandwise.studies.scenes import StudyScene
from bandwise.studies.trials import Fold, Pixels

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
    weights: object
    """The digest that any file of weights had when the study began."""
    seed: int
    train: Labels
    validation: Labels | None
    fitted: bytes | None
    """The model, if an earlier fit kept it."""
    keep_model: bool
    scored: dict[str, tuple[Labels, Light | None]]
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


def estimator_of(model: str, settings: dict[str, Any]) -> Estimator:
    """From a study's settings, of which `prepare` is one."""
    own = {key: value for key, value in settings.items() if key != "prepare"}
    return Estimator.named(model, own, prepare=settings.get("prepare"))


def _fit(cubes: StudyCubes, task: Task, save: Save) -> Examiner:
    # A worker that cannot see the study's folder trains without a checkpoint.
    checkpoint = task.checkpoint if task.checkpoint.parent.is_dir() else None
    validation = task.validation and cubes.for_fitting(task.validation)
    data = TrainingSet(cubes.fitting, cubes.for_fitting(task.train), validation)
    estimator = estimator_of(task.model, task.settings)
    estimator = estimator.using(seed=task.seed, device=task.device, checkpoint=checkpoint)
    memory = fitting_limit(task.memory, data, estimator)
    start = time.perf_counter()
    fitted, scorer = estimator.using(memory=memory).fit_for_scoring(data)
    if fitted.settings.get("weights") != task.weights:
        raise BandwiseError(f"{task.settings['weights']} has changed since the study began.")
    prepare = ",".join(fitted.prepare)
    record = {
        "run": task.title,
        "model": task.model,
        "seed": task.seed,
        "seconds": time.perf_counter() - start,
        "version": __version__,
        "machine": describe_machine(fitted.details.get("device", "cpu")),
        "settings": fitted.settings | ({"prepare": prepare} if prepare else {}),
        "details": fitted.details,
    }
    save(FIT, _json(record))
    if task.keep_model:
        save(MODEL, model_bytes(fitted))
    return Examiner(cubes, fitted, memory, scorer)


_warm: set[tuple[str, str]] = set()
"""The models that have scored pixels in this process, each with its device."""


def _produce(cubes: StudyCubes, task: Task, save: Save) -> None:
    if task.fitted is None:
        examiner = _fit(cubes, task, save)
    else:
        examiner = Examiner(cubes, model_from_bytes(task.fitted))
        examiner.fitted.classifier.to(task.device)
    if task.scored and (task.model, task.device) not in _warm:
        examiner.warm_up(next(iter(task.scored.values()))[0])
        _warm.add((task.model, task.device))
    for name, (pixels, light) in task.scored.items():
        save(name, _predictions(pixels, *examiner.classify(pixels, light)))
    if task.mapped:
        view, start = examiner.view(cubes.pictured(task.train)), time.perf_counter()
        ids = map_to_arrays(*view).ids
        save(MAP, _arrays(time.perf_counter() - start, ids=ids))
    for name, pixels in task.embedded.items():
        scene, start = examiner.scene(pixels), time.perf_counter()
        points, chosen = embed(scene, examiner.fitted.classifier, pixels, task.seed)
        save(name, _arrays(time.perf_counter() - start, points=points, chosen=chosen))


def execute(cubes: StudyCubes, task: Task, save: Save) -> None:
    """Save each file as soon as it is made."""
    try:
        _produce(cubes, task, save)
    except Exception as error:  # noqa: BLE001  (whatever one model raises, the rest go on)
        save(FAILURE, failure(task.title, error))
