"""A hyperspectral cube: a source of stored values, and the steps that make spectra of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from bandwise.arrays import Array, Floats, Integers, Mask
from bandwise.data.background import Background
from bandwise.data.bands import BandSet
from bandwise.data.conversion import Conversion, Step
from bandwise.data.grid import Grid, Window
from bandwise.data.sampling import READ_VALUES, clusters, part_shape, parts
from bandwise.data.screening import describe, screen, usable_bands
from bandwise.data.source import Source
from bandwise.parallel import thread_map

_PART_VALUES = 1 << 21


@dataclass(frozen=True, eq=False, repr=False)
class Cube:
    """Get one from `open_cube`. It is read lazily, by window, and from any number of threads."""

    source: Source
    origin: dict[str, Any] | None = None
    """JSON arguments with which `open_cube` reopens it elsewhere; None if it is in memory."""
    selected: tuple[int, ...] | None = None
    """The stored bands that enter the first step. By default, all that pass screening."""
    steps: tuple[Step, ...] = ()
    masking: Background | Literal["given", "none"] | None = None
    """How its area was settled. With None, a model's own background is masked in it."""

    def then(self, step: Step) -> "Cube":
        """A new cube, whose spectra go through one more step."""
        return replace(self, steps=(*self.steps, step))

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def files(self) -> tuple[Path, ...]:
        """Every local file that the cube is made of."""
        return self.source.files

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.source.dtype

    @property
    def wavelengths_nm(self) -> tuple[float, ...] | None:
        return self.source.wavelengths_nm

    @property
    def grid(self) -> Grid:
        return self.source.grid

    @property
    def bands(self) -> BandSet:
        """The bands that `spectra` gives."""
        changed = [step.bands for step in self.steps if step.bands]
        return changed[-1] if changed else usable_bands(self.source)

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences for the user on what was assumed or dropped in reading it."""
        references = self.source.references
        calibration = [references.note] if references else []
        return (*self.source.notes, *calibration, *screen(self.source).notes)

    def describe(self) -> dict[str, Any]:
        """What was understood, as JSON. Bands are counted from 1."""
        return describe(self.source) | {"notes": list(self.notes)}

    def __repr__(self) -> str:
        return f"<Cube {self.name!r}: {' x '.join(map(str, self.shape))}, {self.dtype}>"

    @cached_property
    def conversion(self) -> Conversion:
        selected = self.selected or usable_bands(self.source).used
        return Conversion(self.source, selected, self.steps, len(self.bands.used))

    def _checked(self, window: Window | None) -> Window:
        if window is not None and (window.clipped(self.grid.window) != window or not window.pixels):
            raise ValueError(f"{window} is empty or reaches outside {self!r}.")
        return window or self.grid.window

    def read(self, window: Window | None = None) -> Array:
        """Every stored band, values as stored: (rows, columns, bands)."""
        return self.source.read(self._checked(window), None)

    def spectra(self, window: Window) -> tuple[Floats, Mask]:
        """C-ordered float32 (rows, columns, used bands) after every step, and the valid pixels.

        An invalid pixel's values are zero.
        """
        convert = self.conversion
        valid = self.source.inside(self._checked(window))
        spectra = np.empty((*valid.shape, convert.count), np.float32)

        def fill(part: Window) -> None:
            where = part.within(window).slices
            if valid[where].any():
                convert(self.source.read(part, None), valid[where], *part.places, spectra[where])
            else:
                spectra[where] = 0

        thread_map(fill, parts(self.source, window, _PART_VALUES))
        return spectra, valid

    def spectra_at(self, rows: Integers, columns: Integers) -> tuple[Floats, Mask]:
        """As `spectra`, for a list of pixels: (pixels, used bands)."""
        spectra = np.empty((len(rows), self.conversion.count), np.float32)
        return spectra, self._visit(rows, columns, spectra)

    def valid_at(self, rows: Integers, columns: Integers) -> Mask:
        """Whether each of these pixels has data."""
        return self._visit(rows, columns, None)

    def _visit(self, rows: Integers, columns: Integers, spectra: Floats | None) -> Mask:
        valid, convert = np.zeros(len(rows), bool), self.conversion
        height, width = part_shape(self.source, self.grid.window, READ_VALUES // 2)
        height = min(height, max(4 * READ_VALUES // (width * self.shape[2]), 1))

        def visit(members: Integers) -> None:
            down, across = rows[members], columns[members]
            box = self._checked(Window.around(down, across))
            at = down - box.row, across - box.column
            stored, inside = self.read(box)[at], self.source.inside(box)[at]
            if spectra is None:
                inside &= convert.valid(stored)
            else:
                spectra[members] = convert(stored[None], inside[None], down[None], across[None])[0]
            valid[members] = inside

        block = self.source.block_shape[0] * self.source.block_shape[1]
        thread_map(visit, clusters(rows, columns, (height, width), block=block))
        return valid
