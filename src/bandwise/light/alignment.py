"""Finding the change of light between a cube and the kept spectra, by pairing the two."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from bandwise.arrays import Floats
from bandwise.features.projection import principal_axes
from bandwise.light.correction import LightCorrection, LightField
from bandwise.light.evidence import Sample, SharedGround, is_proven
from bandwise.light.kept import KeptSpectra
from bandwise.light.pairs import ShiftSearch, improved, local_light, matching_moments
from bandwise.light.spaces import Space, nearest

FEWEST_PIXELS = 200
"""Fewer spectra, or fewer pairs on shared ground, prove no correction."""

_FIRST_PIXELS = 1000
_MOST_ROUNDS, _LEAST_PROGRESS = 12, 0.002
_BEST_PAIRS = 0.8
"""The share of pairs that is used. The worst may be new or changed ground."""
_LEAST_BANDS_FOR_SHIFT = 40
_SHIFT_COMPONENTS = 20
_HOPELESS = 1.1
"""After the first rounds, a median excess beyond which no more are tried."""
_PAIRED_SHARE = 0.3
"""Ground is shared if its pairs lie within this share of the distance between unrelated pixels."""


@dataclass(frozen=True, eq=False)
class Alignment:
    """Each method gives a correction without local light and one with, or those that hold up."""

    kept: KeptSpectra
    bands: Sequence[int]
    """Those of the training cube that the spectra hold."""

    @cached_property
    def _search(self) -> ShiftSearch | None:
        if self.kept.spectra.shape[1] < _LEAST_BANDS_FOR_SHIFT:
            return None
        axes = principal_axes(np.cov(self.kept.spectra.T), _SHIFT_COMPONENTS).astype(np.float32)
        return ShiftSearch(axes, np.flatnonzero(np.diff(self.bands) != 1) + 1)

    def on_shared_ground(self, ground: SharedGround) -> list[LightCorrection]:
        """From the cube's spectra at the places of some kept ones."""
        shared, kept, space = ground.sample, self.kept.spectra[ground.which], self.kept.any_light

        @cache
        def distances(correction: LightCorrection) -> Floats:
            squares: Floats = np.square(ground.steps(space, correction)).sum(axis=1)
            return squares

        def misfit(correction: LightCorrection) -> float:
            return float(np.log1p(distances(correction)).mean())

        guesses = _guesses(shared.spectra, kept)
        correction = min((_with_local(g, shared, kept, distances(g)) for g in guesses), key=misfit)
        for _ in range(_MOST_ROUNDS):
            following = self._through(correction, shared, kept, distances(correction))
            if misfit(following) > misfit(correction) - _LEAST_PROGRESS:
                break
            correction = following
        others = np.random.default_rng(0).permutation(space.points[ground.which])
        unrelated = np.square(space(shared.under(correction)) - others).sum(axis=1)
        if np.median(distances(correction)) > _PAIRED_SHARE * np.median(unrelated):
            return []
        return [replace(correction, local=None), correction]

    def by_likeness(
        self, sample: Sample, start: LightCorrection | None = None
    ) -> list[LightCorrection]:
        """From pairs of spectra that are alike, wherever they lie."""
        correction = self._roughly(sample.spectra[:_FIRST_PIXELS], start)
        if correction is None:
            return []
        for space in [self.kept.any_light] * 3 + [self.kept.by_shape] * 2:
            # Pairs that are each other's nearest leave out ground that only one side has.
            points = space(sample.under(correction))
            (ours,), (distances,) = nearest(space.points, points)
            mutual = nearest(points[ours], space.points)[0][0] == np.arange(len(ours))
            if mutual.sum() < FEWEST_PIXELS // 4:
                return []
            paired, kept = sample.take(ours[mutual]), self.kept.spectra[mutual]
            correction = self._through(correction, paired, kept, distances[mutual])
        both = replace(correction, local=None), correction
        return [own for own in both if is_proven(own, sample, self.kept)]

    def _through(
        self, correction: LightCorrection, paired: Sample, kept: Floats, distances: Floats
    ) -> LightCorrection:
        best = distances <= np.quantile(distances, _BEST_PAIRS)
        for _ in range(3):
            correction = improved(correction, paired.spectra[best], kept[best], self._search)
        return _with_local(correction, paired, kept, distances)

    def _roughly(self, spectra: Floats, start: LightCorrection | None) -> LightCorrection | None:
        """A few rounds of iterative closest points, from the given start or the best of three."""
        kept = self.kept

        def rounds(correction: LightCorrection, space: Space, count: int) -> LightCorrection:
            search = None if space is kept.coarse else self._search
            for _ in range(count):
                (found,), (distances,) = nearest(space(correction.shared(spectra)), space.points)
                best = distances <= np.quantile(distances, _BEST_PAIRS)
                correction = improved(correction, spectra[best], kept.spectra[found[best]], search)
            return correction

        def misfit(correction: LightCorrection) -> float:
            corrected = correction.shared(spectra)
            both = kept.any_light.excess(corrected), kept.any_light.coverage(corrected)
            return float(np.mean([np.median(ratios) for ratios in both]))

        if start:
            starts = [start]
        else:
            starts = [rounds(guess, kept.coarse, 4) for guess in _guesses(spectra, kept.spectra)]
        best = min((rounds(own, kept.any_light, 2) for own in starts), key=misfit)
        return rounds(best, kept.any_light, 4) if misfit(best) < _HOPELESS else None


def _with_local(
    correction: LightCorrection, paired: Sample, kept: Floats, distances: Floats
) -> LightCorrection:
    light, _ = local_light(correction.shared(paired.spectra), kept)
    weights = (1 + distances / (np.quantile(distances, 0.9) + 1e-9)) ** -2
    field = LightField.through(paired.places, light, weights, paired.pixels)
    return replace(correction, local=field)


def _guesses(spectra: Floats, target: Floats) -> list[LightCorrection]:
    """One gain, a gain for each band, and a gain and an offset for each band."""
    ours, theirs = (np.abs(values).mean(axis=0) + 1e-30 for values in (spectra, target))
    gains = float(np.median(theirs / ours)), theirs / ours
    scalings = (LightCorrection.scaling(gain, len(ours)) for gain in gains)
    return [*scalings, matching_moments(spectra, target)]
