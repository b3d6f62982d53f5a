"""HiT: convolutions whose kernels adapt to each sample, then convolutional token mixers.

Yang, Cao, Lu and Zhou, "Hyperspectral Image Transformer Classification Networks",
IEEE TGRS 60, 2022.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.networks.layers.blocks import (
    PreNormBlock,
    drop_path_rates,
)
from bandwise.networks.layers.initialisation import normal_initialise
from bandwise.networks.layers.mlp import Mlp
from bandwise.networks.layers.sizes import check_size, check_sizes
from bandwise.networks.recipes import DEEPHYPERX
from bandwise.networks.spec import NetworkSpec

_KERNELS = 4


class AdaptiveConv(nn.Module):
    """Gate a volume's bands, then convolve it with the sample's own blend of four kernels."""

    def __init__(self, inputs: int, outputs: int, stride: tuple[int, int, int]) -> None:
        super().__init__()
        self.stride = stride
        closing = nn.Conv1d(4 * inputs, inputs, 1, bias=False)
        nn.init.zeros_(closing.weight)
        self.gate = nn.Sequential(
            nn.Conv1d(inputs, 4 * inputs, 3, padding=1),
            nn.BatchNorm1d(4 * inputs),
            nn.ReLU(),
            closing,
            nn.Sigmoid(),
        )
        self.blend = nn.Sequential(
            nn.Conv1d(inputs, 4 * inputs + 1, 1, bias=False),
            nn.ReLU(),
            nn.Conv1d(4 * inputs + 1, _KERNELS, 1, bias=False),
        )
        self.kernels = nn.Parameter(torch.randn(_KERNELS * outputs, inputs, 3, 3, 3))

    def forward(self, volumes: Tensor) -> Tensor:
        spectra = volumes.mean((3, 4))
        shares: Tensor = (self.blend(spectra.mean(2, keepdim=True)) / 4).softmax(1)
        gated = volumes * self.gate(spectra)[..., None, None]
        # Blending the results equals blending the kernels, and keeps the batch in one convolution.
        results = functional.conv3d(gated, self.kernels, stride=self.stride, padding=1)
        return (torch.unflatten(results, 1, (_KERNELS, -1)) * shares[..., None, None, None]).sum(1)


class ConvPermutator(nn.Module):
    """A learned blend of three branches, on (N, rows, columns, width)."""

    def __init__(self, width: int, scramble: bool) -> None:
        super().__init__()
        self.scramble = scramble
        self.branches = nn.ModuleList(
            [
                nn.Conv2d(width, width, (1, 3), padding=(0, 1), groups=width, bias=False),
                nn.Conv2d(width, width, (3, 1), padding=(1, 0), groups=width, bias=False),
                nn.Conv2d(width, width, 1, bias=False),
            ]
        )
        self.blend = Mlp(width, width // 4, 3 * width)
        self.output = nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        maps = tokens.permute(0, 3, 1, 2)
        across, down, within = (branch(maps).permute(0, 2, 3, 1) for branch in self.branches)
        scores = self.blend((across + down + within).mean((1, 2), keepdim=True))
        first, second, third = scores.unflatten(3, (-1, 3)).softmax(4).movedim(4, 0).contiguous()
        mixed = first * across + second * down + third * within
        if self.scramble:
            mixed = mixed.permute(0, 3, 1, 2).reshape(tokens.shape)
        result: Tensor = self.output(mixed)
        return result


class Hit(nn.Module):
    def __init__(
        self,
        bands: int,
        patch: int,
        classes: int,
        *,
        width: int = 512,
        first_depth: int = 7,
        second_depth: int = 17,
        scramble: bool = False,
    ) -> None:
        super().__init__()
        check_sizes("hit", bands, patch, classes, least_patch=3)
        check_size("hit", "width", width, least=4)
        check_size("hit", "first_depth", first_depth)
        check_size("hit", "second_depth", second_depth)
        rates = drop_path_rates(0.1, first_depth + second_depth)

        def block(width: int, rate: float) -> PreNormBlock:
            mixer = ConvPermutator(width, scramble)
            return PreNormBlock(width, mixer, Mlp(width, 3 * width), drop_path=rate)

        merged = 8 * -(-bands // 4)
        self.stem = nn.Sequential(AdaptiveConv(1, 4, (2, 2, 2)), AdaptiveConv(4, 8, (2, 1, 1)))
        self.first = nn.Sequential(*(block(merged, rate) for rate in rates[:first_depth]))
        self.reduce = nn.Conv2d(merged, width, 2, 2)
        self.second = nn.Sequential(*(block(width, rate) for rate in rates[first_depth:]))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, classes)
        normal_initialise(self)

    def forward(self, patches: Tensor) -> Tensor:
        tokens = self.stem(patches[:, None]).flatten(1, 2).permute(0, 2, 3, 1).contiguous()
        tokens = self.reduce(self.first(tokens).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        logits: Tensor = self.head(self.norm(self.second(tokens)).mean((1, 2)))
        return logits


SPECS = [
    NetworkSpec(
        name="hit",
        family="CNN + transformer",
        paper="Yang et al. 2022, IEEE TGRS 60",
        build=Hit,
        patch=15,
        components=None,
        preprocessing="unit-range",
        recipe=replace(DEEPHYPERX, learning_rate=1e-4),
    )
]
