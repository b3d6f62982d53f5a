"""A filter applied once for all the patches of a scene, row by row.

Zero padding inside a patch makes a feature depend on how near it lies to the patch's edge, and
on nothing else about the patch. Positions along an axis that see the same padding are of one
*kind*. A scene pixel has one *variant* of its features for each pair of kinds, row by column.
Without padding there is one kind, and so one variant.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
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
    """Maps `side` consecutive rows of variants to one, on any device."""

    def __init__(
        self, layer: Filter, products: Products, variants: int, then: Filter | None
    ) -> None:
        self._layer, self._products, self._variants = layer, products, variants
        self._then = (
            None if then is None else _TensorFilter(then, each_alone(variants), variants, None)
        )
        self._weights = [
            torch.stack([layer.weight[..., tap.row, tap.column] for tap in taps], 2).flatten(1)
            for taps in products.values()
        ]

    def __call__(self, sources: Sequence[Tensor]) -> Tensor:
        layer = self._layer
        width = sources[0].shape[1] - layer.side + 1
        result = layer.bias.repeat(self._variants, width, layer.output_bands, 1)
        variants = result.unbind()
        for (users, taps), weight in zip(self._products.items(), self._weights, strict=True):
            shifted = [sources[t.row][t.variant, t.column : t.column + width] for t in taps]
            spectra = torch.stack(shifted, -1).view(width, layer.bands, -1)
            if layer.band_padding:
                spectra = functional.pad(spectra, (0, 0, layer.band_padding, layer.band_padding))
            # A matrix product, because a GPU's convolutions round to TensorFloat-32 by default.
            reads = spectra.unfold(1, layer.weight.shape[2], layer.band_stride).flatten(2)
            total = functional.linear(reads, weight)
            for user in users:
                variants[user].add_(total)
        result = (result if layer.activation is None else layer.activation(result)).flatten(2)
        return result if self._then is None else self._then([result])


class SharedFilter:
    """A filter on the variants of a map whose positions along an axis have these `kinds`.

    Only the first `kept` positions of the result are provided for. Rows lose `side - 1` columns.
    A pointwise filter given as `then` follows, without its input ever filling a row.
    """

    def __init__(
        self, layer: Filter, kinds: Sequence[int], kept: int, then: Filter | None = None
    ) -> None:
        self._side = layer.side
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
        build = compiled_filter if layer.weight.is_cpu and compiles("filters") else _TensorFilter
        self._row = build(layer, products, len(distinct) ** 2, then)

    def __call__(self, rows: Iterable[Tensor]) -> Rows:
        return map(self._row, sliding(rows, self._side))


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
