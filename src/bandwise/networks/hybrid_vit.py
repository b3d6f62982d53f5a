"""Hybrid-ViT: one embedding of the whole patch, four transformer blocks and a cross-attention.

This is the baseline of that name in the comparisons of Ahmad et al., Remote Sensing Letters
16(4), 2025. It is not the network of Arshad et al., whose code is not public.
"""

import torch
from torch import Tensor, nn

from bandwise.networks.layers.attention import Attention, attend
from bandwise.networks.layers.blocks import (
    PostNormBlock,
    first_token,
)
from bandwise.networks.layers.initialisation import keras_initialise
from bandwise.networks.layers.mlp import Mlp, linear_stack
from bandwise.networks.layers.sizes import check_sizes
from bandwise.networks.layers.stems import StemNetwork
from bandwise.networks.layers.tokens import (
    as_tokens,
    channel_sinusoids,
)
from bandwise.networks.recipes import AHMAD
from bandwise.networks.spec import NetworkSpec

_WIDTH = 64


class HybridVit(StemNetwork):
    dense_gain = 1.03
    positions: Tensor

    def __init__(self, bands: int, patch: int, classes: int) -> None:
        check_sizes("hybrid-vit", bands, patch, classes)
        super().__init__(bands, patch, nn.Conv2d(bands, _WIDTH, patch))
        self.register_buffer("positions", channel_sinusoids(2, _WIDTH))
        self.blocks = nn.ModuleList(
            PostNormBlock(
                _WIDTH,
                Attention(_WIDTH, 8, _WIDTH, output_dropout=0.1),
                Mlp(_WIDTH, 4 * _WIDTH, activation=nn.ReLU, dropout=0.1),
                eps=1e-6,
            )
            for _ in range(4)
        )
        self.query = nn.Linear(_WIDTH, _WIDTH)
        self.key = nn.Linear(_WIDTH, _WIDTH)
        self.head = linear_stack([2 * _WIDTH, 256, 256], nn.ReLU).append(nn.Linear(256, classes))
        keras_initialise(self)

    def classify(self, maps: Tensor) -> Tensor:
        # As released, the embedding and a zero class token each take both positions.
        values = as_tokens(maps) + self.positions
        summary = first_token(self.blocks, torch.cat([self.positions.expand_as(values), values], 1))
        answer = attend(self.query(summary[:, None]), self.key(values), values, heads=1)
        logits: Tensor = self.head(torch.cat([summary, answer[:, 0]], 1))
        return logits


SPECS = [
    NetworkSpec(
        name="hybrid-vit",
        family="Transformer",
        paper="Ahmad et al. 2025, Remote Sensing Letters 16(4)",
        build=HybridVit,
        patch=8,
        components=15,
        recipe=AHMAD,
    )
]
