"""Which labels fitting uses, and how it holds some out."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from bandwise.arrays import Floats, Integers
from bandwise.assess.groups import merge_groups, shared_border
from bandwise.assess.splits import thin
from bandwise.data.labels import Labels

FOLDS = 5

_CELL = 256
_CELLS = 64
_CELLS_PER_CLASS = 8


class Trials(NamedTuple):
    """Two ways of holding labels out. In each, pixels that go together share a number."""

    apart: Integers
    """Whole fields, which stand for new ground."""
    beside: Integers
    """Points and pieces of polygons, which stand for ground between labels."""
    emphasis: Floats
    """Each pixel's further weight in calibration."""
    scatter: float
    wall_to_wall: bool = False


def _numbered(keys: Integers) -> Integers:
    return np.unique(keys, return_inverse=True)[1]


def blocks(labels: Labels, side: int) -> Integers:
    rows = labels.rows.astype(np.int64)
    return _numbered(rows // side * labels.grid.columns + labels.columns // side)


def choose(targets: Integers, limit: int, seed: int) -> Integers:
    """About `limit` pixels in the classes' proportions, with more than their share of rare ones."""
    floor = limit // (4 * (int(targets.max()) + 1))
    return np.flatnonzero(thin(targets, limit, seed, floor=floor))


def thinned(labels: Labels, limit: int, seed: int) -> Labels:
    """About `limit` labels, from a bounded part of the scene wherever that holds enough."""
    if len(labels) <= limit:
        return labels
    cells = blocks(labels, _CELL)
    turns = np.random.default_rng(seed).permutation(cells.max() + 1)[cells]
    counts = np.bincount(turns)
    kept = np.arange(len(counts)) <= max(_CELLS, int(counts.cumsum().searchsorted(2 * limit)))
    if not kept.all():
        owners, places = np.divmod(np.unique(labels.targets * len(kept) + turns), len(kept))
        ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
        kept[places[ranks < _CELLS_PER_CLASS]] = True
        labels = labels.take(kept[turns])
    return labels.take(choose(labels.targets, limit, seed))


def class_spacing(labels: Labels) -> float:
    """The median distance from a label to the nearest of another class: a field's half-width."""
    places, targets = np.column_stack([labels.rows, labels.columns]), labels.targets
    asked = np.unique(np.linspace(0, len(labels) - 1, 500).astype(int))
    nearest = np.full(len(asked), np.inf)
    # Two classes differ in some bit, so a pair of trees per bit finds every rival.
    for bit in range(int(targets.max()).bit_length()):
        sides = targets >> bit & 1
        for side in (0, 1):
            own = sides[asked] != side
            tree = KDTree(places[sides == side], balanced_tree=False, compact_nodes=False)
            nearest[own] = np.minimum(nearest[own], tree.query(places[asked[own]])[0])
    return float(np.median(nearest))


def scatter(labels: Labels) -> float:
    """1 for labels that sample the ground pixel by pixel, sparsely or not, and 0 for polygons."""
    flat = labels.flat
    ends = np.flatnonzero(np.diff(flat) > 1)
    if not len(ends):
        return 0
    # A dense sample has long runs too, but a run stops at a small hole and its group goes on.
    holes = (flat[ends + 1] - flat[ends] <= 3) & (labels.groups[ends + 1] == labels.groups[ends])
    return float(np.clip(2 * (max(len(ends) / len(flat), holes.mean()) - 0.3), 0, 1))


def _area(labels: Labels) -> float:
    """The pixels that the labels cover, or covered before they were thinned."""
    for side in (2**power for power in range(1, 8)):
        count = blocks(labels, side).max() + 1
        if 2 * count <= len(labels):
            return float(count * side**2)
    return float(len(labels))


def trials(labels: Labels, given: Labels, spacing: float) -> Trials:
    """For `labels`, which were thinned from those `given`."""
    groups, scattered = _numbered(labels.groups), scatter(given)
    if shared_border(given) > 0.5:
        # Holding out a district's roofs and not its streets would teach that it is all street.
        side = max(round(np.sqrt(_area(labels) / (6 * FOLDS))), 2)
        # Held-out blocks adjoin training blocks, which flatters large regions most.
        emphasis = np.bincount(groups)[groups] ** -0.2
        pieces = blocks(labels, max(side // 3, 1))
        return Trials(blocks(labels, side), pieces, emphasis, scattered, wall_to_wall=True)
    # Points in one field go together. A polygon is a field already.
    apart = merge_groups(labels, round(0.8 * spacing * scattered))
    width = min(spacing, np.sqrt(_area(labels) / len(labels.legend)) / 2) * (1 - scattered)
    pieces = blocks(labels, max(round(width), 2))
    beside = _numbered(groups * (pieces.max() + 1) + pieces)
    return Trials(apart, beside, np.ones(len(labels)), scattered)
