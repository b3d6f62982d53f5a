"""A hyperspectral cube, read lazily and by window."""

import hashlib
from functools import cached_property
from pathlib import Path

import numpy as np

from bandwise.arrays import Array, Floats, Mask
from bandwise.scene.bands import BandSet
from bandwise.scene.grid import Grid, Window
from bandwise.scene.statistics import Statistics


class Cube:
    """Safe to read from several threads. Opening one reads no pixels."""

    name: str = "the cube"
    files: tuple[Path, ...] = ()
    """Every local file that the cube is made of."""
    wavelengths_nm: tuple[float, ...] | None = None

    def __init__(self, values: Array) -> None:
        self._values = values
        self.shape = values.shape
        self.dtype = values.dtype
        self.grid = Grid(*values.shape[:2])
        self.block_shape = (1, 1)
        """The rows and columns that the file stores together; part of a block costs all of it."""

    def read(self, window: Window | None = None) -> Array:
        """Every stored band, values as stored: (rows, columns, bands)."""
        return self._values[(window or self.grid.window).slices]

    @cached_property
    def bands(self) -> BandSet:
        return BandSet(self.shape[2], tuple(range(self.shape[2])), self.wavelengths_nm)

    def spectra(self, window: Window) -> tuple[Floats, Mask]:
        """The used bands, scaled, as C-ordered float32 (rows, columns, used), and valid pixels.

        An invalid pixel's values are zero. The result may be a view: do not write to it.
        """
        values = np.ascontiguousarray(self.read(window), dtype=np.float32)
        valid = np.isfinite(values).all(axis=2) & values.any(axis=2)
        return np.where(valid[..., None], values, np.float32(0)), valid

    @cached_property
    def statistics(self) -> Statistics:
        values, valid = self.spectra(self.grid.window)
        pixels = values[valid].astype(np.float64)
        steps = np.concatenate(
            [
                (values[1:] - values[:-1])[valid[1:] & valid[:-1]],
                (values[:, 1:] - values[:, :-1])[valid[:, 1:] & valid[:, :-1]],
            ]
        )
        return Statistics(
            pixels.mean(0),
            np.cov(pixels.T),
            np.cov(steps.T) / 2,
            pixels.min(0),
            pixels.max(0),
            float(valid.mean()),
        )

    @cached_property
    def fingerprint(self) -> str:
        """A digest of a sample of the values, the same in any file format."""
        return hashlib.sha256(self.read()[::16, ::16].astype(np.float32).tobytes()).hexdigest()

    def matched(self, bands: BandSet) -> "Cube":
        """This cube, with `spectra` giving the bands that a model was fitted on."""
        return self
