"""PyFormer, also called Hir-Transformer: convolutions, then attention over every patch value.

Ahmad, Butt, Mazzara, Distefano, Khan and Altuwaijri, "Pyramid Hierarchical Spatial-Spectral
Transformer for Hyperspectral Image Classification", IEEE JSTARS, 2024,
doi:10.1109/JSTARS.2024.3461851.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.networks.layers.attention import Attention
from bandwise.networks.layers.initialisation import keras_initialise
from bandwise.networks.layers.sharing import Dense
from bandwise.networks.layers.sizes import check_size, check_sizes
from bandwise.networks.layers.stems import share_rows
from bandwise.networks.recipes import AHMAD
from bandwise.networks.spec import NetworkSpec


class RowConv(nn.Conv2d):
    """8 x 8 over columns and bands, then ReLU, on (..., columns, bands, channels)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 8)

    def forward(self, input: Tensor) -> Tensor:
        padded = functional.pad(input.flatten(0, -4), (0, 0, 3, 4, 3, 4))
        result = super().forward(padded.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).relu()
        return result.reshape(*input.shape[:-1], self.out_channels)


class Layer(nn.Module):
    def __init__(self, width: int, bands: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, 1e-3)
        self.attention = Attention(width, 4, bands)
        self.feed_forward = nn.Sequential(RowConv(width, bands), RowConv(bands, width))

    def forward(self, features: Tensor, volumes: Tensor) -> Tensor:
        mixed: Tensor = self.attention(self.norm(features).flatten(1, 3))
        # As released, the first skip carries the network's input and not the layer's.
        mixed = mixed.reshape(features.shape) + volumes
        return mixed.add(self.feed_forward(mixed))


class PyFormer(nn.Module):
    dense_gain = 1.3

    def __init__(self, bands: int, patch: int, classes: int, *, width: int = 128) -> None:
        super().__init__()
        check_sizes("pyformer", bands, patch, classes)
        check_size("pyformer", "width", width, least=4, multiple=4)
        self.patch = patch
        self.first, self.second = (
            nn.Sequential(RowConv(inputs, width // 4), RowConv(width // 4, width // 2))
            for inputs in (1, width // 2)
        )
        self.layers = nn.ModuleList([Layer(width, bands), Layer(width, bands)])
        self.hidden = nn.Linear(patch * patch * bands * width, 128)
        self.head = nn.Linear(128, classes)
        keras_initialise(self)

    def _pyramid(self, volumes: Tensor) -> Tensor:
        """(..., columns, bands, 1) to its features, followed by itself as a last channel."""
        first = self.first(volumes)
        return torch.cat([first, self.second(first), volumes], -1)

    def _classify(self, pyramid: Tensor) -> Tensor:
        features, volumes = pyramid[..., :-1], pyramid[..., -1:]
        for layer in self.layers:
            features = layer(features, volumes)
        logits: Tensor = self.head(self.hidden(features.flatten(1)).relu())
        return logits

    def forward(self, patches: Tensor) -> Tensor:
        return self._classify(self._pyramid(patches.permute(0, 2, 3, 1)[..., None]))

    def dense(self) -> Dense:
        def encode(row: Tensor) -> Tensor:
            return self._pyramid(row.unfold(0, self.patch, 1).transpose(1, 2)[..., None])

        return share_rows(encode, self._classify, self.patch, batch=4)

    def penalty(self) -> Tensor:
        return 0.01 * self.hidden.weight.square().sum()


SPECS = [
    NetworkSpec(
        name="pyformer",
        family="CNN + transformer",
        paper="Ahmad et al. 2024, doi:10.1109/JSTARS.2024.3461851",
        build=PyFormer,
        patch=8,
        components=15,
        recipe=replace(AHMAD, learning_rate=1e-4),
    )
]
