"""What the default model measures on a scene, before it looks at any label."""

from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Floats
from bandwise.data.scene import Scene
from bandwise.features.noise import noise_fraction_axes
from bandwise.features.projection import Projection, principal_axes
from bandwise.features.smoothing import neighbour_distances
from bandwise.models.auto.tuning import EVEN_GROUND, GUIDE, LEADING, WIDE, ZOOM
from bandwise.models.neighbourhoods import project_window

_WINDOWS, _SIDE = 12, 96
_RUN = 32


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
        steps = _sample_steps(scene, Projection(mean, weights[:, :GUIDE]))
        principal, gain = inverse @ _principal_in_noise_units(covariance), _edge_gain(steps)
        large = max(min(cube.grid.shape) for cube in scene.cubes) >= 2 * ZOOM * WIDE
        return cls(mean, weights, inverse, principal, gain, large and _has_few_edges(steps, gain))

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


def _sample_steps(scene: Scene, guide: Projection) -> list[Floats]:
    """Squared distances between neighbours along the lines of a few windows; NaN at no-data."""
    steps = []
    for cube, window in scene.spread_windows(_WINDOWS, _SIDE):
        image, valid = project_window(cube, guide, window)
        image[~valid] = np.nan
        steps += map(neighbour_distances, (image, image.swapaxes(0, 1)))
    return steps


def _edge_gain(steps: list[Floats]) -> float:
    distances = np.concatenate([lines[~np.isnan(lines)] for lines in steps])
    # Resampling and simulation leave most neighbours equal; the mean is then the only measure.
    typical = max(np.median(distances), distances.mean() / 50) if distances.any() else 1
    return float(typical**-0.5)


def _has_few_edges(steps: list[Floats], gain: float) -> bool:
    """Whether most runs of pixels cross nothing but the usual differences between neighbours."""
    runs = [lines[:, : lines.shape[1] // _RUN * _RUN].reshape(-1, _RUN) for lines in steps]
    means = np.concatenate(runs).mean(axis=1) * gain**2
    return bool(np.count_nonzero(means < EVEN_GROUND) > np.count_nonzero(means >= EVEN_GROUND))
