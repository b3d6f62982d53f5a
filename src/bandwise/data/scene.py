"""Any number of cubes with the same bands, addressed as one image."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from bandwise.arrays import Floats, Integers, Mask
from bandwise.data.band_matching import matched
from bandwise.data.bands import BandSet
from bandwise.data.common_bands import common_bands
from bandwise.data.conversion import Step
from bandwise.data.cube import Cube
from bandwise.data.grid import Grid, Window
from bandwise.data.screening import screen
from bandwise.data.statistics import (
    Statistics,
    measured,
    screened_spectra,
    statistics,
    valid_pixels,
)

SPACING = 4096
"""Rows between one cube and the next, so that no pixel is near a pixel of another cube."""
_CUBES_MEASURED = 2
"""Statistics read as much of all the cubes together as they would of this many large ones."""


@dataclass(frozen=True, eq=False)
class Scene:
    """Cubes laid one below another on one grid, so that a row and a column name any pixel."""

    cubes: tuple[Cube, ...]

    @classmethod
    def of(cls, cubes: Sequence[Cube]) -> "Scene":
        bands, _ = common_bands(cubes)
        return cls(tuple(matched(cube, bands) for cube in cubes))

    def then(self, step: Step) -> "Scene":
        return Scene(tuple(cube.then(step) for cube in self.cubes))

    @property
    def name(self) -> str:
        others = len(self.cubes) - 1
        return self.cubes[0].name + f" and {others:,} more" * bool(others)

    @property
    def bands(self) -> BandSet:
        return self.cubes[0].bands

    @cached_property
    def tops(self) -> list[int]:
        """The row at which each cube begins."""
        heights = [cube.grid.rows + SPACING for cube in self.cubes]
        return [int(top) for top in np.cumsum([0, *heights[:-1]])]

    @cached_property
    def grid(self) -> Grid:
        """Only a lone cube's has a georeference."""
        if len(self.cubes) == 1:
            return self.cubes[0].grid
        widest = max(cube.grid.columns for cube in self.cubes)
        return Grid(self.tops[-1] + self.cubes[-1].grid.rows, widest)

    @cached_property
    def statistics(self) -> Statistics:
        if len(self.cubes) == 1:
            return statistics(self.cubes[0])
        share = min(_CUBES_MEASURED / len(self.cubes), 1)
        return reduce(Statistics.plus, (measured(cube, share) for cube in self.cubes))

    @property
    def valid_pixels(self) -> float:
        """As screening found it, which takes no further reading."""
        return sum(valid_pixels(cube.source) for cube in self.cubes)

    @cached_property
    def _samples(self) -> dict[int, tuple[Floats, Integers]]:
        return {}

    def cube_numbers(self, rows: Integers) -> Integers:
        """The position in `cubes` of the cube that holds each row."""
        return np.searchsorted(self.tops, rows, side="right") - 1

    def by_cube(self, rows: Integers) -> Iterator[tuple[Cube, int, Integers]]:
        """Each cube that holds some of these rows, with its top and which of them it holds."""
        owners = self.cube_numbers(rows)
        order = np.argsort(owners, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
            if len(members):
                yield self.cubes[owners[members[0]]], self.tops[owners[members[0]]], members

    def spectra_at(self, rows: Integers, columns: Integers) -> tuple[Floats, Mask]:
        """(pixels, bands), and which of the pixels have data."""
        spectra = np.empty((len(rows), len(self.bands.used)), np.float32)
        valid = np.empty(len(rows), bool)
        for cube, top, own in self.by_cube(rows):
            spectra[own], valid[own] = cube.spectra_at(rows[own] - top, columns[own])
        return spectra, valid

    def sample(self, count: int) -> tuple[Floats, Integers]:
        """About this many valid spectra from all over the scene, and their (row, column)."""
        if count not in self._samples:
            sizes = np.array([valid_pixels(cube.source) for cube in self.cubes])
            drawn = [
                screened_spectra(cube, math.ceil(count * share))
                for cube, share in zip(self.cubes, sizes / sizes.sum(), strict=True)
            ]
            places = [
                own + np.array([top, 0]) for (_, own), top in zip(drawn, self.tops, strict=True)
            ]
            self._samples[count] = np.concatenate([own for own, _ in drawn]), np.concatenate(places)
        spectra, where = self._samples[count]
        return spectra.copy(), where.copy()

    def spread_windows(self, count: int, side: int) -> list[tuple[Cube, Window]]:
        """At most this many different squares, around valid pixels from all over the scene."""
        rng, windows = np.random.default_rng(0), []
        for turn in range(count):
            cube = self.cubes[turn * len(self.cubes) // count]
            places = screen(cube.source).places
            row, column = places[int((turn + rng.random()) / count * len(places))].tolist()
            windows.append((cube, cube.grid.window.part_around(row, column, side)))
        return list(dict.fromkeys(windows))

    def random_pixels(self, count: int, rng: np.random.Generator) -> tuple[Integers, Integers]:
        """The rows and columns of about this many valid pixels."""
        sizes = [cube.grid.window.pixels for cube in self.cubes]
        valid_share = max(self.statistics.pixels / sum(sizes), 0.01)
        drawn = rng.choice(sum(sizes), min(int(count / valid_share), sum(sizes)), replace=False)
        places = []
        for cube, top, size in zip(self.cubes, self.tops, sizes, strict=True):
            rows, columns = np.divmod(drawn[(drawn >= 0) & (drawn < size)], cube.grid.columns)
            places.append(np.stack([rows + top, columns])[:, cube.valid_at(rows, columns)])
            drawn -= size
        rows, columns = np.hstack(places)
        return rows, columns
