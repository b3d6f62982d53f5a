"""The spectral angle mapper: a pixel gets the class of the reference most nearly parallel to it."""

import math

import numpy as np
from pydantic import Field

from bandwise.arrays import Floats, Integers, Mask
from bandwise.assess.draws import thin
from bandwise.data.labels import Labels
from bandwise.data.training_set import TrainingSet
from bandwise.features.projection import Projection
from bandwise.models.array_checks import INTEGER, StoredArrays, positive_number, require
from bandwise.models.contract import UNKNOWN, Classifier, Fit, FitOptions, ModelSpec, Scores, State
from bandwise.models.settings import Settings
from bandwise.parallel import chunks, thread_count, thread_map

_PAPER = "Kruse et al. 1993, doi:10.1016/0034-4257(93)90013-N"
_MOST_PIXELS = 200_000
"""More labels than this would not move a class's mean."""
_SHARPNESS = 4
"""A class's odds fall as this power of its angle."""
_CHUNK_VALUES = 1 << 18


class SamSettings(Settings):
    threshold: float | None = Field(
        None,
        gt=0,
        le=math.pi / 2,
        description="A pixel further than this angle, in radians, from every reference is unknown.",
    )


def _unit(spectra: Floats) -> Floats:
    exact = spectra.astype(np.float64)  # A small angle is lost in a float32 cosine.
    unit: Floats = exact / np.maximum(np.linalg.norm(exact, axis=1, keepdims=True), 1e-300)
    return unit


class Sam(Classifier):
    withstands_brightness = True

    def __init__(self, references: Floats, counts: Integers, threshold: float | None) -> None:
        """The references come class by class, and `counts` says how many each class has."""
        self.references, self.counts, self.threshold = references, counts, threshold
        self.classes, bands = len(counts), references.shape[1]
        self.projection = Projection(np.zeros(bands), np.ones(bands))
        self._directions = _unit(references).T

    def angles(self, spectra: Floats) -> Floats:
        """(pixels, classes): the angle to each class's nearest reference, in radians."""
        starts = np.cumsum(self.counts) - self.counts
        cosines = np.maximum.reduceat(_unit(spectra) @ self._directions, starts, axis=1)
        angles: Floats = np.arccos(cosines.clip(-1, 1))
        return angles

    def score(self, features: Floats, valid: Mask, wanted: Mask) -> Scores:
        rows, columns = np.nonzero(wanted)
        classes = np.empty(len(rows), np.int32)
        probabilities = np.empty((len(rows), self.classes), np.float32)

        def decide(part: slice) -> None:
            angles = self.angles(features[rows[part], columns[part]])
            known = angles.min(axis=1) <= (self.threshold or np.pi)
            classes[part] = np.where(known, angles.argmin(axis=1), UNKNOWN)
            odds = (angles + 1e-6) ** -_SHARPNESS
            probabilities[part] = odds / odds.sum(axis=1, keepdims=True)

        thread_map(decide, chunks(len(rows), _CHUNK_VALUES // max(self.references.shape) + 1))
        return Scores(classes, probabilities)

    def working_memory(self, rows: int, columns: int) -> int:
        return 16 * rows * columns + 48 * _CHUNK_VALUES * thread_count()

    def state(self) -> State:
        arrays = {"references": self.references, "counts": self.counts}
        return State({"threshold": self.threshold}, arrays)


def _restore(state: State) -> Sam:
    stored = StoredArrays(state.arrays)
    counts = stored.take("counts", INTEGER, "classes")
    require(len(counts) > 1 and counts.min() > 0, "counts of references are damaged")
    references = stored.take("references", np.float64, sum(counts.tolist()), "bands")
    stored.require_all_taken()
    limited = state.values["threshold"] is not None
    return Sam(references, counts, positive_number(state.values, "threshold") if limited else None)


def _class_means(data: TrainingSet, labels: Labels) -> Floats:
    sums = np.zeros((len(labels.legend), len(data.scene.bands.used)))
    for part in chunks(len(labels), 16 * _CHUNK_VALUES // sums.shape[1] + 1):
        some = labels.take(part)
        spectra, targets = data.scene.spectra_at(some.rows, some.columns)[0], some.targets
        for target in np.unique(targets):
            sums[target] += spectra[targets == target].sum(axis=0, dtype=np.float64)
    return sums / np.bincount(labels.targets)[:, None]


def _fit(data: TrainingSet, settings: SamSettings, options: FitOptions) -> Fit:
    """The references are the spectra of a library, or else the mean of each class."""
    references: Floats
    details = {}
    if library := data.library:
        references = library.spectra[np.argsort(library.ids, kind="stable")].astype(np.float64)
        counts = np.unique(library.ids, return_counts=True)[1]
    else:
        labels = data.labels.take(thin(data.labels.targets, _MOST_PIXELS, options.seed))
        references, details["training_pixels"] = _class_means(data, labels), len(labels)
        counts = np.ones(len(references), np.int64)
    classifier = Sam(references, counts, settings.threshold)
    return Fit(classifier, settings.model_dump(), details | {"references": len(references)})


SPECS = [ModelSpec("sam", "spectral angle", _PAPER, SamSettings, _fit, _restore)]
