"""Mish with one exponential, where PyTorch's takes a logarithm and a hyperbolic tangent too."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from bandwise._kernels import compiles
from bandwise.networks.layers.eager import runs_eagerly_on_cpu

_LEAST_VALUES = 20_000
"""With fewer, calling the kernel costs more than it saves."""


class _CompiledMish(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        from bandwise._kernels.mish import mish_and_slope

        result, slopes = torch.empty_like(values), torch.empty_like(values)
        if values.stride() != result.stride():
            values = torch.empty_like(result).copy_(values)
        # All three now fill their memory in one order, whichever that is.
        flat = (part.as_strided((values.numel(),), (1,)) for part in (values, result, slopes))
        mish_and_slope(*(part.detach().numpy() for part in flat))
        context.save_for_backward(slopes)
        return result

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> Tensor:
        slopes: Tensor = context.saved_tensors[0]
        return slopes * gradient


class Mish(nn.Mish):
    def forward(self, input: Tensor) -> Tensor:
        if not (runs_eagerly_on_cpu(input) and input.numel() >= _LEAST_VALUES and compiles("mish")):
            return super().forward(input)
        result: Tensor = _CompiledMish.apply(input)  # type: ignore[no-untyped-call]
        return result
