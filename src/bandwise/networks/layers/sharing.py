"""Exact whole-scene inference: the logits of every patch, with shared work done once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from math import ceil

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn
from torch.nn import functional

from bandwise.networks.layers.filters import Filter, read_filters
from bandwise.networks.layers.variants import Rows, SharedFilter, runs_compiled, windows
from bandwise.parallel import chunks, thread_count, thread_map

Dense = Callable[[Tensor], Tensor]
"""(rows + patch - 1, columns + patch - 1, bands) to (rows, columns, classes)."""

_CPU_COLUMNS = 128
_GPU_COLUMNS = 2048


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
        for layer, count in zip(filters, needed[1:], strict=True):
            self._filters.append(SharedFilter(layer, self.kinds, count))
            self.kinds = self._filters[-1].kinds
        before = sum(layer.padding for layer in filters)
        self._margins = (before, extent - before - patch)

    def __call__(self, strip: Tensor) -> Rows:
        """Position p of pixel i's map lies at i + p x `step`, along both axes."""
        # No variant that a patch uses reads these margins: they keep every filter in bounds.
        padded = functional.pad(strip, (0, 0, *self._margins, *self._margins)).contiguous()
        rows = iter(padded[:, None])
        for layer in self._filters:
            rows = layer(rows)
        return rows


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


@contextmanager
def _this_thread_only() -> Iterator[None]:
    # PyTorch sets a new thread's limit when first asked, which must not undo ours.
    torch.get_num_threads()
    with _openmp().limit(limits=1):
        yield


def _even_chunks(length: int, count: int) -> list[slice]:
    return chunks(length, ceil(length / count))


def by_strips(logit_rows: Callable[[Tensor], Iterable[Tensor]], patch: int) -> Dense:
    """Cover a tile of any size with a function from a narrow strip to its rows of logits.

    Only a few rows of a strip are held at a time, so memory does not grow with the tile.
    """
    halo = patch - 1

    def strip_logits(strip: Tensor) -> Tensor:
        with torch.no_grad():
            return torch.stack(list(logit_rows(strip)))

    def on_cpu(tile: Tensor, rows: int, columns: int) -> Tensor:
        threads = min(thread_count(), torch.get_num_threads())
        across = _even_chunks(columns, ceil(columns / _CPU_COLUMNS))
        # Every cut repeats a halo, so cut only as far as fills the threads evenly.
        cuts = min(
            range(1, threads + 1),
            key=lambda cuts: ceil(cuts * len(across) / threads) * (ceil(rows / cuts) + halo / 2),
        )
        places = [(down, part) for down in _even_chunks(rows, cuts) for part in across]

        def work(place: tuple[slice, slice]) -> Tensor:
            down, part = place
            with _this_thread_only():
                return strip_logits(
                    tile[down.start : down.stop + halo, part.start : part.stop + halo]
                )

        parts = thread_map(work, places) if threads > 1 else list(map(work, places))
        result = tile.new_empty(rows, columns, parts[0].shape[-1])
        for place, logits in zip(places, parts, strict=True):
            result[place] = logits
        return result

    def on_gpu(tile: Tensor, rows: int, columns: int) -> Tensor:
        # A GPU needs long rows, so pieces of a narrow tile are laid side by side.
        width = columns + halo
        height = ceil(rows / max(min(_GPU_COLUMNS // width, rows // patch), 1))
        pieces = functional.pad(tile, (0, 0, 0, 0, 0, -rows % height)).unfold(
            0, height + halo, height
        )
        wide = pieces.permute(3, 0, 1, 2).flatten(1, 2)
        parts = chunks(wide.shape[1] - halo, _GPU_COLUMNS)
        logits = torch.cat([strip_logits(wide[:, at.start : at.stop + halo]) for at in parts], 1)
        logits = functional.pad(logits, (0, 0, 0, halo)).unflatten(1, (-1, width))
        return logits.transpose(0, 1).flatten(0, 1)[:rows, :columns]

    def dense(tile: Tensor) -> Tensor:
        cover = on_cpu if runs_compiled(tile) else on_gpu
        return cover(tile, tile.shape[0] - halo, tile.shape[1] - halo)

    return dense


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

    def logit_rows(strip: Tensor) -> Iterator[Tensor]:
        if head is None:
            return (row[0] for row in stem(strip))
        return (
            head(
                maps.unflatten(3, (filters[-1].output_bands, -1))
                .transpose(3, 4)
                .flatten(3)
                .permute(0, 3, 1, 2)
            )
            for maps in windows(stem(strip), stem.kinds, stem.step)
        )

    return by_strips(logit_rows, patch)
