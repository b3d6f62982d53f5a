"""The change of light between pairs of spectra: a cube's, and kept ones of the same ground."""

from typing import NamedTuple

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.features.brightness import smooth_curves
from bandwise.light.correction import TAPS, LightCorrection, Shift

_RIDGE = 1e-5
"""Toward no local light, where a flat spectrum cannot tell a gain from an offset."""
_LEAST_VARIANCE = 0.1
"""A band's weight is one over its share of the pairs' error, plus this."""
_LEAST_BANDS_FOR_TINT = 16
_LARGEST_TAP = 0.6


def local_light(spectra: Floats, kept: Floats) -> tuple[Floats, Floats]:
    """For each pair, the smooth gain and offset that bring the kept spectrum nearest the other.

    Gives their weights (pairs, the gain's curves and the offset's), and the kept spectra so lit.
    """
    bands, level = kept.shape[1], np.abs(kept).mean()
    gains = offsets = smooth_curves(bands)
    if bands < _LEAST_BANDS_FOR_TINT:  # So many curves would explain any difference of cover.
        gains, offsets = gains * np.array([[1], [0], [0]], np.float32), 0 * offsets
    unit, steps = kept / level, (spectra - kept) / level

    def solve(weights: Floats) -> tuple[Floats, Floats]:
        def sums(values: Floats, first: Floats, second: Floats) -> Floats:
            products = (first[:, None] * second * weights).reshape(-1, bands)
            return (values @ products.T).reshape(len(values), len(first), len(second))

        mixed, plain = sums(unit, gains, offsets), sums(np.ones_like(unit), offsets, offsets)
        gram = np.block([[sums(unit**2, gains, gains), mixed], [mixed.swapaxes(1, 2), plain]])
        right = np.hstack([(steps * unit) @ (gains * weights).T, steps @ (offsets * weights).T])
        ridge = _RIDGE * bands * np.eye(right.shape[1])
        light = np.linalg.solve(gram + ridge, right[..., None])[..., 0].astype(np.float32)
        return light, unit * (light[:, : len(gains)] @ gains) + light[:, len(gains) :] @ offsets

    # Dark bands agree closely in any pair, and pin the offset down once they count for more.
    errors = (steps - solve(np.ones(bands, np.float32))[1]).var(axis=0)
    light, change = solve(1 / (errors / (errors.mean() + 1e-30) + _LEAST_VARIANCE))
    light[:, 0] += 1
    light[:, len(gains) :] *= level
    return light, kept + change * level


def matching_moments(
    spectra: Floats, target: Floats, shift: Shift | None = None
) -> LightCorrection:
    """The gain and offset that give each band the target's mean and spread, after a shift."""
    spectra = shift(spectra) if shift else spectra
    ours, theirs = (v.std(axis=0) + 1e-4 * np.abs(v).mean() + 1e-30 for v in (spectra, target))
    gain = theirs / ours
    return LightCorrection(gain, target.mean(axis=0) - gain * spectra.mean(axis=0), shift)


class ShiftSearch(NamedTuple):
    axes: Floats
    """The kept spectra's leading principal axes."""
    breaks: Integers


def _further_shift(corrected: Floats, relit: Floats, axes: Floats, breaks: Integers) -> Floats:
    """Regress the pairs' errors on differences between neighbouring bands.

    Those are taken from the leading principal `axes`, so that noise does not look like a shift.
    """
    centred = relit - relit.mean(axis=0)
    # From band to band, an error owes little to a poor match and much to a shift.
    errors = np.diff(corrected - corrected.mean(axis=0) - centred, axis=1)
    scale = 1 / (errors.std(axis=0) + 1e-6 * np.abs(relit).mean())
    loadings = np.diff([axes - Shift(tap, breaks)(axes.T).T for tap in np.eye(len(TAPS))], axis=1)
    terms = ((centred @ axes) @ (loadings * scale[:, None]).swapaxes(1, 2)).reshape(len(TAPS), -1)
    shift: Floats = np.linalg.lstsq(terms @ terms.T, terms @ (errors * scale).ravel(), 1e-4)[0]
    return shift


def improved(
    correction: LightCorrection, spectra: Floats, kept: Floats, search: ShiftSearch | None
) -> LightCorrection:
    """One round: find each pair's local light, and then the correction that all pairs share."""
    corrected, shift = correction.shared(spectra), correction.shift
    light, relit = local_light(corrected, kept)
    if search:
        taps = _further_shift(corrected, relit, *search) + (shift.taps if shift else 0)
        shift = Shift(taps.clip(-_LARGEST_TAP, _LARGEST_TAP), search.breaks)
    shared = matching_moments(spectra, relit, shift)
    # The light that most pixels have belongs to the shared part.
    gain, offset = np.median(light, axis=0).reshape(2, -1) @ smooth_curves(kept.shape[1])
    gain = np.maximum(gain, 0.2)
    return LightCorrection(shared.gain / gain, (shared.offset - offset) / gain, shift)
