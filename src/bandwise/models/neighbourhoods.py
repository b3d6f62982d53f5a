"""A model's features around chosen pixels, read without touching the rest of the scene."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bandwise.arrays import Floats, Integers, Mask
from bandwise.data.cube import Cube
from bandwise.data.grid import Window
from bandwise.data.sampling import clusters
from bandwise.data.scene import Scene
from bandwise.models.contract import Classifier, Padding, Scores
from bandwise.parallel import thread_map

Project = Callable[[Floats], Floats]

_READ_VALUES = 1 << 21
_SIDE = 256


class Neighbourhood(NamedTuple):
    """The arguments of `Classifier.score`."""

    features: Floats
    valid: Mask
    wanted: Mask

    @classmethod
    def of(
        cls,
        features: Floats,
        valid: Mask,
        wanted: Mask,
        halo: int,
        padding: Padding | None,
        *,
        window: Window,
        read: Window,
    ) -> "Neighbourhood":
        """`wanted` covers `window`. The rest was `read` as far around it as the cube goes."""
        if padding is None:
            return cls(features, valid, np.pad(wanted, window.margins(read)))
        if read == window.grown(halo):
            return cls(np.ascontiguousarray(features), np.ascontiguousarray(valid), wanted)
        margins = read.margins(window.grown(halo))
        return cls(np.pad(features, [*margins, (0, 0)], padding), np.pad(valid, margins), wanted)


def project_window(cube: Cube, project: Project, window: Window) -> tuple[Floats, Mask]:
    """Features (rows, columns, features), zero where invalid, holding few spectra at a time."""

    def read(strip: Window) -> tuple[Floats, Mask]:
        spectra, valid = cube.spectra(strip)
        features = project(spectra.reshape(strip.pixels, -1)).reshape(*valid.shape, -1)
        features[~valid] = 0
        return features, valid

    height = cube.source.block_shape[0]
    step = max(_READ_VALUES // (window.columns * cube.shape[2]), min(height, 32))
    features, valid = zip(*thread_map(read, window.tiles(step, window.columns)), strict=True)
    return np.concatenate(features), np.concatenate(valid)


def windows_around(
    scene: Scene, rows: Integers, columns: Integers, halo: int, side: int
) -> Iterator[tuple[Cube, Window, Mask, Integers]]:
    """Cover distinct pixels with windows of at most this side, which are cheap to read with a halo.

    Each comes with its cube, a mask of the pixels, and which they are, in row-major order.
    """
    for cube, top, own in scene.by_cube(rows):
        down, across = rows[own] - top, columns[own]
        for members in clusters(down, across, (side, side), halo):
            window = Window.around(down[members], across[members])
            wanted = np.zeros((window.rows, window.columns), bool)
            wanted[down[members] - window.row, across[members] - window.column] = True
            yield cube, window, wanted, own[members]


def neighbourhoods(
    scene: Scene,
    project: Project,
    rows: Integers,
    columns: Integers,
    halo: int,
    padding: Padding | None,
    side: int = _SIDE,
) -> Iterator[tuple[Integers, Neighbourhood]]:
    for cube, window, wanted, members in windows_around(scene, rows, columns, halo, side):
        read = window.grown(halo).clipped(cube.grid.window)
        features, valid = project_window(cube, project, read)
        yield (
            members,
            Neighbourhood.of(features, valid, wanted, halo, padding, window=window, read=read),
        )


def affordable_side(classifier: Classifier, memory: int, side: int = _SIDE) -> int:
    """The largest side, up to this, of a window that is scored in a quarter of the memory."""
    classes = classifier.classes
    while side > 16 and classifier.working_memory(side, side) + 8 * classes * side**2 > memory / 4:
        side //= 2
    return side


def score_pixels(
    classifier: Classifier, scene: Scene, side: int, rows: Integers, columns: Integers
) -> Iterator[tuple[Integers, Scores]]:
    """A `PixelScorer` for any classifier, once the first three arguments are given."""
    halo, padding = classifier.halo, classifier.padding
    for members, part in neighbourhoods(
        scene, classifier.project, rows, columns, halo, padding, side
    ):
        yield members, classifier.score(*part)
