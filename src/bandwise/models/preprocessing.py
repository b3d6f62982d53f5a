"""The ways of scaling and reducing spectra into a model's input, and the settings that choose."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import field_validator

from bandwise.arrays import Floats
from bandwise.data.scene import Scene
from bandwise.errors import BandwiseError
from bandwise.features.noise import noise_fraction_axes
from bandwise.features.projection import Preprocessing, Projection, principal_axes
from bandwise.models.neighbourhoods import project_window
from bandwise.models.settings import Settings

_EVERY_BAND = ("standardised", "unit-range", "unit-range-centred", "unscaled")
_GROUPS = 4
_RANGE_SIDE = 64
_RANGE_WINDOWS = 64


class InputSettings(Settings):
    """Subclasses give the defaults."""

    components: int | None
    preprocessing: Preprocessing

    @field_validator("components", mode="before")
    @classmethod
    def _all_bands(cls, value: Any) -> Any:
        return None if str(value).strip().lower() in ("all", "none") else value

    @classmethod
    def parse(cls, model: str, given: Mapping[str, Any]) -> Self:
        """Whichever of the two is given, the other follows it. Of both, `preprocessing` leads."""
        settings = super().parse(model, given)
        every_band = settings.preprocessing in _EVERY_BAND
        implied: dict[str, Any] = {}
        if "preprocessing" in given:
            implied = {"components": None} if every_band else {}
        elif every_band and settings.components:
            implied = {"preprocessing": "whitened-pca"}
        elif not (every_band or settings.components) and cls.model_fields["components"].default:
            implied = {"preprocessing": "standardised"}
        return settings.model_copy(update=implied)

    def feature_count(self, scene: Scene) -> int:
        """How many features the model receives: no more components than there are bands."""
        bands = len(scene.bands.used)
        count = min(self.components or bands, bands)
        if self.preprocessing != "grouped-pca":
            return count
        if count < _GROUPS:
            raise BandwiseError(
                f"The preprocessing grouped-pca needs at least four bands and four components, "
                f"and was given {bands} bands of {scene.name} and components={self.components}."
            )
        return count - count % _GROUPS

    def projection(self, scene: Scene) -> Projection:
        return fit_projection(scene, self.preprocessing, self.feature_count(scene))


def fit_projection(scene: Scene, preprocessing: Preprocessing, count: int) -> Projection:
    """`count` is that of the components, where there are any."""
    statistics = scene.statistics
    mean, covariance = statistics.mean, statistics.covariance
    if preprocessing == "pca":
        return Projection(mean, _one_scale(principal_axes(covariance, count), covariance))
    if preprocessing == "mnf":
        axes = noise_fraction_axes(covariance, statistics.noise_covariance)[:, :count]
        return Projection(mean, _one_scale(axes, covariance))
    if preprocessing == "standardised":
        deviations = np.sqrt(np.diag(covariance).clip(0))
        # A band with no variance would pass on nothing but rounding errors.
        deviations[deviations <= 1e-6 * deviations.max()] = np.inf
        return Projection(mean, 1 / deviations)
    if preprocessing == "pca-unit-range":
        return Projection(mean, principal_axes(covariance, count), unit_range=True)
    if preprocessing == "pca-unit-components":
        return _unit_components(scene, Projection(mean, principal_axes(covariance, count)))
    if preprocessing == "grouped-pca":
        return Projection(mean, _grouped_axes(covariance, count // _GROUPS))
    if preprocessing == "whitened-pca":
        return Projection(mean, principal_axes(covariance, count, whiten=True))
    if preprocessing == "unscaled":
        return Projection(np.zeros_like(mean), np.ones_like(mean))
    low, high = statistics.minimum.min(), statistics.maximum.max()
    centre = mean if preprocessing == "unit-range-centred" else np.full_like(mean, low)
    return Projection(centre, np.full_like(mean, 1 / (high - low or 1)))


def _one_scale(axes: Floats, covariance: Floats) -> Floats:
    """So that a kernel's rates suit any units. Whitening would magnify noise."""
    variances = np.diag(axes.T @ covariance @ axes)
    # An axis with no variance would pass on nothing but rounding errors.
    scaled: Floats = axes * (variances > 1e-12 * variances[0]) / np.sqrt(variances.mean())
    return scaled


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
