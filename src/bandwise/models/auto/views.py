"""The views of a scene, and how an expert is fitted to each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from bandwise.arrays import Floats, Integers, Mask
from bandwise.data.statistics import Statistics
from bandwise.features.landmarks import kernel
from bandwise.features.noise import noise_fraction_axes
from bandwise.features.projection import principal_axes
from bandwise.features.smoothing import reach
from bandwise.models.auto.experts import PIXELS, Expert, spread_sample
from bandwise.parallel import chunks

LEADING = 32
"""The components that kernels compare, and that are smoothed."""


@dataclass(frozen=True)
class View:
    name: str
    axes: Literal["linear", "reduced", "discriminant", "principal", "noise"]
    scales: tuple[float, ...] = (0,)
    """Of the smoothing of its features. One kernel over two scales beats a blend of two."""
    balance: float = 0
    """A pixel counts as its group's size to the minus this power; at 1, all groups count alike."""
    ridge: float = 0.1
    """A kernel's penalty. For a linear view, how far toward independent bands it is shrunk."""

    @property
    def supervised(self) -> bool:
        return self.axes in ("linear", "reduced", "discriminant")

    @property
    def field(self) -> bool:
        """It is smoothed so widely that it knows each field, and its scores need no smoothing."""
        return len(self.scales) > 1


FINE, WIDE = 12.0, 60.0
VIEWS = (
    View("Spectrum, linear discriminant", "linear", ridge=0),
    View("Spectrum, shrunk linear discriminant", "linear", ridge=1),
    View("Principal components, linear discriminant", "reduced"),
    View("Discriminant axes, kernel", "discriminant", balance=0.5, ridge=1),
    View("Principal components, kernel", "principal"),
    View("MNF components, kernel", "noise"),
    View("Smoothed discriminant axes, kernel", "discriminant", (FINE,), balance=0.5, ridge=1),
    View("Smoothed MNF components, kernel", "noise", (FINE, WIDE), ridge=0.01),
)
LINEAR, SHRUNK, REDUCED, DISCRIMINANT, PRINCIPAL, NOISE, SMOOTHED, FIELD = range(len(VIEWS))
SCORE_SCALES = (0.0, 8.0, 30.0)


class Ladder(NamedTuple):
    """The candidates: each view, with its scores smoothed at each scale."""

    views: tuple[View, ...] = VIEWS
    score_scales: tuple[float, ...] = SCORE_SCALES

    @classmethod
    def widened(cls, zoom: float) -> "Ladder":
        """With a further rung of each kind, for fields this many times wider."""
        widest = replace(VIEWS[FIELD], scales=(WIDE, float(round(WIDE * zoom))))
        return cls((*VIEWS, widest), (*SCORE_SCALES, float(round(SCORE_SCALES[-1] * zoom))))

    @property
    def feature_scales(self) -> list[float]:
        return sorted({scale for view in self.views for scale in view.scales} - {0})

    @property
    def halo(self) -> int:
        return max(reach(self.feature_scales[-1]), reach(FINE) + reach(self.score_scales[-1]))


@dataclass(frozen=True, eq=False)
class Basis:
    """Every MNF component of a scene. Fitting works in these, where noise has variance 1."""

    weights: Floats
    """(bands, components)"""
    inverse: Floats
    principal: Floats
    """The leading principal axes (components, axes), in units of the bands' noise."""

    @classmethod
    def of(cls, statistics: Statistics) -> "Basis":
        covariance = np.atleast_2d(statistics.covariance)
        weights = noise_fraction_axes(covariance, statistics.noise_covariance)
        inverse = np.linalg.inv(weights)
        axes = principal_axes(covariance, LEADING)
        variances = np.linalg.eigvalsh(covariance)[::-1].clip(1e-12 * covariance.max())
        floor = variances[-1] / 100
        if len(variances) > LEADING / 2:
            # With bands to spare, most axes are noise. Those that do not stand out count little.
            quartile, median = np.quantile(variances, [0.25, 0.5])
            floor = median + 3 * (median - quartile)
        signal = (1 - floor / variances[:LEADING]).clip(0.05)
        return cls(weights, inverse, inverse @ axes * signal**2 / np.sqrt(floor))


class Sample(NamedTuple):
    """Training pixels as one view sees them."""

    features: Floats
    targets: Integers
    weights: Floats
    classes: int

    def take(self, which: Mask) -> "Sample":
        return Sample(self.features[which], self.targets[which], self.weights[which], self.classes)

    def weighted_targets(self) -> Floats:
        matrix = np.zeros((len(self.targets), self.classes), np.float32)
        matrix[np.arange(len(matrix)), self.targets] = self.weights
        return matrix


def _solve(matrix: Floats, right: Floats) -> Floats:
    factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    solution: Floats = cho_solve(factor, right, check_finite=False)
    return solution


def _discriminants(
    view: View, basis: Basis, sample: Sample, folds: Sequence[Mask]
) -> Iterator[tuple[Floats, Floats]]:
    """Per fold left out, the axes and centre of a linear discriminant analysis."""
    members = sample.weighted_targets()
    overall = members.T @ sample.features / members.sum(axis=0)[:, None]
    residuals = sample.features - overall[sample.targets]
    rooted = residuals * np.sqrt(sample.weights)[:, None]
    scatter, sums = rooted.T @ rooted, members.T @ residuals
    size = len(scatter)
    least = np.diag(1e-3 + 1e-5 * scatter.diagonal() / members.sum())
    if view.axes == "linear":
        least += _band_shrinkage(scatter / members.sum() + least, basis, len(rooted), view.ridge)
    elif view.axes == "reduced":
        # A label's worth of belief that classes vary where the scene does, as in brightness.
        least += np.diag(sample.features.var(axis=0) / len(rooted))
    for held in folds:
        counts = np.bincount(sample.targets[~held], sample.weights[~held], sample.classes)
        pixels, out = int((~held).sum()), rooted[held]
        shifts = (sums - members[held].T @ residuals[held]) / np.maximum(counts, 1e-3)[:, None]
        within = (scatter - out.T @ out - (shifts.T * counts) @ shifts) / counts.sum()
        within += least
        if view.axes != "linear":
            # What few labels cannot tell about the spread within classes, the scene's noise does.
            # The reduced axes have already shed most of theirs.
            noisy = size if view.axes == "discriminant" else 1
            within[np.diag_indices(size)] += noisy / (2 * pixels)
        means = overall + shifts
        axes = _solve(within.copy(), means.T)
        if view.axes != "discriminant":
            priors = np.log(np.maximum(counts, 1e-30))
            # On every band the odds are too sharp to blend until they are halved.
            softness = 2 if view.axes == "linear" else 1
            yield axes / softness, ((means.T * axes).sum(axis=0) / 2 - priors) / softness
        else:
            axes = (axes - axes @ counts[:, None] / counts.sum())[:, counts > 0]
            kept = min(axes.shape[1] - 1, size, LEADING)
            spread = axes.T @ within @ axes + 1e-9 * np.eye(axes.shape[1])
            yield axes @ principal_axes(spread, max(kept, 1), whiten=True), np.zeros(1)


def _band_shrinkage(within: Floats, basis: Basis, pixels: int, least: float) -> Floats:
    """A pull toward independent bands, at least as strong as Chen et al. (2010) find best."""
    bands = basis.inverse.T @ within @ basis.inverse
    variances, size = bands.diagonal(), len(bands)
    squares = (np.square(bands) / np.outer(variances, variances)).sum()
    best = (squares + size**2) / ((pixels + 1) * max(squares - size, 1e-9))
    share = min(max(best, least * size / (size + pixels)), 0.95)
    pull: Floats = share / (1 - share) * (basis.weights.T * variances) @ basis.weights
    return pull


def _kernel_experts(
    view: View, axes: Floats, sample: Sample, folds: Sequence[Mask], landmarks: int, seed: int
) -> Iterator[Expert]:
    """Per fold left out, kernel ridge regression through landmarks (the Nystrom method)."""
    points = sample.features @ axes.astype(np.float32)
    points = points.reshape(len(points), len(view.scales), -1)
    deviations = points.std(axis=0, dtype=np.float64)
    gains = np.ones_like(deviations)
    if not view.supervised:
        # Half way to whitening: minor components count, and their noise does not swamp the rest.
        gains /= np.sqrt(np.maximum(deviations, 1e-4 * deviations.max() + 1e-12))
    gains /= np.sqrt(2 * np.square(deviations * gains).sum(axis=1, keepdims=True)) + 1e-6
    centre = (points.mean(axis=0) * gains).astype(np.float32)
    points = points * gains.astype(np.float32) - centre
    drawn = spread_sample(points, landmarks, np.random.default_rng(seed))
    chosen = points[drawn]
    expert = Expert((axes * gains.ravel()).astype(np.float32), centre.ravel(), chosen)
    roots = np.sqrt(sample.weights)[:, None]
    targets = sample.weighted_targets() / roots
    penalty = view.ridge * kernel(chosen, chosen).astype(np.float64)
    penalty[np.diag_indices(len(penalty))] += 1e-3 * view.ridge

    def moments(rows: Integers) -> tuple[Floats, Floats]:
        gram, right = np.zeros_like(penalty), np.zeros((len(penalty), sample.classes))
        for part in chunks(len(rows), PIXELS):
            block = np.multiply(kernel(points[rows[part]], chosen), roots[rows[part]], dtype=float)
            gram += block.T @ block
            right += block.T @ targets[rows[part]]
        return gram, right

    gram, right = moments(np.arange(len(points)))
    gram += penalty
    for held in folds:
        held_gram, held_right = moments(np.flatnonzero(held))
        coefficients = _solve(gram - held_gram, right - held_right)
        unseen = held[drawn] if held.any() else None
        yield replace(
            expert, coefficients=coefficients.astype(np.float32, order="C"), unseen=unseen
        )


def fit_experts(
    view: View, basis: Basis, sample: Sample, folds: Sequence[Mask], landmarks: int, seed: int
) -> Iterator[Expert]:
    """For each mask, an expert that has not seen the labels that it marks."""
    size = sample.features.shape[1]
    if not view.supervised:
        leading = np.eye(size, min(size, LEADING * len(view.scales)))
        axes = basis.principal if view.axes == "principal" else leading
        yield from _kernel_experts(view, axes, sample, folds, landmarks, seed)
        return
    if view.axes == "reduced":
        reduced = sample._replace(features=sample.features @ basis.principal.astype(np.float32))
        for axes, centre in _discriminants(view, basis, reduced, folds):
            yield Expert((basis.principal @ axes).astype(np.float32), centre.astype(np.float32))
        return
    for held, (axes, centre) in zip(folds, _discriminants(view, basis, sample, folds), strict=True):
        if view.axes == "linear":
            yield Expert(axes.astype(np.float32, order="C"), centre.astype(np.float32))
        else:
            rest = sample.take(~held)
            none = np.zeros(len(rest.targets), bool)
            yield from _kernel_experts(view, axes, rest, [none], landmarks // 2, seed)
