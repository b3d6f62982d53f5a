"""A scene as the page sees it: in tiles of any zoom, with the default model's own features."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bandwise.arrays import Floats, Integers, Mask
from bandwise.data.cube import Cube
from bandwise.data.grid import Window
from bandwise.data.sampling import gather
from bandwise.data.scene import Scene

# Numba and SciPy load late, so that the first picture does not wait for them.
if TYPE_CHECKING:
    from bandwise.models.auto.basis import Basis
    from bandwise.models.auto.tile import Tile

SIDE = 256
MEMORY = 700_000_000
"""The limit that fits are given, which leaves the rest of 2 GB to the tiles and the page."""
_KEPT_TILES = 40


class Viewport(NamedTuple):
    """Every `step`-th pixel of a cube. The window counts those pixels, and not the cube's."""

    cube: int
    step: int
    window: Window

    def tiles(self) -> Iterator["Viewport"]:
        top, left = self.window.row // SIDE * SIDE, self.window.column // SIDE * SIDE
        for row in range(top, self.window.row + self.window.rows, SIDE):
            for column in range(left, self.window.column + self.window.columns, SIDE):
                yield self._replace(window=Window(row, column, SIDE, SIDE))


class Place(NamedTuple):
    cube: int
    row: int
    column: int
    text: str


def extent(cube: Cube, step: int) -> Window:
    return Window(0, 0, *(-(-side // step) for side in cube.grid.shape))


def read_view(
    cube: Cube, view: Viewport, project: Callable[[Floats], Floats], channels: int
) -> tuple[Floats, Mask]:
    """Projected spectra over the view's window, which may reach past the cube; and the valid."""
    values = np.zeros((view.window.rows, view.window.columns, channels), np.float32)
    valid, inside = np.zeros(values.shape[:2], bool), view.window.clipped(extent(cube, view.step))
    if inside.pixels:
        rows, columns = (own.ravel() * view.step for own in inside.places)
        for down, across, stored, known in gather(cube.source, rows, columns):
            spectra = cube.conversion(stored, known, down[:, None], across)
            corner = int(down[0]) // view.step, int(across[0]) // view.step
            where = Window(*corner, *known.shape).within(view.window).slices
            values[where] = project(spectra.reshape(known.size, -1)).reshape(*known.shape, -1)
            valid[where] = known
    values[~valid] = 0
    return values, valid


class Features:
    """The leading MNF components, smoothed up to the scene's edges. No label affects them."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.tile = lru_cache(_KEPT_TILES)(self.over)

    @property
    def count(self) -> int:
        from bandwise.models.auto.tuning import SMOOTHED_COMPONENTS

        return min(SMOOTHED_COMPONENTS, len(self.scene.bands.used))

    @property
    def basis(self) -> "Basis":
        from bandwise.models.auto.scene_features import scene_features

        return scene_features(self.scene).basis

    def over(self, view: Viewport) -> tuple[Floats, Mask]:
        """A distant view is smoothed over the same ground, and so over fewer of its pixels."""
        from bandwise.features.smoothing import Edges, reach
        from bandwise.models.auto.tuning import FINE, GUIDE

        scale, basis = FINE / view.step, self.basis
        wider = view._replace(window=view.window.grown(reach(scale)))
        cube = self.scene.cubes[view.cube]
        values, valid = read_view(cube, wider, basis.projector(self.count), self.count)
        edges = Edges.of(values[..., :GUIDE] * np.float32(basis.edge_gain), valid)
        inner = view.window.within(wider.window).slices
        return edges.smooth(values, scale, *inner).copy(), valid[inner]

    def at(self, rows: Integers, columns: Integers) -> Floats:
        """Of distinct pixels of the scene. Fitting keeps and shares what this reads."""
        from bandwise.models.auto.scene_features import scene_features
        from bandwise.models.auto.tuning import FINE

        def read(cube: Cube, tile: "Tile", members: Integers) -> Floats:
            return tile.at_wanted(tile.smoothed[FINE])

        found, shared = np.empty((len(rows), self.count), np.float32), scene_features(self.scene)
        pixels, margins = (rows, columns), {0: 0, FINE: 0}
        for members, own in shared.map_tiles(read, self.scene, pixels, margins, MEMORY, SIDE):
            found[members] = own
        return found
