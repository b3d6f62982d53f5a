"""An exponential kernel between points and a few hundred landmarks."""

import numpy as np

from bandwise.arrays import Array, Floats, Mask
from bandwise.features.products import multiply
from bandwise.features.registers import LANES
from bandwise.parallel import compiled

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


class KernelSums:
    """`kernel(points, landmarks) @ coefficients`, on the calling thread.

    A point's result does not depend on its place among the points, so no map depends on its tiles.
    """

    def __init__(self, landmarks: Floats, coefficients: Floats, seen: Mask) -> None:
        """`landmarks` is (count, scales, features), and only those `seen` can be the nearest."""
        self._rows = np.ascontiguousarray(_landmark_rows(landmarks), np.float32)
        self._coefficients = np.ascontiguousarray(coefficients.T, np.float32)
        self._seen = seen.astype(np.float32)

    def __call__(self, points: Floats, *, nearest: bool) -> tuple[Floats, Floats]:
        """Sums (points, outputs) and, if asked for, each point's greatest kernel."""
        found = np.empty((len(points), len(self._coefficients) + 1), np.float32)
        seen = self._seen if nearest else self._seen[:0]
        _kernel_scores(points, self._rows, self._coefficients, seen, found)
        return found[:, :-1], found[:, -1]
