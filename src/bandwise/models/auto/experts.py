"""An expert scores pixels from one view of their features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bandwise.arrays import Array, Floats, Integers, Mask
from bandwise.errors import BandwiseError
from bandwise.features.products import Product, multiply
from bandwise.features.registers import LANES
from bandwise.parallel import compiled

PIXELS = 1024
"""As many as an expert is best given at once."""

_LEAST_SQUARE = 1e-4
"""Added to squared distances, whose rounding errors a square root would magnify near zero."""


@compiled()
def _add_kernel(squares: Array, share: float, total: Array) -> None:
    """Askey's kernel (1 - d / 32)^32 of squared distances: all but exp(-d), and far cheaper."""
    for i in range(len(squares)):
        value = np.float32(1) - np.sqrt(abs(squares[i])) * np.float32(1 / 32)
        value = value if value > np.float32(0.5) else np.float32(0.5)
        for _ in range(5):
            value *= value
        total[i] += np.float32(share) * value


@compiled()
def _kernel_scores(
    points: Array, landmarks: Array, coefficients: Array, seen: Array, scores: Array
) -> None:
    """Fill `scores`, and end each row with the pixel's greatest kernel times `seen`, if given.

    Pixels lie along the vector lanes, so each is summed in the same order wherever it stands.
    """
    scales, count, size = landmarks.shape
    block = np.ones((size, LANES), np.float32)
    squares = np.empty((count, LANES), np.float32)
    kernel = np.empty((count, LANES), np.float32)
    sums = np.empty((len(coefficients), LANES), np.float32)
    for first in range(0, len(points), LANES):
        pixels = min(LANES, len(points) - first)
        kernel.fill(0)
        for scale in range(scales):
            for pixel in range(pixels):
                square = np.float32(0)
                for feature in range(size - 2):
                    value = points[first + pixel, scale, feature]
                    block[feature, pixel] = value
                    square += value * value
                block[size - 2, pixel] = square
            multiply(landmarks[scale], block, squares, 0)
            _add_kernel(squares.ravel(), 1 / scales, kernel.ravel())
        multiply(coefficients, kernel, sums, 0)
        nearest = squares[0]
        nearest.fill(0)
        for landmark in range(len(seen)):
            own, weight = kernel[landmark], seen[landmark]
            for pixel in range(pixels):
                value = own[pixel] * weight
                nearest[pixel] = value if value > nearest[pixel] else nearest[pixel]
        for pixel in range(pixels):
            for output in range(scores.shape[1] - 1):
                scores[first + pixel, output] = sums[output, pixel]
            scores[first + pixel, -1] = nearest[pixel]


def softmax(logits: Floats) -> Floats:
    """Over the last axis, in place. Far tails are cut off, since denormal numbers are slow."""
    logits -= logits.max(axis=-1, keepdims=True)
    np.exp(np.maximum(logits, -40, out=logits), out=logits)
    logits /= logits.sum(axis=-1, keepdims=True)
    return logits


def _landmark_rows(landmarks: Floats) -> Floats:
    """Rows whose product with a point, followed by its square and a 1, is a squared distance."""
    squares = np.square(landmarks).sum(axis=2, keepdims=True) + _LEAST_SQUARE
    return np.dstack([-2 * landmarks, np.ones_like(squares), squares]).swapaxes(0, 1)


def kernel(points: Floats, landmarks: Floats) -> Floats:
    """(points, landmarks): the mean of one kernel per scale. Both are (count, scales, features)."""
    squares = np.square(points).sum(axis=2, keepdims=True)
    extended = np.dstack([points, squares, np.ones_like(squares)])
    total = np.zeros((len(points), len(landmarks)), np.float32)
    for scale, rows in enumerate(_landmark_rows(landmarks)):
        _add_kernel((extended[:, scale] @ rows.T).ravel(), 1 / points.shape[1], total.ravel())
    return total


def spread_sample(points: Floats, count: int, rng: np.random.Generator) -> Integers:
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


@dataclass(frozen=True, eq=False)
class Expert:
    """`features @ axes - centre` are logits or, given landmarks, the points of a kernel."""

    axes: Floats
    centre: Floats
    landmarks: Floats | None = None
    """(landmarks, scales, features): training pixels, which typically lie 1 apart."""
    coefficients: Floats | None = None
    """(landmarks, classes)"""
    unseen: Mask | None = None
    """Landmarks whose labels were held out. They shape the kernel and make nothing familiar."""

    @property
    def classes(self) -> int:
        return int((self.axes if self.coefficients is None else self.coefficients).shape[1])

    @cached_property
    def _turn(self) -> Product:
        return Product(self.axes)

    @cached_property
    def _packed(self) -> tuple[Floats, Floats, Floats]:
        assert self.landmarks is not None
        assert self.coefficients is not None
        seen = np.ones(len(self.landmarks)) if self.unseen is None else ~self.unseen
        rows = np.ascontiguousarray(_landmark_rows(self.landmarks), np.float32)
        if len(self.coefficients) != len(seen) or len(seen) != rows.shape[1]:
            raise BandwiseError("The model's landmarks and weights do not match. Fit it again.")
        return rows, np.ascontiguousarray(self.coefficients.T, np.float32), seen.astype(np.float32)

    def __call__(self, features: Floats, *, novelty: bool = False) -> Floats:
        """(pixels, classes + 1): scores near 1 for a pixel's class and near 0 for the others.

        The last is the pixel's distance from the nearest landmark, if asked for, and otherwise 0.
        """
        points = self._turn(features) - self.centre
        if self.landmarks is None:
            return np.pad(softmax(points), ((0, 0), (0, 1)))
        rows, coefficients, seen = self._packed
        scores = np.empty((len(points), self.classes + 1), np.float32)
        points = points.reshape(-1, *self.landmarks.shape[1:])
        _kernel_scores(points, rows, coefficients, seen if novelty else seen[:0], scores)
        if novelty:
            scores[:, -1] = -np.log(scores[:, -1].clip(1e-9, 0.999))
        return scores

    def to_arrays(self, prefix: str) -> dict[str, Array]:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        return {prefix + name: values for name, values in arrays.items() if values is not None}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], prefix: str) -> "Expert":
        return cls(**{name: arrays[prefix + name] for name in _ARRAYS if prefix + name in arrays})


_ARRAYS = ("axes", "centre", "landmarks", "coefficients")
