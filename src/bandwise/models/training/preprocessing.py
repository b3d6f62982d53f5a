"""The papers' ways of turning spectra into a network's input."""

import numpy as np

from bandwise.arrays import Floats
from bandwise.data.scene import Scene
from bandwise.features.projection import Projection, principal_axes
from bandwise.models.neighbourhoods import project_window
from bandwise.networks.spec import Preprocessing

_GROUPS = 4
_RANGE_SIDE = 64
_RANGE_WINDOWS = 64


def feature_count(preprocessing: Preprocessing, bands: int, components: int | None) -> int:
    """How many features the network receives: no more components than there are bands."""
    count = min(components or bands, bands)
    return count - count % _GROUPS if preprocessing == "grouped-pca" else count


def fit_projection(
    scene: Scene, preprocessing: Preprocessing, components: int | None
) -> Projection:
    statistics = scene.statistics
    mean, covariance = statistics.mean, statistics.covariance
    count = feature_count(preprocessing, len(mean), components)
    if preprocessing == "pca-unit-range":
        return Projection(mean, principal_axes(covariance, count), unit_range=True)
    if preprocessing == "pca-unit-components":
        return _unit_components(scene, Projection(mean, principal_axes(covariance, count)))
    if preprocessing == "grouped-pca":
        return Projection(mean, _grouped_axes(covariance, count // _GROUPS))
    if preprocessing == "whitened-pca" or components is not None:
        return Projection(mean, principal_axes(covariance, count, whiten=True))
    if preprocessing == "unscaled":
        return Projection(np.zeros_like(mean), np.ones_like(mean))
    low, high = statistics.minimum.min(), statistics.maximum.max()
    centre = mean if preprocessing == "unit-range-centred" else np.full_like(mean, low)
    return Projection(centre, np.full_like(mean, 1 / (high - low or 1)))


def _grouped_axes(covariance: Floats, each: int) -> Floats:
    weights = np.zeros((len(covariance), _GROUPS, each))
    for group, bands in enumerate(np.array_split(np.arange(len(covariance)), _GROUPS)):
        weights[bands, group] = principal_axes(covariance[np.ix_(bands, bands)], each, whiten=True)
    return weights.reshape(len(covariance), -1)


def _unit_components(scene: Scene, pca: Projection) -> Projection:
    """Ranges come from all of a small scene, and from a spread of windows of a large one."""
    windows = [
        (cube, window)
        for cube in scene.cubes
        for window in cube.grid.window.tiles(_RANGE_SIDE, _RANGE_SIDE)
    ]
    ranges = []
    for position in np.random.default_rng(0).permutation(len(windows)):
        cube, window = windows[position]
        features, valid = project_window(cube, pca, window)
        if valid.any():
            ranges.append((features[valid].min(axis=0), features[valid].max(axis=0)))
        if len(ranges) == _RANGE_WINDOWS:
            break
    low, high = np.min(ranges, axis=(0, 1)), np.max(ranges, axis=(0, 1))
    span = np.maximum(high - low, 1e-5 * (high - low).max())
    # The axes are orthonormal, so this centre lowers each component by its minimum.
    return Projection(pca.centre + pca.weights @ low, pca.weights / span)
