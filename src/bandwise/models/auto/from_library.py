"""The default model on mixtures of a library's spectra: one kernel, on each pixel by itself.

Mixtures have no neighbours and no fields, so nothing could choose among views or scales.
"""

import numpy as np
from scipy.linalg import solve

from bandwise.data.training_set import TrainingSet
from bandwise.features.brightness import Shapes
from bandwise.features.landmarks import kernel
from bandwise.features.projection import Projection, principal_axes
from bandwise.models.auto.base_models import PIXELS, BaseModel
from bandwise.models.auto.blend import Blend
from bandwise.models.auto.classifier import AutoClassifier, Member
from bandwise.models.auto.tile import NEIGHBOURS
from bandwise.models.auto.tuning import LANDMARKS, USUAL_SHARPNESS
from bandwise.parallel import chunks

_COMPONENTS = 24
_WHITENING = 0.25
"""Each component is divided by this power of its deviation. More magnifies a library's quirks."""
_RATE = 2.5
"""The mean squared distance between two mixtures, in the kernel's units."""
_PENALTY = 0.3
_LANDMARKS_PER_CLASS = 2
"""At least, for a library of very many classes."""


def fit_mixtures(data: TrainingSet) -> AutoClassifier:
    """A kernel ridge regression on the principal components of their shapes."""
    labels = data.labels
    spectra = data.scene.spectra_at(labels.rows, labels.columns)[0]
    shapes = Shapes.of(spectra)
    spectra = shapes.apply(spectra) if shapes else spectra
    covariance = np.atleast_2d(np.cov(spectra.T))
    axes = principal_axes(covariance, _COMPONENTS)
    variances = np.diag(axes.T @ covariance @ axes)
    variances = variances.clip(1e-9 * variances[0])
    gains = variances ** (-_WHITENING / 2)
    gains *= np.sqrt(_RATE / 2 / (variances @ gains**2))
    projection = Projection(spectra.mean(axis=0), axes * gains)

    # The mixtures are in random order already, after one of each class.
    points, classes = projection(spectra)[:, None], len(labels.legend)
    landmarks = points[: max(LANDMARKS, _LANDMARKS_PER_CLASS * classes)].copy()
    gram = _PENALTY * (kernel(landmarks, landmarks) + 1e-3 * np.eye(len(landmarks)))
    right, targets = np.zeros((len(landmarks), classes)), labels.targets
    for part in chunks(len(points), PIXELS):
        block = kernel(points[part], landmarks).astype(np.float64)
        gram += block.T @ block
        right += block.T @ (targets[part, None] == np.arange(classes))
    coefficients = solve(gram, right, assume_a="pos")

    width = projection.features
    model = BaseModel(
        np.eye(width, dtype=np.float32),
        np.zeros(width, np.float32),
        landmarks,
        coefficients.astype(np.float32, order="C"),
    )
    gate, sharpness = np.array([1.0, 2.0]), np.full(2, USUAL_SHARPNESS)
    blend = Blend(np.ones((2, 1, 1)), np.zeros(len(NEIGHBOURS)), gate, sharpness)
    member = Member(model, (0, width), (0,))
    return AutoClassifier(shapes, projection, 1.0, [member], (0.0,), blend, None, None, None)
