"""What the default model measures on a scene, before it looks at any label."""

from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Floats
from bandwise.data.scene import Scene
from bandwise.features.noise import noise_fraction_axes
from bandwise.features.projection import Projection, principal_axes
from bandwise.features.smoothing import neighbour_distances
from bandwise.models.auto.tuning import GUIDE, LEADING, WIDE_FIELD_SHARE
from bandwise.models.neighbourhoods import project_window

_WINDOWS, _SIDE = 6, 160
_FIELD_LAGS = 32, 96


@dataclass(frozen=True, eq=False)
class Basis:
    """Every MNF component of a scene. Fitting works in these, where noise has variance 1."""

    centre: Floats
    weights: Floats
    """(bands, components)"""
    inverse: Floats
    principal: Floats
    """The leading principal axes (components, axes), in units of the bands' noise."""
    edge_gain: float
    """The factor under which neighbours typically differ by 1."""
    wide_fields: bool

    @classmethod
    def of(cls, scene: Scene) -> "Basis":
        mean, covariance = scene.statistics.mean, np.atleast_2d(scene.statistics.covariance)
        weights = noise_fraction_axes(covariance, scene.statistics.noise_covariance)
        inverse = np.linalg.inv(weights)
        images = _sample_images(scene, Projection(mean, weights[:, :GUIDE]))
        principal = inverse @ _principal_in_noise_units(covariance)
        return cls(mean, weights, inverse, principal, _edge_gain(images), _has_wide_fields(images))

    def projection(self, components: int | None = None) -> Projection:
        return Projection(self.centre, self.weights[:, :components])


def _principal_in_noise_units(covariance: Floats) -> Floats:
    variances = np.linalg.eigvalsh(covariance)[::-1].clip(1e-12 * covariance.max())
    floor = variances[-1] / 100
    if len(variances) > LEADING / 2:
        # With bands to spare, most axes are noise. Those that do not stand out count little.
        quartile, median = np.quantile(variances, [0.25, 0.5])
        floor = median + 3 * (median - quartile)
    signal = (1 - floor / variances[:LEADING]).clip(0.05)
    axes: Floats = principal_axes(covariance, LEADING) * signal**2 / np.sqrt(floor)
    return axes


def _sample_images(scene: Scene, guide: Projection) -> list[Floats]:
    """A few windows of the guide, NaN where there is no data, each also turned on its side."""
    images = []
    for cube, window in scene.spread_windows(_WINDOWS, _SIDE):
        image, valid = project_window(cube, guide, window)
        image[~valid] = np.nan
        images += [image, image.swapaxes(0, 1)]
    return images


def _edge_gain(images: list[Floats]) -> float:
    distances = np.concatenate([neighbour_distances(image).ravel() for image in images])
    distances = distances[~np.isnan(distances)]
    # Resampling and simulation leave most neighbours equal; the mean is then the only measure.
    typical = max(np.median(distances), distances.mean() / 50) if distances.any() else 1
    return float(typical**-0.5)


def _has_wide_fields(images: list[Floats]) -> bool:
    """Whether the variogram still rises well beyond the usual scales."""
    variogram = []
    for lag in _FIELD_LAGS:
        steps = np.concatenate(
            [(im[lag::2] - im[:-lag:2]).reshape(-1, im.shape[2]) for im in images]
        )
        steps = steps[~np.isnan(steps[:, 0])]
        if len(steps) < _SIDE**2:
            return False
        variogram.append(np.square(steps).mean(axis=0) + 1e-6)
    return bool(np.mean(1 - variogram[0] / variogram[1]) > WIDE_FIELD_SHARE)
