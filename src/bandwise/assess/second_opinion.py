"""A plain classifier of single spectra, against which a map is checked far from its labels.

Two different models agree on new ground about as often as they are right (Jiang et al., 2022,
arXiv:2106.13799). This one sees no neighbours, so it cannot have learnt where the labels lie.
"""

import numpy as np
from scipy.spatial.distance import cdist

from bandwise.arrays import Floats, Integers
from bandwise.features.projection import principal_axes

_COMPONENTS = 20
_SHRINKAGE = 0.1
"""The share of the map's variance that every class is taken to have."""


def linear_discriminant(known: Floats, ids: Integers, spectra: Floats) -> Integers:
    """The class of each spectrum, from `known` spectra with these ids."""
    both = np.vstack([known, spectra]).astype(float)
    both -= both.mean(axis=0)
    both /= both.std(axis=0).clip(1e-30)
    features = both @ principal_axes(both.T @ both / len(both), _COMPONENTS)
    known, asked = np.split(features, [len(known)])
    classes, targets = np.unique(ids, return_inverse=True)
    means = np.array([known[ids == own].mean(axis=0) for own in classes])
    errors = known - means[targets]
    within = (1 - _SHRINKAGE) * errors.T @ errors / len(errors)
    within += _SHRINKAGE * np.diag(features.var(axis=0) + 1e-9)
    whiten = np.linalg.cholesky(np.linalg.inv(within))
    nearest: Integers = classes[cdist(asked @ whiten, means @ whiten).argmin(axis=1)]
    return nearest
