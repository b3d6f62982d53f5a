"""Stored values to spectra: select, check, convert and scale while a piece is in cache."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import product

import numpy as np

from bandwise.arrays import Array, Floats, Integers, Mask
from bandwise.data.bands import BandSet, runs
from bandwise.data.screening import screen
from bandwise.data.source import Source
from bandwise.parallel import chunks

_PIECE_VALUES = 1 << 17
# Up to this many runs of bands, slices copy faster than an index.
_FEW_RUNS = 8


class Step(ABC):
    """One change to a cube's spectra. A pixel's result depends on its values and place alone."""

    bands: BandSet | None = None
    """The bands that it gives, if it changes them."""
    notes: tuple[str, ...] = ()
    """Sentences for the user on what it does."""

    @abstractmethod
    def __call__(self, spectra: Floats, rows: Integers, columns: Integers) -> Floats:
        """Change float32 (..., bands), in place if it likes. Each pixel has a row and a column."""


def _compact(values: Array) -> Array:
    """Bring together a piece whose bands lie far apart, which makes transposing it thrice as fast.

    Bands a power of two apart would evict each other from the cache, hence the padding.
    """
    rows, columns, bands = values.shape
    down, across, deep = map(abs, values.strides)
    if deep <= across:
        return values
    planes = np.empty((bands, rows * columns + 16), values.dtype)[:, : rows * columns]
    if down < across:
        compact = planes.reshape(bands, columns, rows).T
    else:
        compact = planes.reshape(bands, rows, columns).transpose(1, 2, 0)
    compact[...] = values
    return compact


class Conversion:
    """Selects stored bands, then applies the scale, any references and the steps."""

    def __init__(
        self, source: Source, selected: Sequence[int], steps: Sequence[Step], count: int
    ) -> None:
        self._bands, self._runs = np.array(selected), runs(selected)
        self.count, self._steps, self._valid = count, steps, screen(source).rule.on(self._bands)
        scales, offsets = (
            np.broadcast_to(values, source.shape[2])[self._bands].astype(np.float32)
            for values in (source.scales, source.offsets)
        )
        self._references = source.references
        self._scales = scales if (scales != 1).any() else None
        self._offsets = offsets if offsets.any() else None

    def _select(self, stored: Array) -> Array:
        if len(self._runs) > _FEW_RUNS:
            return stored[..., self._bands]
        slices = [stored[..., run.start : run.stop] for run in self._runs]
        return slices[0] if len(slices) == 1 else np.concatenate(slices, axis=-1)

    def valid(self, stored: Array) -> Mask:
        return self._valid(self._select(stored))

    def __call__(
        self,
        stored: Array,
        valid: Mask,
        rows: Integers,
        columns: Integers,
        out: Floats | None = None,
    ) -> Floats:
        """Spectra of (height, width, stored bands). Clears `valid` where a pixel has no data."""
        height, width, bands = stored.shape
        rows, columns = np.broadcast_arrays(rows, columns)
        if out is None:
            out = np.empty((height, width, self.count), np.float32)
        pixels = max(_PIECE_VALUES // bands, 1)
        # A piece runs along the axis that is stored together, so that it uses whole cache lines.
        least = min(height, 32) if abs(stored.strides[0]) < abs(stored.strides[1]) else 1
        across = -(-width // -(-width * least // pixels))
        # Fill values may overflow, and are replaced by zero.
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            for at in product(chunks(height, max(pixels // across, least)), chunks(width, across)):
                self._piece(stored[at], valid[at], (rows[at], columns[at]), out[at])
        return out

    def _piece(
        self, stored: Array, valid: Mask, places: tuple[Integers, Integers], out: Floats
    ) -> None:
        values = self._valid.bridged(_compact(self._select(stored)))
        valid &= self._valid(values)
        spectra = out if values.shape == out.shape else np.empty(values.shape, np.float32)
        spectra[...] = values
        if self._scales is not None:
            spectra *= self._scales
        if self._offsets is not None:
            spectra += self._offsets
        if self._references:
            self._references.apply(spectra, places[1][0], self._bands)
        for step in self._steps:
            spectra = step(spectra, *places)
        if spectra is not out:
            out[...] = spectra
        if not valid.all():
            out[~valid] = 0
