"""MASSFormer: attention whose keys and values are extended by a pooled memory of the patch.

Sun et al., "MASSFormer: Memory-Augmented Spectral-Spatial Transformer for Hyperspectral Image
Classification", IEEE TGRS, 2024.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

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
    as_tokens,
    prepend,
)
from bandwise.networks.layers.training_convolutions import Convolutions
from bandwise.networks.spec import NetworkSpec, Recipe

_WIDTH = 64


class MemoryAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.recall = nn.Linear(_WIDTH, _WIDTH, bias=False)
        self.attention = Attention(_WIDTH, 8, bias=False, dropout=0.1, output_dropout=0.1)

    def forward(self, tokens: Tensor, memory: Tensor, *, keep: int | None = None) -> Tensor:
        result: Tensor = self.attention(tokens, self.recall(memory), keep=keep)
        return result


class MassFormer(StemNetwork):
    dense_gain = 1.5
    sequence = Convolutions

    def __init__(self, bands: int, patch: int, classes: int) -> None:
        check_sizes("massformer", bands, patch, classes, least_bands=3, least_patch=7)
        super().__init__(
            bands,
            patch,
            nn.Unflatten(1, (1, bands)),
            nn.Conv3d(1, 8, 3),
            nn.ReLU(),
            nn.Flatten(1, 2),
            nn.Conv2d(8 * (bands - 2), _WIDTH, 3),
            nn.ReLU(),
        )
        self.memory_dropout = Dropout(0.1)
        self.class_token = nn.Parameter(torch.zeros(_WIDTH))
        self.positions = nn.Parameter(0.001 * torch.randn((patch - 4) ** 2 + 1, _WIDTH))
        self.dropout = Dropout(0.2)
        self.blocks = nn.ModuleList(
            PreNormBlock(_WIDTH, MemoryAttention(), Mlp(_WIDTH, 512, dropout=0.1)) for _ in range(2)
        )
        self.head = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, classes))

    def classify(self, maps: Tensor) -> Tensor:
        sequence = maps.flatten(2)[..., None]
        means = functional.avg_pool2d(sequence, (3, 1))
        peaks = functional.max_pool2d(sequence, (7, 1), (5, 1))
        memory = self.memory_dropout(as_tokens(torch.cat([means, peaks], 2)))
        tokens = self.dropout(prepend(self.class_token, as_tokens(maps)) + self.positions)
        logits: Tensor = self.head(first_token(self.blocks, tokens, memory))
        return logits


SPECS = [
    NetworkSpec(
        name="massformer",
        family="CNN + transformer",
        paper="Sun et al. 2024, IEEE TGRS",
        build=MassFormer,
        patch=13,
        components=30,
        recipe=Recipe(learning_rate=5e-4, batch_size=32),
    )
]
