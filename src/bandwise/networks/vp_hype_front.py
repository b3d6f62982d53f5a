"""VP-Hype's 3-D front end, and the sharing of its work between the patches of a row."""

from collections.abc import Iterator
from math import ceil
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from bandwise.networks.layers.norm_silu import MeanOverDepth
from bandwise.networks.layers.training_convolutions import Convolutions
from bandwise.parallel import chunks

Layout = Literal["released", "paper"]

_LIMIT = 10.0


def _held_values(like: Tensor) -> int:
    """How many values one intermediate result should hold."""
    return 900_000 if like.is_cpu else 60_000_000


def _standardised(volumes: Tensor) -> Tensor:
    """Each slice by itself, over the last two axes."""
    centred = volumes - volumes.mean((-2, -1), keepdim=True)
    count = volumes.shape[-2] * volumes.shape[-1]
    deviation = (centred.square().sum((-2, -1), keepdim=True) / (count - 1)).sqrt()
    return (centred / (deviation + 1e-8)).clamp(-_LIMIT, _LIMIT)


def _convolve(maps: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.conv2d(maps.permute(0, 3, 1, 2), weight, bias, padding=1).permute(0, 2, 3, 1)


def _channels_last(weight: Tensor) -> Tensor:
    return weight.detach().contiguous(memory_format=torch.channels_last)


class FrontEnd(nn.Module):
    """Two 3-D convolutions and a mean over the volume's first axis.

    The released code's volume is (column, component, row); the paper's is (component, row, column).
    """

    def __init__(self, stem: int, width: int, patch: int, layout: Layout) -> None:
        super().__init__()
        self.width, self.patch, self.layout = width, patch, layout
        self.layers = Convolutions()
        for inputs, outputs in (1, stem), (stem, width):
            convolution = nn.Conv3d(inputs, outputs, 3, padding=1, bias=False)
            self.layers.extend([convolution, nn.BatchNorm3d(outputs, 1e-3, 0.01), nn.SiLU()])
        self.layers.append(MeanOverDepth())

    def _run(self, layers: nn.Sequential, patches: Tensor) -> Tensor:
        if self.layout == "released":
            volumes = _standardised(patches.permute(0, 3, 1, 2))
        else:
            volumes = patches.clamp(-_LIMIT, _LIMIT)
        # These strides mark the one channel as last, and the convolutions keep that order.
        result: Tensor = layers(volumes.contiguous()[..., None].movedim(-1, 1))
        return result.movedim(1, -1).squeeze(1)

    def forward(self, patches: Tensor) -> Tensor:
        """(N, components, patch, patch) to (N, second axis, third axis, width)."""
        return self._run(self.layers, patches)

    def _folded(self) -> list[nn.Conv3d]:
        convolutions = [layer for layer in self.layers if isinstance(layer, nn.Conv3d)]
        norms = [layer for layer in self.layers if isinstance(layer, nn.BatchNorm3d)]
        return [fuse_conv_bn_eval(*pair) for pair in zip(convolutions, norms, strict=True)]

    def frozen(self, patches: Tensor) -> Iterator[Tensor]:
        """The evaluation-mode output, a few patches at a time, so that it stays in cache."""
        first, second = self._folded()
        silu = nn.SiLU(inplace=True)
        layers = nn.Sequential(first, silu, second, silu, MeanOverDepth())
        for layer in first, second:
            layer.weight.data = layer.weight.contiguous(memory_format=torch.channels_last_3d)
        values = patches.shape[1:].numel() * self.width
        for part in patches.split(max(_held_values(patches) // values, 1)):
            yield self._run(layers, part)

    @property
    def shares_work(self) -> bool:
        return self.layout == "released" and self.patch >= 5

    def dense(self, tile: Tensor) -> Iterator[Tensor]:
        """The evaluation-mode output for every patch of a tile, in runs along its rows."""
        first, second = self._folded()
        along_row, patch = _SharedRow(first, second, self.patch), self.patch
        columns = tile.shape[1] - patch + 1
        longest = max(_held_values(tile) // (tile.shape[2] * patch * self.width), 8)
        runs = chunks(columns, ceil(columns / ceil(columns / longest)))
        for row in range(tile.shape[0] - patch + 1):
            slices = _standardised(tile[row : row + patch].permute(1, 2, 0).contiguous())
            for part in runs:
                yield along_row(slices[part.start : part.stop + patch - 1])


class _SharedRow:
    """The front end for consecutive patches of one row.

    A slice is one column of a patch, standardised by itself, so every patch of a row that holds
    the column sees the same slice. Patches differ only in where the padding falls: the first
    convolution has three variants of a slice (opening a patch, inside it, closing it), and the
    second needs seven products of a tap with a variant, where a lone patch of 15 needs 43.
    """

    def __init__(self, first: nn.Conv3d, second: nn.Conv3d, patch: int) -> None:
        self._patch, self._first_bias = patch, first.bias
        # Of the taps along a patch's columns, those that an opening, inside and closing slice have.
        self._first = [
            _channels_last(first.weight[:, 0, taps]) for taps in ([1, 2], [0, 1, 2], [0, 1])
        ]
        assert second.bias is not None
        biases = functional.pad(second.bias[None], (0, 0, 1, 1))
        # And those through which its neighbours, and itself, read it. They run as one convolution.
        self._second = [
            (
                _channels_last(second.weight.movedim(2, 0)[taps].flatten(0, 1)),
                biases[taps].flatten(),
            )
            for taps in ([0, 1], [0, 1, 2], [1, 2])
        ]

    def _products(self, slices: Tensor, variant: int) -> tuple[Tensor, ...]:
        """A variant of each slice that has the neighbours for it, times each tap that reads it."""
        weight = self._first[variant]
        taps = weight.shape[1]
        hidden = _convolve(slices.unfold(0, taps, 1).contiguous(), weight, self._first_bias)
        hidden = functional.silu(hidden, inplace=True)
        return _convolve(hidden, *self._second[variant]).chunk(taps, -1)

    def __call__(self, slices: Tensor) -> Tensor:
        """(count + patch - 1, components, patch) to (count, components, patch, width)."""
        patch, count = self._patch, len(slices) - self._patch + 1
        to_next, own, to_previous = self._products(slices, 1)
        onward = own[:-1] + to_previous[1:]
        from_opening, opening = self._products(slices[: count + 1], 0)
        total = functional.silu(opening + to_previous[:count], inplace=True)
        total += functional.silu(from_opening + onward[:count], inplace=True)
        closing, from_closing = self._products(slices[patch - 2 :], 2)
        total += functional.silu(closing + to_next[patch - 3 :], inplace=True)
        last_but_one = (from_closing + own[patch - 3 :]).add_(to_next[patch - 4 : -1])
        total += functional.silu(last_but_one, inplace=True)
        middle = functional.silu(onward[1:].add_(to_next[:-2]), inplace=True)
        # Each patch sums the middle slices that it holds.
        held = slices.new_ones(count, len(middle)).triu_().tril_(patch - 5)
        total.flatten(1).addmm_(held, middle.flatten(1), beta=1 / patch, alpha=1 / patch)
        return total
