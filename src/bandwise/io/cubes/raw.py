"""Uncompressed arrays in a file. Only a small part is ever mapped, so none stays resident."""

import math
import mmap
from dataclasses import dataclass
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.arrays import Array
from bandwise.data.grid import Window
from bandwise.data.source import Bands, Order, Source, stored_slices
from bandwise.errors import BandwiseError

_MAPPED_BYTES = 1 << 24
# A map that starts and ends on large pages takes one fault for each, and not hundreds.
_LARGE_PAGE = 1 << 21
# Runs of bytes from this length on are read by system call, unless the read is large.
_LARGE_READ = 1 << 24
_LONG_RUN = 1 << 10


@dataclass(frozen=True)
class RawArray:
    path: Path
    offset: int
    stored_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    order: Order

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.stored_shape) * self.dtype.itemsize

    def source(self, name: str) -> Source:
        shape = tuple(self.stored_shape[axis] for axis in self.order)
        block = (shape[0] if self.order[0] == 2 else 1, shape[1] if self.order[1] == 2 else 1)
        return Source(name, shape, self.dtype.newbyteorder("="), self.read, block, (self.path,))

    def read(self, window: Window, bands: Bands) -> Array:
        planes, lines, items = (
            range(length)[part]
            for length, part in zip(
                self.stored_shape, stored_slices(window, self.order), strict=True
            )
        )
        by_band = bands is not None and self.order[2] == 0
        chosen = bands if bands is not None and by_band else planes
        values = np.empty((len(chosen), len(lines), len(items)), self.dtype)
        if self.path.stat().st_size < self.end:
            raise BandwiseError(f"{self.path} became shorter while it was being read.")
        with FileIO(self.path) as file:
            if by_band:
                for position, plane in enumerate(chosen):
                    self._fill(file, values[position : position + 1], plane, lines[0], items[0])
            else:
                self._fill(file, values, planes[0], lines[0], items[0])
        if not self.dtype.isnative:
            values = values.astype(self.dtype.newbyteorder("="))
        values = values.transpose(self.order)
        return values if bands is None or by_band else values[:, :, bands]

    def _fill(self, file: FileIO, out: Array, plane: int, line: int, item: int) -> None:
        """Copy the box of `out`'s shape that starts at this stored index."""
        size = self.dtype.itemsize
        strides = (math.prod(self.stored_shape[1:]) * size, self.stored_shape[2] * size, size)
        start = self.offset + plane * strides[0] + line * strides[1] + item * size
        large = out.nbytes > _LARGE_READ
        if out.shape[2] == self.stored_shape[2] and out[0].nbytes >= _LONG_RUN and not large:
            for position, run in enumerate(out):
                file.seek(start + position * strides[0])
                rest = run.reshape(-1).view(np.uint8)
                while count := file.readinto(rest.data):
                    rest = rest[count:]
            return
        planes, lines = (max(_MAPPED_BYTES * (1 + large) // stride, 1) for stride in strides[:2])
        for top in range(0, out.shape[0], planes):
            for left in range(0, out.shape[1], lines):
                box = out[top : top + planes, left : left + lines]
                first = start + top * strides[0] + left * strides[1]
                span = size + sum(
                    (n - 1) * step for n, step in zip(box.shape, strides, strict=True)
                )
                lead = first % _LARGE_PAGE
                stop = min(first + span + -(first + span) % _LARGE_PAGE, self.end)
                with mmap.mmap(
                    file.fileno(), stop - first + lead, access=mmap.ACCESS_READ, offset=first - lead
                ) as mapped:
                    box[...] = np.ndarray(box.shape, self.dtype, mapped, lead, strides)
