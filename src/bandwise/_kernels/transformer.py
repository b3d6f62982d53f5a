"""The two halves of a transformer block that is `LANES` wide."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from bandwise._kernels.activations import exp, gelu
from bandwise._kernels.buffers import address, check, empty, packed
from bandwise._kernels.registers import (
    LANES,
    ROWS,
    filled,
    load,
    maximum,
    multiply_add,
    row_sums,
    square_root,
    start_of,
    store,
)
from bandwise.arrays import Floats
from bandwise.parallel import compiled


@compiled("void(i8, i8, f8, i8)")
def _standardise(tokens: int, count: int, eps: float, out: int) -> None:
    """Layer normalisation, without scale or shift, of (count, LANES) tokens."""
    for row in range(0, count, ROWS):
        values = load(tokens + row * LANES, LANES, count - row)
        centred = values - row_sums(values) * (1 / LANES)
        deviation = square_root(row_sums(centred * centred) * (1 / LANES) + eps)
        store(centred / deviation, out + row * LANES, LANES, count - row)


@compiled("void(i8, i8, i8, i8)")
def _softmax(scores: int, pixels: int, length: int, columns: int) -> None:
    """In place, along the middle axis of (pixels, length, columns)."""
    stride = length * columns
    for first in range(scores, scores + columns, LANES):
        largest = load(first, stride, pixels)
        for place in range(first, first + stride, columns):
            largest = maximum(largest, load(place, stride, pixels))
        total = filled(0.0)
        for place in range(first, first + stride, columns):
            weight = exp(load(place, stride, pixels) - largest)
            store(weight, place, stride, pixels)
            total = total + weight
        scale = 1.0 / total
        for place in range(first, first + stride, columns):
            store(load(place, stride, pixels) * scale, place, stride, pixels)


@compiled("void(i8, i8, f8, i8, i8, i8, f4[:, :, ::1], f4[:, :, ::1], i8)")
def _add_attention(
    tokens: int,
    pixels: int,
    eps: float,
    heads: int,
    weights: int,
    bias: int,
    standard: Floats,
    queries: Floats,
    scratch: int,
) -> None:
    """Add folded self-attention to (pixels, length, LANES) tokens, `ROWS` pixels at a time.

    `weights` is (2, heads, LANES, LANES): the maps to keys, then to values. The rest is scratch:
    `standard` (ROWS, length, LANES), `queries` (panels of tokens, LANES, LANES), and room for
    the keys, the values and the scores.
    """
    length, span = standard.shape[1], len(queries) * LANES
    pairs, inner = length * heads, heads * LANES
    standard_at, queries_at = start_of(standard), start_of(queries)
    keys, values = scratch, scratch + ROWS * length * inner
    scores = values + ROWS * length * inner
    for start in range(0, pixels, ROWS):
        group, here = min(ROWS, pixels - start), tokens + start * length * LANES
        _standardise(here, group * length, eps, standard_at)
        for panel in range(2 * heads):
            out = (keys if panel < heads else values) + panel % heads * LANES
            for row in range(0, group * length, ROWS):
                left, right = standard_at + row * LANES, weights + panel * LANES * LANES
                total = multiply_add(filled(0.0), left, LANES, ROWS, 1, right, LANES, LANES)
                store(total, out + row * inner, inner, ROWS)
        for pixel in range(group):
            for token in range(length):
                for lane in range(LANES):
                    queries[token // LANES, lane, token % LANES] = standard[pixel, token, lane] + 1
            for panel in range(len(queries)):
                for pair in range(pixel * pairs, (pixel + 1) * pairs, ROWS):
                    count = (pixel + 1) * pairs - pair
                    left, right = keys + pair * LANES, queries_at + panel * LANES * LANES
                    total = multiply_add(filled(0.0), left, LANES, count, 1, right, LANES, LANES)
                    store(total, scores + pair * span + panel * LANES, span, count)
        _softmax(scores, group, length, heads * span)
        for pixel in range(group):
            for token in range(0, length, ROWS):
                place, count = here + (pixel * length + token) * LANES, length - token
                left, right = scores + pixel * pairs * span + token, values + pixel * pairs * LANES
                total = multiply_add(load(bias, 0, ROWS), left, 1, count, span, right, LANES, pairs)
                store(total + load(place, LANES, count), place, LANES, count)


@compiled("void(i8, i8, f8, i8, i8, i8, i8, i8, i8)")
def _add_mlp(
    tokens: int,
    count: int,
    eps: float,
    hidden: int,
    expand: int,
    expand_bias: int,
    contract: int,
    contract_bias: int,
    scratch: int,
) -> None:
    """Add GELU(contract(GELU(expand(standardised tokens)))) to (count, LANES) tokens."""
    middle = scratch + ROWS * LANES
    for row in range(0, count, ROWS):
        place, rows = tokens + row * LANES, min(count - row, ROWS)
        _standardise(place, rows, eps, scratch)
        for first in range(0, hidden, LANES):
            total = load(expand_bias + first, 0, ROWS)
            total = multiply_add(
                total, scratch, LANES, rows, 1, expand + first * LANES, LANES, LANES
            )
            store(gelu(total), middle + first, hidden, ROWS)
        total = multiply_add(
            load(contract_bias, 0, ROWS), middle, hidden, ROWS, 1, contract, LANES, hidden
        )
        store(load(place, LANES, rows) + gelu(total), place, LANES, rows)


class PackedAttention:
    """Tokens plus their self-attention, folded into two square matrices for each head.

    With z the standardised tokens, a head's scores are (z_t + 1) . (z_s `keys`), and its share of
    the output is the weighted sum of z_s `values`.
    """

    def __init__(self, keys: Floats, values: Floats, bias: Floats, eps: float) -> None:
        check("keys", keys, None, LANES, LANES)
        check("values", values, *keys.shape)
        check("biases", bias, LANES)
        self._weights, self._bias, self._eps = packed(np.stack([keys, values])), packed(bias), eps

    def __call__(self, tokens: Floats) -> Floats:
        check("tokens", tokens, None, None, LANES)
        (pixels, length, _), heads = tokens.shape, self._weights.shape[1]
        panels, result = ceil(length / LANES), packed(tokens)
        standard, queries = empty(ROWS, length, LANES), empty(panels, LANES, LANES)
        standard[:], queries[:] = 0, 0
        scratch = empty(ROWS * length * heads * (2 + panels) * LANES)
        weights, bias = address(self._weights), address(self._bias)
        _add_attention(
            address(result),
            pixels,
            self._eps,
            heads,
            weights,
            bias,
            standard,
            queries,
            address(scratch),
        )
        return result


class PackedMlp:
    """Tokens plus GELU(contract(GELU(expand(standardised tokens)))).

    Each layer is a weight and a bias, as in PyTorch. The hidden width is a multiple of `LANES`.
    """

    def __init__(self, expand: Sequence[Floats], contract: Sequence[Floats], eps: float) -> None:
        self._hidden, self._eps = len(expand[0]) // LANES * LANES, eps
        shapes = (self._hidden, LANES), (self._hidden,), (LANES, self._hidden), (LANES,)
        for values, shape in zip([*expand, *contract], shapes, strict=True):
            check("weights", values, *shape)
        panels = expand[0].reshape(-1, LANES, LANES).swapaxes(1, 2)
        self._weights = [packed(part) for part in (panels, expand[1], contract[0].T, contract[1])]

    def __call__(self, tokens: Floats) -> Floats:
        check("tokens", tokens, None, None, LANES)
        result, scratch = packed(tokens), empty(ROWS * (LANES + self._hidden))
        expand, expand_bias, contract, contract_bias = map(address, self._weights)
        _add_mlp(
            address(result),
            tokens.size // LANES,
            self._eps,
            self._hidden,
            expand,
            expand_bias,
            contract,
            contract_bias,
            address(scratch),
        )
        return result
