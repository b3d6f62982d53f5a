"""95 % intervals for accuracies, which count groups of pixels since their errors go together.

Each is the exact binomial interval (Clopper and Pearson, 1934) for Kish's effective number of
groups. That number does not depend on the errors, so rare errors cannot make an interval narrow.
"""

from typing import Any

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.assess.metrics import Accuracy, positions_in
from bandwise.data.legend import Legend

Interval = list[float]


def exact_interval(share: float, trials: float) -> Interval:
    """Neither the trials nor the successes need be whole numbers."""
    from scipy.special import betaincinv

    right, wrong = share * trials, (1 - share) * trials
    low = betaincinv(right, wrong + 1, 0.025) if right else 0
    high = betaincinv(right + 1, wrong, 0.975) if wrong else 1
    return [float(min(low, share)), float(max(high, share))]


def effective_count(weights: Floats) -> float:
    """The number of equal groups whose mean is as precise as one with these weights."""
    return float(weights.sum() ** 2 / np.square(weights).sum()) if weights.any() else 0.0


def _sizes(groups: Integers, classes: Integers, count: int) -> list[Floats]:
    """For each class, its pixels in each group that holds any."""
    stride = np.int64(groups.max(initial=0)) + 1
    pairs, sizes = np.unique(classes * stride + groups, return_counts=True)
    return np.split(sizes.astype(float), np.searchsorted(pairs // stride, 1 + np.arange(count)))[
        :-1
    ]


def accuracy_with_intervals(
    reference_ids: Integers, predicted_ids: Integers, groups: Integers, legend: Legend
) -> dict[str, Any]:
    """`Accuracy.to_json`, with `intervals`, and each class's own. The legend holds every label."""
    figures = Accuracy.of(reference_ids, predicted_ids, legend).to_json()
    tested, mapped = (
        _sizes(groups, positions_in(legend, ids), len(legend))
        for ids in (reference_ids, predicted_ids)
    )
    for entry, own, found in zip(figures["classes"], tested, mapped, strict=True):
        # A stray pixel adds a group to those mapped as a class, and is no evidence in its favour.
        trials = {"producers": effective_count(own)}
        trials["users"] = min(effective_count(found), trials["producers"])
        entry["test_groups"] = len(own)
        for name, count in trials.items():
            share = entry[f"{name}_accuracy"]
            entry[f"{name}_interval"] = None if share is None else exact_interval(share, count)
    if not len(groups):
        return figures | {"test_groups": 0, "intervals": None}

    overall, kappa = figures["overall_accuracy"], figures["kappa"]
    pooled = effective_count(np.concatenate(tested))
    balanced = effective_count(np.concatenate([own / own.sum() for own in tested if len(own)]))
    intervals = {
        "overall_accuracy": exact_interval(overall, pooled),
        "average_accuracy": exact_interval(figures["average_accuracy"], balanced),
    }
    if kappa is not None:
        chance = sum(a.sum() * b.sum() for a, b in zip(tested, mapped, strict=True))
        chance /= len(groups) ** 2
        ends = (kappa + (end - overall) / (1 - chance) for end in intervals["overall_accuracy"])
        intervals["kappa"] = np.clip(list(ends), -1, 1).tolist()
    return figures | {"test_groups": len(np.unique(groups)), "intervals": intervals}
