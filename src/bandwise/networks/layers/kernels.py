"""Compiled loops behind shared-work inference on the CPU. Each runs on one thread."""

from typing import Any, NamedTuple

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.features.registers import (
    LANES,
    ROWS,
    absolute,
    filled,
    load,
    maximum,
    minimum,
    multiply_add,
    power_of_two,
    prefetch,
    rounded,
    row_sums,
    square_root,
    store,
)
from bandwise.parallel import compiled

Block = Any

IDENTITY, RELU, GELU, MISH = range(4)
BLOCK = ROWS * LANES


@compiled(inline="always")
def _exp(x: Block) -> Block:
    """To a relative 2e-7, for x up to 80. The floor keeps slow subnormal numbers away."""
    bounded = maximum(x, -60.0)
    whole = rounded(bounded * 1.4426950408889634)
    # ln 2 in two parts, the first with few digits, so that its product is exact.
    r = bounded - whole * 0.693359375 + whole * 2.1219444005469057e-4
    series = 1.0 + r * (
        1.0 + r * (0.5 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720)))))
    )
    return series * power_of_two(whole)


@compiled(inline="always")
def _gelu(x: Block) -> Block:
    """With the error function of Abramowitz and Stegun's 7.1.28, which is good to 3e-7."""
    z = minimum(absolute(x) * 0.5**0.5, 6.0)
    high = 0.0001520143 + z * (0.0002765672 + z * 0.0000430638)
    power = 1.0 + z * (0.0705230784 + z * (0.0422820123 + z * (0.0092705272 + z * high)))
    for _ in range(4):
        power = power * power
    return maximum(x, 0.0) - z / power * 0.5**0.5


@compiled(inline="always")
def _sigmoid(x: Block) -> Block:
    e = _exp(minimum(x, 20.0))
    return e / (e + 1.0)


@compiled(inline="always")
def _activate(x: Block, activation: int) -> Block:
    if activation == RELU:
        return maximum(x, 0.0)
    if activation == GELU:
        return _gelu(x)
    if activation == IDENTITY:
        return x
    e = _exp(minimum(x, 20.0))
    n = e * (e + 2.0)
    return maximum(x, -60.0) * (n / (n + 2.0))


@compiled()
def mish_and_slope(values: int, rows: int, out: int, slopes: int) -> None:
    """Of (rows, LANES) values."""
    for row in range(0, rows, ROWS):
        offset, count = row * LANES, rows - row
        x = load(values + offset, LANES, count)
        bounded = maximum(minimum(x, 20.0), -60.0)
        e = _exp(bounded)
        n = e * (e + 2.0)
        inverse = 1.0 / (n + 2.0)
        slope = (n + bounded * 4.0 * e * (e + 1.0) * inverse) * inverse
        store(maximum(x, -60.0) * n * inverse, out + offset, LANES, count)
        store(slope, slopes + offset, LANES, count)


class Plan(NamedTuple):
    """A filter's work. A product sums some taps, and a variant sums some products, its terms."""

    panels: Integers
    """For every `LANES` outputs: first input, inputs, address of weights, address of biases."""
    taps: Integers
    """Row, column, input variant, and which of a panel's weights."""
    product_ends: Integers
    terms: Integers
    variant_ends: Integers
    activation: int


@compiled()
def _filter_run(
    plan: Plan,
    sources: Integers,
    start: int,
    pixels: int,
    strides: tuple[int, int],
    out: int,
    out_stride: int,
    scratch: int,
) -> None:
    panels, taps, product_ends, terms, variant_ends, activation = plan
    variant_stride, stride = strides
    features = len(panels) * LANES
    for panel in range(len(panels)):
        first, depth, weights = panels[panel, 0], panels[panel, 1], panels[panel, 2]
        for x in range(0, pixels, ROWS):
            count = pixels - x
            tap = 0
            for product in range(len(product_ends)):
                total = filled(0.0)
                while tap < product_ends[product]:
                    left = sources[taps[tap, 0]] + taps[tap, 2] * variant_stride + first
                    left += (start + x + taps[tap, 1]) * stride
                    if len(variant_ends) > 1:
                        # The next band's inputs lie in too many places for the hardware to foresee.
                        prefetch(left + depth, stride, count)
                    right = weights + taps[tap, 3] * depth * LANES
                    total = multiply_add(total, left, stride, count, 1, right, depth)
                    tap += 1
                store(total, scratch + product * BLOCK, LANES, ROWS)
            term = 0
            for variant in range(len(variant_ends)):
                total = load(panels[panel, 3], 0, ROWS)
                while term < variant_ends[variant]:
                    total = total + load(scratch + terms[term] * BLOCK, LANES, ROWS)
                    term += 1
                place = out + variant * out_stride + x * features + panel * LANES
                store(_activate(total, activation), place, features, count)


@compiled()
def filter_row(
    plan: Plan,
    then: Plan,
    between: int,
    sources: Integers,
    strides: tuple[int, int],
    run: int,
    scratch: int,
    out: int,
    width: int,
) -> None:
    """Write one row of a filter's variants to `out`, (variants, width, panels x LANES).

    `sources` has the address of each input row, and `strides` their steps by variant and pixel.
    Pixels are taken a `run` at a time. Unless `between` is 0, a run stops at that address, while
    it is still in cache, on its way through the pointwise filter `then`.
    """
    held, features = len(plan.panels) * LANES, len(then.panels) * LANES
    # A literal 0 would make Numba compile the callee a second time.
    middle, steps, origin = np.full(1, between), (run * held, held), width - width
    for start in range(0, width, run):
        pixels, place = min(run, width - start), out + start * features
        if between:
            _filter_run(plan, sources, start, pixels, strides, between, run * held, scratch)
            _filter_run(then, middle, origin, pixels, steps, place, width * features, scratch)
        else:
            _filter_run(plan, sources, start, pixels, strides, place, width * features, scratch)


@compiled()
def _standardise(tokens: int, count: int, eps: float, out: int) -> None:
    """Layer normalisation, without scale or shift, of (count, LANES) tokens."""
    for row in range(0, count, ROWS):
        values = load(tokens + row * LANES, LANES, count - row)
        centred = values - row_sums(values) * (1 / LANES)
        deviation = square_root(row_sums(centred * centred) * (1 / LANES) + eps)
        store(centred / deviation, out + row * LANES, LANES, count - row)


@compiled()
def _softmax(scores: int, pixels: int, length: int, columns: int) -> None:
    """In place, along the middle axis of (pixels, length, columns)."""
    stride = length * columns
    for first in range(scores, scores + columns, LANES):
        largest = load(first, stride, pixels)
        for place in range(first, first + stride, columns):
            largest = maximum(largest, load(place, stride, pixels))
        total = filled(0.0)
        for place in range(first, first + stride, columns):
            weight = _exp(load(place, stride, pixels) - largest)
            store(weight, place, stride, pixels)
            total = total + weight
        scale = 1.0 / total
        for place in range(first, first + stride, columns):
            store(load(place, stride, pixels) * scale, place, stride, pixels)


@compiled()
def add_attention(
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
    standard_at = int(np.int64(standard.ctypes.data)) // 4
    queries_at = int(np.int64(queries.ctypes.data)) // 4
    keys, values = scratch, scratch + ROWS * length * inner
    scores = values + ROWS * length * inner
    for start in range(0, pixels, ROWS):
        group, here = min(ROWS, pixels - start), tokens + start * length * LANES
        _standardise(here, group * length, eps, standard_at)
        for panel in range(2 * heads):
            out = (keys if panel < heads else values) + panel % heads * LANES
            for row in range(0, group * length, ROWS):
                left, right = standard_at + row * LANES, weights + panel * LANES * LANES
                total = multiply_add(filled(0.0), left, LANES, ROWS, 1, right, LANES)
                store(total, out + row * inner, inner, ROWS)
        for pixel in range(group):
            for token in range(length):
                for lane in range(LANES):
                    queries[token // LANES, lane, token % LANES] = standard[pixel, token, lane] + 1
            for panel in range(len(queries)):
                for pair in range(pixel * pairs, (pixel + 1) * pairs, ROWS):
                    count = (pixel + 1) * pairs - pair
                    left, right = keys + pair * LANES, queries_at + panel * LANES * LANES
                    total = multiply_add(filled(0.0), left, LANES, count, 1, right, LANES)
                    store(total, scores + pair * span + panel * LANES, span, count)
        _softmax(scores, group, length, heads * span)
        for pixel in range(group):
            for token in range(0, length, ROWS):
                place, count = here + (pixel * length + token) * LANES, length - token
                left, right = scores + pixel * pairs * span + token, values + pixel * pairs * LANES
                total = multiply_add(load(bias, 0, ROWS), left, 1, count, span, right, pairs)
                store(total + load(place, LANES, count), place, LANES, count)


@compiled()
def add_mlp(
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
    middle = scratch + BLOCK
    for row in range(0, count, ROWS):
        place, rows = tokens + row * LANES, min(count - row, ROWS)
        _standardise(place, rows, eps, scratch)
        for first in range(0, hidden, LANES):
            total = load(expand_bias + first, 0, ROWS)
            total = multiply_add(total, scratch, LANES, rows, 1, expand + first * LANES, LANES)
            store(_gelu(total), middle + first, hidden, ROWS)
        total = multiply_add(
            load(contract_bias, 0, ROWS), middle, hidden, ROWS, 1, contract, hidden
        )
        store(load(place, LANES, rows) + _gelu(total), place, LANES, rows)


@compiled()
def gated_sum(
    tokens: int, shape: tuple[int, int, int], weights: int, biases: int, hidden: int, out: int
) -> None:
    """Sum GELU(content(x)) * sigmoid(gate(x)) over the middle axis of tokens of this shape.

    `weights` is (hidden / LANES, 2, width, LANES), content before gate; `biases` lacks the width.
    """
    pixels, length, width = shape
    stride = length * width
    for start in range(0, pixels, ROWS):
        here, count = tokens + start * stride, pixels - start
        for first in range(0, hidden, LANES):
            right, bias = weights + 2 * first * width, biases + 2 * first
            total = filled(0.0)
            for left in range(here, here + stride, width):
                content = multiply_add(load(bias, 0, ROWS), left, stride, count, 1, right, width)
                content = _gelu(content)
                gate = load(bias + LANES, 0, ROWS)
                gate = multiply_add(gate, left, stride, count, 1, right + width * LANES, width)
                total = total + content * _sigmoid(gate)
            store(total, out + start * hidden + first, hidden, count)
