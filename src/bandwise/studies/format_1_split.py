"""The spatial split of the release that wrote format 1, whose folders do not list their pixels.

It serves only to recognise their fits. Never change what it draws.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from bandwise.assess.folds import Folds, runnable
from bandwise.assess.groups import deal_folds, merge_groups, shared_border
from bandwise.assess.splits import SpatialSplit
from bandwise.assess.texture import Texture
from bandwise.data.labels import Labels
from bandwise.data.training_set import TrainingSet

_LEAST_GAP, _LEAST_BLOCK = 5, 4


def divide_as_then(split: SpatialSplit, data: TrainingSet, seed: int) -> Folds:
    labels, (merged, gap, reason) = data.labels, _joined(data, split.gap)
    for blocked, why in (
        (_share_in_several_groups(merged) <= 0.25, "Nearly every class is a single group"),
        (len(labels) >= 0.8 * data.scene.valid_pixels, "The labels cover the scene wall to wall"),
        (shared_border(labels) > 0.5, "Where there are labels, they lie wall to wall"),
    ):
        if blocked:
            return _blocks(labels, split.folds, gap, seed, why)
    dealt = deal_folds(labels.targets, merged.groups, split.folds, seed)
    masks = runnable(labels, [(dealt != fold, dealt == fold) for fold in range(split.folds)])
    description = (
        f"Whole groups of labels are held out in turn: {merged.groups.max() + 1:,} groups in "
        f"{len(masks)} folds. Groups of one class count as one if they lie within a gap of {gap} "
        f"pixels ({reason})."
    )
    return Folds("groups", merged, labels.groups, masks, gap, description)


def _joined(data: TrainingSet, gap: int | None) -> tuple[Labels, int, str]:
    """The labels with near groups joined, the gap, and the reason for that gap."""

    def at(gap: int) -> Labels:
        labels = data.labels
        return replace(labels, groups=merge_groups(labels, min(gap, max(labels.grid.shape))))

    if gap is not None:
        return at(gap), gap, "as given"
    reach = Texture.of(data).reach
    gap = max(reach, _LEAST_GAP)
    while gap > _LEAST_GAP and _share_in_several_groups(at(gap)) < 0.5:
        gap = max(gap * 2 // 3, _LEAST_GAP)
    narrowed = ", but so wide a gap leaves too few groups" * (gap < reach)
    return at(gap), gap, f"the spectra stay correlated over {reach}{narrowed}"


def _share_in_several_groups(labels: Labels) -> float:
    counts = labels.groups_per_class
    return float((counts > 1).sum() / (counts > 0).sum())


def _blocks(labels: Labels, folds: int, gap: int, seed: int, reason: str) -> Folds:
    rows, columns = (at.astype(np.int64) - at.min() for at in (labels.rows, labels.columns))
    targets, sizes = labels.targets, np.bincount(labels.targets)
    side = max(int(np.sqrt((rows.max() + 1) * (columns.max() + 1) / (3 * folds))), _LEAST_BLOCK)
    while True:
        width = int(columns.max()) // side + 3
        blocks = rows // side * width + columns // side
        dealt = deal_folds(targets, blocks, folds, seed)
        held = [np.bincount(targets[dealt == f], minlength=len(sizes)) for f in range(-1, folds)]
        spread = (np.max(held, axis=0) <= sizes * 2 / 3).sum(where=sizes > 1)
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
    masks = runnable(labels, [(~near[fold], dealt == fold) for fold in range(folds)])
    description = (
        f"{reason}, so square blocks of {side} pixels are held out in turn, and training pixels "
        f"within {margin} of a test block are left out. Test blocks can share a field with "
        "training blocks, so accuracy on new ground is likely to be lower."
    )
    return Folds(
        "blocks", replace(labels, groups=blocks), labels.groups, masks, margin, description
    )
