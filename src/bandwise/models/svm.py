"""The RBF support vector machine of Seyrek and Uysal (2024). scikit-learn fits it."""

from collections.abc import Callable
from functools import partial
from itertools import combinations, product

import numpy as np
from pydantic import Field

from bandwise.arrays import Floats, Integers, Mask
from bandwise.data.training_set import TrainingSet
from bandwise.features.kernels import GaussianKernel
from bandwise.features.projection import Projection
from bandwise.models.array_checks import FLOAT, INTEGER, StoredArrays, positive_number, require
from bandwise.models.contract import Classifier, Fit, FitOptions, ModelSpec, Scores, State
from bandwise.models.pixelwise import (
    PAPER,
    PixelwiseSettings,
    Sample,
    few_labels_allowed,
    search_folds,
    search_sample,
    training_sample,
)
from bandwise.models.support_vectors import CENTRES, SupportVectors, Verdict, couple
from bandwise.parallel import chunks, thread_count, thread_map

C_GRID = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)
GAMMA_GRID = (0.00001, 0.0001, 0.001, 0.01, 0.1, 1.0)

_PIXELS_TO_SHARE = 100
_CACHE_MB = 100


class SvmSettings(PixelwiseSettings):
    search_folds: int = Field(3, ge=2, le=20, description="Folds of the grid search.")
    C: float | None = Field(None, gt=0, description="The penalty; searched if not given.")
    gamma: float | None = Field(None, gt=0, description="The kernel's rate; searched if not given.")


class Svm(Classifier):
    def __init__(self, projection: Projection, machine: SupportVectors, sharpness: float) -> None:
        self.projection, self.machine, self.sharpness = projection, machine, sharpness
        self.classes = machine.classes

    def score(self, features: Floats, valid: Mask, wanted: Mask) -> Scores:
        machine = self.machine
        points = features[wanted]
        classes = np.empty(len(points), np.int32)
        probabilities = np.empty((len(points), machine.classes), np.float32)
        close = np.empty(len(points), bool)

        def vote(part: slice | Integers, decide: Callable[[Floats], Verdict]) -> None:
            classes[part], close[part], margins = decide(points[part])
            probabilities[part] = couple(margins, machine.classes, self.sharpness).T

        thread_map(lambda part: vote(part, machine.quickly), chunks(len(points), machine.step))
        again = np.flatnonzero(close)
        thread_map(lambda p: vote(again[p], machine.exactly), chunks(len(again), machine.step))
        return Scores(classes, probabilities)

    def working_memory(self, rows: int, columns: int) -> int:
        per_thread = 8 * self.machine.step * (4 * self.machine.classes**2 + CENTRES)
        return super().working_memory(rows, columns) + thread_count() * per_thread

    def state(self) -> State:
        machine = self.machine
        return State(
            {"gamma": machine.gamma, "sharpness": self.sharpness},
            self.projection.to_arrays() | {name: getattr(machine, name) for name in _ARRAYS},
        )


_ARRAYS = ("vectors", "counts", "weights", "intercepts")


def _restore(state: State) -> Svm:
    stored = StoredArrays(state.arrays)
    projection = stored.take_projection(may_scale_bands=True)
    counts = stored.take("counts", INTEGER, "classes")
    classes, total = len(counts), sum(counts.tolist())
    require(classes > 1 and counts.min() > 0, "counts of support vectors are damaged")
    machine = SupportVectors(
        stored.take("vectors", FLOAT, total, "features"),
        counts,
        stored.take("weights", np.float64, classes - 1, total),
        stored.take("intercepts", np.float64, classes * (classes - 1) // 2),
        positive_number(state.values, "gamma"),
    )
    stored.require_all_taken()
    return Svm(projection, machine, positive_number(state.values, "sharpness"))


def _search(sample: Sample, settings: SvmSettings, seed: int) -> tuple[float, float, float]:
    """Cross-validate C and gamma, then fit the probabilities' sharpness on the held-out pixels."""
    from sklearn.svm import SVC

    penalties = C_GRID if settings.C is None else (settings.C,)
    gammas = GAMMA_GRID if settings.gamma is None else (settings.gamma,)
    features, targets = small = search_sample(sample, settings, seed)
    folds = search_folds(small, settings.search_folds, seed)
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
            chances = couple(margins, machine.classes, sharpness)
            losses[position] -= np.log(chances[targets[held], np.arange(held.sum())] + 1e-4).sum()
    return penalties[c], gammas[g], float(candidates[losses.argmin()])


def _solve(sample: Sample, penalty: float, gamma: float) -> SupportVectors:
    """What one `SVC` finds. Where the pairs of classes are large, each gets a thread."""
    from sklearn.svm import SVC

    features, targets = sample
    classes = int(targets.max()) + 1
    make = partial(SVC, C=penalty, gamma=gamma, cache_size=_CACHE_MB / thread_count())
    if classes == 2 or len(targets) < _PIXELS_TO_SHARE * classes:
        return SupportVectors.of(make().fit(features, targets), features, gamma)
    order = np.argsort(targets, kind="stable")
    features, targets = features[order], targets[order]
    weights = np.zeros((classes - 1, len(targets)))

    def solve(pair: tuple[int, int]) -> float:
        members = np.flatnonzero(np.isin(targets, pair))
        machine = make().fit(features[members], targets[members])
        chosen = members[machine.support_]
        rivals = np.where(targets[chosen] == pair[0], pair[1] - 1, pair[0])
        weights[rivals, chosen] = -machine.dual_coef_[0]
        return -float(machine.intercept_[0])

    intercepts = np.array(thread_map(solve, combinations(range(classes), 2)))
    kept = weights.any(axis=0)
    counts = np.bincount(targets[kept], minlength=classes)
    return SupportVectors(features[kept], counts, weights[:, kept], intercepts, gamma)


def _fit(data: TrainingSet, settings: SvmSettings, options: FitOptions) -> Fit:
    projection, sample, notes = training_sample(data, settings, options.seed)
    with few_labels_allowed():
        penalty, gamma, sharpness = _search(sample, settings, options.seed)
        vectors = _solve(sample, penalty, gamma)
    chosen = {"C": penalty, "gamma": gamma}
    return Fit(
        Svm(projection, vectors, sharpness),
        settings.as_used(projection) | chosen,
        {"support_vectors": len(vectors.vectors), "notes": notes},
    )


SPECS = [ModelSpec("svm", "kernel", PAPER, SvmSettings, _fit, _restore)]
