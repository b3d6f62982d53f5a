"""Holding out whole cubes."""

from dataclasses import dataclass, replace

import numpy as np

from bandwise.arrays import Integers, Mask
from bandwise.assess.folds import Folds, runnable
from bandwise.assess.ground import beyond, ground_of
from bandwise.assess.groups import deal_folds
from bandwise.assess.splits import Split, field_labels
from bandwise.data.groups import joined_groups
from bandwise.data.training_set import TrainingSet
from bandwise.errors import BandwiseError


@dataclass(frozen=True)
class CubeSplit(Split):
    """A group that reaches into a held-out cube does not train in any other cube either."""

    folds: int = 5

    def divide(self, data: TrainingSet, seed: int = 0) -> Folds:
        labels, groups = data.labels, data.labels.groups
        cubes = data.scene.cube_numbers(labels.rows)
        if cubes[0] == cubes[-1]:
            raise BandwiseError(
                "The split 'cube' holds out whole cubes, and only one cube has labels. "
                "Label another, or use the split 'spatial'."
            )
        units = _specimens(cubes, groups)
        dealt = deal_folds(labels.targets, units, self.folds, seed)
        tested = [dealt == fold for fold in range(self.folds)]
        trained = self._trained(data, tested)
        masks = runnable(labels, zip(trained, tested, strict=True))
        count = len(np.unique(cubes))
        description = f"Whole cubes are held out in turn: {count:,} cubes in {len(masks)} folds."
        if units.max() + 1 < count:
            description += (
                f" Cubes of one specimen stay together, which makes {units.max() + 1:,} groups."
            )
        if any(not (train | test).all() for train, test in zip(trained, tested, strict=True)):
            description += " Labels that share a field or group with a test cube, "
            description += "or lie beside its labels, do not train."
        if not masks:
            description = (
                "No class has labels in two separate cubes, so accuracy is not assessed. "
                "Label a second cube for each class."
            )
        return Folds("cubes", replace(labels, groups=units), groups, masks, 0, description)

    def _trained(self, data: TrainingSet, tested: list[Mask]) -> list[Mask]:
        """For each fold, the labels that share no field with its test cubes and keep the gap."""
        ground, labels = ground_of(data.scene), data.labels
        fields, gap = field_labels(data, self.gap) if ground.placed.any() else (labels, 0)
        places = ground.places(labels.rows, labels.columns)
        return [
            beyond(places, test, gap) & ~np.isin(fields.groups, fields.groups[test])
            for test in tested
        ]


def _specimens(cubes: Integers, groups: Integers) -> Integers:
    """Number the cubes, as one where they hold the same group and no other."""
    starts = np.flatnonzero(np.diff(cubes, prepend=-1))
    whole = starts[np.minimum.reduceat(groups, starts) == np.maximum.reduceat(groups, starts)]
    _, first, same = np.unique(groups[whole], return_index=True, return_inverse=True)
    return joined_groups(cubes, whole, whole[first][same])
