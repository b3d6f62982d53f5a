"""A fitted one-against-one SVM's decisions and probabilities, in bulk."""

from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bandwise.arrays import Floats, Integers, Mask
from bandwise.features.kernels import GaussianKernel
from bandwise.parallel import chunks, compiled

_PIXELS = 2048
CENTRES = 96

# A class, some of its support vectors as a kernel, and their weights against each rival.
Block = tuple[int, GaussianKernel, Floats]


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


def couple(margins: Floats, classes: int, sharpness: float) -> Floats:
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
            for part in chunks(stop - start, CENTRES)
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
