"""How a scene varies around its labels: how far spectra stay alike, and what an edge is.

No label's class is used, and masks are ignored, so that a mask cannot change the test.
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.data.cube import Cube
from bandwise.data.grid import Window
from bandwise.data.screening import usable_bands
from bandwise.data.statistics import Statistics, statistics
from bandwise.data.training_set import TrainingSet
from bandwise.features.noise import noise_fraction_axes
from bandwise.features.projection import Projection, principal_axes
from bandwise.parallel import chunks

RUN = 2
"""An edge is sought between this many pixels before a place on a line and as many after it."""

_SIDE = 192
_WINDOWS = 4
_COMPONENTS = 5
_EDGE_COMPONENTS = 8
_LAGS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 32, 40, 48, 64, 80, 96)
_PIXELS_READ = 16_384


def unmasked(cube: Cube) -> Cube:
    if not cube.source.areas:
        return cube
    selected = cube.selected or usable_bands(cube.source).used
    return replace(cube, source=replace(cube.source, areas=()), selected=selected)


@dataclass(frozen=True, eq=False)
class Texture:
    reach: int
    """The lag at which leading components keep under half of the correlation of neighbours."""
    guide: Projection
    """The leading MNF components, scaled so that the usual `contrast` is 1."""

    @classmethod
    def of(cls, data: TrainingSet) -> "Texture":
        """Measured in a few windows on labelled ground."""
        spread = np.linspace(0, len(data.labels) - 1, 2 * _WINDOWS + 1).astype(int)[1::2]
        windows: dict[tuple[Cube, Window], None] = {}
        for cube, some, _ in data.by_cube(data.labels.take(spread)):
            whole = unmasked(cube)
            for row, column in zip(some.rows.tolist(), some.columns.tolist(), strict=True):
                windows[whole, cube.grid.window.part_around(row, column, _SIDE)] = None
        seen = reduce(Statistics.plus, (statistics(cube) for cube, _ in windows))
        leading = principal_axes(seen.covariance, _COMPONENTS, whiten=True)
        sharpest = noise_fraction_axes(seen.covariance, seen.noise_covariance)[:, :_EDGE_COMPONENTS]
        project, first = Projection(seen.mean, np.hstack([leading, sharpest])), leading.shape[1]
        images = [_image(cube, window, project) for cube, window in windows]
        images += [image.swapaxes(0, 1) for image in images]
        usual = _usual_contrast([image[..., first:] for image in images])
        reach = _reach([image[..., :first] for image in images])
        return cls(reach, Projection(seen.mean, sharpest / np.sqrt(usual)))

    def at(self, cube: Cube, rows: Integers, columns: Integers) -> Floats:
        """The guide at any pixels of a cube's grid: NaN outside it, and where it has no data."""
        features = np.full((len(rows), self.guide.features), np.nan, np.float32)
        height, width = cube.grid.shape
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        flat, back = np.unique((rows * width + columns)[inside], return_inverse=True)
        found, whole = features[: len(flat)].copy(), unmasked(cube)
        for part in chunks(len(flat), _PIXELS_READ):
            spectra, valid = whole.spectra_at(*np.divmod(flat[part], width))
            found[part][valid] = self.guide(spectra)[valid]
        features[inside] = found[back]
        return features


def contrast(line: Floats) -> Floats:
    """Along the first axis, the squared change from the `RUN` pixels before to those after.

    The pixel between is skipped, since an edge's own pixel is a mixture.
    """
    length = max(len(line) - 2 * RUN, 0)
    change = sum(line[RUN + 1 + i :][:length] - line[i:][:length] for i in range(RUN))
    squares: Floats = np.square(change).sum(axis=-1)
    return squares


def _image(cube: Cube, window: Window, project: Projection) -> Floats:
    image = np.empty((window.rows, window.columns, project.features), np.float32)
    for strip in window.tiles(32, _SIDE):
        spectra, valid = cube.spectra(strip)
        features = project(spectra.reshape(strip.pixels, -1)).reshape(*valid.shape, -1)
        image[strip.within(window).slices] = np.where(valid[..., None], features, np.nan)
    return image


def _usual_contrast(images: list[Floats]) -> float:
    found = np.concatenate([contrast(image).ravel() for image in images])
    found = found[found > 0]  # A flat background says nothing of the ground's texture.
    # The lower quartile lies within fields even where half of all places are near an edge.
    return float(min(np.quantile(found, 0.25), found.mean() / 2)) if len(found) else 1.0


def _reach(images: list[Floats]) -> int:
    correlations: list[float] = []
    for lag in _LAGS:
        steps = np.concatenate([(image[lag:] - image[:-lag]).ravel() for image in images])
        steps = steps[~np.isnan(steps)]
        if not len(steps):
            break
        correlations.append(1 - float(np.square(steps).mean()) / 2)
        if correlations[-1] <= max(correlations[0] / 2, 0.05):
            break
    return lag
