"""How the experts' scores become probabilities, and how held-out labels decide that.

There are two blends. One serves familiar ground, which looks like a labelled field, and may rely
on views that remember fields. The other serves new ground, where such views fail.
"""

from dataclasses import dataclass, replace

import numpy as np

from bandwise.arrays import Floats, Mask
from bandwise.models.auto import views
from bandwise.models.auto.evidence import Evidence
from bandwise.models.auto.experts import softmax
from bandwise.models.auto.survey import STEPS
from bandwise.models.auto.views import Ladder

_PRIOR = 4
"""The pull toward even blends, in independent held-out units."""
_LEAST_WEIGHT = 0.08
_BESIDE = 0.6
"""What a field's pieces count for, beside the field held out whole."""
_FLOOR = 0.01
_SHARPNESS = 1.6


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
        logits = _log_scores(scores)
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


def _log_scores(scores: Floats) -> Floats:
    # Least-squares scores are rough probabilities already, but they can fall below zero.
    logs: Floats = np.log(np.maximum(scores, 0) + _FLOOR)
    return logs


def _recipes(ladder: Ladder, remembering: bool) -> Floats:
    """Even blends (recipes, views, score scales), each for one kind of scene."""
    recipes = np.zeros((len(ladder.score_scales), len(ladder.views), len(ladder.score_scales)))
    for scale in (0, 1):
        recipes[scale, [views.LINEAR, views.DISCRIMINANT, views.PRINCIPAL, views.NOISE], scale] = 1
    recipes[1, views.SMOOTHED, 0] = 1
    for scale in range(2, len(recipes)):
        recipes[scale, [views.DISCRIMINANT, views.NOISE, views.SMOOTHED], scale] = 2, 1, 1
        recipes[scale, views.FIELD, 0] = 1
    recipes = np.concatenate([recipes, np.zeros_like(recipes[:1])])
    recipes[-1, [views.SHRUNK, views.REDUCED], 0] = 1
    if remembering:
        for last in range(views.FIELD, len(ladder.views)):
            recipes = np.concatenate([recipes, np.zeros_like(recipes[:1])])
            recipes[-1, views.FIELD : last + 1, 0] = 1
    recipes /= recipes.sum(axis=(1, 2), keepdims=True)
    return recipes


def _independent(evidence: Evidence, rows: Mask) -> Floats:
    """Weights for these rows that sum to the number of independent units that they amount to."""
    weights = np.zeros(len(rows))
    if rows.any():
        units = np.unique(evidence.units[rows], return_inverse=True)[1]
        roots = np.sqrt(np.bincount(units))
        weights[rows] = roots.sum() / np.square(roots).sum() / roots[units]
    return weights


def _moments(evidence: Evidence, weights: Floats) -> tuple[Floats, Floats]:
    """The normal equations of a least-squares blend."""
    scores = evidence.scores[..., :-1].reshape(len(weights), -1, evidence.steps.shape[-1])
    gram = np.tensordot(weights.astype(np.float32), scores @ scores.swapaxes(1, 2), 1)
    return gram.astype(np.float64), weights @ scores[np.arange(len(weights)), :, evidence.targets]


def _prior(evidence: Evidence, recipes: Floats, weights: Floats) -> Floats:
    """The recipes, each by its likelihood. Few labels can choose a grain, if not twenty weights."""
    gram, right = _moments(evidence, weights)
    flat = recipes.reshape(len(recipes), -1)
    explained = (flat @ right).clip(0) ** 2 / (np.einsum("ra,ab,rb->r", flat, gram, flat) + 1e-12)
    losses = 1.02 - explained / weights.sum()
    prior: Floats = softmax(-weights.sum() / 2 * np.log(losses)) @ flat
    return prior


def _least_squares(gram: Floats, right: Floats, allowed: Mask) -> Floats:
    """Non-negative weights, without the candidates that are too light to pay for."""
    from scipy.optimize import nnls

    while True:
        root = np.linalg.cholesky(gram[allowed][:, allowed])
        found = np.zeros(len(gram))
        found[allowed] = nnls(root.T, np.linalg.solve(root, right[allowed]))[0]
        light = allowed & (found < min(_LEAST_WEIGHT * found.sum(), found.max()))
        if not light.any():
            return found
        allowed = allowed & (found > found[light].min())


def _weights(evidence: Evidence, weights: Floats, prior: Floats) -> Floats:
    """(views, score scales), by least squares with a pull toward the prior."""
    shape = evidence.scores.shape[1:3]
    gram, right = _moments(evidence, weights)
    gram, right = gram + _PRIOR * np.eye(len(gram)), right + _PRIOR * prior
    kernels = np.repeat(np.arange(shape[0]) >= views.DISCRIMINANT, shape[1])
    blends = [_least_squares(gram, right, allowed) for allowed in (kernels, np.ones_like(kernels))]
    scores = evidence.scores[..., :-1].reshape(len(weights), len(gram), -1)
    without, with_linear = (
        (b.astype(np.float32) @ scores).argmax(axis=1) == evidence.targets for b in blends
    )
    # Squared error favours a linear view for its sharp odds alone, so it must cost no accuracy.
    found = blends[int(weights @ with_linear >= weights @ without)]
    return (found if found.any() else prior).reshape(shape)


def _calibrate(scores: Floats, shares: Floats, evidence: Evidence, weights: Floats) -> Floats:
    from scipy.optimize import minimize

    logs = _log_scores(scores).astype(np.float64)
    # As in Platt's scaling, n correct answers support a probability of (n + 1) / (n + 2).
    doubt = 1 / (weights.sum() + 2)
    wanted = (1 - doubt) * logs[np.arange(len(logs)), evidence.targets] + doubt * logs.mean(axis=1)

    def loss(sharpness: Floats) -> tuple[float, Floats]:
        powers, drift = shares @ sharpness, np.log(sharpness / _SHARPNESS)
        odds = np.exp(logs * powers[:, None])
        total = odds.sum(axis=1)
        slopes = weights * ((odds * logs).sum(axis=1) / total - wanted)
        value = weights @ (np.log(total) - powers * wanted) + drift @ drift
        return value, slopes @ shares + 2 * drift / sharpness

    found: Floats = minimize(loss, [_SHARPNESS] * 2, jac=True, bounds=[(0.05, 12)] * 2).x
    return found


def _untested(evidence: Evidence) -> Blend:
    """With no label to spare: smooth if the pixels beside a label tend to share its class."""
    chance = 1 / evidence.steps.shape[-1]
    beside = evidence.steps[:, views.REDUCED] + evidence.scores[:, views.REDUCED, :1, :-1]
    agreement = (beside.argmax(axis=2) == evidence.targets[:, None]).mean()
    recipe = np.zeros(evidence.scores.shape[1:3])
    if agreement > chance + (1 - chance) / 3:
        recipe[[views.REDUCED, views.NOISE], 1], recipe[views.FIELD, 0] = 0.25, 0.5
    else:
        recipe[[views.REDUCED, views.PRINCIPAL], 0] = 0.7, 0.3
    return Blend(
        np.stack([recipe] * 2),
        np.zeros(len(STEPS)),
        None,
        np.array([1.0, 2]),
        np.full(2, _SHARPNESS),
    )


def _with_stencil(blend: Blend, evidence: Evidence, weights: Floats) -> Blend:
    scores, shares = blend.held_out(evidence)
    steps = blend.steps(evidence, shares)
    errors = np.eye(scores.shape[1])[evidence.targets] - scores
    gram = np.tensordot(weights, steps @ steps.swapaxes(1, 2), 1) + np.eye(len(STEPS))
    stencil = np.linalg.solve(gram, weights @ np.einsum("pnc,pc->pn", steps, errors))
    # Four weights fitted to noise would explain less than four units' squared error.
    telling = stencil @ gram @ stencil > 4 * np.average(
        np.square(errors).sum(axis=1), weights=weights
    )
    return replace(blend, stencil=stencil * (telling and np.abs(stencil).max() > _LEAST_WEIGHT / 2))


def fit_blend(evidence: Evidence, ladder: Ladder) -> tuple[Blend, Floats]:
    """The blend, and the weight that each held-out row had in its calibration."""
    blend = _untested(evidence)
    if not evidence.held_out:
        return blend, np.ones(len(evidence.targets))
    apart, beside = _independent(evidence, evidence.apart), _independent(evidence, ~evidence.apart)
    pieces = beside
    if apart.any() and beside.any():
        fields = len(np.unique(evidence.fields[~evidence.apart]))
        pieces = beside * min(_BESIDE * fields / beside.sum(), 1)
    # A scattered label is a fair sample of the ground between labels. A polygon's piece is not.
    between = pieces + evidence.scatter * (beside - pieces)

    novelty = evidence.scores[:, :, 0, -1]
    # Ground is familiar while it is no stranger than most ground beside labels proved to be.
    known = novelty[~evidence.apart if beside.any() else evidence.apart, views.FIELD]
    low = np.quantile(known, 0.87)
    blend = replace(blend, gatekeeper=views.FIELD, gate=low * np.array([1, 2.2]))
    shares = blend.shares(novelty[:, views.FIELD])
    near = between + apart * np.maximum(shares[:, 0] * (1 - evidence.scatter), 1e-3)
    familiar = new = _weights(evidence, near, _prior(evidence, _recipes(ladder, True), near))
    if apart.any():
        prior = _prior(evidence, _recipes(ladder, False), apart)
        new = _weights(evidence, apart + pieces * shares[:, 1], prior)
    # Scattered labels miss few fields, so ground that seems new is often a known field's rim.
    weights = np.stack([familiar, new + 0.4 * evidence.scatter * (familiar - new)])
    counted = shares[:, 0] * near + shares[:, 1] * (apart + pieces)

    if not weights[:, views.FIELD :].any():
        # The scene has no fields to remember. One blend serves, less sure of unusual spectra.
        counted = apart + between
        weights[:] = _weights(evidence, counted, weights.mean(axis=0).ravel())
        low, high = np.quantile(novelty[:, views.PRINCIPAL], [0.2, 0.98])
        gatekeeper = views.PRINCIPAL if weights[0, views.PRINCIPAL].any() else None
        blend = replace(blend, gatekeeper=gatekeeper, gate=np.array([low, max(high, 2 * low)]))
    blend = _with_stencil(replace(blend, weights=weights), evidence, apart + beside)
    counted *= evidence.emphasis / np.average(evidence.emphasis, weights=counted)
    return replace(
        blend, sharpness=_calibrate(*blend.held_out(evidence), evidence, counted)
    ), counted
