"""Networks that open with layers whose work neighbouring patches can share."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn

from bandwise.networks.layers.cores import map_on_cores, worker_count
from bandwise.networks.layers.sharing import Dense, share
from bandwise.networks.layers.variants import sliding
from bandwise.parallel import chunks


class Stack(nn.Module):
    """Convolutions and linear layers, from the patch to the logits."""

    sequence = nn.Sequential

    def __init__(self, bands: int, patch: int, *layers: nn.Module) -> None:
        super().__init__()
        self.bands, self.patch = bands, patch
        self.stem = self.sequence(*layers)

    def forward(self, patches: Tensor) -> Tensor:
        logits: Tensor = self.stem(patches)
        return logits

    def dense(self) -> Dense:
        return share(self.stem, self.bands, self.patch)


class StemNetwork(Stack, ABC):
    """A convolutional stem, then a part that runs once per patch."""

    @abstractmethod
    def classify(self, maps: Tensor) -> Tensor:
        """The stem's (N, channels, side, side) to logits."""

    def forward(self, patches: Tensor) -> Tensor:
        return self.classify(self.stem(patches))

    def dense(self) -> Dense:
        return share(self.stem, self.bands, self.patch, self.classify)


def share_rows(
    encode: Callable[[Tensor], Tensor], classify: Callable[[Tensor], Tensor], patch: int, batch: int
) -> Dense:
    """The `dense()` of a network that opens by treating each row of a patch on its own.

    `encode` maps a row of pixels, (N + patch - 1, bands), to the features (N, ...) of its N
    overlapping patch rows. `classify` maps (N, patch, ...) to logits. On a CPU, N <= `batch`.
    """

    def column_logits(column: Tensor) -> Tensor:
        held = sliding(map(encode, column), patch)
        return torch.stack([classify(torch.stack(list(rows), 1)) for rows in held])

    def dense(tile: Tensor) -> Tensor:
        step = batch if tile.is_cpu else 64 * batch
        parts = chunks(tile.shape[1] - patch + 1, step)
        columns = [tile[:, part.start : part.stop + patch - 1] for part in parts]
        workers = worker_count() if tile.is_cpu else 1
        return torch.cat(map_on_cores(column_logits, columns, workers), 1)

    return dense
