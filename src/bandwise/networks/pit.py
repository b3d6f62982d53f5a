"""PiT: a vision transformer whose token map is pooled between four stages.

Heo et al., "Rethinking Spatial Dimensions of Vision Transformers", ICCV 2021, at the sizes of
the hyperspectral port that accompanies HiT.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from bandwise.networks.layers.attention import Attention
from bandwise.networks.layers.blocks import (
    PreNormBlock,
    first_token,
)
from bandwise.networks.layers.dropout import Dropout
from bandwise.networks.layers.mlp import Mlp
from bandwise.networks.layers.sizes import check_size, check_sizes
from bandwise.networks.layers.tokens import (
    as_maps,
    as_tokens,
    prepend,
)
from bandwise.networks.recipes import DEEPHYPERX
from bandwise.networks.spec import NetworkSpec


class Pool(nn.Module):
    """Halve the map's side and double every token's width."""

    def __init__(self, width: int, side: int) -> None:
        super().__init__()
        self.side = side
        self.spatial = nn.Conv2d(width, 2 * width, 3, 2, 1, groups=width)
        self.channels = nn.Linear(2 * width, 2 * width)
        self.class_token = nn.Linear(width, 2 * width)

    def forward(self, tokens: Tensor) -> Tensor:
        pooled = as_tokens(self.spatial(as_maps(tokens[:, 1:], self.side)))
        return torch.cat([self.class_token(tokens[:, :1]), self.channels(pooled)], 1)


class Pit(nn.Module):
    def __init__(
        self,
        bands: int,
        patch: int,
        classes: int,
        *,
        width: int = 256,
        depth: int = 3,
        heads: int = 16,
    ) -> None:
        super().__init__()
        check_sizes("pit", bands, patch, classes, least_patch=3)
        for setting, value in {"width": width, "depth": depth, "heads": heads}.items():
            check_size("pit", setting, value)
        self.embedding = nn.Conv2d(bands, width, 3)
        side, last_width = patch - 2, 8 * width
        self.class_token = nn.Parameter(torch.randn(width))
        self.positions = nn.Parameter(torch.randn(side * side + 1, width))
        self.dropout = Dropout(0.1)
        self.layers = nn.ModuleList()
        for stage in range(4):
            if stage:
                self.layers.append(Pool(width, side))
                width, side = 2 * width, (side + 1) // 2
            for _ in range(depth):
                attention = Attention(width, heads, 64, bias=False, output_dropout=0.1)
                self.layers.append(
                    PreNormBlock(width, attention, Mlp(width, last_width, dropout=0.1))
                )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, classes))

    def forward(self, patches: Tensor) -> Tensor:
        maps = self.embedding(patches.contiguous(memory_format=torch.channels_last))
        tokens = self.dropout(prepend(self.class_token, as_tokens(maps)) + self.positions)
        logits: Tensor = self.head(first_token(self.layers, tokens))
        return logits


SPECS = [
    NetworkSpec(
        name="pit",
        family="Transformer",
        paper="Heo et al. 2021, ICCV",
        build=Pit,
        patch=15,
        components=None,
        preprocessing="unit-range",
        recipe=replace(DEEPHYPERX, learning_rate=1e-4, batch_size=100),
    )
]
