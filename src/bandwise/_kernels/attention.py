"""softmax(scale Q K^T + bias) V for heads of any width, with a query in each lane."""

import numpy as np

from bandwise._kernels.activations import exp
from bandwise._kernels.buffers import check, empty
from bandwise._kernels.registers import (
    LANES,
    ROWS,
    Block,
    filled,
    load,
    maximum,
    multiply_add,
    start_of,
    store,
)
from bandwise.arrays import Floats
from bandwise.parallel import chunks, compiled, thread_map

_NOTHING = -1e30
_THREAD_WORK = 50_000_000
"""The multiply-adds of scores that repay starting a thread."""


@compiled()
def _exponentiate(scores: int, count: int, largest: Block, spare: int) -> Block:
    """In place, on (count, LANES) scores, each less its lane's largest. Gives the lanes' sums.

    The scores are followed by `_NOTHING` to the end of a block.
    """
    store(largest, spare, LANES, ROWS)
    for row in range(ROWS):
        largest = maximum(largest, load(spare + row * LANES, 0, ROWS))
    store(largest, spare, LANES, ROWS)
    total = filled(0.0)
    for key in range(0, count, ROWS):
        weights = exp(load(scores + key * LANES, LANES, ROWS) - load(spare, 0, ROWS))
        store(weights, scores + key * LANES, LANES, count - key)
        total = total + weights
    store(total, spare, LANES, ROWS)
    total = filled(0.0)
    for row in range(ROWS):
        total = total + load(spare + row * LANES, 0, ROWS)
    return total


@compiled(
    "void(f4[:, :, ::1], f4[:, :, ::1], f4[:, :, ::1], f4, f4[:, :, ::1], "
    "f4[:, ::1], f4[:, ::1], f4[:, :, ::1])"
)
def _attend(
    queries: Floats,
    keys: Floats,
    values: Floats,
    scale: float,
    bias: Floats,
    lanes: Floats,
    scratch: Floats,
    out: Floats,
) -> None:
    """`bias` is (heads or 0, keys, padded queries), and `lanes` (a head's width, LANES)."""
    (width, _), (_, count, inner), pitch = lanes.shape, keys.shape, bias.shape[2]
    turned, spare, scores = start_of(lanes), start_of(scratch), start_of(scratch[ROWS:])
    for sample in range(len(queries)):
        for head in range(inner // width):
            own = np.uint64(head * width)
            keys_at = start_of(keys) + sample * count * inner + head * width
            values_at = start_of(values) + sample * count * inner + head * width
            for first in range(0, queries.shape[1], LANES):
                asking = np.uint64(min(LANES, queries.shape[1] - first))
                for query in range(asking):
                    for feature in range(np.uint64(width)):
                        lanes[feature, query] = (
                            scale * queries[sample, np.uint64(first) + query, own + feature]
                        )
                largest = filled(_NOTHING)
                for key in range(0, count, ROWS):
                    total, left = filled(0.0), keys_at + key * inner
                    if len(bias):
                        total = load(
                            start_of(bias) + (head * count + key) * pitch + first,
                            pitch,
                            count - key,
                        )
                    total = multiply_add(total, left, inner, count - key, 1, turned, LANES, width)
                    store(total, scores + key * LANES, LANES, count - key)
                    largest = maximum(largest, total)
                store(1.0 / _exponentiate(scores, count, largest, spare), spare, LANES, 1)
                for row in range(0, width, ROWS):
                    total = multiply_add(
                        filled(0.0), values_at + row, 1, width - row, inner, scores, LANES, count
                    )
                    store(total * load(spare, 0, ROWS), turned + row * LANES, LANES, width - row)
                for query in range(asking):
                    for feature in range(np.uint64(width)):
                        out[sample, np.uint64(first) + query, own + feature] = lanes[feature, query]


def attend(
    queries: Floats, keys: Floats, values: Floats, heads: int, scale: float, bias: Floats | None
) -> Floats:
    """On (samples, tokens, heads x width) arrays. `bias` is (heads, queries, keys)."""
    check("queries", queries, None, None, None)
    samples, length, inner = queries.shape
    check("keys", keys, samples, None, inner // heads * heads)
    check("values", values, samples, keys.shape[1], inner)
    count = keys.shape[1]
    turned = np.zeros((0 if bias is None else heads, count, length + -length % LANES), np.float32)
    if bias is not None:
        turned[..., :length] = bias.swapaxes(1, 2)
    out = empty(*queries.shape)

    def fill(part: slice) -> None:
        lanes, scratch = empty(inner // heads, LANES), empty(count + 2 * ROWS, LANES)
        lanes[:], scratch[:] = 0, _NOTHING
        _attend(queries[part], keys[part], values[part], scale, turned, lanes, scratch, out[part])

    thread_map(fill, chunks(samples, _THREAD_WORK // (max(length, LANES) * count * inner) + 1))
    return out
