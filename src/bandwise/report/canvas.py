"""A north-up sheet of bounded size, on which rasters and places of any grid are drawn."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from affine import Affine
from numpy.typing import ArrayLike
from scipy import ndimage

from bandwise.arrays import Array, Floats
from bandwise.data import coordinates
from bandwise.data.grid import Grid
from bandwise.data.labels import Labels
from bandwise.parallel import chunks
from bandwise.report.plots import Tick, round_number, ticks
from bandwise.report.previews import LONGEST_SIDE

ZOOMS = (1, 2, 4, 8, 16)
"""The magnifications that have a scale bar and coordinates of their own."""

_NARROWEST, _WIDEST = 0.75, 2.2
"""A long flight line gets margins, to this width over height, so that there is room to zoom."""
_CELLS_PER_TURNED_PIXEL = 4
_STRIP_ROWS, _LABELS_AT_ONCE = 128, 1 << 17
"""These bound the memory that drawing takes."""
_PIXELS = Affine.scale(1, -1)


class Level(NamedTuple):
    """The scale bar and the coordinates at one magnification."""

    zoom: int
    bar: Tick
    """Its length, as a share of the sheet's width."""
    across: list[Tick]
    down: list[Tick]


def _placed(grid: Grid) -> Grid:
    return grid if grid.ground.transform else replace(grid, transform=_PIXELS, crs=None)


def _corners(grid: Grid) -> tuple[Array, Array]:
    return np.array([0, 0, 1, 1]) * grid.rows, np.array([0, 1, 1, 0]) * grid.columns


def _ground(grid: Grid, rows: Array, columns: Array, crs: str | None) -> tuple[Floats, Floats]:
    x, y = coordinates.apply(grid.transform, columns, rows)
    return coordinates.reproject(x, y, grid.crs, crs)


class _Survey(NamedTuple):
    """What a coordinate system means on the ground, around one place."""

    metres: float | None = None
    """Per unit of x."""
    stretch: float = 1
    """The length of a unit of x, over that of a unit of y."""
    north: float | None = None
    """Degrees clockwise from the top of the sheet."""
    degrees: bool = False
    name: str = "No coordinate system"

    @classmethod
    def at(cls, crs: str | None, x: float, y: float, step: float) -> "_Survey":
        if crs is None:
            return cls()
        from pyproj import CRS

        system = CRS(crs)
        code = system.to_json_dict().get("id")
        name = system.name + (f" ({code['authority']}:{code['code']})" if code else "")
        if (geodetic := system.geodetic_crs) is None or (geod := system.get_geod()) is None:
            known = system.name.lower() not in ("arbitrary", "unknown", "unnamed")
            return cls(system.axis_info[0].unit_conversion_factor if known else None, name=name)
        places = x + np.array([0, step, 0]), y + np.array([0, 0, step])
        angles = coordinates.reproject(*places, crs, geodetic.to_wkt())
        east, north = np.degrees(np.multiply(angles, geodetic.axis_info[0].unit_conversion_factor))
        bearings, _, lengths = geod.inv(east[[0, 0]], north[[0, 0]], east[1:], north[1:])
        if not (np.isfinite(lengths).all() and lengths.all()):
            return cls(name=name)
        return cls(
            lengths[0] / step, lengths[0] / lengths[1], -bearings[1], system.is_geographic, name
        )


@dataclass(frozen=True, eq=False)
class Canvas:
    grid: Grid
    step: int
    """How many of the source's pixels a cell spans, if it spans any."""
    turned: bool
    survey: _Survey

    @classmethod
    def of(cls, grids: Sequence[Grid], longest_side: int = LONGEST_SIDE) -> "Canvas":
        """One that holds all these grids, in the coordinate system of the first."""
        grids = [grid.ground for grid in grids]
        first = _placed(grids[0])
        assert first.transform is not None
        x, y = np.hstack([_ground(_placed(g), *_corners(g), first.crs) for g in grids])
        a, b, _, d, e, _ = first.transform[:6]
        pixel = np.array([math.hypot(a, b), math.hypot(d, e)])
        size = np.array([np.ptp(x), np.ptp(y)])
        survey = _Survey.at(first.crs, x.min() + size[0] / 2, y.min() + size[1] / 2, pixel[0])
        step = math.ceil((size / pixel).max() / longest_side - 1e-6)
        cell = pixel * step
        if b or d:
            cell = pixel * max((size / pixel).max() / longest_side, 1 / _CELLS_PER_TURNED_PIXEL)
        aspect = survey.stretch * size[0] / size[1]
        padded = size * [max(_NARROWEST / aspect, 1), max(aspect / _WIDEST, 1)]
        padded = padded * (1 if len(grids) == 1 else 1.1)
        margins = np.round((padded - size) / cell / 2)
        columns, rows = (np.ceil(size / cell - 1e-6) + 2 * margins).astype(int).tolist()
        left, top = np.array([x.min(), y.max()]) + margins * cell * [-1, 1]
        transform = Affine(cell[0], 0, left, 0, -cell[1], top)
        if grids[0].transform is None:
            survey = _Survey(name="")
        return cls(Grid(rows, columns, transform, first.crs), step, bool(b or d), survey)

    @property
    def georeferenced(self) -> bool:
        return bool(self.survey.name)

    @cached_property
    def _extent(self) -> tuple[float, float, float, float]:
        """Left, top, width and height."""
        assert self.grid.transform is not None
        a, _, left, _, e, top = self.grid.transform[:6]
        return left, top, a * self.grid.columns, -e * self.grid.rows

    @property
    def aspect(self) -> float:
        return self.survey.stretch * self._extent[2] / self._extent[3]

    def locate(self, grid: Grid, rows: ArrayLike, columns: ArrayLike) -> tuple[Floats, Floats]:
        """Places on a grid, whose first pixel spans 0 to 1, as shares of the width and height."""
        left, top, width, height = self._extent
        down, across = np.array(rows, float, ndmin=1), np.array(columns, float, ndmin=1)
        if grid.lookup:  # A pixel of a swath that its table never shows has no place.
            *found, shown = coordinates.carry(
                down.astype(int), across.astype(int), grid, grid.ground
            )
            down[~shown] = across[~shown] = np.nan
            down[shown], across[shown] = np.add(found, 0.5)
        x, y = _ground(_placed(grid.ground), down, across, self.grid.crs)
        return (x - left) / width, (top - y) / height

    def outline(self, grid: Grid) -> list[tuple[float, float]]:
        across, down = self.locate(grid.ground, *_corners(grid.ground))
        return list(zip(across.tolist(), down.tolist(), strict=True))

    def draw(self, pieces: Sequence[tuple[Grid, Array, tuple[float, float]]]) -> Array:
        """Lay RGBA pictures on the sheet. Each has a pixel for so many of its grid's each way."""
        sheet = np.zeros((*self.grid.shape, 4), np.uint8)
        for grid, picture, step in pieces:
            window = coordinates.footprint(grid.window, _placed(grid), self.grid)
            for strip in window.tiles(_STRIP_ROWS, self.grid.columns):
                rows, columns = np.broadcast_arrays(*strip.places)
                down, across, inside = coordinates.carry(rows, columns, self.grid, _placed(grid))
                found = picture[
                    np.minimum(down // step[0], picture.shape[0] - 1).astype(int),
                    np.minimum(across // step[1], picture.shape[1] - 1).astype(int),
                ]
                shown = found[:, 3] > 0
                sheet[rows[inside][shown], columns[inside][shown]] = found[shown]
        return sheet

    def step_on(self, grid: Grid) -> int:
        """How many of a grid's pixels a cell spans, or 1 if it spans less."""
        across, down = self.locate(grid.ground, [0, 1], [0, 0])
        cells = np.hypot(np.ptp(across) * self.grid.columns, np.ptp(down) * self.grid.rows)
        return max(int(1.001 / cells), 1)

    def mark(self, parts: Iterable[tuple[Labels, Array]]) -> Array:
        """A uint8 value at each label, and 0 elsewhere. None is lost, and a lone one is visible."""
        marks, side = np.zeros(self.grid.shape, np.uint8), max(self.grid.shape) // 250 + 1
        for labels, values in parts:
            for part in chunks(len(labels), _LABELS_AT_ONCE):
                centres = labels.rows[part] + 0.5, labels.columns[part] + 0.5
                across, down = self.locate(labels.grid, *centres)
                shown = (down >= 0) & (down < 1) & (across >= 0) & (across < 1)
                rows, columns = down[shown] * self.grid.rows, across[shown] * self.grid.columns
                marks[rows.astype(int), columns.astype(int)] = values[part][shown]
        if self.turned:
            side = max(side, _CELLS_PER_TURNED_PIXEL + 1)
        return np.where(marks, marks, ndimage.maximum_filter(marks, side))

    @property
    def levels(self) -> list[Level]:
        left, top, width, height = self._extent
        return [
            Level(
                zoom,
                self._bar(zoom),
                self._ticks(left, left + width, 4.5 * zoom * min(self.aspect, 1), "WE"),
                self._ticks(top, top - height, 4.5 * zoom / max(self.aspect, 1), "SN"),
            )
            for zoom in ZOOMS
        ]

    def _bar(self, zoom: int) -> Tick:
        width = self._extent[2] * (self.survey.metres or 1)
        length = round_number(width / zoom / 10)
        if self.survey.metres is None:
            unit = "map units" if self.georeferenced else "pixels"
            return Tick(length / width, f"{length:,g} {unit}")
        units = (1000, "km"), (1, "m"), (0.01, "cm")
        size, unit = next((unit for unit in units if length >= unit[0]), (0.001, "mm"))
        return Tick(length / width, f"{length / size:,g} {unit}")

    def _ticks(self, start: float, end: float, count: float, sides: str) -> list[Tick]:
        if not self.georeferenced:
            found = ticks(-start, -end, count) if sides == "SN" else ticks(start, end, count)
            return [tick for tick in found if tick.label.replace(",", "").isdigit()]
        found = ticks(start, end, count)
        if self.survey.degrees:
            return [Tick(at, f"{text.lstrip('-')}°{sides[text[0] != '-']}") for at, text in found]
        return [Tick(at, text.replace(",", "\N{NARROW NO-BREAK SPACE}")) for at, text in found]
