"""A convolution over band, row and column, on every variant of one row of a scene.

`networks.layers.variants` explains variants, and works out the products that make them.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numba import i8, typeof, void
from numba.types import UniTuple

from bandwise._kernels.activations import GELU, IDENTITY, MISH, RELU, RELU6, activate
from bandwise._kernels.buffers import address, check, empty, packed
from bandwise._kernels.panels import deal_panels
from bandwise._kernels.registers import (
    LANES,
    ROWS,
    filled,
    load,
    multiply_add,
    prefetch,
    store,
)
from bandwise.arrays import Floats, Integers
from bandwise.parallel import compiled

_ACTIVATIONS = {"identity": IDENTITY, "relu": RELU, "relu6": RELU6, "gelu": GELU, "mish": MISH}
_BLOCK = ROWS * LANES
_CACHED_WEIGHTS = 100_000
"""A filter with more weights than this cannot keep them in the processor's cache."""
_LONG_RUN = 32 * ROWS
"""The pixels that such a filter serves with one reading of its weights."""


class _Tables(NamedTuple):
    """What a filter sums. A product sums some taps, and a variant some products: its terms."""

    panels: Integers
    """For every `LANES` outputs: first input, inputs, address of weights, address of biases."""
    taps: Integers
    """Row, column, input variant, and which of a panel's weights."""
    product_ends: Integers
    terms: Integers
    variant_ends: Integers
    activation: int


_MATRIX, _VECTOR = np.empty((1, 4), np.int64), np.empty(1, np.int64)
_TABLES = typeof(_Tables(_MATRIX, _MATRIX, _VECTOR, _VECTOR, _VECTOR, IDENTITY))
"""Numba's type for them."""


@compiled(void(_TABLES, i8[::1], i8, i8, UniTuple(i8, 2), i8, i8, i8))
def _filter_run(
    tables: _Tables,
    sources: Integers,
    start: int,
    pixels: int,
    strides: tuple[int, int],
    out: int,
    out_stride: int,
    scratch: int,
) -> None:
    panels, taps, product_ends, terms, variant_ends, activation = tables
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
                    total = multiply_add(total, left, stride, count, 1, right, LANES, depth)
                    tap += 1
                store(total, scratch + product * _BLOCK, LANES, ROWS)
            term = 0
            for variant in range(len(variant_ends)):
                total = load(panels[panel, 3], 0, ROWS)
                while term < variant_ends[variant]:
                    total = total + load(scratch + terms[term] * _BLOCK, LANES, ROWS)
                    term += 1
                place = out + variant * out_stride + x * features + panel * LANES
                store(activate(total, activation), place, features, count)


@compiled(void(_TABLES, _TABLES, i8, i8[::1], UniTuple(i8, 2), i8, i8, i8, i8))
def _filter_row(
    tables: _Tables,
    then: _Tables,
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
    held, features = len(tables.panels) * LANES, len(then.panels) * LANES
    middle, steps = np.full(1, between), (run * held, held)
    for start in range(0, width, run):
        pixels, place = min(run, width - start), out + start * features
        if between:
            _filter_run(tables, sources, start, pixels, strides, between, run * held, scratch)
            _filter_run(then, middle, 0, pixels, steps, place, width * features, scratch)
        else:
            _filter_run(tables, sources, start, pixels, strides, place, width * features, scratch)


class PackedFilter:
    """A filter's tables, and the owner of the weights whose addresses they hold.

    `weight` is (outputs, channels, band taps, side, side). `products` gives, for each set of
    output variants, the taps (row, column, input variant) whose sum goes into all of them.
    """

    def __init__(
        self,
        weight: Floats,
        bias: Floats,
        products: Mapping[tuple[int, ...], Sequence[tuple[int, int, int]]],
        *,
        variants: int,
        bands: int,
        band_starts: Sequence[int],
        activation: str,
    ) -> None:
        """Each output band reads from its place in `band_starts`, which may lie in the padding."""
        self.side, self.variants = weight.shape[-1], variants
        check("weights", weight, None, None, None, self.side, self.side)
        check("biases", bias, len(weight))
        taps = np.array([tap for some in products.values() for tap in some], np.int64)
        if taps.min() < 0 or taps[:, :2].max() >= self.side:
            raise ValueError(f"A tap lies outside the filter, whose side is {self.side}.")
        self.input_variants, self.inputs = int(taps[:, 2].max()) + 1, bands * weight.shape[1]
        self.features = len(band_starts) * len(weight)
        dealt = deal_panels(weight, bands, band_starts)
        self._packed = {
            pattern: (packed(weights), packed(np.pad(bias[own], (0, LANES - len(own)))))
            for pattern, (_, own, weights, _) in {each.pattern: each for each in dealt}.items()
        }
        panels = [
            (each.first, each.weights.shape[2], *map(address, self._packed[each.pattern]))
            for each in dealt
        ]
        terms = [
            [number for number, users in enumerate(products) if variant in users]
            for variant in range(variants)
        ]
        self.size = sum(weights.size for weights, _ in self._packed.values())
        self.padded_features = len(panels) * LANES
        self.tables = _Tables(
            np.array(panels, np.int64),
            np.column_stack([taps, taps[:, 0] * self.side + taps[:, 1]]),
            np.cumsum([len(some) for some in products.values()], dtype=np.int64),
            np.array([term for some in terms for term in some], np.int64),
            np.cumsum([len(some) for some in terms], dtype=np.int64),
            _ACTIVATIONS[activation],
        )


def filter_row(first: PackedFilter, then: PackedFilter | None, sources: Sequence[Floats]) -> Floats:
    """From `side` consecutive rows to one, and `then` through a pointwise filter.

    A row is (variants, columns, features), and the result has `side - 1` fewer columns.
    """
    if len(sources) != first.side or len({source.strides for source in sources}) != 1:
        raise ValueError(f"The filter needs {first.side} rows with equal strides.")
    variants, columns, _ = sources[0].shape
    for source in sources:
        check("features", source, variants, columns, first.inputs, contiguous=False)
    if variants < first.input_variants or columns < first.side:
        raise ValueError(f"Rows of the shape {sources[0].shape} are too small for the filter.")
    if then and (
        (then.side, then.inputs, then.variants) != (1, first.features, first.variants)
        or then.input_variants > first.variants
    ):
        raise ValueError("The second filter must be pointwise, and read the first one's result.")
    last, width = then or first, columns - first.side + 1
    large = first.variants == 1 and max(first.size, last.size) > _CACHED_WEIGHTS
    run = _LONG_RUN if large else ROWS
    products = _BLOCK * max(len(first.tables.product_ends), len(last.tables.product_ends))
    scratch = empty(products + (first.variants * run * first.padded_features if then else 0))
    result = empty(last.variants, width, last.padded_features)
    _filter_row(
        first.tables,
        last.tables,
        address(scratch) + products if then else 0,
        np.array([address(source) for source in sources], np.int64),
        (sources[0].strides[0] // 4, sources[0].strides[1] // 4),
        run,
        address(scratch),
        address(result),
        width,
    )
    return result[..., : last.features]
