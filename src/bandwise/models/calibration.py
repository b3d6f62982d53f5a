"""Temperature scaling (Guo et al., 2017, arXiv:1706.04599) of a network's probabilities.

A network's own validation pixels lie beside its training pixels, if it has any, so they cannot
calibrate it for a map. The default model is calibrated on whole held-out fields of the same
training labels, and passes that on: over the scene, the network becomes as sure of its classes as
the default model is of them.
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from bandwise.arrays import Floats
from bandwise.data.scene import Scene
from bandwise.models.fitted import FittedModel
from bandwise.models.neighbourhoods import affordable_side, score_pixels

_WINDOWS, _SIDE, _PIXELS = 12, 64, 1000
_TEMPERATURES = 0.1, 1000


def temperature(network: FittedModel, default: FittedModel, scene: Scene, memory: int) -> float:
    """What the network's logits should be divided by. Both were fitted on the same labels."""
    own, calibrated = (_probabilities(model, scene, memory) for model in (network, default))
    expected = calibrated[np.arange(len(own)), own.argmax(axis=1)].mean()
    logits = np.log(own.clip(np.finfo(np.float32).tiny))

    def mismatch(log_temperature: float) -> float:
        confidence = softmax(logits / np.exp(log_temperature), axis=1).max(axis=1)
        return float(abs(confidence.mean() - expected))

    return float(np.exp(minimize_scalar(mismatch, bounds=np.log(_TEMPERATURES)).x))


def _probabilities(model: FittedModel, scene: Scene, memory: int) -> Floats:
    """(pixels, classes), for the same sample of the scene whatever the model."""
    rng, parts = np.random.default_rng(0), []
    side = affordable_side(model.classifier, memory)
    windows = scene.spread_windows(_WINDOWS, _SIDE)
    for cube, window in windows:
        places = np.argwhere(cube.spectra(window)[1]) + np.array([window.row, window.column])
        chosen = rng.permutation(len(places))[: _PIXELS // len(windows)]
        rows, columns = places[np.sort(chosen)].T
        found = np.empty((len(rows), len(model.legend)))
        prepared = Scene((model.preparation.cube(cube),))
        for members, scores in score_pixels(model.classifier, prepared, side, rows, columns):
            found[members] = scores.probabilities
        parts.append(found)
    return np.concatenate(parts)
