"""The fitted default model."""

import numpy as np
from scipy.special import softmax

from bandwise.arrays import Floats, Mask
from bandwise.features.projection import Projection
from bandwise.features.smoothing import Edges, reach
from bandwise.models.contract import Classifier, Scores, State
from bandwise.parallel import chunks, thread_map

GUIDE = 8


def kernel(values: Floats, landmarks: Floats) -> Floats:
    squares = (values**2).sum(1)[:, None] + (landmarks**2).sum(1) - 2 * values @ landmarks.T
    similarity: Floats = np.exp(-np.sqrt(np.maximum(squares, 0) + 1e-4))
    return similarity


def kernel_scores(values: Floats, landmarks: Floats, weights: Floats) -> Floats:
    parts = chunks(len(values), 256)
    return np.concatenate(thread_map(lambda p: kernel(values[p], landmarks) @ weights, parts))


class AutoClassifier(Classifier):
    def __init__(self, state: State) -> None:
        self._state = state
        self.projection = Projection.from_arrays(state.arrays)
        self.halo = reach(state.values["feature_scale"]) + reach(state.values["score_scale"])

    @classmethod
    def restore(cls, state: State) -> "AutoClassifier":
        return cls(state)

    def state(self) -> State:
        return self._state

    def working_memory(self, rows: int, columns: int) -> int:
        return 800 * (rows + 2 * self.halo) * (columns + 2 * self.halo) + 32_000_000

    def score(self, features: Floats, valid: Mask, wanted: Mask) -> Scores:
        values, arrays = self._state
        edges = Edges.of(features[..., :GUIDE], valid)
        view = edges.smooth(features, values["feature_scale"])[valid] * arrays["gain"]
        scores = np.zeros((*valid.shape, arrays["weights"].shape[1]), np.float32)
        scores[valid] = kernel_scores(view, arrays["landmarks"], arrays["weights"])
        scores = edges.smooth(scores, values["score_scale"])[np.pad(wanted, self.halo)]
        return Scores(scores.argmax(1), softmax(8 * scores, axis=1))
