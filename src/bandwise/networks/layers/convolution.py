"""3-D convolutions in the memory order that suits the processor."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.networks.layers.linear import runs_eagerly_on_cpu


class Conv3d(nn.Conv3d):
    """`nn.Conv3d` on (N, channels, bands, rows, columns). Its result need not be contiguous."""

    def forward(self, input: Tensor) -> Tensor:
        if (
            not runs_eagerly_on_cpu(input)
            or isinstance(self.padding, str)
            or self.padding_mode != "zeros"
        ):
            return super().forward(input)
        # oneDNN fills its registers along the last axis, so a long spectrum goes there.
        axes = (1, 2, 0) if input.shape[2] > 2 * input.shape[4] else (0, 1, 2)
        order = (0, 1, *(2 + axis for axis in axes))
        stride, padding, dilation = (
            [sizes[axis] for axis in axes] for sizes in (self.stride, self.padding, self.dilation)
        )
        volume, weight = (
            values.permute(order).to(memory_format=torch.channels_last_3d)
            for values in (input, self.weight)
        )
        result = functional.conv3d(
            volume, weight, self.bias, stride, padding, dilation, self.groups
        )
        return result.movedim(tuple(range(5)), order)
