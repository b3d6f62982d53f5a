"""What the default model leans on for strange ground: spectra unlike any of the training scene.

Held-out labels come from the training scene, so they cannot speak for another place or sensor.
There, the fine differences that they favour are gone, and a coarse linear model holds up best.
"""

from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Floats
from bandwise.models.auto import tuning
from bandwise.models.auto.base_fitting import Sample
from bandwise.models.auto.base_models import BaseModel
from bandwise.models.auto.basis import Basis
from bandwise.models.auto.blend import ramp


@dataclass(frozen=True, eq=False)
class Strangeness:
    """A pixel's mean squared distance from the scene's mean, in the scene's own deviations."""

    precisions: Floats
    """One for each of the first few features."""
    gate: Floats
    """The distances at which ground begins to be strange, and is wholly so."""

    def share(self, features: Floats) -> Floats:
        first = features[..., : len(self.precisions)]
        return ramp(np.einsum("...f,...f,f->...", first, first, self.precisions), self.gate)

    @classmethod
    def of(cls, sample: Floats) -> "Strangeness":
        """From the leading components of pixels from all over the scene."""
        precisions = 1 / (np.square(sample).mean(axis=0) + 1e-6) / sample.shape[1]
        usual = max(np.quantile(np.square(sample) @ precisions, tuning.USUAL_SHARE), 1)
        return cls(precisions.astype(np.float32), usual * np.array([1, tuning.STRANGE_FACTOR]))


def fit_fallback(sample: Sample, basis: Basis) -> BaseModel:
    """A linear discriminant, shrunk as if every band had much more noise than it has."""
    weights = sample.class_weights
    means = sample.class_sums(sample.features) / weights[:, None]
    residuals = sample.features - means[sample.targets]
    within = residuals.T @ residuals / len(residuals) + np.eye(means.shape[1]) / len(residuals)
    band_variance = np.trace(basis.inverse.T @ within @ basis.inverse) / len(within)
    within += tuning.FALLBACK_NOISE * band_variance * basis.weights.T @ basis.weights + basis.light
    axes = np.linalg.solve(within, means.T)
    centre = (means.T * axes).sum(axis=0) / 2 - np.log(weights)
    axes, centre = ((part / tuning.FALLBACK_SOFTNESS).astype(np.float32) for part in (axes, centre))
    return BaseModel(axes, centre)
