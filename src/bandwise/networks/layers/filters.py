"""A network's convolutions and linear layers, read into one form for shared-work inference."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn


@dataclass(frozen=True, eq=False)
class Filter:
    """A convolution over band, row and column, and the activation that follows it.

    A pixel's features are ordered by band, then by channel, on the way in and on the way out.
    """

    weight: Tensor
    """(outputs, channels, band taps, side, side)."""
    bias: Tensor
    bands: int = 1
    """Of the input."""
    band_stride: int = 1
    band_padding: int = 0
    stride: int = 1
    padding: int = 0
    activation: nn.Module | None = None

    @classmethod
    def linear(cls, weight: Tensor, bias: Tensor, activation: nn.Module | None = None) -> "Filter":
        return cls(weight[:, :, None, None, None], bias, activation=activation)

    @property
    def side(self) -> int:
        return self.weight.shape[-1]

    @property
    def pointwise(self) -> bool:
        return (self.side, self.stride, self.padding) == (1, 1, 0)

    @property
    def output_bands(self) -> int:
        return (self.bands + 2 * self.band_padding - self.weight.shape[2]) // self.band_stride + 1

    @property
    def features(self) -> int:
        return self.output_bands * len(self.weight)

    def positions(self, inputs: int) -> int:
        """The side of the map that it makes of a map with this side."""
        return (inputs + 2 * self.padding - self.side) // self.stride + 1


class Tap(NamedTuple):
    """One place in a filter's kernel, applied to one variant of its input."""

    row: int
    column: int
    variant: int


Products = dict[tuple[int, ...], list[Tap]]
"""For each set of output variants, the taps whose sum goes into all of them."""


def each_alone(variants: int) -> Products:
    """The products of a pointwise filter."""
    return {(variant,): [Tap(0, 0, variant)] for variant in range(variants)}


def after_norm(norm: nn.LayerNorm, layer: nn.Linear) -> tuple[Tensor, Tensor]:
    """The weight and bias of `layer(norm(x))` as a map of the standardised x."""
    return layer.weight * norm.weight, layer.weight @ norm.bias + _bias(layer)


def _bias(layer: nn.Linear | nn.Conv2d | nn.Conv3d) -> Tensor:
    return layer.weight.new_zeros(len(layer.weight)) if layer.bias is None else layer.bias


def _convolution(layer: nn.Conv2d | nn.Conv3d, bands: int) -> Filter:
    if (
        isinstance(layer.padding, str)
        or layer.padding_mode != "zeros"
        or set(layer.dilation) != {1}
        or any(pair[-1] != pair[-2] for pair in (layer.kernel_size, layer.stride, layer.padding))
    ):
        raise TypeError(f"Cannot share {layer}: it must be square, undilated and zero-padded.")
    groups = layer.weight.flatten(1).chunk(layer.groups)
    weight = torch.block_diag(*groups).unflatten(1, (-1, *layer.kernel_size))
    plain = Filter(weight, _bias(layer), bands, stride=layer.stride[-1], padding=layer.padding[-1])
    if isinstance(layer, nn.Conv2d):
        return replace(plain, weight=weight.unflatten(1, (-1, bands)))
    return replace(plain, band_stride=layer.stride[0], band_padding=layer.padding[0])


def normalised(last: Filter, norm: nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d) -> Filter:
    assert norm.running_mean is not None
    assert norm.running_var is not None
    scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    return replace(
        last,
        weight=last.weight * scale[:, None, None, None, None],
        bias=(last.bias - norm.running_mean) * scale + norm.bias,
    )


def _is_activation(layer: nn.Module) -> bool:
    exact_gelu = type(layer) is nn.GELU and layer.approximate == "none"
    return exact_gelu or isinstance(layer, nn.ReLU | nn.ReLU6 | nn.Mish)


@torch.no_grad()
def read_filters(layers: Iterable[nn.Module], bands: int, patch: int) -> list[Filter]:
    """The evaluation-mode work of layers that begin with (N, bands, patch, patch).

    `nn.Unflatten` must make that a one-channel volume, and `nn.Flatten` must merge its axes in
    order. A linear layer takes the whole flattened map. Batch normalisation and one activation
    may follow a convolution or a linear layer, in that order.
    """
    filters: list[Filter] = []
    for layer in layers:
        open_ended = bool(filters) and filters[-1].activation is None
        if isinstance(layer, nn.Unflatten | nn.Flatten | nn.Dropout | nn.Identity):
            continue
        if isinstance(layer, nn.Conv2d | nn.Conv3d):
            filters.append(_convolution(layer, bands))
        elif isinstance(layer, nn.Linear):
            weight = layer.weight.unflatten(1, (-1, bands, patch, patch))
            filters.append(Filter(weight, _bias(layer), bands))
        elif open_ended and isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d):
            filters[-1] = normalised(filters[-1], layer)
            continue
        elif open_ended and _is_activation(layer):
            filters[-1] = replace(filters[-1], activation=layer)
            continue
        else:
            raise TypeError(f"Cannot share {layer} at this place among the layers.")
        bands, patch = filters[-1].output_bands, filters[-1].positions(patch)
    return filters
