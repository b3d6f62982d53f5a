"""The RBF support vector machine of Seyrek and Uysal (2024). scikit-learn fits it."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise, product
from typing import Any, NamedTuple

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
    few_labels_allowed,
    search_folds,
    training_sample,
)
from bandwise.parallel import chunks, compiled, thread_count, thread_map

C_GRID = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)
GAMMA_GRID = (0.00001, 0.0001, 0.001, 0.01, 0.1, 1.0)

_PIXELS = 2048
_CENTRES = 96

# A class, some of its support vectors as a kernel, and their weights against each rival.
Block = tuple[int, GaussianKernel, Floats]


class SvmSettings(PixelwiseSettings):
    C: float | None = Field(None, gt=0, description="The penalty; searched if not given.")
    gamma: float | None = Field(None, gt=0, description="The kernel's rate; searched if not given.")


@compiled(fastmath=True)
def _contest(
    sums: Floats, intercepts: Floats, rounding: Floats, margins: Floats, votes: Integers
) -> None:
    """Settle each pair. `votes` (2, classes, points) gets the sure and the possible wins."""
    classes, _, points = sums.shape
    pair = 0
    for first in range(classes):
        for second in range(first + 1, classes):
            margin, doubt = margins[pair], rounding[pair]
            for point in range(points):
                margin[point] = sums[first, second - 1, point] + sums[second, first, point]
                margin[point] += intercepts[pair]
            for row, threshold in ((0, doubt), (1, -doubt)):
                ours, theirs = votes[row, first], votes[1 - row, second]
                for point in range(points):
                    won = np.int16(margin[point] > threshold)
                    ours[point] += won
                    theirs[point] += np.int16(1) - won
            pair += 1


@compiled(fastmath=True)
def _add_odds(odds: Floats, totals: Floats) -> None:
    pair = 0
    for first in range(len(totals)):
        for second in range(first + 1, len(totals)):
            against, ours, theirs = odds[pair], totals[first], totals[second]
            for point in range(len(against)):
                ours[point] += against[point]
            for point in range(len(against)):
                theirs[point] += np.float32(1) / against[point]
            pair += 1


def _couple(margins: Floats, classes: int, sharpness: float) -> Floats:
    """Probabilities (classes, points) from the pairs' margins.

    Price et al. (1994) join the pairs' logistic probabilities in closed form.
    """
    odds = np.multiply(margins, -sharpness, dtype=np.float32)
    totals = np.ones((classes, odds.shape[1]), np.float32)
    _add_odds(np.exp(odds.clip(-30, 30, out=odds), out=odds), totals)
    weights: Floats = 1 / totals
    weights /= weights.sum(axis=0)
    return weights


class Verdict(NamedTuple):
    classes: Integers
    close: Mask
    """Where float32's rounding could have changed the winner."""
    margins: Floats
    """(pairs, points): positive where the pair's first class wins."""


class SupportVectors:
    """A fitted one-against-one SVM in libsvm's layout: vectors sorted by class."""

    def __init__(
        self, vectors: Floats, counts: Integers, weights: Floats, intercepts: Floats, gamma: float
    ) -> None:
        self.vectors, self.counts, self.weights = vectors, counts, weights
        self.intercepts, self.gamma = intercepts, gamma
        self.classes = len(counts)
        self.step = max(min(_PIXELS, (1 << 20) // self.classes**2), 8)
        """How many points to pass at a time."""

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

    def _blocks(self, dtype: type) -> list[Block]:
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
    def _single(self) -> list[Block]:
        return self._blocks(np.float32)

    @cached_property
    def _double(self) -> list[Block]:
        return self._blocks(np.float64)

    @cached_property
    def rounding(self) -> Floats:
        """A generous bound on each pair's float32 error, found by trial."""
        trial = self.vectors[:: len(self.vectors) // self.step + 1]
        rough = self._decide(trial, self._single, 0 * self.intercepts).margins
        bounds: Floats = 3 * np.abs(rough - self.exactly(trial).margins).max(axis=1)
        return bounds

    def _decide(self, points: Floats, blocks: list[Block], rounding: Floats) -> Verdict:
        dtype = blocks[0][2].dtype
        sums = np.empty((self.classes, self.classes - 1, len(points)), dtype)
        columns, last = GaussianKernel.columns(points, dtype), -1
        for owner, kernel, weights in blocks:
            if owner == last:
                sums[owner] += weights @ kernel.of_columns(columns)
            else:
                np.matmul(weights, kernel.of_columns(columns), out=sums[owner])
            last = owner
        margins = np.empty((len(rounding), len(points)), dtype)
        sure, possible = votes = np.zeros((2, self.classes, len(points)), np.int16)
        _contest(sums, self.intercepts.astype(dtype), rounding.astype(dtype), margins, votes)
        close = ((possible >= sure.max(axis=0)) & (possible > sure)).any(axis=0)
        return Verdict(sure.argmax(axis=0), close, margins)

    def quickly(self, points: Floats) -> Verdict:
        return self._decide(points, self._single, self.rounding)

    def exactly(self, points: Floats) -> Verdict:
        """In float64, as libsvm decides."""
        return self._decide(points, self._double, 0 * self.intercepts)


class Svm(Classifier):
    def __init__(self, projection: Projection, machine: SupportVectors, sharpness: float) -> None:
        self.projection, self.machine, self.sharpness = projection, machine, sharpness

    def score(self, features: Floats, valid: Mask, wanted: Mask) -> Scores:
        machine = self.machine
        points = features[wanted]
        classes = np.empty(len(points), np.int32)
        probabilities = np.empty((len(points), machine.classes), np.float32)
        close = np.empty(len(points), bool)

        def vote(part: slice | Integers, decide: Callable[[Floats], Verdict]) -> None:
            classes[part], close[part], margins = decide(points[part])
            probabilities[part] = _couple(margins, machine.classes, self.sharpness).T

        thread_map(lambda part: vote(part, machine.quickly), chunks(len(points), machine.step))
        again = np.flatnonzero(close)
        thread_map(lambda p: vote(again[p], machine.exactly), chunks(len(again), machine.step))
        return Scores(classes, probabilities)

    def working_memory(self, rows: int, columns: int) -> int:
        per_thread = 8 * self.machine.step * (4 * self.machine.classes**2 + _CENTRES)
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
            correct = machine.exactly(features[held]).classes == targets[held]
            results.append((int(correct.sum()), machine))
        return results

    results = thread_map(fit_fold, product(gammas, folds))
    correct = np.reshape([[n for n, _ in row] for row in results], (len(gammas), len(folds), -1))
    # Among equals, the smallest C and then the smallest gamma: the smoothest boundary.
    c, g = divmod(int(correct.sum(axis=1).T.argmax()), len(gammas))

    candidates = np.geomspace(0.25, 1e7, 64)  # A small C makes the margins tiny.
    losses = np.zeros(len(candidates))
    for held, row in zip(folds, results[g * len(folds) :], strict=False):
        machine = row[c][1]
        margins = machine.exactly(features[held]).margins
        for position, sharpness in enumerate(candidates.tolist()):
            chances = _couple(margins, machine.classes, sharpness)
            losses[position] -= np.log(chances[targets[held], np.arange(held.sum())] + 1e-4).sum()
    return penalties[c], gammas[g], float(candidates[losses.argmin()])


def _fit(training: Training, settings: SvmSettings) -> Fit:
    from sklearn.svm import SVC

    projection, sample, notes = training_sample(training, settings)
    with few_labels_allowed():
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
