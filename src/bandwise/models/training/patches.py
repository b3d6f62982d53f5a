"""Patches cut on demand from the features that lie near chosen pixels."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from bandwise.arrays import Integers
from bandwise.data.scene import Scene
from bandwise.errors import BandwiseError
from bandwise.features.projection import Projection
from bandwise.models.contract import Padding
from bandwise.models.neighbourhoods import neighbourhoods


@dataclass(frozen=True, eq=False)
class Patches:
    """Each pixel's features are held once, however many patches include it."""

    features: Tensor
    """(pixels, features), with the pixels of any one row of a patch next to each other."""
    starts: Tensor
    """(patches, patch): where each row of each patch begins in `features`."""

    def __len__(self) -> int:
        return len(self.starts)

    def to(self, device: str) -> "Patches":
        return Patches(self.features.to(device), self.starts.to(device))

    def take(self, which: slice) -> "Patches":
        return replace(self, starts=self.starts[which])

    def cut(self, which: Tensor | slice, order: Tensor | None = None) -> Tensor:
        """(N, features, patch, patch). `order` (N, patch * patch) rearranges a patch's pixels."""
        starts = self.starts[which]
        count, side = starts.shape
        pixels = (starts[:, :, None] + torch.arange(side, device=starts.device)).flatten(1)
        if order is not None:
            pixels = pixels.gather(1, order)
        values = self.features.index_select(0, pixels.flatten())
        return values.view(count, side, side, -1).permute(0, 3, 1, 2).contiguous()


def read_patches(
    scene: Scene,
    projection: Projection,
    rows: Integers,
    columns: Integers,
    patch: int,
    padding: Padding,
    memory: float = float("inf"),
) -> Patches:
    """The patches of distinct pixels, in the order given, within `memory` bytes."""
    starts = np.empty((len(rows), patch), np.int32)
    parts, held = [], 0
    for members, part in neighbourhoods(scene, projection, rows, columns, patch // 2, padding):
        covered = np.pad(part.wanted, (patch - 1, 2 * (patch // 2)))
        for axis in (0, 1):
            covered = np.asarray(sliding_window_view(covered, patch, axis).any(axis=-1))
        place = held + np.cumsum(covered).reshape(covered.shape) - 1
        down, across = np.nonzero(part.wanted)
        starts[members] = place[down[:, None] + np.arange(patch), across[:, None]]
        parts.append(part.features[covered])
        held += len(parts[-1])
        if 4 * held * projection.features > memory:
            raise BandwiseError(
                f"The patches around {len(rows):,} pixels of {scene.name} do not fit in the memory "
                "limit. Raise --memory, or set fewer components or a smaller patch."
            )
    features = np.empty((held, projection.features), np.float32)
    while parts:  # Each part is freed as it is copied, so nothing is held twice.
        last = parts.pop()
        features[held - len(last) : held] = last
        held -= len(last)
    return Patches(torch.from_numpy(features), torch.from_numpy(starts))
