"""Groups of labels: joining those that lie close together, and dealing them into folds."""

import numpy as np

from bandwise.arrays import Integers
from bandwise.data.groups import joined_groups
from bandwise.data.labels import Labels

NEVER_TESTED = -1

# Past this many, the groups left are small, and taking turns within each class balances them.
_DEALT_WITH_CARE = 5000


def merge_groups(labels: Labels, gap: int) -> Integers:
    """Number groups from 0, joining those of one class within `gap` rows and columns.

    Pixels are binned in cells of side `gap + 1`, so those of a cell are all within the gap, and
    one search per neighbouring cell settles the rest. The time does not depend on the gap.
    """
    side = gap + 1
    cell_rows, down = np.divmod(labels.rows.astype(np.int64), side)
    cell_columns, across = np.divmod(labels.columns.astype(np.int64), side)
    # A spare row and column of cells keep neighbours from wrapping round.
    height, width = labels.grid.rows // side + 2, labels.grid.columns // side + 2
    keys = ((labels.targets * height + cell_rows) * width + cell_columns) * side + down
    order = np.argsort(keys, kind="stable")
    keys, down, across = keys[order], down[order], across[order]
    cells = keys // side

    same_cell = np.flatnonzero(np.diff(cells) == 0)
    links = [(same_cell, same_cell + 1)]
    for row_step, column_step in ((0, 1), (1, 0), (1, 1), (1, -1)):
        # A pixel of the next cell is within the gap if its offset in that cell is smaller than
        # ours in this one, along each axis that we step along.
        offsets = across if column_step >= 0 else gap - across
        least_so_far = np.minimum.accumulate(offsets - cells * side) + cells * side
        neighbours = cells + row_step * width + column_step
        last = np.searchsorted(keys, neighbours * side + (down if row_step else side)) - 1
        near = cells[last] == neighbours
        near &= last >= 0
        if column_step:
            near &= least_so_far[last] < offsets
        links.append((np.flatnonzero(near), last[near]))

    first, second = (order[np.concatenate(ends)] for ends in zip(*links, strict=True))
    return joined_groups(labels.groups, first, second)


def shared_border(labels: Labels) -> float:
    """The share of the classes' outlines that touches another class, not unlabelled ground."""
    # A spare column keeps a row's last pixel from touching the next row's first.
    width = labels.grid.columns + 1
    flat = labels.rows.astype(np.int64) * width + labels.columns
    own = other = 0
    for step in (1, width):
        found = np.searchsorted(flat, flat + step) % len(flat)
        labelled, same = flat[found] == flat + step, labels.ids[found] == labels.ids
        own += 2 * int((labelled & same).sum())
        other += 2 * int((labelled & ~same).sum())
    return other / (4 * len(flat) - own)


def deal_folds(targets: Integers, groups: Integers, folds: int, seed: int = 0) -> Integers:
    """Each pixel's fold, from 0, with whole groups dealt to spread every class evenly.

    A group that holds only classes found nowhere else is `NEVER_TESTED`.
    """
    rng = np.random.default_rng(seed)
    groups = np.unique(groups, return_inverse=True)[1]
    classes = int(targets.max()) + 1
    pairs, sizes = np.unique(groups.astype(np.int64) * classes + targets, return_counts=True)
    pair_groups, pair_classes = np.divmod(pairs, classes)
    starts = np.searchsorted(pair_groups, np.arange(groups.max() + 2))
    shared = np.bincount(pair_classes)[pair_classes] > 1
    shares = sizes / np.bincount(targets)[pair_classes]

    jitter = rng.lognormal(0, 0.5, len(starts) - 1)
    dealt = np.full(len(jitter), NEVER_TESTED)
    held = np.zeros((classes, folds))
    totals = rng.random(folds)

    def deal(group: int, fold: int | None = None) -> None:
        own = slice(starts[group], starts[group + 1])
        if fold is None:
            fold = np.lexsort((totals, shares[own] @ held[pair_classes[own]]))[0]
        held[pair_classes[own], fold] += shares[own]
        totals[fold] += sizes[own].sum()
        dealt[group] = fold

    # Networks run the first fold alone, so it gets a group of fair size from every class.
    misfit = np.abs(np.log(shares * folds * jitter[pair_groups]))
    fairest = np.flatnonzero(shared)[np.argsort(misfit[shared])]
    for pair in fairest[np.unique(pair_classes[fairest], return_index=True)[1]]:
        if not held[pair_classes[pair], 0]:
            deal(pair_groups[pair], 0)

    # Large groups go next, since they are the hardest to balance.
    order = np.argsort(-np.bincount(pair_groups, sizes) * jitter)
    order = order[(np.bincount(pair_groups, shared)[order] > 0) & (dealt[order] == NEVER_TESTED)]
    for group in order[:_DEALT_WITH_CARE]:
        deal(group)
    rest = order[_DEALT_WITH_CARE:]
    rest = rest[np.argsort(pair_classes[starts[rest]], kind="stable")]
    dealt[rest] = np.arange(len(rest)) % folds
    return dealt[groups]
