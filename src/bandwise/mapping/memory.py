"""The promise that `--memory` makes about the process's peak resident size."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import psutil

from bandwise.data.cube import Cube
from bandwise.data.training_set import TrainingSet
from bandwise.errors import BandwiseError
from bandwise.io.labels.memory import LabelMemoryError
from bandwise.mapping.tiling import choose_tiling, reading_memory
from bandwise.models.contract import DEFAULT_MEMORY, Classifier
from bandwise.models.estimator import Estimator
from bandwise.models.fitted import FittedModel
from bandwise.progress import log

GDAL_CACHE = 1 << 26
# GDAL's cache, its compressors and overview buffers, thread stacks and late imports.
_RESERVE = GDAL_CACHE + 48_000_000
# Allocators keep some freed memory, in proportion to what was in use.
_SLACK = 1.15
# Before there is a model: the libraries that fitting loads, and a small model's tiles.
_UNFITTED = 150_000_000
# The label table, its copies for a fold, and each test pixel's outcome.
_BYTES_PER_LABEL = 250


def parse_memory(size: str | int | None) -> int | None:
    """Bytes, from a number of them or from text such as "2GB", "1.5 GiB" or "800m"."""
    if not isinstance(size, str):
        return size
    match = re.fullmatch(r"(\d{1,15}(?:\.\d*)?|\.\d+) *(?:([kmgt])(i?))?b?", size.strip().lower())
    if not match or not float(match[1]):
        raise BandwiseError(f"Cannot read --memory {size!r}. Give a size such as 2GB or 800MB.")
    unit = math.pow(1024 if match[3] else 1000, " kmgt".index(match[2] or " "))
    return round(float(match[1]) * unit)


def format_memory(size: float) -> str:
    """Text that `parse_memory` reads as at least this size."""
    if size > 1e9:
        return f"{math.ceil(size / 1e7) / 100:g}GB"
    return f"{math.ceil(size / 1e6)}MB" if size >= 1e6 else f"{math.ceil(size)}B"


def resident() -> int:
    return int(psutil.Process().memory_info().rss)


def room_within(limit: int) -> int:
    """Bytes that a tiling may use, given what the process holds now."""
    return int((limit - resident() - _RESERVE) / _SLACK)


def warm_up(classifier: Classifier) -> None:
    """Score one pixel, so that the libraries and kernels that this loads are counted."""
    side = 2 * classifier.halo + 1
    features = np.zeros((side, side, classifier.projection.features), np.float32)
    wanted = np.pad([[True]], 0 if classifier.padding else classifier.halo)
    classifier.score(features, np.ones((side, side), bool), wanted)


def _enough(needed: float) -> str:
    """The process's size varies a little from run to run, and the figure must still do."""
    return format_memory(math.ceil(needed * 1.03 / 1e7) * 1e7)


@contextmanager
def room_for_labels(memory: int | None) -> Iterator[float]:
    """Yield the bytes that reading labels may take, and word its refusal."""
    held = resident() + _RESERVE
    try:
        yield math.inf if memory is None else memory - held
    except LabelMemoryError as error:
        enough = _enough(held + max(error.needed, _UNFITTED * 4))
        raise BandwiseError(
            f"--memory {format_memory(memory or 0)} is too small for these labels: this run needs "
            f"about {enough}. Pass --memory {enough} or more, or label a sample of the scene."
        ) from None


def fitting_limit(memory: int | None, data: TrainingSet, estimator: Estimator) -> int:
    """The limit in force for fitting on these labels. It refuses unworkable settings too."""
    spec, settings = estimator.spec, estimator.settings
    spec.check(data.scene, settings)
    extra = spec.training_memory(data.scene, settings, estimator.options.device)
    cube = max(data.scene.cubes, key=lambda cube: reading_memory(cube, cube.shape[2]))
    return check_memory(memory, cube, extra=extra + _BYTES_PER_LABEL * len(data.labels))


def check_memory(
    memory: int | None,
    cube: Cube,
    fitted: FittedModel | None = None,
    *,
    extra: int = 0,
    tile_size: int | None = None,
    refuse: bool = True,
) -> int:
    """The limit in force: the one given, if the work fits it, or the default, raised if need be.

    The work is reading the cube, mapping it if a model is given, and `extra` bytes beside.
    Where a refusal would throw away long training, `refuse=False` warns and goes on.
    """
    if fitted is None:
        work = reading_memory(cube, cube.shape[2]) + _UNFITTED
    else:
        warm_up(fitted.classifier)
        work = choose_tiling(
            cube, fitted.classifier, len(fitted.legend), 0, tile_size=tile_size
        ).memory
    needed = resident() + _RESERVE + int(_SLACK * (work + extra))
    if needed <= (DEFAULT_MEMORY if memory is None else memory):
        return memory or DEFAULT_MEMORY
    if memory is not None:
        enough = _enough(needed)
        if not refuse:
            log.warning(
                f"Mapping {cube.name} with this model may take up to {enough}, which is more than "
                f"--memory {format_memory(memory)}. Going on with the smallest tiles."
            )
            return memory
        other = ", or a smaller --tile-size" if tile_size else ""
        raise BandwiseError(
            f"--memory {format_memory(memory)} is too small for {cube.name}: this run needs "
            f"about {enough}. Pass --memory {enough} or more{other}."
        )
    # The least that would do makes tiles so small that most of the time goes to halos.
    raised = math.ceil((needed + DEFAULT_MEMORY // 4) / 1e8) * 10**8
    log.info(
        f"This run needs more than the default {format_memory(DEFAULT_MEMORY)} of memory, "
        f"so the limit is {format_memory(raised)}."
    )
    return raised
