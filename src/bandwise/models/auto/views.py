"""The views of a scene. Each gets one base model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from bandwise.arrays import Floats, Mask
from bandwise.features.smoothing import reach
from bandwise.models.auto.tuning import FINE, SCORE_SCALES, WIDE, ZOOM, ZOOMED_SCORE_SCALE


@dataclass(frozen=True)
class View:
    name: str
    axes: Literal["bands", "principal", "discriminant", "mnf"]
    linear: bool = False
    """Its base model is a linear discriminant. Otherwise it is a kernel ridge regression."""
    scales: tuple[float, ...] = (0,)
    """Of the smoothing of its features. One kernel over two scales beats a blend of two."""
    balance: float = 0
    """A pixel counts as its field's size to the minus this power; at 1, all fields count alike."""
    penalty: float = 0.1
    """A kernel's ridge."""

    @property
    def smoothed(self) -> bool:
        return self.scales != (0,)

    @property
    def remembers_fields(self) -> bool:
        """It is smoothed so widely that it knows each field, and its scores need no smoothing."""
        return max(self.scales) >= WIDE


LINEAR = View("Spectrum, linear discriminant", "bands", linear=True)
REDUCED = View("Principal components, linear discriminant", "principal", linear=True)
DISCRIMINANT = View("Discriminant axes, kernel", "discriminant", balance=0.75, penalty=1)
PRINCIPAL = View("Principal components, kernel", "principal")
MNF = View("MNF components, kernel", "mnf")
SMOOTHED = replace(DISCRIMINANT, name="Smoothed discriminant axes, kernel", scales=(FINE,))
FIELD = View("Smoothed MNF components, kernel", "mnf", scales=(FINE, WIDE), penalty=0.01)
VIEWS = (LINEAR, REDUCED, DISCRIMINANT, PRINCIPAL, MNF, SMOOTHED, FIELD)


class Candidate(NamedTuple):
    """What a blend gives a weight to: a view's scores, smoothed at a scale."""

    view: View
    score_scale: float


@dataclass(frozen=True)
class Candidates:
    views: tuple[View, ...]
    score_scales: tuple[float, ...]

    @classmethod
    def of(cls, *, wide_fields: bool) -> "Candidates":
        if not wide_fields:
            return cls(VIEWS, SCORE_SCALES)
        widest = replace(FIELD, scales=(WIDE, WIDE * ZOOM))
        return cls((*VIEWS, widest), (*SCORE_SCALES, ZOOMED_SCORE_SCALE))

    @cached_property
    def all(self) -> list[Candidate]:
        return [
            Candidate(view, scale)
            for view in self.views
            for scale in self.score_scales[: 1 if view.remembers_fields else None]
        ]

    def of_view(self, view: View) -> Mask:
        return np.array([candidate.view == view for candidate in self.all])

    def unsmoothed(self, view: View) -> int:
        """The position of a view's scores as they are."""
        return self.all.index(Candidate(view, 0))

    def weights(self, given: dict[View, float], score_scale: float = 0) -> Floats:
        """A weight for each candidate, from those of some views at one score scale."""
        return np.array(
            [given.get(view, 0) * (own == score_scale) for view, own in self.all], float
        )

    @property
    def margins(self) -> dict[float, int]:
        """By the scale of features, how far around a label they are needed."""
        around = reach(self.score_scales[-1])
        wide = {scale: 0 for view in self.views for scale in view.scales}
        return wide | {s: around for v in self.views if not v.remembers_fields for s in v.scales}
