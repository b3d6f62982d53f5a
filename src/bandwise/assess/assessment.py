"""A model's figures on held-out labels, pooled over the folds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bandwise.arrays import Array, Floats, Integers
from bandwise.assess.controls import PositionOnly
from bandwise.assess.folds import Folds
from bandwise.assess.intervals import accuracy_with_intervals
from bandwise.assess.metrics import Accuracy, or_none, reliability
from bandwise.data.labels import Labels


@dataclass(frozen=True, eq=False)
class FoldResult:
    """The arrays have an entry per test pixel."""

    test: Labels
    predicted: Integers
    """The user's ids; the test legend's `unknown` where the model rejected the pixel."""
    confidence: Floats
    control: PositionOnly
    training_pixels: int
    fit_seconds: float
    scoring_seconds: float

    @property
    def overall_accuracy(self) -> float:
        return float((self.predicted == self.test.ids).mean())

    def to_json(self) -> dict[str, Any]:
        return {
            "training_pixels": self.training_pixels,
            "test_pixels": len(self.test),
            "overall_accuracy": self.overall_accuracy,
            "position_only_accuracy": self.control.accuracy(self.test.ids),
        }


def _pooled(parts: list[Array]) -> Array:
    return np.concatenate(parts) if parts else np.empty(0, int)


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """What `cross_validate` returns. Accuracies are fractions, and None if nothing was held out."""

    split: Folds
    folds: tuple[FoldResult, ...]
    seed: int = 0

    @property
    def reference(self) -> Integers:
        """The class id of each test pixel, fold after fold."""
        return _pooled([fold.test.ids for fold in self.folds])

    @property
    def predicted(self) -> Integers:
        return _pooled([fold.predicted for fold in self.folds])

    @property
    def confidence(self) -> Floats:
        return _pooled([fold.confidence for fold in self.folds])

    @property
    def groups(self) -> Integers:
        return _pooled([fold.test.groups for fold in self.folds])

    @property
    def pixels(self) -> tuple[Integers, Integers]:
        """The row and column of each test pixel."""
        tests = [fold.test for fold in self.folds]
        return _pooled([test.rows for test in tests]), _pooled([test.columns for test in tests])

    @cached_property
    def accuracy(self) -> Accuracy:
        """The confusion matrix, and the figures of each class."""
        return Accuracy.of(self.reference, self.predicted, self.split.labels.legend)

    @property
    def overall_accuracy(self) -> float | None:
        return or_none(self.accuracy.overall)

    @property
    def average_accuracy(self) -> float | None:
        return or_none(self.accuracy.average)

    @property
    def kappa(self) -> float | None:
        return or_none(self.accuracy.kappa)

    @property
    def position_only_accuracy(self) -> float | None:
        """Of a control that gives each test pixel the class of the nearest training pixel."""
        return self._control.accuracy(self.reference)

    @property
    def median_distance_pixels(self) -> float | None:
        control = self._control
        return float(np.median(control.distances)) if control.means_something else None

    @property
    def _control(self) -> PositionOnly:
        controls = [fold.control for fold in self.folds]
        return PositionOnly(
            _pooled([own.ids for own in controls]), _pooled([own.distances for own in controls])
        )

    @cached_property
    def _with_intervals(self) -> dict[str, Any]:
        legend = self.split.labels.legend
        return accuracy_with_intervals(self.reference, self.predicted, self.groups, legend)

    @property
    def intervals(self) -> dict[str, list[float]] | None:
        """95 % intervals by the figure's name."""
        intervals: dict[str, list[float]] | None = self._with_intervals["intervals"]
        return intervals

    @cached_property
    def reliability(self) -> dict[str, list[Any]] | None:
        correct = self.predicted == self.reference
        return reliability(self.confidence, correct) if self.folds else None

    @property
    def expected_calibration_error(self) -> float | None:
        if (bins := self.reliability) is None:
            return None
        errors = np.abs(np.subtract(bins["confidence"], bins["accuracy"]))
        return float(np.average(errors, weights=bins["count"]))

    def to_json(self) -> dict[str, Any]:
        """The figures of metrics.json."""
        return {
            **self._with_intervals,
            "position_only_accuracy": self.position_only_accuracy,
            "median_distance_pixels": self.median_distance_pixels,
            "expected_calibration_error": self.expected_calibration_error,
            "reliability": self.reliability,
            "folds": [fold.to_json() for fold in self.folds],
        }

    def __repr__(self) -> str:
        if not self.folds:
            return "<Assessment: nothing could be held out>"
        return (
            f"<Assessment: {self.overall_accuracy:.1%} right on {len(self.reference):,} test "
            f"pixels in {len(self.folds)} folds>"
        )
