"""A filter applied once for all the patches of a scene, row by row.

Zero padding inside a patch makes a feature depend on how near it lies to the patch's edge, and
on nothing else about the patch. Positions along an axis that see the same padding are of one
*kind*. A scene pixel has one *variant* of its features for each pair of kinds, row by column.
Without padding there is one kind, and so one variant.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bandwise._kernels import compiles
from bandwise.networks.layers.compiled import compiled_filter
from bandwise.networks.layers.filters import Filter, Products, Tap, each_alone

Rows = Iterator[Tensor]
"""A strip of the scene from top to bottom. Each row is (variants, columns, features)."""


def sliding(rows: Iterable[Tensor], count: int) -> Iterator[Sequence[Tensor]]:
    held: deque[Tensor] = deque(maxlen=count)
    for row in rows:
        held.append(row)
        if len(held) == count:
            yield held


class _TensorFilter:
    """Maps rows of variants to rows of variants, on any device."""

    def __init__(self, layer: Filter, products: Products, variants: int) -> None:
        self._layer, self._taps = layer, list(products.values())
        by_place = layer.weight.permute(3, 4, 2, 1, 0).flatten(2, 3)
        self._weights = [
            torch.cat([by_place[tap.row, tap.column] for tap in taps]) for taps in self._taps
        ]
        uses = [[variant in users for users in products] for variant in range(variants)]
        self._uses = None if len(products) == 1 == variants else layer.weight.new_tensor(uses)

    def _reads(self, row: Tensor) -> Tensor:
        """(variants, columns x output bands, band taps x channels)."""
        layer = self._layer
        channels, band_taps = layer.weight.shape[1:3]
        if layer.band_padding:
            row = functional.pad(row, [layer.band_padding * channels] * 2)
        return row.unfold(2, band_taps * channels, layer.band_stride * channels).flatten(1, 2)

    def _sums(self, reads: Sequence[Tensor]) -> Tensor:
        """Each product's sum over its taps, or each variant's sum over its products."""
        layer, step = self._layer, self._layer.output_bands
        length = reads[0].shape[1] - (layer.side - 1) * step
        sums = layer.bias.new_empty(len(self._taps), length, len(layer.bias))
        for total, taps, weight in zip(sums, self._taps, self._weights, strict=True):
            parts = [reads[t.row][t.variant].narrow(0, t.column * step, length) for t in taps]
            torch.mm(torch.cat(parts, 1) if len(parts) > 1 else parts[0], weight, out=total)
        return sums if self._uses is None else torch.tensordot(self._uses, sums, 1)

    def __call__(self, rows: Iterable[Tensor]) -> Rows:
        layer = self._layer
        for reads in sliding(map(self._reads, rows), layer.side):
            result = reads[0] @ self._weights[0] if layer.pointwise else self._sums(reads)
            result += layer.bias
            result = result if layer.activation is None else layer.activation(result)
            yield result.view(len(result), -1, layer.features)


class SharedFilter:
    """A filter on the variants of a map whose positions along an axis have these `kinds`.

    Only the first `kept` positions of the result are provided for. Rows lose `side - 1` columns.
    A pointwise filter given as `then` follows, without its input ever filling a row.
    """

    def __init__(
        self, layer: Filter, kinds: Sequence[int], kept: int, then: Filter | None = None
    ) -> None:
        starts = [position * layer.stride - layer.padding for position in range(kept)]
        reads = [
            tuple((t, kinds[start + t]) for t in range(layer.side) if 0 <= start + t < len(kinds))
            for start in starts
        ]
        distinct = list(dict.fromkeys(reads))
        self.kinds = [distinct.index(read) for read in reads]

        users: dict[Tap, list[int]] = defaultdict(list)
        for variant, (down, across) in enumerate(product(distinct, repeat=2)):
            for (row, row_kind), (column, column_kind) in product(down, across):
                users[Tap(row, column, row_kind * (max(kinds) + 1) + column_kind)].append(variant)
        # Each tap is multiplied once, and taps that serve the same variants are summed once.
        products: Products = defaultdict(list)
        for tap in sorted(users):
            products[tuple(users[tap])].append(tap)
        inputs = (max(kinds) + 1) ** 2 * layer.bands * layer.weight.shape[1]
        self.row_bytes = 4 * len(distinct) ** 2 * (then or layer).features
        """For one column of its result."""
        self.column_bytes = 4 * layer.side * inputs + 2 * self.row_bytes
        """All that it holds, for each column."""
        variants = len(distinct) ** 2
        self._stages: list[Callable[[Iterable[Tensor]], Rows]]
        if layer.weight.is_cpu and compiles("filters"):
            kernel = compiled_filter(layer, products, variants, then)
            self._stages = [lambda rows: map(kernel, sliding(rows, layer.side))]
            return
        self._stages = [_TensorFilter(layer, products, variants)]
        if then:
            self._stages.append(_TensorFilter(then, each_alone(1), 1))
        # Tensors also hold each band's neighbours beside it, and every product before the sums.
        unfolded = layer.side * inputs * layer.weight.shape[2]
        self.column_bytes += 4 * (unfolded + (len(products) + 2 * variants) * layer.features)

    def __call__(self, rows: Rows) -> Rows:
        for stage in self._stages:
            rows = stage(rows)
        return rows


def windows(rows: Iterable[Tensor], kinds: Sequence[int], step: int) -> Iterator[Tensor]:
    """For each row of pixels, their patches' maps: (columns, side, side, features).

    Neighbouring positions of a map lie `step` pixels apart in the scene.
    """
    reach, count = (len(kinds) - 1) * step, max(kinds) + 1
    picks: list[Tensor] = []
    for held in sliding(rows, reach + 1):
        _, width, features = held[0].shape
        if not picks:
            starts = [kind * width + position * step for position, kind in enumerate(kinds)]
            across = np.arange(width - reach)[:, None] + starts
            picks = [
                torch.tensor((across + kind * count * width).ravel(), device=held[0].device)
                for kind in kinds
            ]
        lines = [
            held[position * step].flatten(0, 1).index_select(0, pick).view(-1, len(kinds), features)
            for position, pick in enumerate(picks)
        ]
        yield torch.stack(lines, 1)
