"""Fitting base models: linear discriminants, and kernel ridge regressions through landmarks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array

from bandwise.arrays import Floats, Integers, Mask
from bandwise.features.landmarks import kernel
from bandwise.features.projection import principal_axes
from bandwise.models.auto.base_models import PIXELS, BaseModel
from bandwise.models.auto.basis import Basis
from bandwise.models.auto.tuning import LEADING, LINEAR_SOFTNESS
from bandwise.models.auto.views import View
from bandwise.parallel import chunks


class Sample(NamedTuple):
    """Training pixels as one view sees them."""

    features: Floats
    targets: Integers
    weights: Floats
    classes: int

    def take(self, which: Mask | Integers) -> "Sample":
        return Sample(self.features[which], self.targets[which], self.weights[which], self.classes)

    def class_sums(self, values: Floats) -> Floats:
        """(classes, columns): the weighted sum of each class's rows."""
        places = self.targets, np.arange(len(values))
        sums: Floats = csr_array((self.weights, places), (self.classes, len(values))) @ values
        return sums

    @property
    def class_weights(self) -> Floats:
        return np.bincount(self.targets, self.weights, self.classes).astype(np.float64)


def fit_base_models(
    view: View, basis: Basis, sample: Sample, folds: Sequence[Mask], landmarks: int, seed: int
) -> Iterator[BaseModel]:
    """For each mask, a base model that has not seen the labels that it marks."""
    size = sample.features.shape[1]
    if view.linear:
        turn = basis.principal if view.axes == "principal" else np.eye(size)
        if view.axes == "principal":
            sample = sample._replace(features=sample.features @ turn.astype(np.float32))
        softness = LINEAR_SOFTNESS if view.axes == "bands" else 1
        for found in _discriminants(view, basis, sample, folds):
            priors = np.log(np.maximum(found.class_weights, 1e-30))
            centre = (found.means.T * found.axes).sum(axis=0) / 2 - priors
            axes: Floats = turn @ found.axes / softness
            yield BaseModel(axes.astype(np.float32), (centre / softness).astype(np.float32))
    elif view.axes == "discriminant":
        for held, found in zip(folds, _discriminants(view, basis, sample, folds), strict=True):
            rest = sample.take(~held)
            none = [np.zeros(len(rest.targets), bool)]
            yield from _kernel_models(view, found.whitened(), rest, none, landmarks // 2, seed)
    else:
        leading = np.eye(size, min(size, LEADING * len(view.scales)))
        axes = basis.principal if view.axes == "principal" else leading
        yield from _kernel_models(view, axes, sample, folds, landmarks, seed)


def fit_base_model(
    view: View, basis: Basis, sample: Sample, landmarks: int, seed: int
) -> BaseModel:
    none = [np.zeros(len(sample.targets), bool)]
    return next(fit_base_models(view, basis, sample, none, landmarks, seed))


def _solve(matrix: Floats, right: Floats) -> Floats:
    factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    solution: Floats = cho_solve(factor, right, check_finite=False)
    return solution


class _Discriminant(NamedTuple):
    means: Floats
    within: Floats
    """The covariance within classes."""
    axes: Floats
    """(features, classes)"""
    class_weights: Floats

    def whitened(self) -> Floats:
        """Axes that span the differences between classes, with variance 1 within them."""
        counts = self.class_weights
        axes = (self.axes - self.axes @ counts[:, None] / counts.sum())[:, counts > 0]
        kept = min(axes.shape[1] - 1, len(axes), LEADING)
        spread = axes.T @ self.within @ axes + 1e-9 * np.eye(axes.shape[1])
        whitened: Floats = axes @ principal_axes(spread, max(kept, 1), whiten=True)
        return whitened


def _discriminants(
    view: View, basis: Basis, sample: Sample, folds: Sequence[Mask]
) -> Iterator[_Discriminant]:
    """A linear discriminant analysis per fold, from the whole sample's sums less the fold's."""
    total = sample.class_weights.sum()
    overall = sample.class_sums(sample.features) / sample.class_weights[:, None]
    residuals = sample.features - overall.astype(np.float32)[sample.targets]
    rooted = residuals * np.sqrt(sample.weights)[:, None]
    scatter, sums = rooted.T @ rooted, sample.class_sums(residuals)
    size = len(scatter)
    least = np.diag(1e-3 + 1e-5 * scatter.diagonal() / total)
    # What few labels cannot tell about the spread within classes, the scene's noise does.
    noise = {"bands": 0, "principal": 1, "discriminant": size}[view.axes] * np.eye(size) / 2
    if view.axes == "bands":
        least += _band_shrinkage(scatter / total + least, basis, len(rooted))
        least += basis.light
    elif view.axes == "principal":
        # A label's worth of belief that classes vary where the scene does, as in brightness.
        least += np.diag(sample.features.var(axis=0) / len(rooted))
        least += basis.principal.T @ basis.light @ basis.principal
    elif not view.smoothed:
        least += basis.light
    for held in folds:
        out = sample._replace(features=residuals).take(held)
        counts = sample._replace(weights=sample.weights * ~held).class_weights
        shifts = (sums - out.class_sums(out.features)) / np.maximum(counts, 1e-3)[:, None]
        within = scatter - rooted[held].T @ rooted[held] - (shifts.T * counts) @ shifts
        within = within / counts.sum() + least + noise / (~held).sum()
        means = overall + shifts
        yield _Discriminant(means, within, _solve(within.copy(), means.T), counts)


def _band_shrinkage(within: Floats, basis: Basis, pixels: int) -> Floats:
    """A pull toward independent bands, as strong as Chen et al. (2010) find best."""
    bands = basis.inverse.T @ within @ basis.inverse
    variances, size = bands.diagonal(), len(bands)
    squares = (np.square(bands) / np.outer(variances, variances)).sum()
    best = (squares + size**2) / ((pixels + 1) * max(squares - size, 1e-9))
    share = min(best, 0.95)
    pull: Floats = share / (1 - share) * (basis.weights.T * variances) @ basis.weights
    return pull


def _spread_sample(points: Floats, count: int, rng: np.random.Generator) -> Integers:
    """Draw in rounds, favouring points far from those drawn, so that no small field is missed."""
    pool = rng.permutation(len(points))[: 8 * count]
    if len(pool) <= count:
        return pool
    points, gaps, free = points[pool], np.ones(len(pool)), np.ones(len(pool), bool)
    for places in np.array_split(np.arange(count), 8):
        delays = np.where(free, rng.exponential(size=len(pool)) / gaps**2, np.inf)
        drawn = np.argpartition(delays, len(places))[: len(places)]
        free[drawn] = False
        gaps = (1 - kernel(points[drawn], points).max(axis=0)).clip(1e-3, gaps)
    return pool[~free]


def _kernel_models(
    view: View, axes: Floats, sample: Sample, folds: Sequence[Mask], landmarks: int, seed: int
) -> Iterator[BaseModel]:
    """A kernel ridge regression per fold, by the Nystrom method."""
    points = sample.features @ axes.astype(np.float32)
    points = points.reshape(len(points), len(view.scales), -1)
    # Smoothing can flatten a small scene to its rounding errors. The noise has a deviation of 1.
    deviations = np.maximum(points.std(axis=0, dtype=np.float64), 0.01)
    gains = np.ones_like(deviations)
    if view.axes != "discriminant":
        # Half way to whitening: minor components count, and their noise does not swamp the rest.
        gains /= np.sqrt(np.maximum(deviations, 1e-4 * deviations.max()))
    gains /= np.sqrt(2 * np.square(deviations * gains).sum(axis=1, keepdims=True))
    centre = (points.mean(axis=0) * gains).astype(np.float32)
    points = points * gains.astype(np.float32) - centre
    drawn = _spread_sample(points, landmarks, np.random.default_rng(seed))
    chosen = points[drawn]
    model = BaseModel((axes * gains.ravel()).astype(np.float32), centre.ravel(), chosen)
    penalty = view.penalty * (kernel(chosen, chosen) + 1e-3 * np.eye(len(chosen)))

    def moments(rows: Integers) -> tuple[Floats, Floats]:
        gram, right = np.zeros_like(penalty), np.zeros((sample.classes, len(penalty)))
        for part in chunks(len(rows), PIXELS):
            some = sample._replace(features=points).take(rows[part])
            block = kernel(some.features, chosen).astype(np.float64)
            right += some.class_sums(block)
            block *= np.sqrt(some.weights)[:, None]
            gram += block.T @ block
        return gram, right.T

    gram, right = moments(np.arange(len(points)))
    gram += penalty
    for held in folds:
        held_gram, held_right = moments(np.flatnonzero(held))
        coefficients = _solve(gram - held_gram, right - held_right).astype(np.float32, order="C")
        yield replace(model, coefficients=coefficients, unseen=held[drawn] if held.any() else None)
