"""A Numba type for a small matrix that lives in the processor's vector registers.

Numba's vectoriser cannot keep a matrix product's sums in registers, so the few operations that
need it are spelled out here in LLVM's portable vector instructions. A `Block` is `ROWS` by
`LANES` float32 values. An address counts float32 values, not bytes, and is never checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()

LANES = 32
ROWS = 8 if "+avx512f" in _FEATURES else 3
"""As many rows as leave registers free for the factors."""

_FLOAT, _INDEX, _WORD = ir.FloatType(), ir.IntType(64), ir.IntType(32)
_ROW, _WHOLE = ir.VectorType(_FLOAT, LANES), ir.VectorType(_FLOAT, ROWS * LANES)
_FUSE = ("contract",)

Value = Any
"""An LLVM value, or the builder that makes them; llvmlite has no annotations."""


class _BlockType(types.Type):  # type: ignore[misc]
    pass


_block = _BlockType("Block")
register_model(_BlockType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _WHOLE))


def _shuffle(builder: Value, first: Value, second: Value, lanes: list[int]) -> Value:
    return builder.shuffle_vector(first, second, ir.VectorType(_WORD, len(lanes))(lanes))


def _spread(builder: Value, scalar: Value, lanes: int) -> Value:
    one = builder.insert_element(ir.VectorType(_FLOAT, 1)(None), scalar, _WORD(0))
    return _shuffle(builder, one, one, [0] * lanes)


def _split(builder: Value, block: Value) -> list[Value]:
    starts = range(0, ROWS * LANES, LANES)
    return [_shuffle(builder, block, block, [*range(start, start + LANES)]) for start in starts]


def _join(builder: Value, rows: list[Value]) -> Value:
    while len(rows) > 1:
        lanes = [*range(2 * rows[0].type.count)]
        pairs = zip(rows[::2], [*rows[1::2], rows[-1]], strict=False)
        rows = [_shuffle(builder, first, second, lanes) for first, second in pairs]
    return _shuffle(builder, rows[0], rows[0], [*range(ROWS * LANES)])


def _pointer(builder: Value, address: Value) -> Value:
    return builder.inttoptr(builder.shl(address, _INDEX(2)), _FLOAT.as_pointer())


def _row_pointers(builder: Value, address: Value, stride: Value, count: Value) -> list[Value]:
    """Rows past `count` repeat the last one, so that a short block touches no other memory."""
    last = builder.sub(count, _INDEX(1))
    rows = [
        builder.select(builder.icmp_signed("<", _INDEX(row), last), _INDEX(row), last)
        for row in range(ROWS)
    ]
    return [_pointer(builder, builder.add(address, builder.mul(row, stride))) for row in rows]


def _load_row(builder: Value, pointer: Value) -> Value:
    return builder.load(builder.bitcast(pointer, _ROW.as_pointer()), align=4)


def _call(builder: Value, name: str, result: Value, *arguments: Value, **flags: Any) -> Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, **flags)


def _typed(result: Any, kinds: tuple[Any, ...], emit: Callable[..., Value]) -> tuple[Any, Any]:
    """What `intrinsic` wants. Numbers are cast to int64 or float32."""
    plain = {types.Integer: types.int64, types.Float: types.float32}
    cast = [next((to for of, to in plain.items() if isinstance(k, of)), k) for k in kinds]
    return result(*cast), lambda context, builder, signature, values: emit(builder, *values)


def _operation(define: Callable[..., tuple[Any, Any]]) -> Callable[..., Any]:
    operation: Callable[..., Any] = intrinsic(define)
    return operation


def _whole(builder: Value, value: Value) -> Value:
    return value if value.type == _WHOLE else _spread(builder, value, ROWS * LANES)


@_operation
def filled(context: Any, value: Any) -> tuple[Any, Any]:
    return _typed(_block, (value,), _whole)


@_operation
def load(context: Any, address: Any, stride: Any, count: Any) -> tuple[Any, Any]:
    """`count` rows that lie `stride` apart."""

    def emit(builder: Value, *place: Value) -> Value:
        return _join(builder, [_load_row(builder, row) for row in _row_pointers(builder, *place)])

    return _typed(_block, (address, stride, count), emit)


@_operation
def store(context: Any, block: Any, address: Any, stride: Any, count: Any) -> tuple[Any, Any]:
    def emit(builder: Value, block: Value, *place: Value) -> None:
        pairs = zip(_split(builder, block), _row_pointers(builder, *place), strict=True)
        # Backwards, so that the last real row overwrites its repeats.
        for row, pointer in reversed(list(pairs)):
            builder.store(row, builder.bitcast(pointer, _ROW.as_pointer()), align=4)

    return _typed(types.void, (block, address, stride, count), emit)


@_operation
def prefetch(context: Any, address: Any, stride: Any, count: Any) -> tuple[Any, Any]:
    """Ask for what `load` would read. This alone is safe at any address."""

    def emit(builder: Value, *place: Value) -> None:
        for row in _row_pointers(builder, *place):
            for lane in range(0, LANES, 16):
                line = builder.bitcast(builder.gep(row, [_INDEX(lane)]), cgutils.voidptr_t)
                _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, *map(_WORD, (0, 2, 1)))

    return _typed(types.void, (address, stride, count), emit)


@_operation
def multiply_add(
    context: Any, block: Any, left: Any, stride: Any, count: Any, step: Any, right: Any, depth: Any
) -> tuple[Any, Any]:
    """`block + left @ right`.

    `left` is (count, depth) with strides (stride, step); `right` is (depth, LANES), contiguous.
    """

    def emit(builder: Value, block: Value, *arguments: Value) -> Value:
        left, stride, count, step, right, depth = arguments
        lefts, right = _row_pointers(builder, left, stride, count), _pointer(builder, right)
        sums = [cgutils.alloca_once_value(builder, row) for row in _split(builder, block)]
        with cgutils.for_range(builder, depth) as loop:
            row = _load_row(builder, builder.gep(right, [builder.mul(loop.index, _INDEX(LANES))]))
            offset = builder.mul(loop.index, step)
            for total, pointer in zip(sums, lefts, strict=True):
                factor = _spread(builder, builder.load(builder.gep(pointer, [offset])), LANES)
                product = builder.fmul(factor, row, flags=_FUSE)
                builder.store(builder.fadd(builder.load(total), product, flags=_FUSE), total)
        return _join(builder, [builder.load(total) for total in sums])

    return _typed(_block, (block, left, stride, count, step, right, depth), emit)


@_operation
def row_sums(context: Any, block: Any) -> tuple[Any, Any]:
    """Each row's sum, in all of its lanes."""

    def emit(builder: Value, block: Value) -> Value:
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        sums = [
            _call(builder, name, _FLOAT, _FLOAT(-0.0), row, fastmath=("reassoc",))
            for row in _split(builder, block)
        ]
        return _join(builder, [_spread(builder, total, LANES) for total in sums])

    return _typed(_block, (block,), emit)


def _unary(emit: Callable[[Value, Value], Value]) -> Callable[..., Any]:
    return _operation(lambda context, block: _typed(_block, (block,), emit))


def _binary(emit: Callable[[Value, Value, Value], Value]) -> Callable[..., Any]:
    """An operation on two blocks, or on a block and a float."""

    def spread(builder: Value, first: Value, second: Value) -> Value:
        return emit(builder, _whole(builder, first), _whole(builder, second))

    return _operation(lambda context, first, second: _typed(_block, (first, second), spread))


def _standard(name: str) -> Callable[..., Any]:
    name = f"llvm.{name}.v{ROWS * LANES}f32"
    return _unary(lambda builder, block: _call(builder, name, _WHOLE, block))


def _choice(order: str) -> Callable[..., Any]:
    return _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(order, b, a), b, a))


def _power_of_two(builder: Value, exponents: Value) -> Value:
    words = ir.VectorType(_WORD, ROWS * LANES)
    biased = builder.add(builder.fptosi(exponents, words), words([127] * words.count))
    return builder.bitcast(builder.shl(biased, words([23] * words.count)), _WHOLE)


def _define_operator(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    def lower(context: Any, builder: Value, signature: Any, values: list[Value]) -> Value:
        blocks = [
            _whole(builder, context.cast(builder, value, kind, types.float32))
            if kind != _block
            else value
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return getattr(builder, instruction)(*blocks, flags=_FUSE)

    type_callable(symbol)(lambda context: lambda a, b: _block if _block in (a, b) else None)
    for kinds in (_BlockType, _BlockType), (_BlockType, types.Float), (types.Float, _BlockType):
        lower_builtin(symbol, *kinds)(lower)


absolute, square_root, rounded = _standard("fabs"), _standard("sqrt"), _standard("rint")
maximum, minimum = _choice(">"), _choice("<")
power_of_two = _unary(_power_of_two)
"""Of whole exponents from -126 to 127."""

_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
