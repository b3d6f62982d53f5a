"""Dropout that draws its mask several times faster on the processor."""

import torch
from torch import Tensor, nn

from bandwise.networks.layers.eager import runs_eagerly_on_cpu

_LEVELS = 2**16
_LEAST_VALUES = 4000
"""With fewer, the further calls cost more than they save."""


class Dropout(nn.Dropout):
    """Each 64 random bits decide on four values, so the rate is rounded to a 65,536th."""

    def forward(self, input: Tensor) -> Tensor:
        dropped, count = round(self.p * _LEVELS), input.numel()
        active = self.training and 0 < dropped < _LEVELS
        if not (active and runs_eagerly_on_cpu(input) and count >= _LEAST_VALUES):
            return super().forward(input)
        bits = input.new_empty(-(-count // 4), dtype=torch.int64).random_(-(2**63), None)
        levels = bits.view(torch.int16)[:count].view(input.shape).float()
        return input * levels.ge_(dropped - _LEVELS // 2).mul_(_LEVELS / (_LEVELS - dropped))
