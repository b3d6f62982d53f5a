"""The RBF support vector machine of Seyrek and Uysal (2024). scikit-learn fits it."""

from functools import cached_property
from itertools import pairwise, product
from typing import Any

import numpy as np
from pydantic import Field

from bandwise.arrays import Floats, Integers, Mask
from bandwise.features.kernels import GaussianKernel
from bandwise.features.projection import Projection
from bandwise.models.contract import Classifier, Fit, ModelSpec, Scores, State, Training
from bandwise.models.pixelwise import (
    PAPER,
    PixelwiseSettings,
    Sample,
    search_folds,
    training_sample,
)
from bandwise.parallel import chunks, thread_count, thread_map

C_GRID = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)
GAMMA_GRID = (0.00001, 0.0001, 0.001, 0.01, 0.1, 1.0)

_PIXELS = 512
_CENTRES = 256


class SvmSettings(PixelwiseSettings):
    C: float | None = Field(None, gt=0, description="The penalty; searched if not given.")
    gamma: float | None = Field(None, gt=0, description="The kernel's rate; searched if not given.")


def _couple(margins: Floats, sharpness: float) -> Floats:
    """Probabilities (classes, pixels) from one-against-one margins (classes, rivals, pixels).

    Price et al. (1994) join the pairs' logistic probabilities in closed form.
    """
    odds = np.exp(np.clip(margins * -sharpness, -30, 30))
    weights: Floats = 1 / (1 + odds.sum(axis=1))
    weights /= weights.sum(axis=0)
    return weights


class SupportVectors:
    """A fitted one-against-one SVM in libsvm's layout: vectors sorted by class."""

    def __init__(
        self, vectors: Floats, counts: Integers, weights: Floats, intercepts: Floats, gamma: float
    ) -> None:
        self.vectors, self.counts, self.weights = vectors, counts, weights
        self.intercepts, self.gamma = intercepts, gamma
        self.classes = len(counts)
        own, rival = np.nonzero(~np.eye(self.classes, dtype=bool))
        self._mirror = rival * (self.classes - 1) + own - (own > rival)
        self._sign = np.where(own < rival, 1, -1).astype(np.int8)[:, None]
        offsets = np.zeros((self.classes, self.classes))
        offsets[np.triu_indices(self.classes, 1)] = intercepts
        self._offsets = (offsets - offsets.T)[own, rival, None]

    @classmethod
    def of(cls, machine: Any, features: Floats, gamma: float) -> "SupportVectors":
        # With two classes scikit-learn reverses libsvm's signs.
        sign = -1 if len(machine.classes_) == 2 else 1
        return cls(
            features[machine.support_],
            machine.n_support_,
            sign * machine.dual_coef_,
            sign * machine.intercept_,
            gamma,
        )

    def _blocks(self, dtype: type) -> list[tuple[int, GaussianKernel, Floats]]:
        # A vector has weights only for its own class's pairs, which saves a factor of classes / 2.
        return [
            (
                owner,
                GaussianKernel(self.vectors[start:stop][part].astype(dtype), self.gamma),
                self.weights[:, start:stop][:, part].astype(dtype),
            )
            for owner, (start, stop) in enumerate(pairwise([0, *np.cumsum(self.counts)]))
            for part in chunks(stop - start, _CENTRES)
        ]

    @cached_property
    def _single(self) -> list[tuple[int, GaussianKernel, Floats]]:
        return self._blocks(np.float32)

    @cached_property
    def _double(self) -> list[tuple[int, GaussianKernel, Floats]]:
        return self._blocks(np.float64)

    @cached_property
    def rounding(self) -> Floats:
        """(classes, rivals, 1): a generous estimate of each margin's float32 error."""
        squares = np.add.reduceat(self.weights**2, np.cumsum(self.counts) - self.counts, axis=1)
        squares = squares.T.ravel()
        scale = 1e-6 * (1 + self.gamma * self.vectors.shape[1])
        errors: Floats = scale * np.sqrt(squares + squares[self._mirror])
        return errors.astype(np.float32).reshape(self.classes, -1, 1)

    def margins(self, points: Floats, *, exact: bool = False) -> Floats:
        """(classes, rivals, points): positive where the class beats that rival."""
        blocks = self._double if exact else self._single
        sums = np.zeros((self.classes, self.classes - 1, len(points)), blocks[0][2].dtype)
        columns = GaussianKernel.columns(points, sums.dtype)
        for owner, kernel, weights in blocks:
            sums[owner] += weights @ kernel.of_columns(columns)
        pairs = sums.reshape(-1, len(points))
        pairs += pairs[self._mirror]
        pairs *= self._sign
        pairs += self._offsets.astype(sums.dtype)
        return sums


class Svm(Classifier):
    def __init__(self, projection: Projection, machine: SupportVectors, sharpness: float) -> None:
        self.projection, self.machine, self.sharpness = projection, machine, sharpness

    @property
    def _step(self) -> int:
        return max(min(_PIXELS, (1 << 20) // self.machine.classes**2), 8)

    def score(self, features: Floats, valid: Mask, wanted: Mask) -> Scores:
        machine = self.machine
        points = features[wanted]
        classes = np.empty(len(points), np.int32)
        probabilities = np.empty((len(points), machine.classes), np.float32)
        close = np.empty(len(points), bool)

        def vote(part: slice | Integers, exact: bool = False) -> None:
            margins = machine.margins(points[part], exact=exact)
            least = (margins > machine.rounding).sum(axis=1, dtype=np.int16)
            most = (margins > -machine.rounding).sum(axis=1, dtype=np.int16)
            # Rounding can change the winner only where it changes who might win.
            could_win = (most >= least.max(axis=0)) & (most > least)
            close[part] = could_win.any(axis=0)
            classes[part] = ((margins > 0).sum(axis=1) if exact else least).argmax(axis=0)
            probabilities[part] = _couple(margins, self.sharpness).T

        thread_map(vote, chunks(len(points), self._step))
        again = np.flatnonzero(close)
        thread_map(lambda part: vote(again[part], exact=True), chunks(len(again), self._step))
        return Scores(classes, probabilities)

    def working_memory(self, rows: int, columns: int) -> int:
        per_thread = 8 * self._step * (4 * self.machine.classes**2 + _CENTRES)
        return super().working_memory(rows, columns) + thread_count() * per_thread

    def state(self) -> State:
        machine = self.machine
        return State(
            {"gamma": machine.gamma, "sharpness": self.sharpness},
            self.projection.to_arrays() | {name: getattr(machine, name) for name in _ARRAYS},
        )


_ARRAYS = ("vectors", "counts", "weights", "intercepts")


def _restore(state: State) -> Svm:
    vectors, counts, weights, intercepts = (state.arrays[name] for name in _ARRAYS)
    machine = SupportVectors(vectors, counts, weights, intercepts, state.values["gamma"])
    return Svm(Projection.from_arrays(state.arrays), machine, state.values["sharpness"])


def _search(sample: Sample, settings: SvmSettings, seed: int) -> tuple[float, float, float]:
    """Cross-validate C and gamma, then fit the probabilities' sharpness on the held-out pixels."""
    from sklearn.svm import SVC

    penalties = C_GRID if settings.C is None else (settings.C,)
    gammas = GAMMA_GRID if settings.gamma is None else (settings.gamma,)
    (features, targets), folds = search_folds(sample, settings, seed)
    if not folds:
        return settings.C or 100.0, settings.gamma or 0.01, 1.0

    def fit_fold(task: tuple[float, Mask]) -> list[tuple[int, SupportVectors]]:
        gamma, held = task
        train = features[~held].astype(np.float64)
        kernel = GaussianKernel(train, gamma)(train)  # One matrix serves every C.
        results = []
        for penalty in penalties:
            fitted = SVC(C=penalty, kernel="precomputed").fit(kernel, targets[~held])
            machine = SupportVectors.of(fitted, train, gamma)
            votes = (machine.margins(features[held], exact=True) > 0).sum(axis=1)
            results.append((int((votes.argmax(axis=0) == targets[held]).sum()), machine))
        return results

    results = thread_map(fit_fold, product(gammas, folds))
    correct = np.reshape([[n for n, _ in row] for row in results], (len(gammas), len(folds), -1))
    # Among equals, the smallest C and then the smallest gamma: the smoothest boundary.
    c, g = divmod(int(correct.sum(axis=1).T.argmax()), len(gammas))

    candidates = np.geomspace(0.25, 16, 19)
    losses = np.zeros(len(candidates))
    for held, row in zip(folds, results[g * len(folds) :], strict=False):
        margins = row[c][1].margins(features[held])
        for position, sharpness in enumerate(candidates.tolist()):
            chances = _couple(margins, sharpness)[targets[held], np.arange(held.sum())]
            losses[position] -= np.log(chances + 1e-4).sum()
    return penalties[c], gammas[g], float(candidates[losses.argmin()])


def _fit(training: Training, settings: SvmSettings) -> Fit:
    from sklearn.svm import SVC

    projection, sample, notes = training_sample(training, settings)
    penalty, gamma, sharpness = _search(sample, settings, training.seed)
    machine = SVC(C=penalty, gamma=gamma, cache_size=100).fit(*sample)
    vectors = SupportVectors.of(machine, sample.features, gamma)
    chosen = {"components": projection.features, "C": penalty, "gamma": gamma}
    return Fit(
        Svm(projection, vectors, sharpness),
        settings.model_dump() | chosen,
        {"support_vectors": len(vectors.vectors), "notes": notes},
    )


SPECS = [ModelSpec("svm", "kernel", PAPER, SvmSettings, _fit, _restore)]
