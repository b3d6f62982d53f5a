"""3-D convolutions in the form and memory order that suit the processor."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.networks.layers.linear import runs_eagerly_on_cpu

_VECTOR = 16
_LEAST_BATCH = 8
# A banded kernel is mostly zeros beyond this many bands for each tap.
_MOST_BANDS_PER_TAP = 2.2

_BANDS_LAST = 0, 3, 4, 2, 1
_BANDS_FIRST = 0, 4, 3, 1, 2


class _Permuted(torch.autograd.Function):
    """`permute`, whose gradient has the input's memory order.

    An activation's backward pass is ten times slower when its two operands' orders differ.
    """

    @staticmethod
    def forward(context: Any, values: Tensor, order: tuple[int, ...], contiguous: bool) -> Tensor:
        context.order, context.like = order, torch.empty_like(values, device="meta")
        permuted = values.permute(order)
        # Autograd must not see a view, or an activation in place would cost it three copies.
        return (permuted.contiguous() if contiguous else permuted).detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        gradient = gradient.movedim(tuple(range(gradient.ndim)), context.order)
        if gradient.stride() != context.like.stride():
            gradient = torch.empty_like(context.like, device=gradient.device).copy_(gradient)
        return gradient, None, None


def _permuted(values: Tensor, order: tuple[int, ...], *, contiguous: bool) -> Tensor:
    result: Tensor = _Permuted.apply(values, order, contiguous)  # type: ignore[no-untyped-call]
    return result


class Conv3d(nn.Conv3d):
    """`nn.Conv3d` on (N, channels, bands, rows, columns).

    With `bands_last`, its result on the CPU lies in memory by row, column, band and channel,
    which spares a following `Conv3d` a copy.
    """

    def __init__(self, *arguments: Any, bands_last: bool = False, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.bands_last = bands_last

    def forward(self, input: Tensor) -> Tensor:
        if (
            not runs_eagerly_on_cpu(input)
            or len(input) < _LEAST_BATCH
            or isinstance(self.padding, str)
            or (self.padding_mode, self.dilation, self.groups) != ("zeros", (1, 1, 1), 1)
        ):
            return super().forward(input)
        _, channels, bands, _, columns = input.shape
        if (
            channels < _VECTOR
            and self.out_channels <= _VECTOR
            and bands <= _MOST_BANDS_PER_TAP * self.kernel_size[0]
        ):
            convolve = self._banded
        elif self.bands_last or (channels > 1 and bands > 2 * columns):
            convolve = self._along_bands
        else:
            return super().forward(_permuted(input, (0, 1, 2, 3, 4), contiguous=True))
        result = convolve(_permuted(input, _BANDS_LAST, contiguous=True), self.padding)
        return _permuted(result, _BANDS_FIRST, contiguous=not self.bands_last)

    def _banded(self, volume: Tensor, padding: tuple[int, ...]) -> Tensor:
        """Too few channels to fill a register become enough when the bands join them."""
        bands, taps = volume.shape[3], self.kernel_size[0]
        starts = range(-padding[0], bands + padding[0] - taps + 1, self.stride[0])
        kernel = self.weight.permute(_BANDS_LAST)
        shifted = [functional.pad(kernel, (0, 0, start, bands - taps - start)) for start in starts]
        image, weight = (v.flatten(3).permute(0, 3, 1, 2) for v in (volume, torch.cat(shifted)))
        bias = None if self.bias is None else self.bias.repeat(len(starts))
        result = functional.conv2d(image, weight, bias, self.stride[1:], padding[1:])
        return result.permute(0, 2, 3, 1).view(len(volume), *result.shape[2:], len(starts), -1)

    def _along_bands(self, volume: Tensor, padding: tuple[int, ...]) -> Tensor:
        """oneDNN works along the last axis before the channels, so a long spectrum goes there."""
        weight = self.weight.permute(0, 1, 3, 4, 2).to(memory_format=torch.channels_last_3d)
        stride, padding = ((*sizes[1:], sizes[0]) for sizes in (self.stride, padding))
        result = functional.conv3d(volume.movedim(4, 1), weight, self.bias, stride, padding)
        return result.movedim(1, 4)
