"""HSIMAE: separate spatial and spectral encoders, pretrained as a masked autoencoder.

Wang et al., "HSIMAE: A Unified Masked Autoencoder with Large-Scale Pretraining for Hyperspectral
Image Classification", IEEE JSTARS, 2024. It pretrains on the user's scene, or on many cubes.
"""

from collections.abc import Iterable
from itertools import product
from math import ceil

import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.errors import BandwiseError
from bandwise.networks.layers.attention import Attention
from bandwise.networks.layers.blocks import (
    PreNormBlock,
    drop_path_rates,
)
from bandwise.networks.layers.initialisation import normal_initialise
from bandwise.networks.layers.mlp import SwiGlu
from bandwise.networks.layers.sizes import check_size, check_sizes
from bandwise.networks.layers.stems import StemNetwork
from bandwise.networks.spec import NetworkSpec, Preparation, Recipe

_GROUPS = 4
_TILE = 3
_DECODER_WIDTH = 64


def _positions(side: int, width: int) -> Tensor:
    """(groups, places, width): sines and cosines of the group, the column and the row."""
    group, row, column = torch.meshgrid(
        torch.arange(_GROUPS), torch.arange(side), torch.arange(side), indexing="ij"
    )
    parts = []
    for index, length in (group, width // 2), (column, width // 4), (row, width // 4):
        angles = index[..., None] / 10_000 ** (torch.arange(0, length, 2) / length)
        parts += [angles.sin(), angles.cos()]
    return torch.cat(parts, 3).flatten(1, 2)


def _blocks(width: int, heads: int, rates: Iterable[float]) -> nn.Sequential:
    hidden = 4 * ceil(2 * width / 3)
    return nn.Sequential(
        *(
            PreNormBlock(width, Attention(width, heads), SwiGlu(width, hidden), drop_path=rate)
            for rate in rates
        )
    )


def visible_tokens(samples: int, places: int, ratio: float, device: torch.device) -> Tensor:
    """(samples, groups, places): the numbers of the tokens on a random grid for each sample."""
    grids = list(product(range(2, _GROUPS + 1), range(2, places + 1)))
    misses = [abs(down * across - _GROUPS * places * (1 - ratio)) for down, across in grids]
    nearest = [grid for grid, miss in zip(grids, misses, strict=True) if miss == min(misses)]
    down, across = nearest[int(torch.randint(len(nearest), ()))]
    groups = torch.rand(samples, _GROUPS, 1, device=device).argsort(1)[:, :down]
    return groups * places + torch.rand(samples, 1, places, device=device).argsort(2)[..., :across]


class HsiMae(StemNetwork):
    """The classifier."""

    dense_gain = 1.01
    positions: Tensor

    def __init__(self, bands: int, patch: int, classes: int, width: int, depth: int) -> None:
        token = (bands // _GROUPS, _TILE, _TILE)
        embedding = nn.Conv3d(1, width, token, token)
        nn.init.trunc_normal_(embedding.weight)
        super().__init__(bands, patch, nn.Unflatten(1, (1, bands)), embedding, nn.Flatten(1, 2))
        self.register_buffer("positions", _positions(patch // _TILE, width))
        rates, apart = drop_path_rates(0.2, depth), 3 * depth // 4
        self.spatial = _blocks(width, width // 16, rates[:apart])
        self.spectral = _blocks(width, width // 16, rates[:apart])
        self.joint = _blocks(width, width // 16, rates[apart:]).append(nn.LayerNorm(width))
        self.head = nn.Linear(_GROUPS * width, classes)
        normal_initialise(self)

    def _grid(self, maps: Tensor) -> Tensor:
        """(N, groups, places, width)."""
        return torch.unflatten(maps.flatten(2), 1, (-1, _GROUPS)).movedim(1, 3) + self.positions

    def _encode(self, grid: Tensor) -> Tensor:
        _, groups, places, width = grid.shape
        spatial = self.spatial(grid.reshape(-1, places, width)).reshape(-1, groups, places, width)
        spectral = self.spectral(grid.transpose(1, 2).reshape(-1, groups, width))
        both = spatial + spectral.reshape(-1, places, groups, width).transpose(1, 2)
        tokens: Tensor = self.joint(both.flatten(1, 2))
        return tokens

    def classify(self, maps: Tensor) -> Tensor:
        grid = torch.unflatten(self._encode(self._grid(maps)), 1, (_GROUPS, -1))
        logits: Tensor = self.head(grid.mean(2).flatten(1))
        return logits


class MaskedHsiMae(HsiMae):
    """The classifier with the decoder that training needs."""

    decoder_positions: Tensor

    def __init__(
        self, bands: int, patch: int, classes: int, width: int, depth: int, reconstruction: float
    ) -> None:
        super().__init__(bands, patch, classes, width, depth)
        self.reconstruction = reconstruction
        positions = _positions(patch // _TILE, _DECODER_WIDTH)
        self.register_buffer("decoder_positions", positions.flatten(0, 1))
        self.bridge = nn.Linear(width, _DECODER_WIDTH)
        self.decoder = _blocks(_DECODER_WIDTH, 8, [0.0] * (2 * depth // 3))
        self.decoder.append(nn.LayerNorm(_DECODER_WIDTH))
        self.decoder.append(nn.Linear(_DECODER_WIDTH, bands // _GROUPS * _TILE * _TILE))
        normal_initialise(self.bridge)
        normal_initialise(self.decoder)

    def _reconstruction_loss(self, patches: Tensor, ratio: float) -> Tensor:
        grid = self._grid(self.stem(patches))
        visible = visible_tokens(len(grid), grid.shape[2], ratio, grid.device)
        numbers = visible.flatten(1)[..., None]
        seen = grid.flatten(1, 2).take_along_dim(numbers, 1).reshape(*visible.shape, -1)
        encoded = self.bridge(self._encode(seen))
        filled = encoded.mean(1, keepdim=True).expand(-1, len(self.decoder_positions), -1)
        filled = filled.scatter(1, numbers.expand_as(encoded), encoded)
        tiles = functional.pixel_unshuffle(patches, _TILE).flatten(2)
        targets = torch.unflatten(tiles, 1, (_GROUPS, -1)).transpose(2, 3).flatten(1, 2)
        targets = functional.layer_norm(targets, targets.shape[2:], eps=1e-6)
        errors: Tensor = (self.decoder(filled + self.decoder_positions) - targets).square().mean(2)
        hidden = errors.numel() - visible.numel()
        return errors.scatter(1, numbers[..., 0], 0.0).sum() / hidden

    def pretraining_loss(self, patches: Tensor) -> Tensor:
        return self._reconstruction_loss(patches, 0.5)

    def auxiliary_loss(self, patches: Tensor, unlabelled: Tensor) -> Tensor:
        if not self.reconstruction:
            return patches.new_zeros(())
        both = torch.cat([patches, unlabelled])
        return self.reconstruction * self._reconstruction_loss(both, 0.8)


def build(
    bands: int,
    patch: int,
    classes: int,
    decoder: bool = False,
    *,
    width: int = 128,
    depth: int = 12,
    reconstruction: float = 10.0,
) -> HsiMae:
    """Only training asks for the `decoder`. Base is 128 wide and Large is 256."""
    check_sizes(
        "hsimae", bands, patch, classes, least_bands=_GROUPS, least_patch=6, patch_multiple=_TILE
    )
    check_size("hsimae", "components", bands, multiple=_GROUPS)
    check_size("hsimae", "width", width, least=16, multiple=16)
    check_size("hsimae", "depth", depth, least=2)
    if reconstruction < 0:
        raise BandwiseError(f"hsimae cannot use reconstruction={reconstruction}: it is negative.")
    if decoder:
        return MaskedHsiMae(bands, patch, classes, width, depth, reconstruction)
    return HsiMae(bands, patch, classes, width, depth)


def _with_decoder(class_names: list[str]) -> Preparation:
    return Preparation({"decoder": True})


SPECS = [
    NetworkSpec(
        name="hsimae",
        family="Transformer",
        paper="Wang et al. 2024, IEEE JSTARS",
        build=build,
        patch=9,
        components=32,
        preprocessing="grouped-pca",
        padding="symmetric",
        recipe=Recipe(
            epochs=200,
            batch_size=32,
            optimizer="adamw",
            weight_decay=5e-3,
            schedule="cosine",
            warmup=0.1,
            minimum_learning_rate=1e-5,
            augmentation="flips",
            pretraining_epochs=10,
            pretraining_learning_rate=5e-3,
        ),
        prepare=_with_decoder,
    )
]
