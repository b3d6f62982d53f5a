"""SimPoolFormer: a stream of attention pooling beside a stream of residual MLPs.

Roy, Jamali, Chanussot, Ghamisi, Ghaderpour and Shahabi, 2025, doi:10.1016/j.rsase.2025.101478.
"""

import torch
from torch import Tensor, nn

from bandwise.networks.layers.blocks import (
    PreNormBlock,
    first_token,
)
from bandwise.networks.layers.initialisation import normal_initialise
from bandwise.networks.layers.mlp import Mlp
from bandwise.networks.layers.sizes import check_sizes
from bandwise.networks.layers.stems import StemNetwork
from bandwise.networks.layers.tokens import (
    as_tokens,
    prepend,
)
from bandwise.networks.spec import NetworkSpec, Recipe

_WIDTH = 256
_TILE = 2


class SimPool(nn.Module):
    """One vector for all of a sample's tokens: their sum, weighted by likeness to their mean."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(_WIDTH, 1e-6)
        self.query = nn.Linear(_WIDTH, _WIDTH, bias=False)
        self.key = nn.Linear(_WIDTH, _WIDTH, bias=False)

    def forward(self, tokens: Tensor, *, keep: int | None = None) -> Tensor:
        values: Tensor = self.norm(tokens)
        # With one query, the key map can act on it instead of on every token.
        query: Tensor = self.query(tokens.mean(1, keepdim=True)) @ self.key.weight
        return torch.softmax(query @ values.transpose(1, 2) / _WIDTH**0.5, 2) @ values


class Affine(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(_WIDTH))
        self.shift = nn.Parameter(torch.zeros(_WIDTH))

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.addcmul(self.shift, tokens, self.scale)


class ResMlpBlock(nn.Module):
    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.before, self.between = Affine(), Affine()
        self.across = nn.Linear(tokens, tokens)
        self.mlp = Mlp(_WIDTH, _WIDTH)
        self.across_scale = nn.Parameter(torch.full((_WIDTH,), 1e-4))
        self.mlp_scale = nn.Parameter(torch.full((_WIDTH,), 1e-4))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self.before(tokens)
        mixed = self.across(tokens.transpose(1, 2)).transpose(1, 2)
        tokens = self.between(torch.addcmul(tokens, mixed, self.across_scale))
        return torch.addcmul(tokens, self.mlp(tokens), self.mlp_scale)


class SimPoolFormer(StemNetwork):
    dense_gain = 1.1

    def __init__(self, bands: int, patch: int, classes: int) -> None:
        check_sizes("simpoolformer", bands, patch, classes, least_patch=_TILE, patch_multiple=_TILE)
        # Each stream's own embedding is one half of this convolution.
        super().__init__(bands, patch, nn.Conv2d(bands, 2 * _WIDTH, _TILE, _TILE))
        tokens = (patch // _TILE) ** 2
        self.class_token = nn.Parameter(torch.randn(_WIDTH))
        self.positions = nn.Parameter(torch.randn(tokens + 1, _WIDTH))
        self.pool_blocks = nn.ModuleList(
            PreNormBlock(_WIDTH, SimPool(), Mlp(_WIDTH, 128), eps=1e-6) for _ in range(2)
        )
        self.pool_norm = nn.LayerNorm(_WIDTH, 1e-6)
        self.mlp_blocks = nn.Sequential(ResMlpBlock(tokens), ResMlpBlock(tokens))
        self.mlp_output = nn.Sequential(Affine(), nn.Linear(_WIDTH, _WIDTH))
        self.head = nn.Linear(_WIDTH, classes)
        normal_initialise(self.pool_blocks)
        normal_initialise(self.head)

    def classify(self, maps: Tensor) -> Tensor:
        first, second = as_tokens(maps).chunk(2, 2)
        pooled = first_token(self.pool_blocks, prepend(self.class_token, first) + self.positions)
        mixed = self.mlp_output(self.mlp_blocks(second).mean(1))
        logits: Tensor = self.head(self.pool_norm(pooled) + mixed)
        return logits


SPECS = [
    NetworkSpec(
        name="simpoolformer",
        family="Transformer",
        paper="Roy et al. 2025, doi:10.1016/j.rsase.2025.101478",
        build=SimPoolFormer,
        patch=8,
        components=15,
        preprocessing="pca-unit-range",
        recipe=Recipe(weight_decay=1e-6),
    )
]
