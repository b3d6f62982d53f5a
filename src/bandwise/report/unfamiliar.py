"""Where the ground is unlike anything that was labelled.

As in Meyer and Pebesma's (2021) area of applicability, doi:10.1111/2041-210X.13650, a spectrum is
unfamiliar if it lies unusually far from the nearest label, by the measure of how far labels lie
from those of other groups.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from bandwise.arrays import Array, Floats, Integers, Mask
from bandwise.data.cube import Cube
from bandwise.data.statistics import screened_spectra
from bandwise.features.brightness import Shapes
from bandwise.light.spaces import Space, nearest
from bandwise.report.canvas import Canvas

COLOUR = (200, 30, 140)

_JUDGED_PIXELS = 30_000
_CELLS = 200
"""Along the longer side of the picture, at most."""


def unfamiliar_ground(
    cubes: Sequence[Cube], labelled: Floats, groups: Integers, canvas: Canvas, mapped: Mask
) -> tuple[Array, float]:
    """A picture for the canvas as uint8 RGBA, and the share of the ground that is unfamiliar.

    Only the sample that screening holds in memory is judged, so nothing is read.
    """
    samples = [screened_spectra(cube, _JUDGED_PIXELS // len(cubes) + 1) for cube in cubes]
    spectra = np.concatenate([own for own, _ in samples])
    space = Space(labelled, Shapes.of(labelled), any_light=len(cubes) > 1)
    strange = np.sqrt(nearest(space(spectra), space.points)[1][0]) > _limit(space.points, groups)
    places = [
        canvas.locate(cube.grid, *(at + 0.5).T)
        for cube, (_, at) in zip(cubes, samples, strict=True)
    ]
    across, down = np.hstack(places)
    picture = np.empty((*mapped.shape, 4), np.uint8)
    picture[..., :3] = COLOUR
    picture[..., 3] = _opacities(strange, across, down, mapped.shape) * mapped
    return picture, float(strange.mean())


def _limit(points: Floats, groups: Integers) -> float:
    """The upper whisker of the distances from each label to the nearest of another group."""
    squares = np.square(points).sum(axis=1)
    distances = squares[:, None] + squares - 2 * points @ points.T
    apart = groups[:, None] != groups
    distances[~apart if apart.any() else np.eye(len(points), dtype=bool)] = np.inf
    low, high = np.quantile(np.sqrt(distances.min(axis=1).clip(0)), [0.25, 0.75])
    return float(high + 1.5 * (high - low))


def _opacities(strange: Mask, across: Floats, down: Floats, shape: tuple[int, ...]) -> Array:
    """By the share of strange samples around each pixel. An empty cell takes its neighbour's."""
    step = -(-max(shape) // _CELLS)
    cells = [-(-side // step) for side in shape]
    bounds = [(0, count * step / side) for count, side in zip(cells, shape, strict=True)]
    counts, hits = (
        np.histogram2d(down, across, cells, bounds, weights=weights)[0]
        for weights in (None, strange)
    )
    _, (rows, columns) = ndimage.distance_transform_edt(counts == 0, return_indices=True)
    shares = ndimage.gaussian_filter((hits / np.maximum(counts, 1))[rows, columns], 0.7)
    spread: Array = (230 * shares).astype(np.uint8).repeat(step, axis=0).repeat(step, axis=1)
    return spread[: shape[0], : shape[1]]
