"""An expert scores pixels from one view of their features."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bandwise.arrays import Array, Floats, Integers, Mask
from bandwise.parallel import chunks, compiled

BLOCK = 96
"""Pixels scored at once: their kernel stays in cache."""

_LEAST_SQUARE = 1e-4
"""Added to squared distances, whose rounding errors a square root would magnify near zero."""


@compiled(fastmath=True, inline="always")
def _askey(square: np.float32) -> np.float32:
    """Askey's kernel (1 - d / 32)^32, which is all but exp(-d) and far cheaper."""
    value = np.float32(1) - np.sqrt(abs(square)) * np.float32(1 / 32)
    value = max(value, np.float32(0.5))
    for _ in range(5):
        value *= value
    return np.float32(value)


@compiled(fastmath=True)
def _decay(squares: Array) -> None:
    """Replace the first row of squared distances with the mean of all rows' kernels."""
    share, first = np.float32(1 / len(squares)), squares[0]
    for i in range(len(first)):
        first[i] = share * _askey(first[i])
    for scale in range(1, len(squares)):
        other = squares[scale]
        for i in range(len(first)):
            first[i] += share * _askey(other[i])


def softmax(logits: Floats) -> Floats:
    """Over the last axis, in place. Far tails are cut off, since denormal numbers are slow."""
    logits -= logits.max(axis=-1, keepdims=True)
    np.exp(np.maximum(logits, -40, out=logits), out=logits)
    logits /= logits.sum(axis=-1, keepdims=True)
    return logits


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Training pixels, in units in which two of them typically lie 1 apart."""

    points: Floats
    """(landmarks, scales, features). The kernel is the mean of one kernel per scale."""

    @cached_property
    def _columns(self) -> Floats:
        squares = np.square(self.points).sum(axis=2, keepdims=True) + _LEAST_SQUARE
        columns = np.dstack([-2 * self.points, np.ones_like(squares), squares])
        return np.ascontiguousarray(columns.transpose(1, 2, 0))

    def kernel_blocks(self, points: Floats) -> Iterator[tuple[slice, Floats]]:
        """The kernel (pixels, landmarks) of (pixels, scales, features), in one reused block."""
        columns = self._columns
        # With its square and a 1 beside each point, a matrix product gives squared distances.
        rows = np.ones((len(columns), len(points), columns.shape[1]), np.float32)
        rows[..., :-2] = points.swapaxes(0, 1)
        rows[..., -2] = np.einsum("psf,psf->sp", points, points)
        buffer = np.empty(len(columns) * BLOCK * len(self.points), np.float32)
        for part in chunks(len(points), BLOCK):
            shape = (len(columns), part.stop - part.start, len(self.points))
            squares = buffer[: math.prod(shape)]
            np.matmul(rows[:, part], columns, out=squares.reshape(shape))
            _decay(squares.reshape(len(columns), -1))
            yield part, squares.reshape(shape)[0]

    def kernel(self, points: Floats) -> Floats:
        kernel = np.empty((len(points), len(self.points)))
        for part, block in self.kernel_blocks(points):
            kernel[part] = block
        return kernel


def spread_sample(points: Floats, count: int, rng: np.random.Generator) -> Integers:
    """Draw in rounds, favouring points far from those drawn, so that no small field is missed."""
    pool = rng.permutation(len(points))[: 8 * count]
    if len(pool) <= count:
        return pool
    points, gaps, free = points[pool], np.ones(len(pool)), np.ones(len(pool), bool)
    for places in np.array_split(np.arange(count), 8):
        delays = np.where(free, rng.exponential(size=len(pool)) / gaps**2, np.inf)
        drawn = np.argsort(delays)[: len(places)]
        free[drawn] = False
        gaps = (1 - Landmarks(points[drawn]).kernel(points).max(axis=1)).clip(1e-3, gaps)
    return pool[~free]


@dataclass(frozen=True, eq=False)
class Expert:
    """`features @ axes - centre` are logits or, given landmarks, the points of a kernel."""

    axes: Floats
    centre: Floats
    landmarks: Landmarks | None = None
    coefficients: Floats | None = None
    """(landmarks, classes)"""
    unseen: Mask | None = None
    """Landmarks whose labels were held out. They shape the kernel and make nothing familiar."""

    @property
    def classes(self) -> int:
        return int((self.axes if self.coefficients is None else self.coefficients).shape[1])

    def __call__(self, features: Floats, *, novelty: bool = False) -> Floats:
        """(pixels, classes + 1): scores near 1 for a pixel's class and near 0 for the others.

        The last is the pixel's distance from the nearest landmark, if asked for, and otherwise 0.
        """
        pixels = len(features)
        # Matrix products of one shape round alike, whichever tile holds the pixel.
        blocks = np.zeros((-(-pixels // BLOCK), BLOCK, features.shape[1]), np.float32)
        blocks.reshape(-1, features.shape[1])[:pixels] = features
        points = (blocks @ self.axes).reshape(-1, self.axes.shape[1]) - self.centre
        if self.landmarks is None or self.coefficients is None:
            return np.pad(softmax(points[:pixels]), ((0, 0), (0, 1)))
        scores = np.zeros((len(points), self.classes + 1), np.float32)
        points = points.reshape(-1, *self.landmarks.points.shape[1:])
        for part, kernel in self.landmarks.kernel_blocks(points):
            np.matmul(kernel, self.coefficients, out=scores[part, :-1])
            if novelty:
                if self.unseen is not None:
                    kernel *= ~self.unseen
                kernel.max(axis=1, out=scores[part, -1])
        if novelty:
            scores[:, -1] = -np.log(scores[:, -1].clip(1e-9, 0.999))
        return scores[:pixels]

    def to_arrays(self, prefix: str) -> dict[str, Array]:
        arrays = {"axes": self.axes, "centre": self.centre}
        if self.landmarks is not None and self.coefficients is not None:
            arrays |= {"landmarks": self.landmarks.points, "coefficients": self.coefficients}
        return {prefix + name: values for name, values in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], prefix: str) -> "Expert":
        points = arrays.get(prefix + "landmarks")
        return cls(
            arrays[prefix + "axes"],
            arrays[prefix + "centre"],
            None if points is None else Landmarks(points),
            arrays.get(prefix + "coefficients"),
        )
