"""One fit, and the files that come of it. The same code runs here and on Dask's workers."""

import hashlib
import io
import json
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bandwise import __version__
from bandwise.arrays import Array, Mask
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
from bandwise.studies.trials import Fold

FIT, MODEL, MAP, FAILURE = "fit.json", "model.safetensors", "map.npz", "failure.json"
CHECKPOINT = "checkpoint.safetensors"


@dataclass(frozen=True, eq=False)
class Pixels:
    """A fold's pixels in one role, or a sample of its test pixels."""

    fold: Fold
    role: int
    size: int | None = None

    @property
    def sampled(self) -> bool:
        return self.size is not None and self.size < self.fold.count(self.role)

    def mask(self) -> Mask:
        """Which of the role's pixels these are."""
        if self.sampled:
            return self.fold.sample(self.size or 0)
        return np.ones(self.fold.count(self.role), bool)

    def labels(self) -> Labels:
        return self.fold.labels.take(np.flatnonzero(self.fold.roles == self.role)[self.mask()])

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.labels().flat.astype("<i8").tobytes()).hexdigest()[:16]

    @property
    def file(self) -> str:
        return f"predicted-{self.digest}.npz"

    @property
    def tsne_file(self) -> str:
        return f"tsne-{self.digest}.npz"


@dataclass(eq=False)
class Job:
    key: str
    """A digest of all that the fit depends on."""
    title: str
    run: int
    scene: Scene
    fold: Fold
    model: str
    settings: dict[str, Any]
    keep_model: bool = False
    scored: dict[str, Pixels] = field(default_factory=dict)
    """With `embedded`, by the name of the file that holds the result."""
    embedded: dict[str, Pixels] = field(default_factory=dict)
    mapped: bool = False

    @property
    def files(self) -> set[str]:
        return {FIT, *self.scored, *self.embedded, *[MAP] * self.mapped}


@dataclass(frozen=True, eq=False)
class Work:
    """What is left to do of a job."""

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


def _fit(cube: Cube, work: Work) -> tuple[FittedModel, bytes]:
    # A worker that cannot see the study's folder trains without a checkpoint.
    checkpoint = work.checkpoint if work.checkpoint.parent.is_dir() else None
    memory = fitting_limit(
        work.memory, cube, work.model, work.settings, work.device, len(work.train)
    )
    training = Training(
        cube, work.train, work.seed, work.device, memory, work.validation, checkpoint
    )
    start = time.perf_counter()
    fitted = fit_model(work.model, training, work.settings)
    return fitted, _json(
        {
            "run": work.title,
            "model": work.model,
            "seed": work.seed,
            "seconds": time.perf_counter() - start,
            "version": __version__,
            "settings": fitted.settings,
            "details": fitted.details,
        }
    )


def _produce(cube: Cube, work: Work) -> Iterator[tuple[str, bytes]]:
    if work.fitted is None:
        fitted, record = _fit(cube, work)
        yield FIT, record
        if work.keep_model:
            yield MODEL, model_bytes(fitted)
    else:
        fitted = model_from_bytes(work.fitted)
        fitted.classifier.to(work.device)
    for name, pixels in work.scored.items():
        start = time.perf_counter()
        classes = fitted.score_pixels(cube, pixels.rows, pixels.columns).classes
        yield name, _arrays(start, ids=fitted.legend.to_ids(classes), rejected=classes < 0)
    if work.mapped:
        start = time.perf_counter()
        ids = map_to_arrays(cube, fitted).ids
        yield MAP, _arrays(start, ids=ids)
    for name, pixels in work.embedded.items():
        start = time.perf_counter()
        points, chosen = embed(cube, fitted.classifier, pixels, work.seed)
        yield name, _arrays(start, points=points, chosen=chosen)


def execute(cube: Cube, work: Work) -> Iterator[tuple[str, bytes]]:
    """Yield each file's name and content as soon as it is made."""
    try:
        yield from _produce(cube, work)
    except Exception as error:  # noqa: BLE001  (whatever one model raises, the rest go on)
        yield FAILURE, failure(work.title, error)
