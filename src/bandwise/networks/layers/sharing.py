"""Exact whole-scene inference: the logits of every patch, with shared work done once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, repeat
from math import ceil

import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.networks.layers.filters import Filter, read_filters
from bandwise.networks.layers.strips import Strips
from bandwise.networks.layers.variants import Rows, SharedFilter, windows

Dense = Callable[[Tensor], Tensor]
"""(rows + patch - 1, columns + patch - 1, bands) to (rows, columns, classes)."""

HEAD_COPIES = 24
"""A generous count of the copies of a pixel's map that the layers after a stem hold at once."""
_HEAD_BYTES = 36_000_000
"""A core takes pixels through those layers in batches of this size, by that count."""


class Stem:
    """Filters in sequence, for the first `kept` positions of their result (by default all)."""

    def __init__(self, filters: Sequence[Filter], patch: int, kept: int | None = None) -> None:
        if any(layer.stride > 1 for layer in filters[:-1]):
            raise TypeError("Only the last shared filter may have a spatial stride.")
        sides = [patch]
        for layer in filters:
            sides.append(layer.positions(sides[-1]))
        extent = kept or sides[-1]
        needed = [extent]
        for layer, side in zip(reversed(filters), reversed(sides[:-1]), strict=True):
            extent = (extent - 1) * layer.stride + layer.side
            needed.insert(0, min((needed[0] - 1) * layer.stride + layer.side - layer.padding, side))
        self.kinds = [0] * needed[0]
        self.step = filters[-1].stride if filters else 1
        self._filters = []
        waiting = deque(zip(filters, needed[1:], strict=True))
        while waiting:
            layer, count = waiting.popleft()
            then = waiting.popleft()[0] if waiting and waiting[0][0].pointwise else None
            self._filters.append(SharedFilter(layer, self.kinds, count, then))
            self.kinds = self._filters[-1].kinds
        before = sum(layer.padding for layer in filters)
        self._margins = (before, extent - before - patch)
        self.column_bytes = sum(layer.column_bytes for layer in self._filters)
        self.row_bytes = self._filters[-1].row_bytes if filters else 0

    def __call__(self, strip: Tensor) -> Rows:
        """Position p of pixel i's map lies at i + p x `step`, along both axes."""
        # No variant that a patch uses reads these margins: they keep every filter in bounds.
        before, after = self._margins
        lines = chain(repeat(0, before), range(len(strip) + min(after, 0)), repeat(0, after))
        rows: Rows = (strip[line, None].contiguous() for line in lines)
        if before or after:
            rows = (functional.pad(row, (0, 0, before, after)) for row in rows)
        for layer in self._filters:
            rows = layer(rows)
        return rows


def pointwise(filters: Sequence[Filter]) -> Callable[[Tensor], Tensor]:
    """Linear layers and their activations, as a function on the last axis."""
    stem = Stem(filters, 1)

    def apply(values: Tensor) -> Tensor:
        (row,) = stem(values.reshape(1, -1, values.shape[-1]))
        return row.view(*values.shape[:-1], -1)

    return apply


def share(
    layers: Iterable[nn.Module],
    bands: int,
    patch: int,
    head: Callable[[Tensor], Tensor] | None = None,
) -> Dense:
    """The `dense()` of a network that applies `layers` (see `read_filters`), then `head`.

    `head` gets (N, channels, side, side), with any band axis merged into the channels as
    `nn.Flatten(1, 2)` would, and must be in evaluation mode. Without it, the layers must end
    in the logits.
    """
    filters = read_filters(layers, bands, patch)
    stem = Stem(filters, patch)

    if head is None:
        return Strips(lambda strip: (row[0] for row in stem(strip)), patch, stem.column_bytes)

    map_bytes = 4 * len(stem.kinds) ** 2 * filters[-1].features
    batch = max(_HEAD_BYTES // (HEAD_COPIES * map_bytes), 1)

    def logit_rows(strip: Tensor) -> Iterator[Tensor]:
        for maps in windows(stem(strip), stem.kinds, stem.step):
            by_channel = maps.unflatten(3, (filters[-1].output_bands, -1)).transpose(3, 4)
            parts = ceil(len(maps) / batch) if maps.is_cpu else 1
            maps = by_channel.flatten(3).permute(0, 3, 1, 2)
            yield torch.cat([head(part) for part in maps.tensor_split(parts)])

    held = stem.column_bytes + patch * stem.row_bytes + HEAD_COPIES * map_bytes
    return Strips(logit_rows, patch, held)
