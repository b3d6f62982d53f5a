"""Which labels fitting uses, and how it holds some of them out."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from bandwise.arrays import Floats, Integers, Mask
from bandwise.assess.draws import draw_squares, thin
from bandwise.assess.ground import ground_of
from bandwise.assess.groups import deal_folds, merge_groups, shared_border
from bandwise.data.labels import Labels
from bandwise.data.regions import distinct
from bandwise.data.scene import SPACING
from bandwise.data.training_set import TrainingSet
from bandwise.models.auto.tuning import ALL_LABELS_USED, FIELD_REACH, FOLDS, LARGE_REGION_POWER

_SQUARE = 256
_SQUARES = 64
"""Many labels are drawn from about this many squares of that side, which bounds the reading."""


class Grouping(NamedTuple):
    """Two ways of holding labels out. In each, pixels that go together share a number."""

    fields: Integers
    """Whole fields, which stand for new ground."""
    pieces: Integers
    """Points and pieces of polygons, which stand for ground between labels."""
    emphasis: Floats
    """Each pixel's further weight in calibration."""
    scatter: float
    """1 for labels that sample the ground pixel by pixel, sparsely or not, and 0 for polygons."""
    wall_to_wall: bool = False

    def take(self, which: Integers) -> "Grouping":
        return self._replace(
            fields=self.fields[which], pieces=self.pieces[which], emphasis=self.emphasis[which]
        )


class InnerFold(NamedTuple):
    held: Mask
    """The labels that its base models do not see."""
    scored: Integers
    """Those of them that are scored, as positions among all the scored labels."""
    whole_fields: bool


def choose(targets: Integers, limit: int, seed: int) -> Integers:
    """About `limit` pixels in the classes' proportions, with more than their share of rare ones."""
    floor = limit // (4 * (int(targets.max()) + 1))
    return np.flatnonzero(thin(targets, limit, seed, floor=floor))


def thinned(labels: Labels, seed: int) -> Labels:
    """The labels that are worth their time, from a bounded part of the scene if that has enough."""
    limit = round(ALL_LABELS_USED * (len(labels) / ALL_LABELS_USED) ** (1 / 3))
    if len(labels) <= limit:
        return labels
    labels = draw_squares(labels, _SQUARE, 2 * limit, seed, least=_SQUARES)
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
    flat = labels.flat
    ends = np.flatnonzero(np.diff(flat) > 1)
    if not len(ends):
        return 0
    # A dense sample has long runs too, but a run stops at a small hole and its group goes on.
    holes = (flat[ends + 1] - flat[ends] <= 3) & (labels.groups[ends + 1] == labels.groups[ends])
    return float(np.clip(2 * (max(len(ends) / len(flat), holes.mean()) - 0.3), 0, 1))


def _numbered(keys: Integers) -> Integers:
    return np.unique(keys, return_inverse=True)[1]


def _area(labels: Labels) -> float:
    """The pixels that the labels cover, or covered before they were thinned."""
    for side in (2**power for power in range(1, 8)):
        count = len(np.unique(labels.cells(side)))
        if 2 * count <= len(labels):
            return float(count * side**2)
    return float(len(labels))


def group_labels(data: TrainingSet, given: Labels) -> Grouping:
    """For the training set's labels, which were thinned from those `given`."""
    labels, placed = data.labels, ground_of(data.scene).moved(data.labels)
    # Squares must not part two cubes' labels of the same ground.
    cells = (placed if data.same_ground(labels).size else labels).cells
    groups, scattered = _numbered(labels.groups), scatter(given)
    if not labels.named_groups and shared_border(given) > 0.5:
        # Holding out a district's roofs and not its streets would teach that it is all street.
        side = max(round(np.sqrt(_area(labels) / (6 * FOLDS))), 2)
        blocks = _numbered(cells(side))
        pieces = _numbered(cells(max(side // 3, 1)))
        emphasis = np.bincount(groups)[groups] ** LARGE_REGION_POWER
        return Grouping(blocks, pieces, emphasis, scattered, wall_to_wall=True)
    # Points in one field go together. A polygon is a field already.
    spacing = class_spacing(labels)
    fields = groups
    if not labels.named_groups:
        fields = merge_groups(placed, min(round(FIELD_REACH * spacing * scattered), SPACING))
    width = min(spacing, np.sqrt(_area(labels) / len(labels.legend)) / 2) * (1 - scattered)
    squares = _numbered(cells(max(round(width), 2)))
    if labels.named_groups:
        squares[_specimens(data.scene.cube_numbers(labels.rows), groups)[groups]] = 0
    pieces = _numbered(groups * (squares.max() + 1) + squares)
    return Grouping(fields, pieces, np.ones(len(labels)), scattered)


def _specimens(cubes: Integers, groups: Integers) -> Mask:
    """The groups that span cubes or have one to themselves. A piece of those stands for nothing."""
    count = groups.max() + 1
    cube, group = np.divmod(distinct(cubes * count + groups), count)
    alone = np.bincount(cube)[cube] == 1
    specimens: Mask = (np.bincount(group) > 1) | (np.bincount(group, alone) > 0)
    return specimens


def inner_folds(
    targets: Integers, grouping: Grouping, scored: Integers, seed: int
) -> list[InnerFold]:
    """Folds by field and then by piece, or none if the labels are too few to hold any out."""
    classes, folds = int(targets.max()) + 1, []
    for groups, whole_fields in ((grouping.fields, True), (grouping.pieces, False)):
        for held in deal_folds(targets, groups, FOLDS, seed) == np.arange(FOLDS)[:, None]:
            known = np.bincount(targets[~held], minlength=classes) > 0
            own = np.flatnonzero((held & known[targets])[scored])
            if len(own) and known.sum() > 1:
                folds.append(InnerFold(held, own, whole_fields))
    return folds if sum(len(fold.scored) for fold in folds) >= classes else []
