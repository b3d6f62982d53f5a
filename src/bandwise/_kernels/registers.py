"""A Numba type for a small matrix that lives in the processor's vector registers.

Numba's vectoriser cannot keep a matrix product's sums in registers, so the few operations that
need it are spelled out here in LLVM's portable vector instructions. A `Block` is `ROWS` by
`LANES` float32 values. An address counts float32 values, not bytes, and is never checked.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

if config.DISABLE_JIT:
    raise ImportError("NUMBA_DISABLE_JIT is set.")

_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()

LANES = 32
# A product sums ROWS x _SPAN values at a time: as many as leave registers for its factors.
ROWS, _SPAN = (8, 32) if "+avx512f" in _FEATURES else (6, 16)

_FLOAT, _INDEX, _WORD = ir.FloatType(), ir.IntType(64), ir.IntType(32)
# Not one long vector: LLVM breaks that into scalars unless its length is a power of two.
_PART, _PARTS_IN_ROW = ir.VectorType(_FLOAT, _SPAN), LANES // _SPAN
_WHOLE = ir.ArrayType(_PART, ROWS * _PARTS_IN_ROW)
_FUSE = ("contract",)

Block = Any
"""In annotations, a value of the Numba type that this module defines."""

Value = Any
"""An LLVM value, or the builder that makes them; llvmlite has no annotations."""


class _BlockType(types.Type):  # type: ignore[misc]
    pass


_block = _BlockType("Block")
register_model(_BlockType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _WHOLE))


def _spread(builder: Value, scalar: Value) -> Value:
    one = builder.insert_element(_PART(None), scalar, _WORD(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_WORD, _SPAN)(None))


def _split(builder: Value, value: Value) -> list[Value]:
    """The parts, row by row, of a block or of a float that fills one."""
    if value.type != _WHOLE:
        return [_spread(builder, value)] * int(_WHOLE.count)
    return [builder.extract_value(value, part) for part in range(_WHOLE.count)]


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


def _part_pointers(builder: Value, *place: Value) -> list[Value]:
    return [
        builder.bitcast(builder.gep(row, [_INDEX(first)]), _PART.as_pointer())
        for row in _row_pointers(builder, *place)
        for first in range(0, LANES, _SPAN)
    ]


def _call(builder: Value, name: str, result: Value, *arguments: Value, **flags: Any) -> Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, **flags)


@contextmanager
def _rolled_loop(builder: Value, count: Value) -> Iterator[Value]:
    """A loop that LLVM may not unroll. Unrolled, a product's loop can run out of registers."""
    with cgutils.for_range(builder, count) as loop:
        yield loop.index
        body = builder.block
    module = builder.module
    # LLVM knows a loop's options by a node whose first operand is the node itself.
    options = ir.MDValue(module, [], name=str(len(module.metadata)))
    options.operands = options, module.add_metadata(["llvm.loop.unroll.disable"])
    body.terminator.set_metadata("llvm.loop", options)


def _typed(result: Any, kinds: tuple[Any, ...], emit: Callable[..., Value]) -> tuple[Any, Any]:
    """What `intrinsic` wants. Numbers are cast to int64 or float32."""
    plain = {types.Integer: types.int64, types.Float: types.float32}
    cast = [next((to for of, to in plain.items() if isinstance(k, of)), k) for k in kinds]
    return result(*cast), lambda context, builder, signature, values: emit(builder, *values)


def _operation(define: Callable[..., tuple[Any, Any]]) -> Callable[..., Any]:
    operation: Callable[..., Any] = intrinsic(define)
    return operation


@_operation
def start_of(context: Any, array: Any) -> tuple[Any, Any]:
    """The address of a float32 array, which must outlive every use of it."""

    def emit(context: Any, builder: Value, signature: Any, values: list[Value]) -> Value:
        pointer = context.make_array(array)(context, builder, values[0]).data
        return builder.lshr(builder.ptrtoint(pointer, _INDEX), _INDEX(2))

    return types.int64(array), emit


@_operation
def filled(context: Any, value: Any) -> tuple[Any, Any]:
    return _typed(
        _block, (value,), lambda builder, v: cgutils.pack_array(builder, _split(builder, v))
    )


@_operation
def load(context: Any, address: Any, stride: Any, count: Any) -> tuple[Any, Any]:
    """`count` rows that lie `stride` apart."""

    def emit(builder: Value, *place: Value) -> Value:
        return cgutils.pack_array(
            builder, [builder.load(at, align=4) for at in _part_pointers(builder, *place)]
        )

    return _typed(_block, (address, stride, count), emit)


@_operation
def store(context: Any, block: Any, address: Any, stride: Any, count: Any) -> tuple[Any, Any]:
    def emit(builder: Value, block: Value, *place: Value) -> None:
        pairs = zip(_split(builder, block), _part_pointers(builder, *place), strict=True)
        # Backwards, so that the last real row overwrites its repeats.
        for part, pointer in reversed(list(pairs)):
            builder.store(part, pointer, align=4)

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
    context: Any,
    block: Any,
    left: Any,
    stride: Any,
    count: Any,
    step: Any,
    right: Any,
    pitch: Any,
    depth: Any,
) -> tuple[Any, Any]:
    """`block + left @ right`.

    `left` is (count, depth) with strides (stride, step); `right` is (depth, LANES) with rows
    `pitch` apart.
    """

    def emit(builder: Value, block: Value, *arguments: Value) -> Value:
        left, stride, count, step, right, pitch, depth = arguments
        lefts, right = _row_pointers(builder, left, stride, count), _pointer(builder, right)
        sums = [cgutils.alloca_once_value(builder, part) for part in _split(builder, block)]
        for part, first in enumerate(range(0, LANES, _SPAN)):
            with _rolled_loop(builder, depth) as index:
                place = builder.add(builder.mul(index, pitch), _INDEX(first))
                at = builder.bitcast(builder.gep(right, [place]), _PART.as_pointer())
                row = builder.load(at, align=4)
                offset = builder.mul(index, step)
                for total, pointer in zip(sums[part::_PARTS_IN_ROW], lefts, strict=True):
                    factor = _spread(builder, builder.load(builder.gep(pointer, [offset])))
                    product = builder.fmul(factor, row, flags=_FUSE)
                    builder.store(builder.fadd(builder.load(total), product, flags=_FUSE), total)
        return cgutils.pack_array(builder, [builder.load(total) for total in sums])

    return _typed(_block, (block, left, stride, count, step, right, pitch, depth), emit)


@_operation
def row_sums(context: Any, block: Any) -> tuple[Any, Any]:
    """Each row's sum, in all of its lanes."""

    def emit(builder: Value, block: Value) -> Value:
        name, parts, sums = f"llvm.vector.reduce.fadd.v{_SPAN}f32", _split(builder, block), []
        for first in range(0, len(parts), _PARTS_IN_ROW):
            row = reduce(builder.fadd, parts[first : first + _PARTS_IN_ROW])
            total = _call(builder, name, _FLOAT, _FLOAT(-0.0), row, fastmath=("reassoc",))
            sums += [_spread(builder, total)] * _PARTS_IN_ROW
        return cgutils.pack_array(builder, sums)

    return _typed(_block, (block,), emit)


def _by_part(emit: Callable[..., Value], builder: Value, *values: Value) -> Value:
    parts = zip(*(_split(builder, value) for value in values), strict=True)
    return cgutils.pack_array(builder, [emit(builder, *operands) for operands in parts])


def _unary(emit: Callable[[Value, Value], Value]) -> Callable[..., Any]:
    return _operation(lambda context, block: _typed(_block, (block,), partial(_by_part, emit)))


def _binary(emit: Callable[[Value, Value, Value], Value]) -> Callable[..., Any]:
    """An operation on two blocks, or on a block and a float."""
    return _operation(lambda context, a, b: _typed(_block, (a, b), partial(_by_part, emit)))


def _standard(name: str) -> Callable[..., Any]:
    return _unary(lambda builder, part: _call(builder, f"llvm.{name}.v{_SPAN}f32", _PART, part))


def _choice(order: str) -> Callable[..., Any]:
    return _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(order, b, a), b, a))


def _power_of_two(builder: Value, exponents: Value) -> Value:
    words = ir.VectorType(_WORD, _SPAN)
    biased = builder.add(builder.fptosi(exponents, words), words([127] * words.count))
    return builder.bitcast(builder.shl(biased, words([23] * words.count)), _PART)


def _define_operator(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    def lower(context: Any, builder: Value, signature: Any, values: list[Value]) -> Value:
        operands = [
            value if kind == _block else context.cast(builder, value, kind, types.float32)
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return _by_part(
            partial(getattr(ir.IRBuilder, instruction), flags=_FUSE), builder, *operands
        )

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
