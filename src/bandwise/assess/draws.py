"""Random samples of labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bandwise.arrays import Integers, Mask
from bandwise.data.labels import Labels
from bandwise.data.regions import distinct
from bandwise.parallel import chunks

MOST_LABELS = 2_000_000
"""A run uses a sample of more labelled pixels than this, which bounds its time and memory."""

_SAMPLE_SIDE = 128
_SQUARES_PER_CLASS = 8
_CHUNK = 1 << 20


def draw_per_class(targets: Integers, counts: Sequence[int] | Integers, seed: int = 0) -> Mask:
    """Mark `counts[c]` random pixels of each class `c`, or all of a class that has fewer."""
    shuffled = np.random.default_rng(seed).permutation(len(targets))
    order = shuffled[np.argsort(targets[shuffled], kind="stable")]
    classes = targets[order]
    ranks = np.arange(len(order)) - np.searchsorted(classes, classes)
    chosen = np.empty(len(targets), bool)
    chosen[order] = ranks < np.take(counts, classes)
    return chosen


def thin(targets: Integers, limit: int, seed: int = 0, *, floor: int | None = None) -> Mask:
    """Mark about `limit` pixels in the classes' proportions, but `floor` or a few of a rare one."""
    sizes = np.bincount(targets)
    floor = max(min(10, limit // len(sizes)) if floor is None else floor, 1)
    return draw_per_class(targets, np.maximum(-(-sizes * limit // len(targets)), floor), seed)


def draw_squares(labels: Labels, side: int, pixels: int, seed: int, least: int = 1) -> Labels:
    """The labels in random squares of the grid: at least `least` squares, and enough for `pixels`.

    Further squares are added for each class that those hold too little of.
    """
    parts = [labels.take(part) for part in chunks(len(labels), _CHUNK)]
    classes = len(labels.legend)
    pairs = distinct(np.concatenate([distinct(p.cells(side) * classes + p.targets) for p in parts]))
    squares, where = np.unique(pairs // classes, return_inverse=True)
    turns = np.random.default_rng(seed).permutation(len(squares))

    def turn_of(part: Labels) -> Integers:
        return turns[np.searchsorted(squares, part.cells(side))]

    sizes = np.sum([np.bincount(turn_of(p), minlength=len(turns)) for p in parts], axis=0)
    kept = np.arange(len(turns)) <= max(least - 1, int(sizes.cumsum().searchsorted(pixels)))
    owners, places = np.divmod(np.sort(pairs % classes * len(turns) + turns[where]), len(turns))
    ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
    kept[places[ranks < _SQUARES_PER_CLASS]] = True
    return labels.take(np.concatenate([kept[turn_of(part)] for part in parts]))


def within_limit(labels: Labels) -> Labels:
    """All the labels or, of more than `MOST_LABELS`, a sample that keeps their neighbourhoods."""
    if len(labels) <= MOST_LABELS:
        return labels
    sample = draw_squares(labels, _SAMPLE_SIDE, MOST_LABELS, seed=0)
    note = (
        f"Of {len(labels):,} labelled pixels, a random sample of {len(sample):,} is used, "
        f"in squares of {_SAMPLE_SIDE} pixels."
    )
    left_out = len(labels) - len(sample)
    return replace(sample, audit=labels.audit.plus(note, pixels_not_sampled=left_out))
