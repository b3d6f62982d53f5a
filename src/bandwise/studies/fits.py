"""One fit, and the files that come of it. The same code runs here and on Dask's workers."""

import io
import json
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bandwise import __version__
from bandwise.arrays import Array
from bandwise.data.cube import Cube
from bandwise.data.labels import Labels
from bandwise.errors import BandwiseError
from bandwise.mapping.engine import map_to_arrays
from bandwise.mapping.memory import fitting_limit
from bandwise.models.contract import Training
from bandwise.models.file import model_bytes, model_from_bytes
from bandwise.models.fitted import FittedModel, fit_model
from bandwise.studies.embedding import embed
from bandwise.studies.scenes import Scene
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
    scene: Scene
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


def _arrays(start: float, **arrays: Array) -> bytes:
    buffer = io.BytesIO()
    seconds = np.array(time.perf_counter() - start)
    np.savez_compressed(buffer, allow_pickle=False, seconds=seconds, **arrays)
    return buffer.getvalue()


def _json(value: dict[str, Any]) -> bytes:
    return json.dumps(value, indent=1).encode()


def failure(title: str, error: Exception) -> bytes:
    message = str(error) if isinstance(error, BandwiseError) else f"{type(error).__name__}: {error}"
    return _json({"run": title, "error": message, "traceback": traceback.format_exception(error)})


def _fit(cube: Cube, task: Task) -> tuple[FittedModel, bytes]:
    # A worker that cannot see the study's folder trains without a checkpoint.
    checkpoint = task.checkpoint if task.checkpoint.parent.is_dir() else None
    memory = fitting_limit(
        task.memory, cube, task.model, task.settings, task.device, len(task.train)
    )
    training = Training(
        cube, task.train, task.seed, task.device, memory, task.validation, checkpoint
    )
    start = time.perf_counter()
    fitted = fit_model(task.model, training, task.settings)
    return fitted, _json(
        {
            "run": task.title,
            "model": task.model,
            "seed": task.seed,
            "seconds": time.perf_counter() - start,
            "version": __version__,
            "settings": fitted.settings,
            "details": fitted.details,
        }
    )


def _produce(cube: Cube, task: Task) -> Iterator[tuple[str, bytes]]:
    if task.fitted is None:
        fitted, record = _fit(cube, task)
        yield FIT, record
        if task.keep_model:
            yield MODEL, model_bytes(fitted)
    else:
        fitted = model_from_bytes(task.fitted)
        fitted.classifier.to(task.device)
    for name, pixels in task.scored.items():
        start = time.perf_counter()
        classes = fitted.score_pixels(cube, pixels.rows, pixels.columns).classes
        yield name, _arrays(start, ids=fitted.legend.to_ids(classes), rejected=classes < 0)
    if task.mapped:
        start = time.perf_counter()
        ids = map_to_arrays(cube, fitted).ids
        yield MAP, _arrays(start, ids=ids)
    for name, pixels in task.embedded.items():
        start = time.perf_counter()
        points, chosen = embed(cube, fitted.classifier, pixels, task.seed)
        yield name, _arrays(start, points=points, chosen=chosen)


def execute(cube: Cube, task: Task) -> Iterator[tuple[str, bytes]]:
    """Yield each file's name and content as soon as it is made."""
    try:
        yield from _produce(cube, task)
    except Exception as error:  # noqa: BLE001  (whatever one model raises, the rest go on)
        yield FAILURE, failure(task.title, error)
