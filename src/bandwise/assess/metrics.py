"""Accuracy figures, and McNemar's test."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from bandwise.arrays import Array, Floats, Integers, Mask
from bandwise.data.legend import Legend

_CONFIDENCE_BINS = 10


def _ratio(above: Array, below: Array) -> Floats:
    """NaN where the figure is not estimable."""
    shares: Floats = np.divide(above, below, out=np.full(np.shape(above), np.nan), where=below != 0)
    return shares


def or_none(value: Any) -> float | None:
    """A figure for JSON, which has no NaN."""
    return None if math.isnan(value) else float(value)


def _summary(correct: Array, reference: Array, mapped: Array) -> tuple[Floats, Floats, Floats]:
    """Overall accuracy, average accuracy and kappa from per-class counts on the last axis."""
    total = reference.sum(axis=-1).astype(np.float64)
    overall = _ratio(correct.sum(axis=-1), total)
    average = _ratio(np.nansum(_ratio(correct, reference), axis=-1), (reference > 0).sum(axis=-1))
    chance = _ratio((reference.astype(np.float64) * mapped).sum(axis=-1), total**2)
    return overall, average, _ratio(overall - chance, 1 - chance)


def positions_in(legend: Legend, ids: Integers) -> Integers:
    """Positions in the legend, with one past its end for any other id."""
    found = np.searchsorted(legend.ids, ids)
    return np.where(legend.ids[np.minimum(found, len(legend) - 1)] == ids, found, len(legend))


@dataclass(frozen=True, eq=False)
class Accuracy:
    legend: Legend
    confusion: Integers
    """Rows are reference classes and columns are mapped classes, in the legend's order."""
    unknown: Integers
    """Per reference class, the pixels mapped as no class of the legend. They count as errors."""

    @classmethod
    def of(cls, reference_ids: Integers, predicted_ids: Integers, legend: Legend) -> Self:
        """The legend must hold every reference id."""
        classes = len(legend)
        rows, columns = (positions_in(legend, ids) for ids in (reference_ids, predicted_ids))
        cells = rows * (classes + 1) + columns
        table = np.bincount(cells, minlength=classes * (classes + 1)).reshape(classes, classes + 1)
        return cls(legend, table[:, :-1], table[:, -1])

    @property
    def reference(self) -> Integers:
        """Test pixels per class."""
        counts: Integers = self.confusion.sum(axis=1) + self.unknown
        return counts

    @property
    def mapped(self) -> Integers:
        counts: Integers = self.confusion.sum(axis=0)
        return counts

    @property
    def _figures(self) -> tuple[Floats, Floats, Floats]:
        return _summary(self.confusion.diagonal(), self.reference, self.mapped)

    @property
    def overall(self) -> float:
        return float(self._figures[0])

    @property
    def average(self) -> float:
        """The mean producer's accuracy of the classes that have test pixels."""
        return float(self._figures[1])

    @property
    def kappa(self) -> float:
        return float(self._figures[2])

    @property
    def producers(self) -> Floats:
        """Recall: the share of each class's test pixels that the map found."""
        return _ratio(self.confusion.diagonal(), self.reference)

    @property
    def users(self) -> Floats:
        """Precision. A class with no test pixel has none: it could only ever be wrong."""
        return _ratio(self.confusion.diagonal(), self.mapped * (self.reference > 0))

    @property
    def f1(self) -> Floats:
        tested = self.reference > 0
        return _ratio(2 * self.confusion.diagonal(), (self.reference + self.mapped) * tested)

    def to_json(self) -> dict[str, Any]:
        """Fractions, with null for a figure that is not estimable."""
        columns = zip(self.legend, self.reference, self.producers, self.users, self.f1, strict=True)
        return {
            "overall_accuracy": or_none(self.overall),
            "average_accuracy": or_none(self.average),
            "kappa": or_none(self.kappa),
            "test_pixels": int(self.reference.sum()),
            "classes_assessed": int((self.reference > 0).sum()),
            "classes": [
                {
                    "id": entry.id,
                    "name": entry.name,
                    "test_pixels": int(pixels),
                    "producers_accuracy": or_none(producers),
                    "users_accuracy": or_none(users),
                    "f1": or_none(f1),
                }
                for entry, pixels, producers, users, f1 in columns
            ],
            "confusion_matrix": {
                "rows": "reference",
                "columns": "mapped",
                "ids": self.legend.ids.tolist(),
                "counts": self.confusion.tolist(),
                "unknown": self.unknown.tolist(),
            },
        }


def reliability(
    confidence: Floats, correct: Mask, weights: Floats | None = None
) -> dict[str, list[Any]]:
    """Mean confidence, accuracy and pixels in each tenth of confidence that holds any."""
    weights = np.ones(len(correct)) if weights is None else weights
    counted = weights > 0
    confidence, correct, weights = confidence[counted], correct[counted], weights[counted]
    tenths = np.minimum(confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
    _, bins, counts = np.unique(tenths, return_inverse=True, return_counts=True)
    totals = np.bincount(bins, weights)
    return {
        "confidence": (np.bincount(bins, weights * confidence) / totals).tolist(),
        "accuracy": (np.bincount(bins, weights * correct) / totals).tolist(),
        "count": counts.tolist(),
    }


class McNemar(NamedTuple):
    statistic: float
    """With the continuity correction. Above 3.841, the maps differ at the 5 % level."""
    p_value: float
    only_first_correct: int
    only_second_correct: int


def mcnemar(correct_a: Mask, correct_b: Mask) -> McNemar:
    """Compare two maps on the same test pixels, which the test takes to be independent."""
    first, second = int((correct_a & ~correct_b).sum()), int((correct_b & ~correct_a).sum())
    statistic = (abs(first - second) - 1) ** 2 / (first + second) if first + second else 0.0
    return McNemar(statistic, math.erfc(math.sqrt(statistic / 2)), first, second)
