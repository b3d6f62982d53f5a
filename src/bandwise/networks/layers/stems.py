"""Networks that open with layers whose work neighbouring patches can share."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from bandwise.networks.layers.sharing import Dense, share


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

    def column_logits(column: Tensor) -> Iterator[Tensor]:
        rows: deque[Tensor] = deque(maxlen=patch)
        for pixels in column:
            rows.append(encode(pixels))
            if len(rows) == patch:
                yield classify(torch.stack(list(rows), 1))

    def dense(tile: Tensor) -> Tensor:
        step = batch if tile.is_cpu else 16 * batch
        columns = [
            torch.stack(list(column_logits(tile[:, left : left + step + patch - 1])))
            for left in range(0, tile.shape[1] - patch + 1, step)
        ]
        return torch.cat(columns, 1)

    return dense
