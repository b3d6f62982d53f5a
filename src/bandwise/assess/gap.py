"""How far apart two pixels must be before their spectra stop resembling each other."""

import numpy as np

from bandwise.data.cube import Cube
from bandwise.data.grid import Window
from bandwise.data.training_set import TrainingSet
from bandwise.features.projection import Projection, principal_axes

_SIDE = 192
_WINDOWS = 4
_COMPONENTS = 5
_LAGS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 32, 40, 48, 64, 80, 96)


def correlation_range(data: TrainingSet) -> int:
    """The lag at which leading components keep under half of the correlation of neighbours.

    It is measured in a few windows on labelled ground. No label's class is used.
    """
    statistics, labels = data.scene.statistics, data.labels
    project = Projection(
        statistics.mean, principal_axes(statistics.covariance, _COMPONENTS, whiten=True)
    )
    spread = np.linspace(0, len(labels) - 1, 2 * _WINDOWS + 1).astype(int)[1::2]
    windows: dict[tuple[Cube, Window], None] = {}
    for cube, some, _ in data.by_cube(labels.take(spread)):
        for row, column in zip(some.rows.tolist(), some.columns.tolist(), strict=True):
            windows[cube, cube.grid.window.part_around(row, column, _SIDE)] = None
    images = []
    for cube, window in windows:
        image = np.empty((window.rows, window.columns, project.features), np.float32)
        for strip in window.tiles(32, _SIDE):
            spectra, valid = cube.spectra(strip)
            features = project(spectra.reshape(strip.pixels, -1)).reshape(*valid.shape, -1)
            image[strip.within(window).slices] = np.where(valid[..., None], features, np.nan)
        images += [image, image.swapaxes(0, 1)]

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
