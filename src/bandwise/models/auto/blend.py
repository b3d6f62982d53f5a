"""How the experts' scores become probabilities.

There are two blends. One serves familiar ground, which looks like a labelled field, and may rely
on views that remember fields. The other serves new ground, where such views fail.
"""

from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Floats
from bandwise.models.auto.evidence import Evidence
from bandwise.models.auto.experts import softmax

_FLOOR = 0.01


@dataclass(frozen=True, eq=False)
class Blend:
    weights: Floats
    """(familiar and new ground, views, score scales)"""
    stencil: Floats
    """The weight of each neighbour's difference in score. It learns a shift or a blur."""
    gatekeeper: int | None
    """The view whose novelty tells familiar ground from new. Without one, all is familiar."""
    gate: Floats
    """The novelties at which familiar ground ends and new ground begins."""
    sharpness: Floats
    """On familiar and on new ground, the power that turns scores into odds."""

    def shares(self, novelty: Floats) -> Floats:
        """(pixels, 2): how far each pixel is on familiar ground, and how far on new."""
        low, high = np.log(self.gate).astype(np.float32)
        new = ((np.log(np.maximum(novelty, 1e-6)) - low) / (high - low)).clip(0, 1)
        return np.stack([1 - new, new], axis=-1)

    def probabilities(self, scores: Floats, shares: Floats) -> Floats:
        familiar, new = self.sharpness.astype(np.float32)
        logits = log_scores(scores)
        logits *= shares[:, :1] * familiar + shares[:, 1:] * new
        return softmax(logits)

    def held_out(self, evidence: Evidence) -> tuple[Floats, Floats]:
        """The blended scores of the held-out pixels, and their shares."""
        novelty = evidence.scores[:, self.gatekeeper or 0, 0, -1]
        shares = self.shares(novelty * (self.gatekeeper is not None))
        weights = np.tensordot(shares, self.weights, 1).astype(np.float32)
        scores = np.einsum("pvs,pvsc->pc", weights, evidence.scores[..., :-1])
        return scores + np.einsum("n,pnc->pc", self.stencil, self.steps(evidence, shares)), shares

    def steps(self, evidence: Evidence, shares: Floats) -> Floats:
        weights = (shares @ self.weights[..., 0]).astype(np.float32)
        steps: Floats = np.einsum("pv,pvnc->pnc", weights, evidence.steps)
        return steps


def log_scores(scores: Floats) -> Floats:
    # Least-squares scores are rough probabilities already, but they can fall below zero.
    logs: Floats = np.log(np.maximum(scores, 0) + _FLOOR)
    return logs
