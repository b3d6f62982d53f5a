"""3-D convolutions in the memory order that suit the processor."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.networks.layers.linear import runs_eagerly_on_cpu

_LEAST_BATCH = 8

_BANDS_LAST = 0, 3, 4, 2, 1
_BANDS_FIRST = 0, 1, 4, 2, 3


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
        if self.bands_last or (channels > 1 and bands > 2 * columns):
            return self._along_bands(input, self.padding)
        return super().forward(input)

    def _along_bands(self, input: Tensor, padding: tuple[int, ...]) -> Tensor:
        """oneDNN works along the last axis before the channels, so a long spectrum goes there."""
        volume = _permuted(input, _BANDS_LAST, contiguous=True).movedim(4, 1)
        weight = self.weight.permute(0, 1, 3, 4, 2).to(memory_format=torch.channels_last_3d)
        stride, padding = ((*sizes[1:], sizes[0]) for sizes in (self.stride, padding))
        result = functional.conv3d(volume, weight, self.bias, stride, padding)
        return _permuted(result, _BANDS_FIRST, contiguous=not self.bands_last)
