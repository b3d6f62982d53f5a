"""The final estimator of the stack: how base models' scores become probabilities.

There are two blends. One serves familiar ground, which looks like a labelled field, and may rely
on views that remember fields. The other serves new ground, where such views fail.
"""

from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Floats
from bandwise.models.auto.base_models import softmax
from bandwise.models.auto.tuning import SCORE_FLOOR


@dataclass(frozen=True, eq=False)
class Blend:
    weights: Floats
    """For familiar and for new ground, a weight for each candidate."""
    stencil: Floats
    """The weight of each neighbour's difference in score. It learns a shift or a blur."""
    gate: Floats
    """The novelties at which familiar ground ends and new ground begins."""
    sharpness: Floats
    """On familiar and on new ground, the power that turns scores into odds."""

    def shares(self, novelty: Floats) -> Floats:
        """(pixels, 2): how far each pixel is on familiar ground, and how far on new."""
        new = ramp(novelty, self.gate)
        return np.stack([1 - new, new], axis=-1)

    def probabilities(self, scores: Floats, shares: Floats) -> Floats:
        familiar, new = self.sharpness.astype(np.float32)
        logits = log_scores(scores)
        logits *= shares[:, :1] * familiar + shares[:, 1:] * new
        return softmax(logits)


def log_scores(scores: Floats) -> Floats:
    # Least-squares scores are rough probabilities already, but they can fall below zero.
    logs: Floats = np.log(np.maximum(scores, 0) + SCORE_FLOOR)
    return logs


def ramp(distances: Floats, gate: Floats) -> Floats:
    """0 below the gate's first value and 1 above its second, rising with the logarithm."""
    low, high = np.log(gate).astype(np.float32)
    shares: Floats = ((np.log(np.maximum(distances, 1e-6)) - low) / (high - low)).clip(0, 1)
    return shares
