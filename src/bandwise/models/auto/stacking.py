"""Fitting the blend to the base models' out-of-fold scores, and calibrating it."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from bandwise.arrays import Floats, Integers, Mask
from bandwise.models.auto import tuning
from bandwise.models.auto.base_models import softmax
from bandwise.models.auto.blend import Blend, log_scores
from bandwise.models.auto.fine_detail import smoothing_harms
from bandwise.models.auto.out_of_fold import OutOfFold
from bandwise.models.auto.tile import NEIGHBOURS
from bandwise.models.auto.views import (
    DISCRIMINANT,
    FIELD,
    LINEAR,
    MNF,
    PRINCIPAL,
    REDUCED,
    SMOOTHED,
    Candidates,
    View,
)


@dataclass(frozen=True, eq=False)
class Stack:
    """A blend, with the out-of-fold scores that it was fitted to."""

    found: OutOfFold
    blend: Blend
    gate_view: View | None
    """The view whose novelty tells familiar ground from new. Without one, all is familiar."""
    counts: Floats
    """The weight of each out-of-fold row in calibration."""

    @classmethod
    def of(
        cls,
        found: OutOfFold,
        weights: Floats,
        counts: Floats,
        gate_view: View | None = None,
        gate: tuple[float, float] = (1, 2),
    ) -> "Stack":
        """With the same weights on all ground, and not yet calibrated."""
        sharpness = np.full(2, tuning.USUAL_SHARPNESS)
        blend = Blend(
            np.stack([weights] * 2), np.zeros(len(NEIGHBOURS)), np.array(gate, float), sharpness
        )
        return cls(found, blend, gate_view, counts)

    def changed(self, **parts: Floats) -> "Stack":
        return replace(self, blend=replace(self.blend, **parts))

    @property
    def shares(self) -> Floats:
        nothing = np.zeros(len(self.found.targets), np.float32)
        return self.blend.shares(
            self.found.novelty_of(self.gate_view) if self.gate_view else nothing
        )

    @property
    def _row_weights(self) -> Floats:
        return (self.shares @ self.blend.weights).astype(np.float32)

    @property
    def steps(self) -> Floats:
        """(rows, neighbours, classes): the neighbours' blended scores less the pixel's own."""
        weights, position = self._row_weights[..., None, None], self.found.candidates.unsmoothed
        parts = (weights[:, position(view)] * own for view, own in self.found.steps.items())
        return reduce(np.add, parts)

    @property
    def scores(self) -> Floats:
        scores: Floats = np.einsum("pw,pwc->pc", self._row_weights, self.found.scores)
        if self.blend.stencil.any():
            scores += np.einsum("n,pnc->pc", self.blend.stencil, self.steps)
        return scores


def fit_stack(found: OutOfFold, *, smooth: bool = True) -> Stack:
    if not found.held_out:
        return _guess(found)
    counts = _Counts.of(found)
    pooled = counts.fields + counts.between
    if smooth:
        stack = _two_blends(found, counts)
        remembering = [view.remembers_fields for view, _ in found.candidates.all]
        if not stack.blend.weights[0, remembering].any():
            weights = _weights(found, pooled, stack.blend.weights[0])
            stack = _one_blend(found, weights, pooled)
        elif smoothing_harms(found, counts.fields):
            stack = _narrow_blend(found, counts.fields, tuning.SCORE_SCALES[1])
        stack = _with_stencil(stack, counts.fields + counts.pieces)
    else:
        stack = _narrow_blend(found, pooled, 0)
    emphasis = found.grouping.emphasis / np.average(found.grouping.emphasis, weights=stack.counts)
    return _calibrated(replace(stack, counts=stack.counts * emphasis))


def _independent(groups: Integers, rows: Mask) -> Floats:
    """Weights for these rows that sum to the number of independent groups that they amount to."""
    weights = np.zeros(len(rows))
    if rows.any():
        groups = np.unique(groups[rows], return_inverse=True)[1]
        roots = np.sqrt(np.bincount(groups))
        weights[rows] = roots.sum() / np.square(roots).sum() / roots[groups]
    return weights


class _Counts(NamedTuple):
    """What each out-of-fold row counts for, in independent groups."""

    fields: Floats
    """Zero for a row that was held out as a piece; the others are zero for a whole field."""
    pieces: Floats
    few_pieces: Floats
    """Cut down, so that a field's many pieces do not outvote the whole fields."""
    between: Floats
    """`pieces` for scattered labels, which sample their ground fairly, or else `few_pieces`."""

    @classmethod
    def of(cls, found: OutOfFold) -> "_Counts":
        grouping, whole = found.grouping, found.whole_field
        fields = _independent(grouping.fields, whole)
        few = pieces = _independent(grouping.pieces, ~whole)
        if fields.any() and pieces.any():
            most = tuning.PIECE_WEIGHT * len(np.unique(grouping.fields[~whole]))
            few = pieces * min(most / pieces.sum(), 1)
        return cls(fields, pieces, few, few + grouping.scatter * (pieces - few))


def _even_blends(candidates: Candidates, *, remembering: bool) -> Floats:
    """(blends, candidates): each suits one kind of scene."""
    of, (_, fine, *wider) = candidates.weights, candidates.score_scales
    general = dict.fromkeys([LINEAR, DISCRIMINANT, PRINCIPAL, MNF], 1.0)
    blends = [of({REDUCED: 1}), of(general), of(general, fine) + of({SMOOTHED: 1})]
    for scale in wider:
        blends.append(
            of({DISCRIMINANT: 4, MNF: 1, SMOOTHED: 2 * (scale > wider[0])}, scale)
            + of({FIELD: remembering})
        )
    memories = [view for view in candidates.views if remembering and view.remembers_fields]
    blends += [of(dict.fromkeys(memories[: last + 1], 1)) for last in range(len(memories))]
    return np.array([blend / blend.sum() for blend in blends])


def _moments(found: OutOfFold, counts: Floats) -> tuple[Floats, Floats]:
    """The normal equations of a least-squares blend."""
    gram = np.tensordot(counts.astype(np.float32), found.scores @ found.scores.swapaxes(1, 2), 1)
    return gram.astype(np.float64), counts @ found.scores[np.arange(len(counts)), :, found.targets]


def _prior(found: OutOfFold, blends: Floats, counts: Floats) -> Floats:
    """The even blends, each by its likelihood. Few labels can choose one, if not twenty weights."""
    gram, right = _moments(found, counts)
    squares = np.einsum("ra,ab,rb->r", blends, gram, blends) + 1e-12
    losses = 1.02 - (blends @ right).clip(0) ** 2 / squares / counts.sum()
    prior: Floats = softmax(-counts.sum() / 2 * np.log(losses)) @ blends
    return prior


def _least_squares(gram: Floats, right: Floats, allowed: Mask) -> Floats:
    """Non-negative weights, without the candidates that are too light to pay for."""
    from scipy.optimize import nnls

    while True:
        root = np.linalg.cholesky(gram[allowed][:, allowed])
        weights = np.zeros(len(gram))
        weights[allowed] = nnls(root.T, np.linalg.solve(root, right[allowed]))[0]
        light = allowed & (weights < min(tuning.LEAST_WEIGHT * weights.sum(), weights.max()))
        if not light.any():
            return weights
        allowed = allowed & (weights > weights[light].min())


def _accuracy(found: OutOfFold, weights: Floats, counts: Floats) -> float:
    classes = (weights.astype(np.float32) @ found.scores).argmax(axis=1)
    return float(np.average(classes == found.targets, weights=counts))


def _weights(
    found: OutOfFold, counts: Floats, prior: Floats, allowed: Mask | bool = True
) -> Floats:
    """One for each candidate, by least squares with a pull toward the prior."""
    gram, right = _moments(found, counts)
    gram += tuning.PRIOR_STRENGTH * np.eye(len(gram))
    right = right + tuning.PRIOR_STRENGTH * prior
    linear = np.array([view.linear for view, _ in found.candidates.all])
    every = np.broadcast_to(allowed, len(gram))
    without, with_linear = (_least_squares(gram, right, kept) for kept in (every & ~linear, every))
    # Squared error favours a linear view for its sharp odds alone, so it must cost no accuracy.
    costs = _accuracy(found, with_linear, counts) < _accuracy(found, without, counts)
    weights = without if costs else with_linear
    return weights if weights.any() else prior


def _two_blends(found: OutOfFold, counts: _Counts) -> Stack:
    fields, pieces, few_pieces, between = counts
    candidates, scatter = found.candidates, found.grouping.scatter
    # Ground is familiar while it is no stranger than most ground beside labels proved to be.
    beside = found.novelty_of(FIELD)[(pieces if pieces.any() else fields) > 0]
    low = float(np.quantile(beside, np.interp(scatter, (0, 1), tuning.FAMILIAR_QUANTILE)))
    gate = low, tuning.NEW_GROUND_FACTOR * low
    stack = Stack.of(found, np.zeros(len(candidates.all)), fields, FIELD, gate)
    familiarity, newness = stack.shares.T
    near = between + fields * np.maximum(familiarity * (1 - scatter), 1e-3)
    prior = _prior(found, _even_blends(candidates, remembering=True), near)
    familiar = new = _weights(found, near, prior)
    if fields.any():
        new = _for_new_ground(found, fields, fields + few_pieces * newness)
    # Scattered labels miss few fields, so ground that seems new is often a known field's rim.
    stack = stack.changed(weights=np.stack([familiar, new + 0.5 * scatter * (familiar - new)]))
    return replace(stack, counts=familiarity * near + newness * (fields + few_pieces))


def _for_new_ground(found: OutOfFold, fields: Floats, counts: Floats) -> Floats:
    """Widely smoothed candidates alone, unless held-out fields show that finer ones are needed.

    Squared error likes to hedge with finer scales, which costs accuracy over whole fields.
    """
    blends, widest = _even_blends(found.candidates, remembering=False), tuning.SCORE_SCALES[-1]
    wide = np.array([v.remembers_fields or scale >= widest for v, scale in found.candidates.all])
    prior = _prior(found, blends[~blends[:, ~wide].any(axis=1)], fields)
    smooth = _weights(found, counts, prior, wide)
    free = _weights(found, counts, _prior(found, blends, fields))
    gain = _accuracy(found, free, fields) - _accuracy(found, smooth, fields)
    return free if gain > tuning.FINER_SCALES_GAIN else smooth


def _one_blend(found: OutOfFold, weights: Floats, counts: Floats) -> Stack:
    """For a scene with no fields to remember. It is only less sure of unusual spectra."""
    if not weights[found.candidates.of_view(PRINCIPAL)].any():
        return Stack.of(found, weights, counts)
    low, high = np.quantile(found.novelty_of(PRINCIPAL), [0.2, 0.98])
    return Stack.of(found, weights, counts, PRINCIPAL, (low, max(high, 2 * low)))


def _narrow_blend(found: OutOfFold, counts: Floats, widest: float) -> Stack:
    """One blend of the views of single pixels, with their scores smoothed at this scale at most."""
    allowed = np.array([not v.smoothed and scale <= widest for v, scale in found.candidates.all])
    blends = _even_blends(found.candidates, remembering=False)
    prior = _prior(found, blends[~blends[:, ~allowed].any(axis=1)], counts)
    return _one_blend(found, _weights(found, counts, prior, allowed), counts)


def _guess(found: OutOfFold) -> Stack:
    """With no label to spare: smooth if the pixels beside a label tend to share its class."""
    candidates, chance = found.candidates, 1 / found.scores.shape[2]
    beside = found.steps[REDUCED] + found.scores[:, candidates.unsmoothed(REDUCED), None]
    if (beside.argmax(axis=2) == found.targets[:, None]).mean() > chance + (1 - chance) / 3:
        weights = candidates.weights({REDUCED: 0.25, MNF: 0.25}, candidates.score_scales[1])
        weights += candidates.weights({FIELD: 0.5})
    else:
        weights = candidates.weights({REDUCED: 0.7, PRINCIPAL: 0.3})
    return Stack.of(found, weights, np.ones(len(found.targets)))


def _with_stencil(stack: Stack, counts: Floats) -> Stack:
    steps, errors = stack.steps, -stack.scores
    errors[np.arange(len(errors)), stack.found.targets] += 1
    gram = np.tensordot(counts, steps @ steps.swapaxes(1, 2), 1) + np.eye(len(NEIGHBOURS))
    stencil = np.linalg.solve(gram, counts @ np.einsum("pnc,pc->pn", steps, errors))
    # Four weights fitted to noise would explain less than four groups' squared error.
    error = np.average(np.square(errors).sum(axis=1), weights=counts)
    if stencil @ gram @ stencil > 4 * error and np.abs(stencil).max() > tuning.LEAST_STENCIL:
        return stack.changed(stencil=stencil)
    return stack


def _calibrated(stack: Stack) -> Stack:
    from scipy.optimize import minimize

    logs, shares, counts = log_scores(stack.scores).astype(np.float64), stack.shares, stack.counts
    # As in Platt's scaling, n correct answers support a probability of (n + 1) / (n + 2).
    doubt = 1 / (counts.sum() + 2)
    wanted = (1 - doubt) * logs[np.arange(len(logs)), stack.found.targets] + doubt * logs.mean(
        axis=1
    )

    def loss(sharpness: Floats) -> tuple[float, Floats]:
        powers, drift = shares @ sharpness, np.log(sharpness / tuning.USUAL_SHARPNESS)
        odds = np.exp(logs * powers[:, None])
        total = odds.sum(axis=1)
        slopes = counts * ((odds * logs).sum(axis=1) / total - wanted)
        value = counts @ (np.log(total) - powers * wanted) + drift @ drift
        return value, slopes @ shares + 2 * drift / sharpness

    best = minimize(loss, stack.blend.sharpness, jac=True, bounds=[(0.05, 12)] * 2)
    return stack.changed(sharpness=best.x)
