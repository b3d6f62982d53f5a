"""Dividing labels into training and test pixels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, NamedTuple, Self

import numpy as np

from bandwise.arrays import Integers, Mask
from bandwise.assess.gap import correlation_range
from bandwise.assess.groups import deal_folds, merge_groups, shared_border
from bandwise.data.cube import Cube
from bandwise.data.labels import Labels
from bandwise.data.regions import connected_regions
from bandwise.errors import BandwiseError

MOST_FOLDS = 50
LEAST_DEFAULT_GAP = 5
"""Scattered labels in one field must join even where the spectra are noisy."""

_WALL_TO_WALL = 0.8
_LEAST_BLOCK = 4


@dataclass(frozen=True)
class Rule:
    """`spatial`, `spatial:5` (folds), `random:10%`, or `random:10` (pixels per class)."""

    kind: Literal["spatial", "share", "count"]
    amount: float

    @classmethod
    def parse(cls, text: str) -> Self:
        tidy = "".join(text.lower().split())
        if match := re.fullmatch(r"spatial(?::(\d{1,9}))?", tidy):
            if 2 <= (folds := int(match[1] or 5)) <= MOST_FOLDS:
                return cls("spatial", folds)
        elif match := re.fullmatch(r"random:(\d*\.?\d+)%", tidy):
            if 0 < float(match[1]) < 100:
                return cls("share", float(match[1]) / 100)
        elif (match := re.fullmatch(r"random:(\d{1,9})", tidy)) and int(match[1]):
            return cls("count", int(match[1]))
        raise BandwiseError(
            f"Cannot use the split {text!r}. Write spatial, spatial:5 (2 to {MOST_FOLDS} folds), "
            "random:10% (above 0 and below 100) or random:10 (pixels per class)."
        )


class Fold(NamedTuple):
    train: Labels
    test: Labels


@dataclass(frozen=True, eq=False)
class Split:
    """Folds of one set of labels, held as masks so that memory does not grow with their number."""

    kind: Literal["groups", "blocks", "random", "given"]
    labels: Labels
    """Its groups are the units that intervals resample."""
    own_groups: Integers
    """The groups that fitting sees. Unlike those units, they owe nothing to any test label."""
    masks: tuple[tuple[Mask, Mask], ...]
    """Per fold, its training and test pixels. There is no fold if nothing can be held out."""
    gap: int
    description: str
    """For the user: what was held out, and why."""

    def __len__(self) -> int:
        return len(self.masks)

    def __getitem__(self, fold: int) -> Fold:
        train, test = self.masks[fold]
        return Fold(self.for_fitting.take(train), self.labels.take(test))

    @property
    def for_fitting(self) -> Labels:
        return replace(self.labels, groups=self.own_groups)


def draw_per_class(targets: Integers, counts: Sequence[int] | Integers, seed: int = 0) -> Mask:
    """Mark `counts[c]` random pixels of each class `c`, or all of a class that has fewer."""
    shuffled = np.random.default_rng(seed).permutation(len(targets))
    order = shuffled[np.argsort(targets[shuffled], kind="stable")]
    classes = targets[order]
    chosen = np.empty(len(targets), bool)
    chosen[order] = np.arange(len(order)) - np.searchsorted(classes, classes) < np.take(
        counts, classes
    )
    return chosen


def thin(targets: Integers, limit: int, seed: int = 0, *, floor: int | None = None) -> Mask:
    """Mark about `limit` pixels in the classes' proportions, but `floor` or a few of a rare one."""
    sizes = np.bincount(targets)
    floor = max(min(10, limit // len(sizes)) if floor is None else floor, 1)
    return draw_per_class(targets, np.maximum(-(-sizes * limit // len(targets)), floor), seed)


def _gap_and_groups(cube: Cube, labels: Labels, gap: int | None) -> tuple[int, Integers, str]:
    if gap is not None:
        if gap < 0:
            raise BandwiseError(f"Cannot use a gap of {gap} pixels. Give 0 or more.")
        return gap, merge_groups(labels, min(gap, max(labels.grid.shape))), "as given"
    reach = correlation_range(cube, labels)
    gap, reason = max(reach, LEAST_DEFAULT_GAP), f"the spectra stay correlated over {reach}"
    groups = merge_groups(labels, gap)
    # Whole groups at a narrower gap are a sterner test than the blocks that would replace them.
    while gap > LEAST_DEFAULT_GAP and _share_in_several_groups(labels, groups) < 0.5:
        gap = max(gap * 2 // 3, LEAST_DEFAULT_GAP)
        groups = merge_groups(labels, gap)
    return (
        gap,
        groups,
        reason + (", but so wide a gap leaves too few groups" if gap < reach else ""),
    )


def _share_in_several_groups(labels: Labels, groups: Integers) -> float:
    counts = replace(labels, groups=groups).groups_per_class
    return float((counts > 1).sum() / (counts > 0).sum())


def _masks(labels: Labels, pairs: list[tuple[Mask, Mask]]) -> tuple[tuple[Mask, Mask], ...]:
    """Test only classes that the fold also trains on, and drop folds that cannot be run."""
    targets, masks = labels.targets, []
    for train, test in pairs:
        trained = np.bincount(targets[train], minlength=len(labels.legend)) > 0
        test = test & trained[targets]
        if test.any() and trained.sum() > 1:
            masks.append((train, test))
    return tuple(masks)


def _blocks(labels: Labels, folds: int, gap: int, seed: int, reason: str) -> Split:
    """The largest square blocks that still spread most classes over the folds."""
    rows = labels.rows.astype(np.int64) - labels.rows.min()
    columns = labels.columns.astype(np.int64) - labels.columns.min()
    targets, sizes = labels.targets, np.bincount(labels.targets)
    side = max(int(np.sqrt((rows.max() + 1) * (columns.max() + 1) / (3 * folds))), _LEAST_BLOCK)
    while True:
        width = int(columns.max()) // side + 3
        blocks = rows // side * width + columns // side
        dealt = deal_folds(targets, blocks, folds, seed)
        largest = np.max(
            [np.bincount(targets[dealt == f], minlength=len(sizes)) for f in range(-1, folds)], 0
        )
        spread = (largest <= sizes * 2 / 3).sum(where=sizes > 1)
        if spread >= 0.75 * (sizes > 1).sum() or side == _LEAST_BLOCK:
            break
        side = max(side * 2 // 3, _LEAST_BLOCK)

    margin = min(gap, side // 4)
    names, first = np.unique(blocks, return_index=True)
    near = np.zeros((folds, len(labels)), bool)
    for down, across in product((-margin, margin), repeat=2):
        touched = (rows + down) // side * width + (columns + across) // side
        found = np.searchsorted(names, touched) % len(names)
        near |= (names[found] == touched) & (dealt[first][found] == np.arange(folds)[:, None])
    masks = _masks(labels, [(~near[fold], dealt == fold) for fold in range(folds)])
    description = (
        f"{reason}, so square blocks of {side} pixels are held out in turn, and training pixels "
        f"within {margin} of a test block are left out. Test blocks can share a field with "
        "training blocks, so accuracy on new ground is likely to be lower."
        if masks
        else "No class has labels far enough apart to hold some out, so accuracy is not assessed. "
        "Label a second place for each class."
    )
    return Split(
        "blocks", replace(labels, groups=blocks), labels.groups, masks, margin, description
    )


def drawn_split(labels: Labels, train: Mask, gap: int, description: str) -> Split:
    """One fold, whose training pixels are grouped as if they were the only labels."""
    drawn, groups = labels.take(train), np.full(len(labels), -1)
    groups[train] = connected_regions(drawn.rows, drawn.columns, drawn.ids)
    return Split("random", labels, groups, _masks(labels, [(train, ~train)]), gap, description)


def random_split(labels: Labels, rule: Rule, gap: int, seed: int = 0) -> Split:
    """Draw training pixels within each class, as the papers do, and test on the rest."""
    sizes = np.bincount(labels.targets)
    if rule.kind == "share":
        counts = np.minimum(np.round(sizes * rule.amount), sizes - 1)
        amount = f"{rule.amount * 100:g} % of the pixels"
    else:
        counts = np.where(sizes > rule.amount, rule.amount, sizes // 2)
        amount = f"{rule.amount:g} pixels" + (" (or half)" if (counts < rule.amount).any() else "")
    train = draw_per_class(labels.targets, np.maximum(counts, 1).astype(int), seed)
    description = f"In each class, {amount} are drawn at random to train, and the rest test."
    return drawn_split(labels, train, gap, description)


def make_split(
    cube: Cube, labels: Labels, rule: str = "spatial", *, gap: int | None = None, seed: int = 0
) -> Split:
    parsed = Rule.parse(rule)
    gap, groups, reason = _gap_and_groups(cube, labels, gap)
    merged = replace(labels, groups=groups)
    if parsed.kind != "spatial":
        return random_split(merged, parsed, gap, seed)

    folds = int(parsed.amount)
    if _share_in_several_groups(labels, groups) <= 0.25:
        return _blocks(labels, folds, gap, seed, "Nearly every class is a single group")
    if len(labels) >= _WALL_TO_WALL * cube.statistics.valid_share * cube.grid.window.pixels:
        return _blocks(labels, folds, gap, seed, "The labels cover the scene wall to wall")
    # Holding out a district's roofs while training on its streets teaches a model that the
    # district is street, and it then scores far below what it does on new ground.
    if shared_border(labels) > 0.5:
        return _blocks(labels, folds, gap, seed, "Where there are labels, they lie wall to wall")
    dealt = deal_folds(labels.targets, groups, folds, seed)
    masks = _masks(labels, [(dealt != fold, dealt == fold) for fold in range(folds)])
    description = (
        f"Whole groups of labels are held out in turn: {groups.max() + 1:,} groups in "
        f"{len(masks)} folds. Groups of one class count as one if they lie within a gap of {gap} "
        f"pixels ({reason})."
    )
    return Split("groups", merged, labels.groups, masks, gap, description)


def given_split(cube: Cube, train: Labels, test: Labels, *, gap: int | None = None) -> Split:
    """One fold from two sets of labels that have one legend and share no pixel."""
    order = np.argsort(np.concatenate([train.flat, test.flat]))
    both = replace(
        train,
        rows=np.concatenate([train.rows, test.rows])[order],
        columns=np.concatenate([train.columns, test.columns])[order],
        ids=np.concatenate([train.ids, test.ids])[order],
        groups=np.concatenate([train.groups, test.groups + (int(train.groups.max()) + 1)])[order],
    )
    gap, groups, _ = _gap_and_groups(cube, both, gap)
    trains = order < len(train)
    description = f"The test pixels are those of {test.name}."
    return Split(
        "given", replace(both, groups=groups), both.groups, ((trains, ~trains),), gap, description
    )
