"""What a report says about a fit."""

from typing import Any

import numpy as np

from bandwise.arrays import Floats
from bandwise.assess import metrics
from bandwise.models.auto.blend import Blend
from bandwise.models.auto.evidence import Evidence
from bandwise.models.auto.views import Basis, Ladder, Sample


def scales(blend: Blend, ladder: Ladder) -> list[dict[str, Any]]:
    """The candidates in use, heaviest first."""
    familiar, new = blend.weights / blend.weights.sum(axis=(1, 2), keepdims=True)
    rows = [
        {
            "view": ladder.views[view].name,
            "scale": float(max(ladder.views[view].scales)),
            "score_scale": float(ladder.score_scales[scale]),
            "weight": float(familiar[view, scale] + new[view, scale]) / 2,
            "weight_near_labels": float(familiar[view, scale]),
            "weight_on_new_ground": float(new[view, scale]),
        }
        for view, scale in np.argwhere(familiar + new)
    ]
    return sorted(rows, key=lambda row: row["weight"], reverse=True)


def reliability(blend: Blend, evidence: Evidence, weights: Floats) -> dict[str, list[Any]]:
    """Accuracy against confidence on held-out labels, weighted as they were in calibration."""
    scores, shares = blend.held_out(evidence)
    confidence = blend.probabilities(scores, shares).max(axis=1)
    return metrics.reliability(confidence, scores.argmax(axis=1) == evidence.targets, weights)


def band_importance(sample: Sample, basis: Basis) -> list[float]:
    """The share of each band's variance that lies between classes, all of them counted alike."""
    spectra = sample.features @ basis.inverse.astype(np.float32)
    sizes = np.bincount(sample.targets)
    members = sample._replace(weights=1 / sizes[sample.targets]).weighted_targets()
    means = members.T @ spectra
    # A class counts one pixel more, of the scene's noise, so that a lone label has some spread.
    noise = np.square(basis.inverse).sum(axis=0)
    spreads = members.T @ np.square(spectra - means[sample.targets])
    within = ((sizes[:, None] * spreads + noise) / (sizes[:, None] + 1)).mean(axis=0)
    shares: list[float] = (means.var(axis=0) / (means.var(axis=0) + within)).tolist()
    return shares
