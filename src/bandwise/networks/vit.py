"""A vision transformer on 3 x 3 tiles, with no class token.

Dosovitskiy et al., "An Image is Worth 16x16 Words", ICLR 2021, at the size that Alkhatib
compares against, doi:10.1080/01431161.2026.2663567.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from bandwise.networks.layers.attention import Attention
from bandwise.networks.layers.blocks import (
    PreNormBlock,
)
from bandwise.networks.layers.dropout import Dropout
from bandwise.networks.layers.initialisation import keras_initialise
from bandwise.networks.layers.mlp import Mlp, linear_stack
from bandwise.networks.layers.sizes import check_size, check_sizes
from bandwise.networks.layers.tokens import (
    as_tokens,
)
from bandwise.networks.recipes import CONVVITMAMBA_BASELINE
from bandwise.networks.spec import NetworkSpec

_WIDTH = 64
_TILE = 3


class Vit(nn.Module):
    def __init__(self, bands: int, patch: int, classes: int, *, depth: int = 8) -> None:
        super().__init__()
        check_sizes("vit", bands, patch, classes, least_patch=_TILE)
        check_size("vit", "depth", depth)
        tokens = (patch // _TILE) ** 2
        self.tiles = nn.PixelUnshuffle(_TILE)
        self.side = patch - patch % _TILE
        self.embedding = nn.Linear(_TILE * _TILE * bands, _WIDTH)
        self.positions = nn.Parameter(torch.empty(tokens, _WIDTH).uniform_(-0.05, 0.05))
        blocks = [
            PreNormBlock(
                _WIDTH,
                Attention(_WIDTH, 4, _WIDTH, dropout=0.1),
                Mlp(_WIDTH, 2 * _WIDTH, dropout=0.1, activate_output=True),
                eps=1e-6,
            )
            for _ in range(depth)
        ]
        self.encoder = nn.Sequential(*blocks, nn.LayerNorm(_WIDTH, 1e-6))
        self.head = nn.Sequential(
            nn.Flatten(),
            Dropout(0.5),
            *linear_stack([tokens * _WIDTH, 2048, 1024], nn.GELU, 0.5),
            nn.Linear(1024, classes),
        )
        keras_initialise(self)

    def forward(self, patches: Tensor) -> Tensor:
        tiles = as_tokens(self.tiles(patches[:, :, : self.side, : self.side]))
        logits: Tensor = self.head(self.encoder(self.embedding(tiles) + self.positions))
        return logits


SPECS = [
    NetworkSpec(
        name="vit",
        family="Transformer",
        paper="Dosovitskiy et al. 2021, ICLR",
        build=Vit,
        patch=9,
        components=15,
        preprocessing="pca-unit-range",
        # The original decays by 1e-4 a step, and PyTorch multiplies its decay by the rate.
        recipe=replace(CONVVITMAMBA_BASELINE, optimizer="adamw", weight_decay=0.1),
    )
]
