"""The Gaussian (RBF) kernel as one matrix product and an exponential."""

import numpy as np
from numpy.typing import DTypeLike

from bandwise.arrays import Floats

# Below this exponent a float32 kernel, times a weight, would be denormal, which is slow.
_LEAST_EXPONENT = -60.0


class GaussianKernel:
    """exp(-gamma |centre - point|^2) against fixed centres, computed in the centres' type."""

    def __init__(self, centres: Floats, gamma: float) -> None:
        exact = centres.astype(np.float64)
        squares = np.square(exact).sum(axis=1, keepdims=True)
        rows = gamma * np.hstack([2 * exact, -squares, -np.ones_like(squares)])
        self._rows = rows.astype(centres.dtype)

    @staticmethod
    def columns(points: Floats, dtype: DTypeLike) -> Floats:
        """Prepare (points, features) once, for several kernels."""
        columns: Floats = np.empty((points.shape[1] + 2, len(points)), dtype)
        columns[:-2] = points.T
        columns[-2] = 1
        np.einsum("fp,fp->p", columns[:-2], columns[:-2], out=columns[-1])
        return columns

    def of_columns(self, columns: Floats) -> Floats:
        kernel: Floats = self._rows @ columns
        kernel.clip(_LEAST_EXPONENT, 0, out=kernel)
        np.exp(kernel, out=kernel)
        return kernel

    def __call__(self, points: Floats) -> Floats:
        """(points, features) to (centres, points). Pass few enough points to stay in cache."""
        return self.of_columns(self.columns(points, self._rows.dtype))
