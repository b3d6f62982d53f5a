"""Mish with one exponential, where PyTorch's takes a logarithm and a hyperbolic tangent too."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from bandwise.networks.layers.linear import runs_eagerly_on_cpu

_LEAST_VALUES = 20_000


class _CompiledMish(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        from bandwise.networks.layers.compiled import mish

        result, slopes = mish(values)
        context.save_for_backward(slopes)
        return result

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> Tensor:
        slopes: Tensor = context.saved_tensors[0]
        return slopes * gradient


class Mish(nn.Mish):
    def forward(self, input: Tensor) -> Tensor:
        if not runs_eagerly_on_cpu(input) or input.numel() < _LEAST_VALUES:
            return super().forward(input)
        result: Tensor = _CompiledMish.apply(input)  # type: ignore[no-untyped-call]
        return result
