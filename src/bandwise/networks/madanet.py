"""MADANet: multiscale aggregation units beside channel and spatial attention.

Cui, Wen, Song and He, Remote Sensing 15, 5222, 2023. The released model never connects its
multiscale branch; here that branch joins the attention branch before the last convolution.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.networks.layers.filters import read_filters
from bandwise.networks.layers.initialisation import keras_initialise
from bandwise.networks.layers.mlp import linear_stack
from bandwise.networks.layers.sharing import Dense, Stem
from bandwise.networks.layers.sizes import check_sizes
from bandwise.networks.layers.strips import Strips
from bandwise.networks.layers.variants import Rows, sliding, windows
from bandwise.networks.spec import NetworkSpec, Recipe

_WIDTH = 128
_HALF = _WIDTH // 2


def _norm(channels: int = _HALF) -> nn.BatchNorm2d:
    return nn.BatchNorm2d(channels, eps=1e-3)


def _pointwise() -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(_HALF, _HALF, 1), nn.ReLU(), _norm())


def _depthwise(taps: int, stride: int, channels: int = _HALF) -> nn.Conv2d:
    return nn.Conv2d(channels, channels, taps, stride, taps // 2, groups=channels, bias=False)


class AggregationUnit(nn.Module):
    def __init__(self, stride: int) -> None:
        super().__init__()
        self.norm = _norm(_WIDTH)
        self.bypass = nn.Sequential(*([_depthwise(3, stride), _pointwise()] if stride > 1 else []))
        self.opening = _pointwise()
        self.scales = nn.ModuleList(_depthwise(taps, stride) for taps in (3, 5, 7))
        self.product_norm = _norm()
        self.closing = nn.Sequential(_norm(), _pointwise())

    def forward(self, maps: Tensor) -> Tensor:
        first, second = self.norm(maps).chunk(2, 1)
        opened = self.opening(second)
        small, medium, large = (scale(opened) for scale in self.scales)
        halves = self.bypass(first), self.closing(self.product_norm(small * medium) * large)
        # Interleaving the halves is the channel shuffle.
        return torch.stack([half.movedim(1, 3) for half in halves], 4).flatten(3).movedim(3, 1)


class DualAttention(nn.Module):
    """The map with its channels scaled, and the spatial attention as one more channel."""

    def __init__(self) -> None:
        super().__init__()
        self.channels = linear_stack([_WIDTH, 16, _WIDTH], nn.ReLU)
        self.spatial = nn.Conv2d(2, 1, 3, padding=1, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        scales = (self.channels(maps.amax((2, 3))) + self.channels(maps.mean((2, 3)))).sigmoid()
        spatial = self.spatial(torch.stack([maps.amax(1), maps.mean(1)], 1)).sigmoid()
        both = [maps * scales[..., None, None], spatial]
        return torch.cat([part.movedim(1, 3) for part in both], 3).movedim(3, 1)


def _pooled(rows: Rows, norm: nn.Module, kinds: int, cells: list[tuple[int, ...]]) -> Rows:
    """Normalise and pool a stem's rows. Each of `cells` lists the kinds of its three positions."""

    def peaks(parts: Sequence[Tensor]) -> Tensor:
        first, second, third = parts
        return torch.stack([first[a].maximum(second[b]).maximum(third[c]) for a, b, c in cells], 1)

    def along(row: Tensor) -> Tensor:
        row = norm(row.reshape(-1, _WIDTH, 1, 1)).view(kinds, kinds, -1, _WIDTH).transpose(0, 1)
        return peaks([row[:, :, :-2], row[:, :, 1:-1], row[:, :, 2:]])

    for held in sliding(map(along, rows), 3):
        yield peaks(held).transpose(0, 1).flatten(0, 1)


class MadaNet(nn.Module):
    dense_gain = 4.0

    def __init__(self, bands: int, patch: int, classes: int) -> None:
        super().__init__()
        check_sizes("madanet", bands, patch, classes, least_patch=3)
        self.bands, self.patch = bands, patch
        self.stem = nn.Sequential(nn.Conv2d(bands, _WIDTH, 3, padding=1), nn.ReLU())
        self.norm = _norm(_WIDTH)
        self.attention = nn.Sequential(DualAttention(), _depthwise(3, 2, _WIDTH + 1))
        self.multiscale = nn.Sequential(
            *map(AggregationUnit, (2, 1, 1)), nn.Conv2d(_WIDTH, _HALF, 1), nn.ReLU()
        )
        self.fusion = nn.Conv2d(_WIDTH + 1 + _HALF, _HALF, 1)
        self.head = nn.Linear(_HALF, classes)
        keras_initialise(self)

    def _classify(self, maps: Tensor) -> Tensor:
        both = torch.cat([self.attention(maps), self.multiscale(maps)], 1)
        logits: Tensor = self.head(self.fusion(both).relu().mean((2, 3)))
        return logits

    def forward(self, patches: Tensor) -> Tensor:
        maps = self.stem(patches.contiguous(memory_format=torch.channels_last))
        return self._classify(functional.max_pool2d(self.norm(maps), 3))

    def dense(self) -> Dense:
        side = self.patch // 3
        stem = Stem(read_filters(self.stem, self.bands, self.patch), self.patch, 3 * side)
        cells = [tuple(stem.kinds[3 * cell : 3 * cell + 3]) for cell in range(side)]
        distinct = list(dict.fromkeys(cells))

        def logit_rows(strip: Tensor) -> Iterator[Tensor]:
            pooled = _pooled(stem(strip), self.norm, max(stem.kinds) + 1, distinct)
            for maps in windows(pooled, list(map(distinct.index, cells)), 3):
                yield self._classify(maps.permute(0, 3, 1, 2))

        held = (self.patch + 8) * stem.row_bytes + 8 * 4 * side * side * _WIDTH
        return Strips(logit_rows, self.patch, stem.column_bytes + held)

    def penalty(self) -> Tensor:
        return 0.01 * self.head.weight.square().sum()


SPECS = [
    NetworkSpec(
        name="madanet",
        family="CNN",
        paper="Cui et al. 2023, Remote Sensing 15, 5222",
        build=MadaNet,
        patch=27,
        components=32,
        preprocessing="pca-unit-components",
        recipe=Recipe(epochs=500, batch_size=32, learning_rate=1e-4, epsilon=1e-7),
    )
]
