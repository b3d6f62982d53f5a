"""GAHT: three transformer stages, each opened by a convolution over groups of channels.

Mei, Song, Ma and Xu, "Hyperspectral Image Classification Using Group-Aware Hierarchical
Transformer", IEEE TGRS 60, 2022, doi:10.1109/TGRS.2022.3207933.
"""

import torch
from torch import Tensor, nn

from bandwise.errors import BandwiseError
from bandwise.networks.layers.attention import Attention
from bandwise.networks.layers.blocks import (
    PreNormBlock,
)
from bandwise.networks.layers.mlp import Mlp
from bandwise.networks.layers.sharing import Dense
from bandwise.networks.layers.sizes import check_size, check_sizes
from bandwise.networks.layers.stems import StemNetwork
from bandwise.networks.layers.tokens import (
    as_maps,
    as_tokens,
)
from bandwise.networks.spec import NetworkSpec, Recipe


def _embedding(inputs: int, width: int, groups: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, width, 3, padding=1, groups=groups)
    return nn.Sequential(convolution, nn.BatchNorm2d(width), nn.ReLU())


def _encoder(width: int, depth: int) -> nn.Sequential:
    blocks = [
        PreNormBlock(width, Attention(width, width // 32, scale=1), Mlp(width, width))
        for _ in range(depth)
    ]
    return nn.Sequential(*blocks, nn.LayerNorm(width))


class Gaht(StemNetwork):
    """The defaults are the authors' for Salinas."""

    dense_gain = 1.05

    def __init__(
        self,
        bands: int,
        patch: int,
        classes: int,
        *,
        groups: int = 16,
        first_depth: int = 2,
        second_depth: int = 1,
        third_depth: int = 1,
    ) -> None:
        check_sizes("gaht", bands, patch, classes)
        if groups < 1 or 64 % groups:
            raise BandwiseError(f"gaht cannot use groups={groups}: groups must divide 64.")
        depths = {"first": first_depth, "second": second_depth, "third": third_depth}
        for stage, depth in depths.items():
            check_size("gaht", f"{stage}_depth", depth)
        filled = bands + -bands % groups
        super().__init__(filled, patch, *_embedding(filled, 256, groups))
        self.embeddings = nn.ModuleList([_embedding(256, 128, groups), _embedding(128, 64, groups)])
        self.encoders = nn.ModuleList(map(_encoder, (256, 128, 64), depths.values()))
        self.head = nn.Linear(64, classes)

    def _fill_groups(self, values: Tensor, axis: int) -> Tensor:
        missing = self.bands - values.shape[axis]
        return torch.cat([values, *[values.narrow(axis, -1, 1)] * missing], axis)

    def classify(self, maps: Tensor) -> Tensor:
        first, *later = self.encoders
        tokens = first(as_tokens(maps).contiguous())
        for embedding, encoder in zip(self.embeddings, later, strict=True):
            tokens = encoder(as_tokens(embedding(as_maps(tokens, self.patch))))
        logits: Tensor = self.head(tokens.mean(1))
        return logits

    def forward(self, patches: Tensor) -> Tensor:
        return super().forward(self._fill_groups(patches, 1))

    def dense(self) -> Dense:
        shared = super().dense()
        return lambda tile: shared(self._fill_groups(tile, 2))


SPECS = [
    NetworkSpec(
        name="gaht",
        family="CNN + transformer",
        paper="Mei et al. 2022, doi:10.1109/TGRS.2022.3207933",
        build=Gaht,
        patch=7,
        components=None,
        preprocessing="unit-range-centred",
        padding="reflect",
        recipe=Recipe(
            epochs=300,
            optimizer="sgd",
            momentum=0.9,
            weight_decay=1e-4,
            validation=0.2,
            augmentation="flips-and-turns",
        ),
    )
]
