"""Recognising a cube by its values."""

import hashlib
from dataclasses import replace

import numpy as np

from bandwise.data.sampling import READ_VALUES, gather, spread
from bandwise.data.screening import screen
from bandwise.data.source import Source
from bandwise.memo import once_each


@once_each
def fingerprint(source: Source) -> str:
    """A digest of a sample of the stored values, the same in any file format."""
    small = source.window.pixels * source.shape[2] <= READ_VALUES
    rows, columns = (np.arange(n) if small else spread(n, 5, run=8) for n in source.shape[:2])
    values = np.empty((len(rows), len(columns), source.shape[2]), np.float32)
    with np.errstate(over="ignore"):
        for down, across, stored, _ in gather(replace(source, areas=()), rows, columns):
            top, left = np.searchsorted(rows, down[0]), np.searchsorted(columns, across[0])
            values[top : top + len(down), left : left + len(across)] = stored
    values[np.isnan(values)] = np.nan
    digest = hashlib.sha256(repr(source.shape).encode())
    digest.update(values.data)
    digest.update(b"calibrated" if source.references else b"")
    if not small and np.array_equal(values.min((0, 1)), values.max((0, 1)), equal_nan=True):
        # The sample met only fill, which would make all mosaics of one size alike.
        digest.update(screen(source).pixels.astype(np.float32).tobytes())
    return digest.hexdigest()
