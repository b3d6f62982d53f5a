"""Judging a cube's spectra against the kept ones, as they are and under each correction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.light.correction import LightCorrection
from bandwise.light.kept import UNLABELLED, KeptSpectra
from bandwise.light.spaces import USUAL_SHARE, Space

_JUDGED_PIXELS = 2500
_PROVEN_EXCESS = 1.15
"""The most that a correction by likeness may leave, as the median excess either way."""
_FOUND_SHARE = 0.25
"""A class is found in a cube if this share of its kept spectra have a near match there."""
_MISFIT_LEFT, _MISFIT_LEFT_BY_LOCAL = 0.4, 0.3
"""A correction may leave this share of the misfit. Local light can mimic more, so must do more."""
_PAIRED_GAIN = 0.35
"""On shared ground, removing this share of the pairs' misfit will do, if nothing fits worse."""
_CHANGED_SHARE = 0.05
"""Shared ground has changed if this share of it looks different."""
_LEAST_GAIN = 0.04
"""A difference in misfit below this is no evidence."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Spectra from all over a cube, in random order."""

    spectra: Floats
    places: Integers
    pixels: float
    """The valid pixels that they stand for."""

    def under(self, correction: LightCorrection | None, count: int | None = None) -> Floats:
        spectra = self.spectra[:count]
        return correction(spectra, *self.places[:count].T) if correction else spectra

    def take(self, which: Integers) -> "Sample":
        return Sample(self.spectra[which], self.places[which], self.pixels)


class SharedGround(NamedTuple):
    sample: Sample
    """The cube's spectra at the places of some kept ones."""
    which: Integers

    def steps(self, space: Space, correction: LightCorrection | None) -> Floats:
        """From each kept spectrum to the cube's at the same place."""
        steps: Floats = space(self.sample.under(correction)) - space.points[self.which]
        return steps

    def differences(self, space: Space, correction: LightCorrection | None) -> tuple[Floats, float]:
        """Each pair's squared distance over the usual one, and the square of their common step."""
        steps = self.steps(space, correction)
        ratios = np.square(steps).sum(axis=1) / space.usual_distances[self.which]
        return ratios, float(np.square(np.median(steps, axis=0)).sum())

    def has_changed(self, space: Space) -> bool:
        ratios, bias = self.differences(space, None)
        return bool((ratios > 1).mean() > _CHANGED_SHARE or bias > _LEAST_GAIN)


def familiar_share(sample: Sample, space: Space, correction: LightCorrection | None) -> float:
    """The share of spectra that are near a kept one, scaled so that the kept ones' own is 1."""
    near = space.excess(sample.under(correction, _JUDGED_PIXELS)) <= 1
    return min(float(near.mean()) / USUAL_SHARE, 1)


def is_proven(correction: LightCorrection, sample: Sample, kept: KeptSpectra) -> bool:
    """Whether the corrected cube both lies among the kept spectra and covers them."""
    spectra, labelled = sample.under(correction, _JUDGED_PIXELS), kept.targets != UNLABELLED
    excess, coverage = kept.by_shape.excess(spectra), kept.by_shape.coverage(spectra)
    targets = kept.targets[labelled]
    found = np.bincount(targets, coverage[labelled] < 1) > _FOUND_SHARE * np.bincount(targets)
    # A gain and an offset can carry any two materials onto any other two.
    enough = found.sum() >= max(min(len(found), 3), len(found) / 3)
    return bool(enough and max(np.median(excess), np.median(coverage)) < _PROVEN_EXCESS)


class _Misfit(NamedTuple):
    beyond_usual: float
    """How much further the cube's spectra lie from the kept ones than those do from each other."""
    back: float
    """How far the kept spectra lie from the cube's."""
    bias: float
    """The step that all shared ground has made. Many pairs show one too small for any to show."""
    paired: float
    """How far they lie from the cube's at the same places, or 0 without shared ground."""

    def clearly_below(self, other: "_Misfit", left: float) -> bool:
        gains = np.subtract(other, self)
        most = (gains > (1 - left) * np.array(other)) & (gains > _LEAST_GAIN)
        nearer_itself = other.paired - self.paired > max(_PAIRED_GAIN * other.paired, _LEAST_GAIN)
        return bool(
            (most.any() and gains.min() > -_LEAST_GAIN) or (nearer_itself and gains.min() > 0)
        )


def best_of(
    corrections: Sequence[LightCorrection],
    sample: Sample,
    shared: SharedGround | None,
    space: Space,
) -> LightCorrection | None:
    """The one that fits best, of those that are clearly better than no correction."""

    def misfit(correction: LightCorrection | None) -> _Misfit:
        spectra = sample.under(correction)
        excess = space.excess(spectra[:_JUDGED_PIXELS])
        pairs, bias = shared.differences(space, correction) if shared else (np.zeros(1), 0)
        forward, own, back, paired = (
            float(np.log1p(ratios).mean())
            for ratios in (excess, space.own_excess, space.coverage(spectra), pairs)
        )
        return _Misfit(forward - own, back, np.log1p(bias), paired)

    if not corrections:
        return None
    before, costs = misfit(None), {}
    for correction in corrections:
        after, local = misfit(correction), correction.local is not None
        if after.clearly_below(before, _MISFIT_LEFT_BY_LOCAL if local else _MISFIT_LEFT):
            costs[correction] = sum(after) + _LEAST_GAIN * local
    return min(costs, key=costs.__getitem__, default=None)
