"""LSGA-ViT: attention with one input map and a fixed Gaussian bias towards the central token.

Ma et al., "Light Self-Gaussian-Attention Vision Transformer for Hyperspectral Image
Classification", IEEE TIM, 2023.
"""

import torch
from torch import Tensor, nn

from bandwise.networks.layers.attention import attend
from bandwise.networks.layers.blocks import (
    PreNormBlock,
    drop_path_rates,
)
from bandwise.networks.layers.initialisation import normal_initialise
from bandwise.networks.layers.mlp import Mlp
from bandwise.networks.layers.sizes import check_sizes
from bandwise.networks.layers.stems import StemNetwork
from bandwise.networks.layers.tokens import (
    Tokenizer,
    as_tokens,
)
from bandwise.networks.spec import NetworkSpec, Recipe

_WIDTH = 120


class GaussianAttention(nn.Module):
    gaussian: Tensor

    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.tokenizer = Tokenizer(tokens, _WIDTH)
        self.query = nn.Linear(_WIDTH, _WIDTH)
        self.output = nn.Linear(_WIDTH, _WIDTH)
        # As released, distance is measured along the flattened tokens and not across the patch.
        squares = (torch.arange(tokens) - (tokens - 1) / 2).square()
        self.register_buffer("gaussian", torch.exp(-(squares[:, None] + squares) / 200))

    def forward(self, pixels: Tensor) -> Tensor:
        tokens = self.tokenizer(pixels)
        result: Tensor = self.output(
            attend(self.query(tokens), tokens, tokens, heads=12, bias=self.gaussian)
        )
        return result


class Lsga(StemNetwork):
    dense_gain = 1.3

    def __init__(self, bands: int, patch: int, classes: int) -> None:
        check_sizes("lsga", bands, patch, classes)
        super().__init__(
            bands,
            patch,
            nn.Unflatten(1, (1, bands)),
            nn.Conv3d(1, 4, 3, padding=1),
            nn.BatchNorm3d(4),
            nn.ReLU(),
            nn.Flatten(1, 2),
            nn.Conv2d(4 * bands, _WIDTH, 3, padding=1),
            nn.BatchNorm2d(_WIDTH),
            nn.ReLU(),
        )
        blocks = [
            PreNormBlock(
                _WIDTH, GaussianAttention(patch * patch), Mlp(_WIDTH, 4 * _WIDTH), drop_path=rate
            )
            for rate in drop_path_rates(0.1, 2)
        ]
        self.encoder = nn.Sequential(nn.LayerNorm(_WIDTH), *blocks, nn.LayerNorm(_WIDTH))
        self.head = nn.Linear(_WIDTH, classes)
        normal_initialise(self)

    def classify(self, maps: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoder(as_tokens(maps)).mean(1))
        return logits


SPECS = [
    NetworkSpec(
        name="lsga",
        family="CNN + transformer",
        paper="Ma et al. 2023, IEEE TIM",
        build=Lsga,
        patch=9,
        components=36,
        recipe=Recipe(epochs=70, batch_size=128, learning_rate=5e-4),
    )
]
