"""An exponential kernel between points and a few hundred landmarks.

It is Askey's kernel (1 - d / 32)^32 of the distance d: all but exp(-d), and far cheaper.
A point's result does not depend on its place among the points, so no map depends on its tiles.
"""

import numpy as np

from bandwise._kernels import compiles
from bandwise.arrays import Floats, Mask
from bandwise.features.products import Product

_LEAST_SQUARE = 1e-4
"""Added to squared distances, whose rounding errors a square root would magnify near zero."""


def _landmark_rows(landmarks: Floats) -> Floats:
    """Rows whose product with a point, followed by its square and a 1, is a squared distance."""
    squares = np.square(landmarks).sum(axis=2, keepdims=True) + _LEAST_SQUARE
    rows = np.dstack([-2 * landmarks, np.ones_like(squares), squares])
    return np.ascontiguousarray(rows.swapaxes(0, 1), np.float32)


def _kernel_in_numpy(points: Floats, rows: Floats) -> Floats:
    squares = np.square(points).sum(axis=2, keepdims=True)
    extended = np.dstack([points, squares, np.ones_like(squares)])
    total = np.zeros((len(points), rows.shape[1]), np.float32)
    for own_points, own_rows in zip(extended.swapaxes(0, 1), rows, strict=True):
        distances = np.sqrt(np.abs(Product(own_rows.T)(own_points)))
        total += np.maximum(1 - distances / 32, 0.5) ** 32 / len(rows)
    return total


def kernel(points: Floats, landmarks: Floats) -> Floats:
    """(points, landmarks): the mean of one kernel per scale. Both are (count, scales, features)."""
    points, rows = np.ascontiguousarray(points, np.float32), _landmark_rows(landmarks)
    if not compiles("products"):
        return _kernel_in_numpy(points, rows)
    from bandwise._kernels import products

    return products.kernel(points, rows)


class KernelSums:
    """`kernel(points, landmarks) @ coefficients`, on the calling thread."""

    def __init__(self, landmarks: Floats, coefficients: Floats, seen: Mask) -> None:
        """`landmarks` is (count, scales, features), and only those `seen` can be the nearest."""
        if not len(landmarks) == len(coefficients) == len(seen):
            raise ValueError("Each landmark needs one row of coefficients, and one flag.")
        seen_first = np.argsort(~seen, kind="stable")
        self._seen = int(np.count_nonzero(seen))
        self._rows = _landmark_rows(landmarks[seen_first])
        self._coefficients = np.ascontiguousarray(coefficients[seen_first].T, np.float32)

    def __call__(self, points: Floats, *, nearest: bool) -> tuple[Floats, Floats]:
        """Sums (points, outputs), and each point's greatest kernel if asked for, or else 0."""
        points, candidates = np.ascontiguousarray(points, np.float32), self._seen if nearest else 0
        if not compiles("products"):
            values = _kernel_in_numpy(points, self._rows)
            greatest = values[:, :candidates].max(axis=1, initial=0)
            return Product(self._coefficients.T)(values), greatest
        from bandwise._kernels import products

        return products.kernel_sums(points, self._rows, self._coefficients, candidates)
