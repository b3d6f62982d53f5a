"""Which wavelengths a fitted model relies on: permutation importance, by range of bands.

One range of each labelled spectrum is moved toward that of another, and the loss in the probability
of the right class is measured (after Breiman, 2001). Neighbouring bands are moved together, since
each could stand in for the others.
"""

from typing import Any

import numpy as np

from bandwise.arrays import Floats, Integers, Mask
from bandwise.data.bands import BandSet
from bandwise.light.kept import UNLABELLED
from bandwise.models.contract import Classifier
from bandwise.models.fitted import FittedModel
from bandwise.parallel import chunks

_RANGES = 24
_SPECTRA, _FEWEST_SPECTRA = 200, 24
_MULTIPLY_ADDS = 3e9
"""The most that a network may spend on one range."""
_AVERAGED = 4
"""Spectra of a class that are averaged into each one tried, as a model averages neighbours."""
_STEPS = (4, 2, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)
_USUAL_LOSS = 0.02
"""The step is the largest at which the median range loses this. At larger ones, every range
ruins a sensitive model, and all look alike."""
_TILE_VALUES = 1 << 22


def wavelength_importance(fitted: FittedModel) -> list[dict[str, Any]]:
    """A row per range of bands, whose importances sum to 1. No rows if no range matters alone."""
    if fitted.kept is None or len(fitted.bands.used) < 2:
        return []
    rng, ranges = np.random.default_rng(0), _ranges(fitted.bands)
    affordable = _MULTIPLY_ADDS / (fitted.details.get("multiply_adds") or 1)
    count = int(np.clip(affordable, _FEWEST_SPECTRA, _SPECTRA))
    known = fitted.kept.targets
    targets = np.resize(rng.permutation(np.unique(known[known != UNLABELLED])), count)
    drawn = [rng.choice(np.flatnonzero(known == target), _AVERAGED) for target in targets]
    spectra = fitted.kept.spectra[np.array(drawn)].mean(axis=1)
    # Matched in brightness, or every range would seem to matter as much as the light does.
    levels = np.maximum(np.abs(spectra).mean(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    moves = (spectra / levels)[rng.permutation(count)] * levels - spectra
    inside = np.array([np.isin(np.arange(spectra.shape[1]), own) for own in ranges])

    def right(moved: Floats) -> Floats:
        prepared = fitted.preparation.apply(moved.astype(np.float32))
        return _probabilities(fitted.classifier, prepared)[np.arange(count), targets]

    base, tried = right(spectra), rng.permutation(count) % len(ranges)

    def usual_loss(step: float) -> float:
        """In one pass, by trying each range on a few of the spectra."""
        lost = base - right(spectra + step * moves * inside[tried])
        return float(np.median(np.bincount(tried, lost) / np.bincount(tried)))

    step: float = 1  # A few bands are each a large part of the spectrum, and are simply exchanged.
    if len(ranges) > _RANGES / 2:
        step = next((step for step in _STEPS if usual_loss(step) <= _USUAL_LOSS), _STEPS[-1])
    losses = np.mean([base - right(spectra + step * moves * own) for own in inside], axis=1).clip(0)
    if losses.max() < 1e-4:
        return []
    used, centres = np.array(fitted.bands.used), fitted.bands.used_wavelengths_nm
    return [
        {
            "bands": (used[own[[0, -1]]] + 1).tolist(),
            "wavelengths_nm": centres and [centres[own[0]], centres[own[-1]]],
            "importance": float(loss / losses.sum()),
        }
        for own, loss in zip(ranges, losses, strict=True)
    ]


def _ranges(bands: BandSet) -> list[Integers]:
    """Runs of used bands, in order of wavelength. The cuts nearest to wide gaps move onto them."""
    places = np.array(bands.used_wavelengths_nm or bands.used, float)
    order = np.argsort(places, kind="stable")
    count = min(_RANGES, len(order))
    cuts = np.arange(1, count) * len(order) // count
    for gap in np.flatnonzero(np.diff(places[order]) > np.ptp(places) / count / 2) + 1:
        cuts[np.abs(cuts - gap).argmin()] = gap
    return np.split(order, cuts)


def _probabilities(classifier: Classifier, spectra: Floats) -> Floats:
    """Of each spectrum by itself: amid copies of itself or, where halos may stop, amid no data."""
    features, halo = classifier.project(spectra), classifier.halo
    side = 2 if classifier.padding is None else 2 * halo + 1
    found = []
    for part in chunks(len(features), max(_TILE_VALUES // (side**2 * features.shape[1]), 1)):
        strip = features[None, part].repeat(side, axis=0).repeat(side, axis=1)
        wanted: Mask = np.zeros(strip.shape[:2], bool)
        wanted[0, ::side] = True
        if classifier.padding is None:
            scores = classifier.score(strip * wanted[..., None], wanted, wanted)
        else:
            inner = wanted[:1, : wanted.shape[1] - 2 * halo]
            scores = classifier.score(strip, np.ones_like(wanted), inner)
        found.append(scores.probabilities)
    return np.concatenate(found)
