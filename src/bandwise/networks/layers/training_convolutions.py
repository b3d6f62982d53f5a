"""Convolutions that train faster on the processor, by Winograd's method along the rows.

Nine rows of a result need 27 products of a row with a row of the filter. After a change of basis
they need 11 (Lavin and Gray 2016, arXiv:1509.09308). Results and gradients are the stock layer's
to about 1e-5 of their size. Evaluation uses the stock layer.
"""

from collections import deque
from functools import cache, lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from bandwise._kernels import compiles
from bandwise.arrays import Floats
from bandwise.networks.layers.eager import runs_eagerly_on_cpu
from bandwise.networks.layers.norm_silu import MeanOverDepth, norm_silu

if TYPE_CHECKING:
    from bandwise._kernels.convolution import Bases, Filters, Packing

_MOST_POINTS = 11
"""Each further point nearly doubles the rounding error."""
_LEAST_FEATURES = 32
_MOST_WEIGHTS = 500_000
"""Each thread sums a gradient of its own, which should stay in cache."""

Sizes = tuple[int, ...]


@lru_cache(64)
def _bases(rows: int, taps: int, padding: int) -> tuple["Bases", Tensor]:
    """The matrices for the maps and results, and the one for the filter's rows.

    Rows are a polynomial's coefficients, and points its values at even steps around a circle.
    """
    from bandwise._kernels.convolution import Bases

    if taps == 1:
        return Bases(None, None), torch.ones(1, 1)
    results = rows + 2 * padding - taps + 1
    tiles = -(-results // (_MOST_POINTS - taps + 1))
    step = -(-results // tiles)
    points = step + taps - 1
    angles = np.pi * (np.arange(points)[:, None] + 0.5) / points

    def powers(count: int) -> Floats:
        values: Floats = np.vander(np.tan(angles[:, 0]), count) * np.cos(angles) ** (count - 1)
        return values

    of_maps = np.zeros((tiles, points, tiles * step + taps - 1))
    for tile in range(tiles):
        of_maps[tile, :, tile * step :][:, :points] = np.linalg.inv(powers(points)).T
    bases = Bases(
        np.vstack(list(of_maps))[:, padding : padding + rows].astype(np.float32),
        np.kron(np.eye(tiles), powers(step))[:, :results].astype(np.float32),
    )
    return bases, torch.from_numpy(np.tile(powers(taps), (tiles, 1))).float()


@lru_cache(64)
def _packing(shape: Sizes, bands: int, band_padding: int, padding: int) -> "Packing":
    from bandwise._kernels.convolution import Packing

    return Packing(shape, bands, band_padding, padding)


def _filters(weight: Tensor, basis: Tensor, bands: int, padding: Sizes) -> "Filters":
    """`weight` is (rows, outputs, channels, band taps, columns)."""
    from bandwise._kernels.convolution import Filters

    packing = _packing(weight.shape[1:], bands, *padding)
    rows = functional.pad(weight.flatten(1), (1, 0)).numpy().take(packing.order, 1)
    return Filters(packing, (basis @ torch.from_numpy(rows)).numpy())


def _as_maps(volumes: Tensor) -> Floats:
    maps = volumes.detach().permute(0, 3, 4, 2, 1).flatten(3)
    if maps.shape[3] < _LEAST_FEATURES:
        maps = functional.pad(maps, (0, _LEAST_FEATURES - maps.shape[3]))
    return maps.contiguous().numpy()


def _as_volumes(maps: Floats, channels: int) -> Tensor:
    # NumPy does this, because autograd forbids changing a view in place.
    return torch.from_numpy(maps.reshape(*maps.shape[:3], -1, channels).transpose(0, 4, 3, 1, 2))


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, volumes: Tensor, weight: Tensor, bias: Tensor, padding: Sizes, relu: bool
    ) -> Tensor:
        from bandwise._kernels.convolution import convolve

        weight = weight.detach().movedim(3, 0)
        bases, basis = _bases(volumes.shape[3], len(weight), padding[1])
        filters = _filters(weight, basis, volumes.shape[2], padding[::2])
        biases = np.tile(bias.detach().numpy(), filters.packing.outputs // len(bias))
        maps, threads = _as_maps(volumes), torch.get_num_threads()
        found = convolve(maps, bases, filters, biases, rectified=relu, threads=threads)
        results = _as_volumes(found, len(bias))
        context.save_for_backward(torch.from_numpy(maps), weight, results if relu else None)
        context.plan = bases, basis, filters.packing, padding
        return results

    @staticmethod
    @once_differentiable
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor | None, Tensor, Tensor, None, None]:
        from bandwise._kernels.convolution import gradients

        maps, weight, results = context.saved_tensors
        bases, basis, packing, padding = context.plan
        rows, outputs, channels, band_taps, columns = weight.shape
        mirrored = None
        if context.needs_input_grad[0]:
            margins = band_taps - 1 - padding[0], columns - 1 - padding[2]
            mirrored = _filters(weight.flip(3, 4).transpose(1, 2), basis, slopes.shape[2], margins)
        rectified = None if results is None else _as_maps(results)
        threads = torch.get_num_threads()
        of_maps, at_points, of_bias = gradients(
            maps.numpy(), bases, packing, mirrored, rectified, _as_maps(slopes), threads
        )
        packed = basis.T.repeat(1, threads) @ torch.from_numpy(at_points).flatten(0, 1)
        of_weight = packed.new_zeros(rows, 1 + weight[0].numel())
        of_weight.index_add_(1, torch.from_numpy(packing.order), packed)
        return (
            _as_volumes(of_maps, channels) if mirrored else None,
            of_weight[:, 1:].reshape(weight.shape).movedim(0, 3),
            torch.from_numpy(of_bias).view(-1, outputs).sum(0),
            None,
            None,
        )


@cache
def _has_kernels() -> bool:
    """Other processors have matrix units or narrower vectors, and are left to PyTorch."""
    return (
        torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        and import_module("bandwise._kernels.team").EXISTS
        and compiles("convolution")
    )


def _convolve(
    volumes: Tensor, weight: Tensor, bias: Tensor | None, padding: Sizes, *, relu: bool = False
) -> Tensor:
    """`conv3d` with a stride of 1 and any ReLU, for training on the processor."""
    bands = volumes.shape[2] + 2 * padding[0] - weight.shape[2] + 1
    written = len(weight) * bands
    if volumes.requires_grad:  # The kernels then write the inputs' gradient too.
        written = min(written, volumes.shape[1:3].numel())
    if written < _LEAST_FEATURES or weight.numel() > _MOST_WEIGHTS:
        results = functional.conv3d(volumes, weight, bias, padding=padding)
        return results.relu_() if relu else results
    bias = weight.new_zeros(len(weight)) if bias is None else bias
    return cast(Tensor, _Convolution.apply(volumes, weight, bias, padding, relu))  # type: ignore[no-untyped-call]


def _apply(layer: nn.Conv2d | nn.Conv3d, volumes: Tensor, then: nn.Module) -> Tensor:
    """The layer, and `then` too if that is a ReLU. A `Conv2d` reads the volume as if flattened."""
    weight = layer.weight.view(len(layer.weight), volumes.shape[1], -1, *layer.kernel_size[-2:])
    padding = cast(Sizes, (0, *layer.padding)[-3:])
    if isinstance(then, nn.BatchNorm3d):  # It is quick only if memory has the axes in order.
        turned = volumes.movedim(4, 2), weight.movedim(4, 2)
        return _convolve(*turned, layer.bias, (padding[2], *padding[:2])).movedim(2, 4)
    results = _convolve(volumes, weight, layer.bias, padding, relu=isinstance(then, nn.ReLU))
    return results.squeeze(2) if isinstance(layer, nn.Conv2d) else results


def trains_compiled(layer: nn.Module, values: Tensor) -> bool:
    return layer.training and len(values) > 0 and runs_eagerly_on_cpu(values) and _has_kernels()


class Convolutions(nn.Sequential):
    """Layers whose convolutions have no stride, dilation or groups, and pad with a few zeros.

    A `Conv2d` must come straight after the `Flatten(1, 2)` of a volume, and a `BatchNorm3d`
    straight after a convolution.
    """

    def train(self, mode: bool = True) -> Self:
        if mode and next(self.parameters()).is_cpu:
            _has_kernels()  # Compiling them should not count as a step's time.
        return super().train(mode)

    def forward(self, input: Tensor) -> Tensor:
        if not trains_compiled(self, input):
            return cast(Tensor, super().forward(input))  # type: ignore[no-untyped-call]
        values, waiting = input, deque([*self, nn.Identity()])
        while len(waiting) > 1:
            layer, then = waiting.popleft(), waiting[0]
            if isinstance(layer, nn.Conv2d | nn.Conv3d):
                values = _apply(layer, values, then)
                if isinstance(then, nn.ReLU):
                    waiting.popleft()
            elif isinstance(layer, nn.BatchNorm3d) and isinstance(then, nn.SiLU):
                averaged = isinstance(waiting[1], MeanOverDepth)
                values = norm_silu(layer, values, averaged=averaged)
                for _ in range(1 + averaged):
                    waiting.popleft()
            elif not isinstance(then, nn.Conv2d):
                values = layer(values)
        return values
