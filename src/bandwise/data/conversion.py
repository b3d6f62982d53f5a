"""Stored values to spectra: select, check, convert and scale while a piece is in cache."""

from functools import partial

import numpy as np

from bandwise.arrays import Array, Floats, Mask
from bandwise.data.band_matching import Match
from bandwise.data.bands import runs
from bandwise.data.screening import Survey
from bandwise.data.source import Source
from bandwise.parallel import chunks

_PIECE_VALUES = 1 << 17
# Up to this many runs of bands, slices copy faster than an index.
_FEW_RUNS = 8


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
    def __init__(self, source: Source, match: Match, survey: Survey, factor: float = 1.0) -> None:
        self.count = len(match.lower)
        self._valid = partial(survey.valid, nodata=source.nodata)
        self._resampled = bool(match.weight.any())
        bands = np.union1d(match.lower, match.upper) if self._resampled else match.lower
        self._bands, self._runs = bands, runs(bands.tolist())
        self._lower, self._upper = np.searchsorted(bands, [match.lower, match.upper])
        self._weight = match.weight.astype(np.float32)
        scales, offsets = (
            (np.broadcast_to(values, source.shape[2])[bands] * factor).astype(np.float32)
            for values in (source.scales, source.offsets)
        )
        self._scales = scales if (scales != 1).any() else None
        self._offsets = offsets if offsets.any() else None

    def _select(self, stored: Array) -> Array:
        if len(self._runs) > _FEW_RUNS:
            return stored[..., self._bands]
        slices = [stored[..., run.start : run.stop] for run in self._runs]
        return slices[0] if len(slices) == 1 else np.concatenate(slices, axis=-1)

    def valid(self, stored: Array) -> Mask:
        return self._valid(self._select(stored))

    def __call__(self, stored: Array, valid: Mask, out: Floats | None = None) -> Floats:
        """Spectra of (rows, columns, stored bands). Clears `valid` where a pixel has no data."""
        rows, columns, bands = stored.shape
        if out is None:
            out = np.empty((rows, columns, self.count), np.float32)
        pixels = max(_PIECE_VALUES // bands, 1)
        # A piece runs along the axis that is stored together, so that it uses whole cache lines.
        height = min(rows, 32) if abs(stored.strides[0]) < abs(stored.strides[1]) else 1
        width = -(-columns // -(-columns * height // pixels))
        # Fill values may overflow, and are replaced by zero.
        with np.errstate(over="ignore", invalid="ignore"):
            for down in chunks(rows, max(pixels // width, height)):
                for across in chunks(columns, width):
                    self._piece(stored[down, across], valid[down, across], out[down, across])
        return out

    def _piece(self, stored: Array, valid: Mask, out: Floats) -> None:
        values = _compact(self._select(stored))
        valid &= self._valid(values)
        scaled = np.empty(values.shape, np.float32) if self._resampled else out
        scaled[...] = values
        if self._scales is not None:
            scaled *= self._scales
        if self._offsets is not None:
            scaled += self._offsets
        if self._resampled:
            lower = scaled.take(self._lower, axis=2)
            np.subtract(scaled.take(self._upper, axis=2), lower, out=out)
            out *= self._weight
            out += lower
        if not valid.all():
            out[~valid] = 0
