"""Gaps in some bands of some pixels: finding them, and choosing what they cost."""

from typing import NamedTuple

import numpy as np

from bandwise.arrays import Array, Integers, Mask
from bandwise.data.validity import BRIDGED_SHARE, Outage

_FEW_PIXELS = 0.02
"""Gaps in a smaller share of the pixels cost those pixels, and change nothing else."""
_BAND_WORTH = 0.25
"""The share of bands that is kept counts to this power, and that of pixels in full, since bands
repeat one another. So half of the bands go to save a sixth of the pixels."""
_SMALLEST_DETECTOR = 0.2
"""As a share of the bands. Fewer zeros are an absorption feature that was clipped."""
_FEWEST_OUTAGE_PIXELS = 8
_MOST_OUTAGES = 4
_BESIDE_BANDS = 3
_RAGGED, _ALIKE = 0.25, 0.8
"""Of the bright pixels with that share of a detector's bands at zero, this share has just those."""
_BRIGHT, _DARK = 1 / 3, 1 / 10
"""Of the scene's median beside the zeros: an outage's typical pixel, and its darkest."""


class Losses(NamedTuple):
    empty: Integers
    """Bands without which half of the pixels would not be complete."""
    patchy: Integers
    """Further bands that are worth less than the pixels which they lack."""
    bridges: bool
    """Whether the other gaps touch so many pixels that they are interpolated."""


def losses(gaps: Mask | None) -> Losses:
    """For gaps (pixels, bands). The bands with the most gaps go first."""
    none = np.empty(0, int)
    if gaps is None:
        return Losses(none, none, False)
    counts = gaps.sum(axis=0)
    order = np.argsort(counts, kind="stable")
    counts, (pixels, bands) = counts[order], gaps.shape
    # How many of the bands, taken in that order, each pixel has without a gap.
    ordered = gaps[gaps.any(axis=1)][:, order]
    spoilt = np.cumsum(np.bincount(ordered.argmax(axis=1), minlength=bands))
    complete, kept = 1 - spoilt / pixels, np.arange(1, bands + 1)
    # Gaps that are strewn over all the bands are no reason to drop any of them.
    usual = max(_FEW_PIXELS * pixels, 3 * counts[bands // 10] * (bands * BRIDGED_SHARE >= 1))
    following = np.append(counts[1:], np.inf)
    cuts = np.flatnonzero((following > counts) & (following >= min(usual, pixels / 2)))
    cuts = cuts[counts[cuts] < pixels]
    if not len(cuts):
        return Losses(order, none, False)
    half = cuts[complete[cuts] >= 0.5]
    full = kept[half[-1]] if len(half) else kept[cuts[-1]]
    cuts = cuts[kept[cuts] <= full]
    best = kept[cuts[np.argmax(complete[cuts] * kept[cuts] ** _BAND_WORTH)]]
    lost = ordered[:, :best].sum(axis=1)
    saved = np.count_nonzero((lost > 0) & (lost <= BRIDGED_SHARE * best))
    return Losses(np.sort(order[full:]), np.sort(order[best:full]), saved > _FEW_PIXELS * pixels)


def find_outages(values: Array, bands: Integers) -> tuple[Outage, ...]:
    """Sets of these bands that are all zero in many pixels whose other bands are bright."""
    if values.all():
        return ()
    zeros = (values == 0)[:, bands]
    counts = np.count_nonzero(zeros, axis=1)
    wide = counts >= max(_SMALLEST_DETECTOR * len(bands), 2)
    suspects = wide & (counts < len(bands) - 1)
    if suspects.sum() < _FEWEST_OUTAGE_PIXELS or wide.all():
        return ()
    packed = np.ascontiguousarray(np.packbits(zeros[suspects], axis=1))
    _, first, which, sizes = np.unique(
        packed.view(f"V{packed.shape[1]}").ravel(), True, True, return_counts=True
    )
    found, members = [], np.flatnonzero(suspects)
    for pattern in np.argsort(-sizes, kind="stable")[:_MOST_OUTAGES]:
        if sizes[pattern] < _FEWEST_OUTAGE_PIXELS:
            break
        silent = zeros[members[first[pattern]]]
        # Beside the longest run of zeros, since others may be absorption features.
        ends = np.flatnonzero(np.diff(silent, prepend=False, append=False)).reshape(-1, 2)
        start, stop = ends[np.argmax(ends[:, 1] - ends[:, 0])]
        lit = np.flatnonzero(~silent)
        near = lit[np.argsort(np.maximum(start - lit, lit - stop + 1), kind="stable")]
        beside = bands[near[:_BESIDE_BANDS]]
        levels = values[:, beside].mean(axis=1, dtype=np.float64)
        usual, own = (
            np.median(np.nan_to_num(levels[at])) for at in (~wide, members[which == pattern])
        )
        # Over dark ground, such as a lake, the zeros begin at another band in each pixel.
        bright = zeros[levels > _BRIGHT * usual]
        shares = bright[:, start:stop].mean(axis=1)
        clean = (shares == 1) & ~bright[:, near[:_BESIDE_BANDS]].any(axis=1)
        if own > _BRIGHT * usual > 0 and clean.sum() > _ALIKE * (shares > _RAGGED).sum():
            every = np.arange(values.shape[1])
            marked = np.isin(every, bands[silent]), np.isin(every, beside)
            found.append(Outage(*marked, float(_DARK * usual)))
    return tuple(found)
