"""Labels divided into folds of training and test pixels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from bandwise.arrays import Integers, Mask
from bandwise.data.labels import Labels


class Fold(NamedTuple):
    train: Labels
    test: Labels


@dataclass(frozen=True, eq=False)
class Folds:
    """Held as masks over one table of labels, so that more folds take little more memory."""

    kind: Literal["groups", "blocks", "cubes", "random", "given"]
    labels: Labels
    """Its groups are the units that intervals resample."""
    training_groups: Integers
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
    def has_test_labels(self) -> bool:
        """Whether the test pixels are kept from the delivered model, and from all calibration."""
        return self.kind in ("random", "given")

    @property
    def for_fitting(self) -> Labels:
        return replace(self.labels, groups=self.training_groups)

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "folds": len(self),
            "gap_pixels": int(self.gap),
            "description": self.description,
        }


def runnable(labels: Labels, masks: Iterable[tuple[Mask, Mask]]) -> tuple[tuple[Mask, Mask], ...]:
    """Test only classes that the fold also trains on, and drop folds that cannot be run."""
    targets, kept = labels.targets, []
    for train, test in masks:
        trained = np.bincount(targets[train], minlength=len(labels.legend)) > 0
        test = test & trained[targets]
        if test.any() and trained.sum() > 1:
            kept.append((train, test))
    return tuple(kept)
