"""Spaces in which a spectrum's distance from the nearest kept spectrum is measured."""

from functools import cached_property

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.features.brightness import Shapes, smooth_curves
from bandwise.features.projection import principal_axes
from bandwise.parallel import chunks, thread_map

_COMPONENTS = 20
_COARSE_COMPONENTS = 8
_BRIGHTNESS_TOLERANCE = 0.15
"""In a space of shapes, a change of log brightness this large counts as one deviation at most."""
_REST_WEIGHT = 3
"""Of the length of what the components leave, as a multiple of its usual length."""
_NEIGHBOURS = 3
"""The kept spectra around one, whose distances say how densely its kind of ground was sampled."""
_LEAST_DISTANCE = 0.01
"""Squared. Spectra that repeat exactly would otherwise make any other spectrum unfamiliar."""
USUAL_SHARE = 0.9
"""A distance is usual if this share of the kept spectra lie as near to another."""


def nearest(points: Floats, others: Floats, count: int = 1) -> tuple[Integers, Floats]:
    """(count, points): each point's nearest among the others, and their squared distances."""
    squares, doubled = np.square(others).sum(axis=1), -2 * others.T

    def search(part: slice) -> Integers:
        distances, found = points[part] @ doubled, []
        distances += squares
        for _ in range(count):
            found.append(distances.argmin(axis=1))
            distances[np.arange(len(distances)), found[-1]] = np.inf
        return np.array(found)

    found = np.hstack(thread_map(search, chunks(len(points), max(2**18 // len(others), 32))))
    return found, np.square(points - others[found]).sum(axis=2)


class Space:
    """Whitened principal components of the kept spectra, or of their shapes."""

    def __init__(
        self, kept: Floats, shapes: Shapes | None, *, any_light: bool = False, coarse: bool = False
    ) -> None:
        """With `any_light`, brightness and tint make no difference.

        A `coarse` space has few components, half whitened, and so forgives a poor correction.
        """
        self._shapes, self._explained = shapes, None
        values = (shapes.apply(kept) if shapes else kept).astype(np.float64)
        self._centre, bands = values.mean(axis=0).astype(np.float32), values.shape[1]
        ignored = np.zeros((0, bands)) if shapes is None else shapes.shape[None].astype(float)
        if any_light and bands > 2 * _COARSE_COMPONENTS:
            curves = smooth_curves(bands).astype(float)
            ignored = np.vstack([curves * (shapes.shape if shapes else self._centre), curves])
        rest = np.eye(bands) - np.linalg.pinv(ignored) @ ignored
        covariance = rest @ np.atleast_2d(np.cov(values.T, bias=True)) @ rest
        # Axes with next to no variance would magnify rounding errors.
        floor = 1e-6 * np.trace(covariance) + 1e-8 * np.square(values).mean() + 1e-60
        count = min(_COARSE_COMPONENTS if coarse else _COMPONENTS, len(kept) // 10 + 1)
        axes = rest @ principal_axes(covariance, count)
        variances = np.diag(axes.T @ covariance @ axes) + floor
        weights = axes / (np.sqrt(variances * variances[0]) if coarse else variances) ** 0.5
        if shapes and not any_light:
            log_brightness = np.linalg.pinv(ignored)
            spread = np.hypot((values @ log_brightness).std(), _BRIGHTNESS_TOLERANCE)
            weights = np.hstack([weights, log_brightness / spread])
        self._weights = weights.astype(np.float32)
        if not any_light and bands > weights.shape[1]:
            # What the components leave is one more coordinate. Another sensor shows in it.
            self._explained = np.linalg.qr(np.hstack([axes, ignored.T]))[0].astype(np.float32)
            self._usual_rest = float(np.median(self._rest(self._centred(kept))) + floor**0.5)
        self.points = self(kept)

    def _centred(self, spectra: Floats) -> Floats:
        centred: Floats = (self._shapes.apply(spectra) if self._shapes else spectra) - self._centre
        return centred

    def _rest(self, centred: Floats) -> Floats:
        assert self._explained is not None
        rest = centred - centred @ self._explained @ self._explained.T
        lengths: Floats = np.sqrt(np.einsum("pb,pb->p", rest, rest))
        return lengths

    def __call__(self, spectra: Floats) -> Floats:
        centred = self._centred(spectra)
        points: Floats = centred @ self._weights
        if self._explained is not None:
            points = np.column_stack(
                [points, self._rest(centred) * _REST_WEIGHT / self._usual_rest]
            )
        return points.clip(-1e8, 1e8)  # Wrong units must not overflow a squared distance.

    @cached_property
    def _neighbours(self) -> tuple[Integers, Floats]:
        others, distances = nearest(
            self.points, self.points, min(_NEIGHBOURS + 1, len(self.points))
        )
        return others[1:], distances[1:]

    @cached_property
    def usual_distances(self) -> Floats:
        """For each kept spectrum, the squared distance within which its own kind of ground lies."""
        others, distances = self._neighbours
        spacing = np.maximum(distances.mean(axis=0), _LEAST_DISTANCE)
        factor = np.quantile(distances[0] / spacing[others[0]], USUAL_SHARE)
        usual: Floats = spacing * max(factor, 1)
        return usual

    @property
    def own_excess(self) -> Floats:
        """The `excess` of each kept spectrum, among the others."""
        others, distances = self._neighbours
        ratios: Floats = distances[0] / self.usual_distances[others[0]]
        return ratios

    def excess(self, spectra: Floats) -> Floats:
        """Each spectrum's squared distance from the nearest kept one, over the usual distance."""
        (found,), (distances,) = nearest(self(spectra), self.points)
        ratios: Floats = distances / self.usual_distances[found]
        return ratios

    def coverage(self, spectra: Floats) -> Floats:
        """The same from each kept spectrum to the nearest of these."""
        ratios: Floats = nearest(self.points, self(spectra))[1][0] / self.usual_distances
        return ratios
