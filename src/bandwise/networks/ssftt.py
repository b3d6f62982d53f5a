"""SSFTT: two convolutions, four learned tokens and one transformer block.

Sun, Zhao, Zheng and Wu, "Spectral-Spatial Feature Tokenization Transformer for Hyperspectral
Image Classification", IEEE TGRS 60, 2022, doi:10.1109/TGRS.2022.3144158.
"""

import torch
from torch import Tensor, nn

from bandwise.networks.layers.attention import Attention
from bandwise.networks.layers.blocks import (
    PreNormBlock,
    first_token,
)
from bandwise.networks.layers.dropout import Dropout
from bandwise.networks.layers.mlp import Mlp
from bandwise.networks.layers.sizes import check_sizes
from bandwise.networks.layers.stems import StemNetwork
from bandwise.networks.layers.tokens import (
    Tokenizer,
    as_tokens,
    prepend,
)
from bandwise.networks.spec import NetworkSpec

_WIDTH = 64
_TOKENS = 4


class Ssftt(StemNetwork):
    def __init__(self, bands: int, patch: int, classes: int) -> None:
        check_sizes("ssftt", bands, patch, classes, least_bands=3, least_patch=5)
        super().__init__(
            bands,
            patch,
            nn.Unflatten(1, (1, bands)),
            nn.Conv3d(1, 8, 3),
            nn.BatchNorm3d(8),
            nn.ReLU(),
            nn.Flatten(1, 2),
            nn.Conv2d(8 * (bands - 2), _WIDTH, 3),
            nn.BatchNorm2d(_WIDTH),
            nn.ReLU(),
        )
        self.tokenizer = Tokenizer(_TOKENS, _WIDTH)
        self.class_token = nn.Parameter(torch.zeros(_WIDTH))
        self.positions = nn.Parameter(0.02 * torch.randn(_TOKENS + 1, _WIDTH))
        self.dropout = Dropout(0.1)
        # As released, scores are scaled by the full width and not by a head's.
        attention = Attention(_WIDTH, 8, scale=_WIDTH**-0.5, output_dropout=0.1)
        self.block = PreNormBlock(_WIDTH, attention, Mlp(_WIDTH, 8, dropout=0.1))
        self.head = nn.Linear(_WIDTH, classes)
        nn.init.xavier_uniform_(self.head.weight)
        nn.init.normal_(self.head.bias, std=1e-6)

    def classify(self, maps: Tensor) -> Tensor:
        tokens = prepend(self.class_token, self.tokenizer(as_tokens(maps))) + self.positions
        logits: Tensor = self.head(first_token([self.block], self.dropout(tokens)))
        return logits


SPECS = [
    NetworkSpec(
        name="ssftt",
        family="CNN + transformer",
        paper="Sun et al. 2022, doi:10.1109/TGRS.2022.3144158",
        build=Ssftt,
        patch=13,
        components=30,
    )
]
