"""A hyperspectral cube, read lazily and by window."""

import copy
import hashlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bandwise.arrays import Array, Floats, Integers, Mask
from bandwise.data.band_matching import Match, match_bands, omitted_scale
from bandwise.data.bands import BandSet, band_list
from bandwise.data.conversion import Conversion
from bandwise.data.grid import Grid, Window
from bandwise.data.sampling import READ_VALUES, gather, lattices, part_shape, parts, spread
from bandwise.data.screening import Survey, survey
from bandwise.data.source import Source
from bandwise.data.statistics import Statistics, summarise
from bandwise.errors import BandwiseError
from bandwise.parallel import chunks, thread_map

_PART_VALUES = 1 << 21
_EXACT_STATISTICS_VALUES = 1 << 25
_STATISTICS_VALUES = 1 << 24
_STRIP_VALUES = 1 << 19
# Among fewer pixels than this, a live band may be constant by chance.
_PIXELS_TO_TELL_DEAD = 64


class Cube:
    """Safe to read from several threads. Opening one reads no pixels."""

    def __init__(
        self,
        source: Source,
        excluded: tuple[int, ...] = (),
        origin: dict[str, Any] | None = None,
    ) -> None:
        self.source = source
        self.excluded = excluded
        self.origin = origin
        """JSON arguments with which `open_cube` reopens it elsewhere; None if it is in memory."""
        self.name = source.name
        self.files = source.files
        """Every local file that the cube is made of."""
        self.wavelengths_nm = source.wavelengths_nm
        self.shape = source.shape
        self.dtype = source.dtype
        self.grid = Grid(source.shape[0], source.shape[1], source.transform, source.crs)
        self.block_shape = source.block_shape
        """The rows and columns that the file stores together; part of a block costs all of it."""
        self.matching_notes: tuple[str, ...] = ()
        """What `matched` had to do to give a model its bands."""

    def __repr__(self) -> str:
        return f"<Cube {self.name!r}: {' x '.join(map(str, self.shape))}, {self.dtype}>"

    def _checked(self, window: Window | None) -> Window:
        if window is not None and (window.clipped(self.grid.window) != window or not window.pixels):
            raise ValueError(f"{window} is empty or reaches outside {self!r}.")
        return window or self.grid.window

    def read(self, window: Window | None = None) -> Array:
        """Every stored band, values as stored: (rows, columns, bands)."""
        return self.source.read(self._checked(window), None)

    def spectra(self, window: Window) -> tuple[Floats, Mask]:
        """The used bands, scaled, as C-ordered float32 (rows, columns, used), and valid pixels.

        An invalid pixel's values are zero.
        """
        convert = self._conversion
        valid = self.source.inside(self._checked(window))
        spectra = np.empty((*valid.shape, convert.count), np.float32)

        def fill(part: Window) -> None:
            where = part.within(window).slices
            if valid[where].any():
                convert(self.source.read(part, None), valid[where], spectra[where])
            else:
                spectra[where] = 0

        thread_map(fill, parts(self.source, window, _PART_VALUES))
        return spectra, valid

    def valid_at(self, rows: Integers, columns: Integers) -> Mask:
        """Whether each of these pixels has data."""
        valid = np.zeros(len(rows), bool)
        if not len(rows):
            return valid
        convert = self._conversion
        height, width = part_shape(self.source, self.grid.window, READ_VALUES // 2)
        height = min(height, max(4 * READ_VALUES // (width * self.shape[2]), 1))
        rows, columns = rows.astype(np.int64), columns.astype(np.int64)
        cells = rows // height * self.shape[1] + columns // width
        order = np.argsort(cells, kind="stable")

        def check(members: Integers) -> None:
            top, left = int(rows[members].min()), int(columns[members].min())
            at = rows[members] - top, columns[members] - left
            box = self._checked(Window(top, left, int(at[0].max()) + 1, int(at[1].max()) + 1))
            valid[members] = self.source.inside(box)[at] & convert.valid(self.read(box)[at])

        thread_map(check, np.split(order, np.flatnonzero(np.diff(cells[order])) + 1))
        return valid

    @cached_property
    def _survey(self) -> Survey:
        bands = np.setdiff1d(np.arange(self.shape[2]), [*self.source.bad_bands, *self.excluded])
        if not len(bands):
            raise BandwiseError(
                f"Every band of {self.name} is marked bad or excluded. "
                "Check its bad band list (bbl) and --exclude."
            )
        return survey(self.source, bands)

    @cached_property
    def dropped(self) -> dict[str, tuple[int, ...]]:
        """Zero-based positions of the bands that are not used, by reason."""
        reasons = {
            "excluded": self.excluded,
            "marked bad": tuple(sorted(set(self.source.bad_bands) - set(self.excluded))),
            "without data": self._survey.empty,
            "constant": self._survey.constant if len(self._survey.pixels) > 1 else (),
        }
        return {reason: bands for reason, bands in reasons.items() if bands}

    def valid(self, stored: Array) -> Mask:
        """Which pixels (..., bands), as stored, have a measurement in each of these bands."""
        return self._survey.valid(stored, self.source.nodata)

    @property
    def live_bands(self) -> Integers:
        """Zero-based positions of the bands that are not dropped, whichever a model uses."""
        gone = [band for bands in self.dropped.values() for band in bands]
        return np.setdiff1d(np.arange(self.shape[2]), gone)

    def _units(self, bands: Integers) -> tuple[float, float]:
        """The declared scale factor, and the typical size of a scaled value."""
        scales = np.broadcast_to(self.source.scales, self.shape[2])[bands]
        pixels = self._survey.pixels
        values = pixels[:: len(pixels) // 256 + 1, bands] * scales
        return float(np.median(scales)), float(np.median(np.abs(values)))

    @cached_property
    def bands(self) -> BandSet:
        used = self.live_bands
        if not len(used):
            raise BandwiseError(
                f"Every band of {self.name} is constant: all its pixels have the same spectrum, "
                "so there is nothing to classify. Check the file, and the mask if there is one."
            )
        return BandSet(self.shape[2], tuple(used.tolist()), self.wavelengths_nm, *self._units(used))

    @cached_property
    def _conversion(self) -> Conversion:
        return Conversion(self.source, Match.exactly(np.array(self.bands.used)), self._survey)

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences for the user on what was assumed, dropped or resampled."""
        dropped = "; ".join(f"{band_list(bands)} {why}" for why, bands in self.dropped.items())
        count = sum(map(len, self.dropped.values()))
        notes = [f"Dropped {count} of {self.shape[2]} bands: {dropped}."] if count else []
        if spikes := self._survey.spikes:
            notes.append(
                f"Pixels with a value beyond {self._survey.size:.3g} in size, a thousand times "
                f"the scene's brightest, are taken as no-data ({spikes:,} seen)."
            )
        return (*self.source.notes, *notes, *self.matching_notes)

    @property
    def sampled_spectra(self) -> Floats:
        """Some thousands of valid spectra from all over the cube: (pixels, used)."""
        stored = self._survey.pixels[None]
        valid = np.ones(stored.shape[:2], bool)
        spectra = self._conversion(stored, valid)
        return spectra[0] if valid.all() else spectra[valid]

    @cached_property
    def statistics(self) -> Statistics:
        pixels: float = self.grid.window.pixels
        if pixels * self.shape[2] > _EXACT_STATISTICS_VALUES:
            wanted = min(max(_STATISTICS_VALUES // self.shape[2], 16 * self.shape[2]), 1 << 18)
            pixels = wanted / self._survey.valid_share
        sample = lattices(self.source, pixels)

        def strips() -> Iterator[tuple[Integers, Integers, Floats, Mask]]:
            for lattice in sample:
                for rows, columns, stored, valid in gather(self.source, *lattice):
                    for part in chunks(len(rows), max(_STRIP_VALUES // stored[0].size, 1)):
                        spectra = self._conversion(stored[part], valid[part])
                        yield rows[part], columns, spectra, valid[part]

        seen = sum(len(rows) * len(columns) for rows, columns in sample)
        return summarise(strips(), seen, self.sampled_spectra)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of a sample of the values, the same in any file format."""
        small = self.grid.window.pixels * self.shape[2] <= READ_VALUES
        rows, columns = (np.arange(n) if small else spread(n, 5, run=8) for n in self.shape[:2])
        values = np.empty((len(rows), len(columns), self.shape[2]), np.float32)
        with np.errstate(over="ignore"):
            for down, across, stored, _ in gather(replace(self.source, areas=()), rows, columns):
                top, left = np.searchsorted(rows, down[0]), np.searchsorted(columns, across[0])
                values[top : top + len(down), left : left + len(across)] = stored
        values[np.isnan(values)] = np.nan
        digest = hashlib.sha256(repr(self.shape).encode())
        digest.update(values.data)
        if not small and np.array_equal(values.min((0, 1)), values.max((0, 1)), equal_nan=True):
            # The sample met only fill, which would make all mosaics of one size alike.
            digest.update(self._survey.pixels.astype(np.float32).tobytes())
        return digest.hexdigest()

    def matched(self, bands: BandSet) -> "Cube":
        """This cube, with `spectra` giving the bands that a model was fitted on."""
        if self.__dict__.get("bands") is bands:
            return self
        live = self.live_bands
        if not len(live) or len(self._survey.pixels) < _PIXELS_TO_TELL_DEAD:
            live = np.union1d(live, np.array(self._survey.constant, int))
        match = match_bands(self.name, bands, self.shape[2], self.wavelengths_nm, live)
        factor = omitted_scale(bands, *self._units(match.lower))
        cube = copy.copy(self)
        cube.__dict__.pop("statistics", None)
        cube.bands, cube._conversion = (
            bands,
            Conversion(self.source, match, self._survey, factor),
        )
        cube.matching_notes = match.notes
        if factor != 1:
            cube.matching_notes += (
                f"Only one of {self.name} and the model's cube declares a scale factor, and both "
                f"need it: the values were multiplied by {factor:g}.",
            )
        return cube

    def describe(self) -> dict[str, Any]:
        """What was understood, as JSON. Bands are counted from 1."""
        return {
            "name": self.name,
            **self.grid.to_json(),
            "bands": self.shape[2],
            "data_type": self.dtype.name,
            "wavelengths_nm": self.wavelengths_nm and list(self.wavelengths_nm),
            "used_bands": len(self.bands.used),
            "dropped_bands": sorted(band + 1 for bands in self.dropped.values() for band in bands),
            "dropped_because": {why: [b + 1 for b in bands] for why, bands in self.dropped.items()},
            "scale": self.bands.scale,
            "nodata": _json_number(self.source.nodata),
            "nodata_share": 1 - self._survey.valid_share,
            "sampled": not self._survey.exact,
            "block_shape": list(self.block_shape),
            "files": [str(file) for file in self.files],
            "notes": list(self.notes),
        }


def _json_number(value: float | None) -> float | str | None:
    return value if value is None or np.isfinite(value) else str(value)
