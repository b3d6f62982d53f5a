"""Float32 matrix products whose rounding does not depend on a row's place in the matrix.

A BLAS sums the rows at the edge of its blocks in another order, so a pixel's last digits would
change with its tile, and now and then its class would too.
"""

from collections.abc import Callable

import numpy as np

from bandwise._kernels import compiles
from bandwise.arrays import Floats


class Product:
    """`(values - centre) @ matrix`, on the calling thread."""

    def __init__(self, matrix: Floats, centre: Floats | float = 0) -> None:
        weights = np.ascontiguousarray(matrix, np.float32)
        self._centre = np.asarray(centre, np.float32) if np.any(centre) else None
        self._multiply: Callable[[Floats], Floats]
        if compiles("products"):
            from bandwise._kernels.products import PackedMatrix

            self._multiply = PackedMatrix(weights)
        else:  # The BLAS is given each row as a matrix of its own, so it treats all alike.
            self._multiply = lambda values: (values[:, None] @ weights)[:, 0]

    def __call__(self, values: Floats) -> Floats:
        if self._centre is not None:
            values = values - self._centre
        return self._multiply(np.require(values, np.float32, ["C", "A"]))
