"""What a report says about a fit."""

from typing import Any

import numpy as np

from bandwise.assess import metrics
from bandwise.assess.doubts import firmest
from bandwise.assess.fields import central_pixels
from bandwise.data.labels import Labels
from bandwise.models.auto.base_fitting import Sample
from bandwise.models.auto.basis import Basis
from bandwise.models.auto.stacking import Stack


def scales(stack: Stack) -> list[dict[str, Any]]:
    """The candidates in use, heaviest first."""
    shares = (stack.blend.weights / stack.blend.weights.sum(axis=1, keepdims=True)).T.tolist()
    rows = [
        {
            "view": view.name,
            "scale": float(max(view.scales)),
            "score_scale": float(score_scale),
            "weight": (familiar + new) / 2,
            "weight_near_labels": familiar,
            "weight_on_new_ground": new,
        }
        for (view, score_scale), (familiar, new) in zip(
            stack.found.candidates.all, shares, strict=True
        )
        if familiar + new
    ]
    return sorted(rows, key=lambda row: row["weight"], reverse=True)


def reliability(stack: Stack) -> dict[str, list[Any]]:
    """Accuracy against confidence on held-out labels, weighted as they were in calibration."""
    probabilities = stack.blend.probabilities(stack.scores, stack.shares)
    correct = probabilities.argmax(axis=1) == stack.found.targets
    return metrics.reliability(probabilities.max(axis=1), correct, stack.counts)


def doubtful_labels(stack: Stack, labels: Labels) -> list[dict[str, Any]]:
    """Points are judged beside the other points of their field, and polygons as a whole."""
    found, grouping = stack.found, stack.found.grouping
    rows = found.whole_field != (grouping.scatter >= 0.5 or grouping.wall_to_wall)
    if not (found.held_out and rows.any()):
        return []
    probabilities = stack.blend.probabilities(stack.scores, stack.shares)[rows]
    keys = labels.groups.astype(np.int64) * len(labels.legend) + labels.targets
    _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    tested, own = np.unique(groups[found.labels[rows]], return_inverse=True)
    means = np.array([np.bincount(own, column) / np.bincount(own) for column in probabilities.T])
    centres = labels.take(
        central_pixels(groups, np.column_stack([labels.rows, labels.columns]))[tested]
    )
    verdicts = labels.legend.ids[means.argmax(axis=0)]
    table = centres.rows, centres.columns, sizes[tested], centres.ids, verdicts, means.max(axis=0)
    return [doubt._asdict() for doubt in firmest(*table)]


def band_importance(sample: Sample, basis: Basis) -> list[float]:
    """The share of each band's variance that lies between classes, all of them counted alike."""
    spectra = sample.features @ basis.inverse.astype(np.float32)
    sizes = np.bincount(sample.targets)
    sample = sample._replace(weights=1 / sizes[sample.targets])
    means = sample.class_sums(spectra)
    # A class counts one pixel more, of the scene's noise, so that a lone label has some spread.
    noise = np.square(basis.inverse).sum(axis=0)
    spreads = sample.class_sums(np.square(spectra - means[sample.targets]))
    within = ((sizes[:, None] * spreads + noise) / (sizes[:, None] + 1)).mean(axis=0)
    shares: list[float] = (means.var(axis=0) / (means.var(axis=0) + within)).tolist()
    return shares
