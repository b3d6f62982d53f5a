"""An expert scores pixels from one view of their features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bandwise.arrays import Array, Floats, Integers, Mask
from bandwise.features.landmarks import KernelSums, kernel
from bandwise.features.products import Product

PIXELS = 1024
"""As many as an expert is best given at once."""


def softmax(logits: Floats) -> Floats:
    """Over the last axis, in place. Far tails are cut off, since denormal numbers are slow."""
    logits -= logits.max(axis=-1, keepdims=True)
    np.exp(np.maximum(logits, -40, out=logits), out=logits)
    logits /= logits.sum(axis=-1, keepdims=True)
    return logits


def spread_sample(points: Floats, count: int, rng: np.random.Generator) -> Integers:
    """Draw in rounds, favouring points far from those drawn, so that no small field is missed."""
    pool = rng.permutation(len(points))[: 8 * count]
    if len(pool) <= count:
        return pool
    points, gaps, free = points[pool], np.ones(len(pool)), np.ones(len(pool), bool)
    for places in np.array_split(np.arange(count), 8):
        delays = np.where(free, rng.exponential(size=len(pool)) / gaps**2, np.inf)
        drawn = np.argpartition(delays, len(places))[: len(places)]
        free[drawn] = False
        gaps = (1 - kernel(points[drawn], points).max(axis=0)).clip(1e-3, gaps)
    return pool[~free]


@dataclass(frozen=True, eq=False)
class Expert:
    """`features @ axes - centre` are logits or, given landmarks, the points of a kernel."""

    axes: Floats
    centre: Floats
    landmarks: Floats | None = None
    """(landmarks, scales, features): training pixels, which typically lie 1 apart."""
    coefficients: Floats | None = None
    """(landmarks, classes)"""
    unseen: Mask | None = None
    """Landmarks whose labels were held out. They shape the kernel and make nothing familiar."""

    @property
    def classes(self) -> int:
        return int((self.axes if self.coefficients is None else self.coefficients).shape[1])

    @cached_property
    def _turn(self) -> Product:
        return Product(self.axes)

    @cached_property
    def _sums(self) -> KernelSums:
        assert self.landmarks is not None
        assert self.coefficients is not None
        seen = np.ones(len(self.landmarks), bool) if self.unseen is None else ~self.unseen
        return KernelSums(self.landmarks, self.coefficients, seen)

    def __call__(self, features: Floats, *, novelty: bool = False) -> Floats:
        """(pixels, classes + 1): scores near 1 for a pixel's class and near 0 for the others.

        The last is the pixel's distance from the nearest landmark, if asked for, and otherwise 0.
        """
        points = self._turn(features) - self.centre
        if self.landmarks is None:
            return np.pad(softmax(points), ((0, 0), (0, 1)))
        scores, nearest = self._sums(points.reshape(-1, *self.landmarks.shape[1:]), nearest=novelty)
        return np.column_stack([scores, -np.log(nearest.clip(1e-9, 0.999)) * novelty])

    def to_arrays(self, prefix: str) -> dict[str, Array]:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        return {prefix + name: values for name, values in arrays.items() if values is not None}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], prefix: str) -> "Expert":
        return cls(**{name: arrays[prefix + name] for name in _ARRAYS if prefix + name in arrays})


_ARRAYS = ("axes", "centre", "landmarks", "coefficients")
