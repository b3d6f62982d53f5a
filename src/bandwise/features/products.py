"""Float32 matrix products whose rounding does not depend on a row's place in the matrix.

A BLAS sums the rows at the edge of its blocks in another order, so a pixel's last digits would
change with its tile, and now and then its class would too. Here every sum runs first to last.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from bandwise.arrays import Array, Floats
from bandwise.parallel import compiled

ROWS, COLUMNS = 6, 32
"""`multiply` fills its result in blocks of this size, held in registers."""


def _emit_block(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    left, right, out = (
        context.make_array(kind)(context, builder, value)
        for kind, value in zip(signature.args[:3], arguments, strict=False)
    )
    row, column = arguments[3:]
    depth, width = cgutils.unpack_tuple(builder, right.shape)
    # Without AVX-512 there are registers for half a block at a time.
    lanes = COLUMNS if "+avx512f" in context.codegen().magic_tuple()[2] else COLUMNS // 2
    vector, index = ir.VectorType(ir.FloatType(), lanes), ir.IntType(32)
    multiply_add = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{lanes}f32"
    )
    first_lane = ir.Constant(ir.VectorType(index, lanes), None)

    def place(array: Any, down: Any, stride: Any, across: Any) -> Any:
        return builder.gep(array.data, [builder.add(builder.mul(down, stride), across)])

    rows = [builder.add(row, row.type(step)) for step in range(ROWS)]
    for offset in range(0, COLUMNS, lanes):
        start = builder.add(column, column.type(offset))
        sums = [cgutils.alloca_once_value(builder, ir.Constant(vector, None)) for _ in rows]
        with cgutils.for_range(builder, depth) as loop:
            source = builder.bitcast(place(right, loop.index, width, start), vector.as_pointer())
            values = builder.load(source, align=4)
            for own, total in zip(rows, sums, strict=True):
                factor = builder.load(place(left, own, depth, loop.index))
                factors = builder.insert_element(ir.Constant(vector, None), factor, index(0))
                factors = builder.shuffle_vector(factors, factors, first_lane)
                terms = [factors, values, builder.load(total)]
                builder.store(builder.call(multiply_add, terms), total)
        for own, total in zip(rows, sums, strict=True):
            target = builder.bitcast(place(out, own, width, start), vector.as_pointer())
            builder.store(builder.load(total), target, align=4)


def _type_block(_: Any, left: Any, right: Any, out: Any, row: Any, column: Any) -> Any:
    matrix = types.float32[:, ::1]
    return types.void(matrix, matrix, matrix, types.intp, types.intp), _emit_block


_block = intrinsic(_type_block)


@compiled()
def multiply(left: Array, right: Array, out: Array) -> None:
    """`out = left @ right` for C-ordered matrices, where `out` is a whole number of blocks."""
    for row in range(0, len(out), ROWS):
        for column in range(0, out.shape[1], COLUMNS):
            _block(left, right, out, row, column)


def padded(matrix: Floats, rows: int = 1, columns: int = 1) -> Floats:
    """A float32 copy whose last two sides are multiples of these."""
    height, width = matrix.shape[-2:]
    shape = (*matrix.shape[:-2], height + -height % rows, width + -width % columns)
    copy = np.zeros(shape, np.float32)
    copy[..., :height, :width] = matrix
    return copy


class Product:
    """`(values - centre) @ matrix`, on the calling thread."""

    def __init__(self, matrix: Floats, centre: Floats | float = 0) -> None:
        self._matrix, self._width = padded(matrix, columns=COLUMNS), matrix.shape[1]
        self._centre = np.asarray(centre, np.float32)

    def __call__(self, values: Floats) -> Floats:
        left = np.zeros((len(values) + -len(values) % ROWS, len(self._matrix)), np.float32)
        np.subtract(values, self._centre, out=left[: len(values)])
        out = np.empty((len(left), self._matrix.shape[1]), np.float32)
        multiply(left, self._matrix, out)
        return out[: len(values), : self._width]
