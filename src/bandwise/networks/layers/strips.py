"""Covering a tile with narrow strips, in bounded memory and on every core."""

from collections.abc import Callable, Iterable
from math import ceil

import torch
from torch import Tensor
from torch.nn import functional

from bandwise.networks.layers.cores import core_count, map_on_cores
from bandwise.parallel import chunks, even_chunks

CPU_BYTES = 160_000_000
"""The most that all threads together hold for their strips, whatever the tile's size."""
_GPU_BYTES = 500_000_000, 3_000_000_000
_CPU_COLUMNS = 32, 512
_CPU_ROWS = 512
_GPU_COLUMNS = 32_768


class Strips:
    """A network's `dense()`, from a function that yields a strip's logits row by row.

    That function holds `column_bytes` for each column of its strip, and nothing for its height.
    """

    def __init__(
        self, logit_rows: Callable[[Tensor], Iterable[Tensor]], patch: int, column_bytes: int
    ) -> None:
        self._logit_rows, self._halo, self._column_bytes = logit_rows, patch - 1, column_bytes

    def __call__(self, tile: Tensor) -> Tensor:
        cover = self._on_cpu if tile.is_cpu else self._on_gpu
        return cover(tile, tile.shape[0] - self._halo, tile.shape[1] - self._halo)

    def _logits(self, tile: Tensor, down: slice, across: slice) -> Tensor:
        strip = tile[down.start : down.stop + self._halo, across.start : across.stop + self._halo]
        with torch.no_grad():
            return torch.stack(list(self._logit_rows(strip)))

    def _on_cpu(self, tile: Tensor, rows: int, columns: int) -> Tensor:
        narrowest, widest = _CPU_COLUMNS
        room = CPU_BYTES // self._column_bytes
        threads = max(min(core_count(), room // (narrowest + self._halo)), 1)
        width = max(min(room // threads - self._halo, widest), 1)
        # Every cut repeats a halo, so cut only as far as fills the threads evenly.
        fewest_down, fewest_across = ceil(rows / _CPU_ROWS), ceil(columns / width)
        down, across = min(
            (
                (down, across)
                for down in range(fewest_down, fewest_down + threads)
                for across in range(fewest_across, fewest_across + threads)
            ),
            key=lambda cuts: (
                ceil(cuts[0] * cuts[1] / threads)
                * (ceil(rows / cuts[0]) + self._halo)
                * (ceil(columns / cuts[1]) + self._halo + narrowest)
            ),
        )
        places = [(a, b) for a in even_chunks(rows, down) for b in even_chunks(columns, across)]
        results = map_on_cores(lambda place: self._logits(tile, *place), places, threads)
        whole = tile.new_empty(rows, columns, results[0].shape[-1])
        for place, logits in zip(places, results, strict=True):
            whole[place] = logits
        return whole

    def _on_gpu(self, tile: Tensor, rows: int, columns: int) -> Tensor:
        halo, width = self._halo, tile.shape[1]
        budget, most = _GPU_BYTES
        if tile.is_cuda:
            budget = min(torch.cuda.get_device_properties(tile.device).total_memory // 10, most)
        room = max(min(budget // self._column_bytes, _GPU_COLUMNS), 1)
        # A GPU needs long rows, so pieces of a narrow tile are laid side by side.
        height = ceil(rows / max(min(room // width, rows // (halo + 1)), 1))
        padded = functional.pad(tile, (0, 0, 0, 0, 0, -rows % height))
        wide = padded.unfold(0, height + halo, height).permute(3, 0, 1, 2).flatten(1, 2)
        parts = chunks(wide.shape[1] - halo, room)
        logits = torch.cat([self._logits(wide, slice(0, height), part) for part in parts], 1)
        logits = functional.pad(logits, (0, 0, 0, halo)).view(height, -1, width, logits.shape[2])
        return logits.transpose(0, 1).flatten(0, 1)[:rows, :columns]
