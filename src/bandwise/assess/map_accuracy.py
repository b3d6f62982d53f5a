"""The expected accuracy of a map's unlabelled pixels.

It starts from the default model's probabilities, which are calibrated on held-out training
labels. They hold where the labels sample the ground, and are too sure beyond it. There, they count
only where a second opinion agrees, until held-out fields are enough to say more.

docs/accuracy.md names the scenes on which the constants were set. Shifts are in log-odds.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from bandwise.arrays import Floats, Integers, Mask
from bandwise.assess.assessment import Assessment
from bandwise.assess.intervals import Interval, effective_count
from bandwise.assess.map_sample import MapSample
from bandwise.data.regions import distinct

_NEAR_SHIFT = 0.33
"""Calibration's folds train on part of the labels, so the last model is better than it says."""
_MANY_GROUPS = 600
"""At this many groups that shift has halved, since more labels teach less and less."""
_SECONDED_SHIFT, _DISPUTED_SHIFT = 0.6, -4.5
"""On ground that the labels do not sample, where a second opinion agrees and where it does not."""
_BOUNDARY_SHIFT = -1.4
"""On the boundaries between classes, if no label lies on one."""
_PRIOR_FIELDS = 20
"""The held-out fields that count for as much as those shifts."""
_LEAST_FIELDS = 2
"""Of each class, that do not count. Holding out one of so few says little of a model on all."""
_GROUP_VARIANCE, _FAR_VARIANCE, _POLYGON_VARIANCE, _LEAST_VARIANCE = 0.3, 0.08, 0.013, 0.007
"""Of the estimate's error, as shares of p (1 - p): over the groups, for a map wholly far, for
polygons, which hide what lies between them, and always. They are fitted to measured errors."""
_POLYGON_PIXELS = 4
_SUREST = 0.999


class Opinion(NamedTuple):
    """The default model's probabilities at a map's pixels. For its own map, the two are equal."""

    best: Floats
    """Of the class that it would choose."""
    mapped: Floats
    """Of the class that the map shows."""
    agrees: Mask

    def shifted(self, shift: Floats | float) -> Floats:
        """The mapped class's probability, once the best class has gained or lost to the others."""
        best = expit(_log_odds(self.best) + shift)
        others = self.mapped / (1 - self.best).clip(1 - _SUREST)
        chances: Floats = np.where(self.agrees, best, others.clip(max=1) * (1 - best))
        return chances


class HeldOut(NamedTuple):
    """What is known of new fields."""

    expected: Floats
    """Each of the map's pixels' chance of being right, if it lies in one."""
    fields: float
    """The effective number of fields behind that."""
    classes: int
    like_map: float = 0.0
    """How far the fields were held out as single groups, and so stand for near ground too."""

    @classmethod
    def calibrated(cls, assessment: Assessment, mapped_confidence: Floats) -> "HeldOut":
        """Platt's scaling of the model's own confidence, from held-out pixels to the map's."""
        from scipy.optimize import minimize

        folds, confidence = assessment.split, assessment.confidence
        correct = assessment.predicted == assessment.reference
        classes, targets = np.unique(assessment.reference, return_inverse=True)
        fields = np.unique(
            assessment.groups * np.int64(len(classes)) + targets, return_inverse=True
        )[1]
        roots = np.sqrt(np.bincount(fields))  # A larger field says more, but not in proportion.
        count = effective_count(roots)
        some = slice(None, None, len(fields) // 50_000 + 1)
        weights, odds = 1 / roots[fields[some]], _log_odds(confidence[some])
        weights *= count / weights.sum()

        def loss(line: Floats) -> float:
            scores = line[0] + line[1] * odds
            prior = line[0] ** 2 / 18 + 2 * (line[1] - 1) ** 2
            return float(weights @ (np.logaddexp(0, scores) - correct[some] * scores) + prior)

        offset, slope = minimize(loss, [0, 1], bounds=[(None, None), (0, None)]).x
        expected = expit(offset + slope * _log_odds(mapped_confidence))
        single = len(distinct(folds.labels.groups)) / len(distinct(folds.training_groups))
        return cls(expected, count, len(classes), min(single, 1) ** 2)

    @property
    def trust(self) -> float:
        """Its weight against the prior shifts."""
        spare = max(self.fields - _LEAST_FIELDS * self.classes, 0)
        return spare / (spare + _PRIOR_FIELDS)


@dataclass(frozen=True, eq=False)
class MapAccuracy:
    expected: Floats
    """Each sampled pixel's chance of being right."""
    accuracy: float
    interval: Interval


def estimate_map_accuracy(
    sample: MapSample,
    opinion: Opinion,
    held_out: HeldOut | None,
    *,
    known: Mask,
    group_sizes: Integers,
    far_share: float,
    labels_on_boundaries: float,
    seconded: Mask | None,
) -> MapAccuracy:
    """`known` are the pixels that were given a class, and `group_sizes` are the training labels'.

    `seconded` is where a second opinion agrees with the default model, if one was needed.
    """
    weights = sample.weights / sample.weights.sum()
    # What the labels are worth, in points. A polygon of 25 pixels or more is worth about two.
    groups = float((group_sizes.clip(max=25) ** 0.25).sum())
    unsampled = 1 - labels_on_boundaries / max(weights @ sample.on_boundary, 1e-9)
    mixed = _BOUNDARY_SHIFT * max(unsampled, 0) * sample.on_boundary
    near = opinion.shifted(mixed + _NEAR_SHIFT / (1 + groups / _MANY_GROUPS))
    checked = 0 if seconded is None else np.where(seconded, _SECONDED_SHIFT, _DISPUTED_SHIFT)
    far, trust = opinion.shifted(mixed + checked), 0.0
    if held_out:
        trust = held_out.trust
        far += trust * (held_out.expected - far)
        # Ground beside labels is no harder than new fields.
        like_map = 1 if weights @ held_out.expected > weights @ near else held_out.like_map
        near += trust * like_map * (held_out.expected - near)
    expected = known * (near + far_share * (far - near))
    accuracy = float(weights @ expected)

    variance = _LEAST_VARIANCE + _GROUP_VARIANCE / groups + _FAR_VARIANCE * (1 - trust) * far_share
    variance += _POLYGON_VARIANCE * (group_sizes >= _POLYGON_PIXELS).mean()
    by_window = np.bincount(sample.windows, weights * (expected - accuracy))
    spread = max(accuracy * (1 - accuracy), 1e-6)
    variance += (1 - sample.window_share) * float(by_window @ by_window) / spread
    return MapAccuracy(expected, accuracy, _arcsine_interval(accuracy, variance))


def _arcsine_interval(share: float, variance: float) -> Interval:
    """The 95 % interval of a share whose variance is this times p (1 - p). It can reach 0 or 1."""
    ends = np.arcsin(np.sqrt(min(share, 1))) + np.array([-1.96, 1.96]) * np.sqrt(variance) / 2
    low, high = np.square(np.sin(ends.clip(0, np.pi / 2))).tolist()
    return [min(low, share), max(high, share)]


def _log_odds(probabilities: Floats) -> Floats:
    odds: Floats = logit(np.clip(probabilities.astype(float), 1 - _SUREST, _SUREST))
    return odds
