"""How held-out labels decide the blend's weights and its calibration."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bandwise.arrays import Floats, Mask
from bandwise.models.auto import views
from bandwise.models.auto.blend import Blend, log_scores
from bandwise.models.auto.evidence import Evidence
from bandwise.models.auto.experts import softmax
from bandwise.models.auto.survey import STEPS
from bandwise.models.auto.views import Ladder

_PRIOR = 4
"""The pull toward even blends, in independent held-out units."""
_LEAST_WEIGHT = 0.12
_LEAST_STENCIL = 0.04
_BESIDE = 0.6
"""What a field's pieces count for, beside the field held out whole."""
_SHARPNESS = 1.6


def _blend(
    weights: Floats, gatekeeper: int | None = None, gate: tuple[float, float] = (1, 2)
) -> Blend:
    both, stencil = np.stack([weights] * 2), np.zeros(len(STEPS))
    return Blend(both, stencil, gatekeeper, np.array(gate, float), np.full(2, _SHARPNESS))


def _recipes(ladder: Ladder, remembering: bool) -> Floats:
    """Even blends (recipes, views, score scales), each for one kind of scene."""
    recipes = np.zeros((len(ladder.score_scales), len(ladder.views), len(ladder.score_scales)))
    for scale in (0, 1):
        recipes[scale, [views.LINEAR, views.DISCRIMINANT, views.PRINCIPAL, views.NOISE], scale] = 1
    recipes[1, views.SMOOTHED, 0] = 1
    for scale in range(2, len(recipes)):
        recipes[scale, [views.DISCRIMINANT, views.NOISE, views.SMOOTHED], scale] = 2, 1, 1
        recipes[scale, views.FIELD, 0] = remembering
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


def _weights(
    evidence: Evidence, weights: Floats, prior: Floats, allowed: Mask | bool = True
) -> Floats:
    """(views, score scales), by least squares with a pull toward the prior."""
    shape = evidence.scores.shape[1:3]
    gram, right = _moments(evidence, weights)
    gram, right = gram + _PRIOR * np.eye(len(gram)), right + _PRIOR * prior
    every = np.broadcast_to(allowed, shape).ravel()
    kernels = every & np.repeat(np.arange(shape[0]) >= views.DISCRIMINANT, shape[1])
    blends = [_least_squares(gram, right, kept) for kept in (kernels, every)]
    scores = evidence.scores[..., :-1].reshape(len(weights), len(gram), -1)
    without, with_linear = (
        (b.astype(np.float32) @ scores).argmax(axis=1) == evidence.targets for b in blends
    )
    # Squared error favours a linear view for its sharp odds alone, so it must cost no accuracy.
    found = blends[int(weights @ with_linear >= weights @ without)]
    return (found if found.any() else prior).reshape(shape)


def _calibrate(scores: Floats, shares: Floats, evidence: Evidence, weights: Floats) -> Floats:
    from scipy.optimize import minimize

    logs = log_scores(scores).astype(np.float64)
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
    return _blend(recipe)


def _with_stencil(blend: Blend, evidence: Evidence, weights: Floats) -> Blend:
    scores, shares = blend.held_out(evidence)
    steps = blend.steps(evidence, shares)
    errors = np.eye(scores.shape[1])[evidence.targets] - scores
    gram = np.tensordot(weights, steps @ steps.swapaxes(1, 2), 1) + np.eye(len(STEPS))
    stencil = np.linalg.solve(gram, weights @ np.einsum("pnc,pc->pn", steps, errors))
    # Four weights fitted to noise would explain less than four units' squared error.
    error = np.average(np.square(errors).sum(axis=1), weights=weights)
    telling = stencil @ gram @ stencil > 4 * error
    return replace(blend, stencil=stencil * (telling and np.abs(stencil).max() > _LEAST_STENCIL))


class _Counts(NamedTuple):
    """What each held-out row counts for, in independent units. A row of the other trial has 0."""

    apart: Floats
    beside: Floats
    pieces: Floats
    """`beside`, cut down so that a field's many pieces do not outvote the whole fields."""
    between: Floats
    """`beside` for scattered labels, which are a fair sample of their ground, or else `pieces`."""

    @classmethod
    def of(cls, evidence: Evidence) -> "_Counts":
        apart, beside = (_independent(evidence, rows) for rows in (evidence.apart, ~evidence.apart))
        pieces = beside
        if apart.any() and beside.any():
            fields = len(np.unique(evidence.fields[~evidence.apart]))
            pieces = beside * min(_BESIDE * fields / beside.sum(), 1)
        return cls(apart, beside, pieces, pieces + evidence.scatter * (beside - pieces))


def _two_blends(evidence: Evidence, ladder: Ladder, counts: _Counts) -> tuple[Blend, Floats]:
    apart, beside, pieces, between = counts
    novelty = evidence.scores[:, views.FIELD, 0, -1]
    # Ground is familiar while it is no stranger than most ground beside labels proved to be.
    known = novelty[(beside if beside.any() else apart) > 0]
    low = float(np.quantile(known, 0.8 + 0.07 * evidence.scatter))
    blend = _blend(np.zeros(evidence.scores.shape[1:3]), views.FIELD, (low, 2.2 * low))
    familiarity, strangeness = blend.shares(novelty).T
    near = between + apart * np.maximum(familiarity * (1 - evidence.scatter), 1e-3)
    familiar = new = _weights(evidence, near, _prior(evidence, _recipes(ladder, True), near))
    if apart.any():
        prior = _prior(evidence, _recipes(ladder, False), apart)
        new = _weights(evidence, apart + pieces * strangeness, prior)
    # Scattered labels miss few fields, so ground that seems new is often a known field's rim.
    weights = np.stack([familiar, new + 0.5 * evidence.scatter * (familiar - new)])
    return replace(blend, weights=weights), familiarity * near + strangeness * (apart + pieces)


def _one_blend(evidence: Evidence, weights: Floats) -> Blend:
    """For a scene with no fields to remember. It is only less sure of unusual spectra."""
    if not weights[views.PRINCIPAL].any():
        return _blend(weights)
    low, high = np.quantile(evidence.scores[:, views.PRINCIPAL, 0, -1], [0.2, 0.98])
    return _blend(weights, views.PRINCIPAL, (low, max(high, 2 * low)))


def fit_blend(evidence: Evidence, ladder: Ladder, *, smooth: bool = True) -> tuple[Blend, Floats]:
    """The blend, and the weight that each held-out row had in its calibration."""
    if not evidence.held_out:
        return _untested(evidence), np.ones(len(evidence.targets))
    counts = _Counts.of(evidence)
    pooled = counts.apart + counts.between
    if smooth:
        blend, counted = _two_blends(evidence, ladder, counts)
        if not blend.weights[:, views.FIELD :].any():
            prior = blend.weights.mean(axis=0).ravel()
            blend, counted = _one_blend(evidence, _weights(evidence, pooled, prior)), pooled
        blend = _with_stencil(blend, evidence, counts.apart + counts.beside)
    else:
        plain = np.zeros(evidence.scores.shape[1:3], bool)
        plain[: views.SMOOTHED, 0] = True
        recipes = _recipes(ladder, False)
        prior = _prior(evidence, recipes[~recipes[:, ~plain].any(axis=1)], pooled)
        blend, counted = _one_blend(evidence, _weights(evidence, pooled, prior, plain)), pooled
    counted = counted * evidence.emphasis / np.average(evidence.emphasis, weights=counted)
    sharpness = _calibrate(*blend.held_out(evidence), evidence, counted)
    return replace(blend, sharpness=sharpness), counted
