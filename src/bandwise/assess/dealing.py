"""Dealing fields into folds, with a gap between each fold's test and training pixels."""

import numpy as np

from bandwise.arrays import Floats, Integers, Mask
from bandwise.assess.draws import thin
from bandwise.assess.ground import beyond
from bandwise.assess.groups import deal_folds
from bandwise.data.labels import Labels

_ENOUGH = 0.6
"""With this much `_support`, neighbouring fields need not be held out together."""
_TOO_LITTLE = 0.15
"""With less, the gap is narrowed if it may be."""
_DISTRICTS = (2, 3, 5, 8)
"""The sides, in gaps, of the districts that are tried."""
_LABELS_TRIED = 3000


def deal_fields(
    labels: Labels, places: Floats, folds: int, gaps: tuple[int, int], seed: int
) -> tuple[list[tuple[Mask, Mask]], int]:
    """Each fold's training and test pixels, and the gap: the widest in `gaps` that is affordable.

    Where fields are small and close, the gap would leave little to train on. Those of a district
    are then held out together. The labels' groups are the fields, numbered from 0.
    """
    (least, gap), fields, targets = gaps, labels.groups, labels.targets
    sizes = np.bincount(fields)
    centres = np.column_stack([np.bincount(fields, axis) / sizes for axis in places.T])
    tried = thin(targets, _LABELS_TRIED, seed) & (labels.groups_per_class > 1)[targets]

    def scored(dealt: Integers) -> tuple[float, Integers]:
        return _support(targets[tried], places[tried], dealt[tried], gap), dealt

    apart = deal_folds(targets, fields, folds, seed)
    while True:
        support, dealt = scored(apart)
        for side in _DISTRICTS if gap and support < _ENOUGH else ():
            districts = np.unique(centres // (side * gap), axis=0, return_inverse=True)[1]
            together = scored(deal_folds(targets, districts[fields], folds, seed))
            support, dealt = max((support, dealt), together, key=lambda pair: pair[0])
        if support >= _TOO_LITTLE or gap == least:
            tests = (dealt == fold for fold in range(folds))
            return [(beyond(places, test, gap), test) for test in tests], gap
        gap = max(gap * 2 // 3, least)


def _support(targets: Integers, places: Floats, dealt: Integers, gap: int) -> float:
    """The share of a label's class that trains while it is tested, on average."""
    sizes, total = np.bincount(targets), 0.0
    for fold in range(dealt.max(initial=-1) + 1):
        trained = np.bincount(targets[beyond(places, dealt == fold, gap)], minlength=len(sizes))
        total += (trained / sizes.clip(1))[targets[dealt == fold]].sum()
    return total / max(len(targets), 1)
