"""A base model scores pixels from one view of their features."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bandwise.arrays import Floats, Mask
from bandwise.features.landmarks import KernelSums
from bandwise.features.products import Product

PIXELS = 1024
"""As many as a base model is best given at once."""


class Prediction(NamedTuple):
    scores: Floats
    """(pixels, classes): near 1 for a pixel's class, and near 0 for the others."""
    novelty: Floats
    """(pixels,): the distance from the nearest landmark. It is 0 unless a kernel was asked."""


def softmax(logits: Floats) -> Floats:
    """Over the last axis, in place. Far tails are cut off, since denormal numbers are slow."""
    logits -= logits.max(axis=-1, keepdims=True)
    np.exp(np.maximum(logits, -40, out=logits), out=logits)
    logits /= logits.sum(axis=-1, keepdims=True)
    return logits


@dataclass(frozen=True, eq=False)
class BaseModel:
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

    def predict(self, features: Floats, *, novelty: bool = False) -> Prediction:
        points = self._turn(features) - self.centre
        if self.landmarks is None:
            return Prediction(softmax(points), np.zeros(len(points), np.float32))
        scores, nearest = self._sums(points.reshape(-1, *self.landmarks.shape[1:]), nearest=novelty)
        return Prediction(scores, -np.log(nearest.clip(1e-9, 0.999)) * novelty)
