"""Fit the default model."""

import numpy as np

from bandwise.features.noise import noise_fraction_axes
from bandwise.features.projection import Projection
from bandwise.features.smoothing import Edges, reach
from bandwise.models.auto.classifier import GUIDE, AutoClassifier, kernel
from bandwise.models.contract import Fit, State, Training
from bandwise.models.neighbourhoods import neighbourhoods
from bandwise.models.settings import Settings


class AutoSettings(Settings):
    pass


def fit(training: Training, settings: AutoSettings) -> Fit:
    cube, labels = training.cube, training.labels
    rng = np.random.default_rng(training.seed)
    order = rng.permutation(len(labels))
    firsts = order[np.unique(labels.ids[order], return_index=True)[1]]
    labels = labels.take(np.union1d(order[:1000], firsts))
    statistics = cube.statistics
    axes = noise_fraction_axes(statistics.covariance, statistics.noise_covariance, 30)
    projection = Projection(statistics.mean, axes / np.sqrt(1.5 * min(GUIDE, axes.shape[1])))
    view = np.empty((len(labels), projection.features), np.float32)
    for part in neighbourhoods(cube, projection, labels.rows, labels.columns, reach(12)):
        smooth = Edges.of(part.features[..., :GUIDE], part.valid).smooth(part.features, 12)
        view[part.members] = smooth[np.pad(part.wanted, reach(12))]
    gain = 1 / np.sqrt(view.std(0) + 1e-6)
    gain /= np.sqrt(2 * (view * gain).var(0).sum()) + 1e-6
    view *= gain
    weights = np.linalg.solve(
        kernel(view, view) + 0.01 * np.eye(len(view)), np.eye(len(labels.legend))[labels.targets]
    )
    arrays = {"gain": gain, "landmarks": view, "weights": weights.astype(np.float32)}
    state = State({"feature_scale": 12, "score_scale": 8}, arrays | projection.to_arrays())
    scales = [{"view": "MNF", "scale": 12, "score_scale": 8, "weight": 1.0}]
    return Fit(AutoClassifier(state), settings.model_dump(), {"scales": scales})
