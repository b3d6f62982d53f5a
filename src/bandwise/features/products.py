"""Float32 matrix products whose rounding does not depend on a row's place in the matrix.

A BLAS sums the rows at the edge of its blocks in another order, so a pixel's last digits would
change with its tile, and now and then its class would too. Here every sum runs first to last.
"""

import numpy as np

from bandwise.arrays import Array, Floats
from bandwise.features.registers import LANES, ROWS, filled, multiply_add, store
from bandwise.parallel import compiled


@compiled()
def multiply(left: Array, right: Array, out: Array, column: int) -> None:
    """`out[:, column : column + LANES] = left @ right`, for C-ordered float32 matrices."""
    depth, width = len(right), out.shape[1]
    source, factor = np.int64(left.ctypes.data) // 4, np.int64(right.ctypes.data) // 4
    target = np.int64(out.ctypes.data) // 4 + column
    for row in range(0, len(out), ROWS):
        count = len(out) - row
        block = multiply_add(filled(0.0), source + row * depth, depth, count, 1, factor, depth)
        store(block, target + row * width, width, count)


class Product:
    """`(values - centre) @ matrix`, on the calling thread."""

    def __init__(self, matrix: Floats, centre: Floats | float = 0) -> None:
        self._depth, self._width = matrix.shape
        panels = np.pad(matrix, ((0, 0), (0, -self._width % LANES))).reshape(self._depth, -1, LANES)
        self._panels = np.ascontiguousarray(panels.swapaxes(0, 1), np.float32)
        self._centre = np.asarray(centre, np.float32)

    def __call__(self, values: Floats) -> Floats:
        left = np.empty((len(values), self._depth), np.float32)
        np.subtract(values, self._centre, out=left)
        out = np.empty((len(left), len(self._panels) * LANES), np.float32)
        for position, panel in enumerate(self._panels):
            multiply(left, panel, out, position * LANES)
        return out[:, : self._width]
