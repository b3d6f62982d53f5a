"""Which pixels train, validate and pretrain a network, and how an epoch is batched."""

import hashlib
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bandwise.arrays import Floats, Integers, Mask
from bandwise.data.training_set import TrainingSet
from bandwise.features.projection import Projection
from bandwise.models.contract import FitOptions, Padding
from bandwise.models.training.patches import Patches, read_patches

# The rest of the memory limit is for PyTorch, the network and its gradients.
_MEMORY_SHARE = 0.6

# Odds of: unchanged, either flip, the three turns.
_TRANSFORM_ODDS = {
    "flips": [0.25, 0.25, 0.25, 0.0, 0.25, 0.0],
    "flips-and-turns": [0.5, 0.1, 0.1, 0.1, 0.1, 0.1],
}


@dataclass(frozen=True, eq=False)
class Samples:
    training: Patches
    targets: Tensor
    validation: Patches
    validation_targets: Tensor
    unlabelled: Patches
    classes: int
    digest: str
    """Of every value above, so that a checkpoint recognises its data."""


def held_out(targets: Integers, share: float, rng: np.random.Generator) -> Mask:
    """A share of each class, leaving every class a pixel."""
    chosen = np.zeros(len(targets), bool)
    for target in np.unique(targets):
        members = rng.permutation(np.flatnonzero(targets == target))
        chosen[members[: min(int(share * len(members) + 0.5), len(members) - 1)]] = True
    return chosen


def read_samples(
    data: TrainingSet,
    projection: Projection,
    patch: int,
    padding: Padding,
    *,
    validation_share: float,
    unlabelled: int,
    options: FitOptions,
) -> Samples:
    scene, labels, validation, device = data.scene, data.labels, data.validation, options.device
    rng = np.random.default_rng(options.seed)
    if validation is None or not len(validation):
        aside = held_out(labels.targets, validation_share, rng)
        labels, validation = labels.take(~aside), labels.take(aside)
    others = labels.flat[:0]
    if unlabelled:
        others = np.ravel_multi_index(scene.random_pixels(unlabelled, rng), scene.grid.shape)
    flat, position = np.unique(
        np.concatenate([labels.flat, validation.flat, others]), return_inverse=True
    )
    rows, columns = np.divmod(flat, scene.grid.columns)
    memory = _MEMORY_SHARE * options.memory
    distinct = read_patches(scene, projection, rows, columns, patch, padding, memory)
    patches = Patches(distinct.features, distinct.starts[torch.from_numpy(position)])
    digest = hashlib.sha256()
    for array in (patches.features.numpy(), patches.starts.numpy(), labels.ids, validation.ids):
        digest.update(np.ascontiguousarray(array).data)
    patches = patches.to(device)
    first, second = len(labels), len(labels) + len(validation)
    return Samples(
        patches.take(slice(first)),
        torch.from_numpy(labels.targets).to(device),
        patches.take(slice(first, second)),
        torch.from_numpy(validation.targets).to(device),
        patches.take(slice(second, None)),
        len(labels.legend),
        digest.hexdigest(),
    )


def batch_count(samples: int, batch_size: int) -> int:
    """Batches differ in size by one at most, and none holds a lone sample."""
    return max(min(-(-samples // batch_size), samples // 2), 1)


class Epoch:
    """The batches of one pass over some patches, drawn wholly from `rng`."""

    def __init__(
        self, patches: Patches, batch_size: int, augmentation: str, rng: np.random.Generator
    ) -> None:
        self._patches = patches
        count, side = patches.starts.shape
        batches = batch_count(count, batch_size)

        def on_device(values: Integers | Floats) -> Tensor:
            return torch.from_numpy(values).to(patches.starts.device)

        self.members = on_device(rng.permutation(count)).tensor_split(batches)
        self._transforms: tuple[Tensor, ...] = ()
        if odds := _TRANSFORM_ODDS.get(augmentation):
            grid = np.arange(side * side).reshape(side, side)
            moved = [grid, grid[::-1], grid[:, ::-1], *(np.rot90(grid, k) for k in (1, 2, 3))]
            self._orders = on_device(np.reshape(moved, (len(moved), -1)))
            self._transforms = on_device(rng.choice(6, count, p=odds)).tensor_split(batches)

    def cut(self, batch: int) -> Tensor:
        order = self._orders[self._transforms[batch]] if self._transforms else None
        return self._patches.cut(self.members[batch], order)
