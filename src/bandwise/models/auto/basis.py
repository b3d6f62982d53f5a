"""What the default model measures on a scene, before it looks at any label."""

from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Floats
from bandwise.data.scene import Scene
from bandwise.features.brightness import Shapes, smooth_curves
from bandwise.features.noise import noise_fraction_axes
from bandwise.features.products import Product
from bandwise.features.projection import Projection, principal_axes
from bandwise.features.smoothing import neighbour_distances
from bandwise.models.auto.tuning import (
    BRIGHTNESS_NOISE,
    EVEN_GROUND,
    GUIDE,
    HAZE,
    LEADING,
    TINT,
    WIDE,
    ZOOM,
)
from bandwise.models.neighbourhoods import project_window
from bandwise.parallel import chunks, thread_map

_WINDOWS, _SIDE = 12, 96
_RUN = 32


@dataclass(frozen=True, eq=False)
class Basis:
    """Every MNF component of a scene's shapes. Fitting works in these, where noise has variance 1.

    A change of brightness or tint leaves the leading components almost as they were.
    """

    shapes: Shapes | None
    """What spectra go through first, unless they are not amounts of light."""
    centre: Floats
    weights: Floats
    """(bands, components)"""
    inverse: Floats
    principal: Floats
    """The leading principal axes (components, axes), in units of the bands' noise."""
    light: Floats
    """(components, components): the covariance of the noise in brightness."""
    edge_gain: float
    """The factor under which neighbours typically differ by 1."""
    wide_fields: bool

    @classmethod
    def of(cls, scene: Scene) -> "Basis":
        shapes = Shapes.of(scene.sample(4096)[0])
        scene = scene.then(shapes) if shapes else scene
        mean, covariance = scene.statistics.mean, scene.statistics.covariance
        noise, shape = (
            scene.statistics.noise_covariance,
            shapes.shape.astype(float) if shapes else 0 * mean,
        )
        brightness = np.outer(shape, shape)
        light = BRIGHTNESS_NOISE**2 * brightness
        tints = smooth_curves(len(mean))[1:].astype(float) * bool(shapes)
        tints = tints.T @ tints
        ignored = brightness + tints * (HAZE**2 + TINT**2 * (brightness + covariance))
        # Counted as noise, these go to the last components, which are then scaled back.
        weights = noise_fraction_axes(covariance, noise + ignored)
        weights /= np.sqrt(1 - (weights * ((ignored - light) @ weights)).sum(axis=0)).clip(1e-3)
        inverse = np.linalg.inv(weights)
        steps = _sample_steps(scene, Projection(mean, weights[:, :GUIDE]))
        gain = _edge_gain(steps)
        large = max(min(cube.grid.shape) for cube in scene.cubes) >= 2 * ZOOM * WIDE
        return cls(
            shapes,
            mean,
            weights,
            inverse,
            inverse @ _principal_in_noise_units(covariance),
            weights.T @ light @ weights,
            gain,
            large and _has_few_edges(steps, gain),
        )

    def projector(self, components: int | None = None) -> "Projector":
        return Projector(self.shapes, Projection(self.centre, self.weights[:, :components]))


class Projector:
    """Spectra to features whose last digits do not depend on the tile: one could move an edge."""

    def __init__(self, shapes: Shapes | None, projection: Projection) -> None:
        self._shapes, self._features = shapes, projection.features
        self._product = Product(projection.weights, projection.centre)

    def __call__(self, spectra: Floats) -> Floats:
        features = np.empty((len(spectra), self._features), np.float32)

        def project(part: slice) -> None:
            some = spectra[part]
            features[part] = self._product(self._shapes.apply(some) if self._shapes else some)

        thread_map(project, chunks(len(spectra), 1024))
        return features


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
    steps: list[Floats] = []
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
