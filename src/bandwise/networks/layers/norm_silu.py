"""Batch normalisation and SiLU of a large volume, for training on the processor.

The stock pair writes four tensors of the volume's size, and the system must clear fresh pages for
each. This writes one at most, and works on the rest a sample at a time, in cache.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional


class MeanOverDepth(nn.Module):
    """(N, channels, depth, rows, columns) to (N, channels, 1, rows, columns)."""

    def forward(self, volumes: Tensor) -> Tensor:
        return (volumes.movedim(1, -1).sum(1, keepdim=True) / volumes.shape[2]).movedim(-1, 1)


class _NormSilu(torch.autograd.Function):
    """On (samples, depth, rows, columns, channels), given the batch's own statistics."""

    @staticmethod
    def forward(
        context: Any,
        values: Tensor,
        weight: Tensor,
        bias: Tensor,
        mean: Tensor,
        inverse_deviation: Tensor,
        summed: bool,
    ) -> Tensor:
        scale = weight * inverse_deviation
        shift, results = bias - mean * scale, torch.empty_like(values[:, :1] if summed else values)
        activated = torch.empty_like(values[0])
        for sample, result in zip(values, results, strict=True):
            functional.silu(torch.addcmul(shift, sample, scale, out=activated), inplace=True)
            result.copy_(activated.sum(0) if summed else activated)
        context.save_for_backward(values, scale, shift, mean, inverse_deviation)
        return results

    @staticmethod
    @once_differentiable
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        values, scale, shift, mean, inverse = context.saved_tensors
        passed, centred = torch.empty_like(values[0]), torch.empty_like(values[0])

        def pass_back(slope: Tensor, sample: Tensor) -> None:
            """Put the slope before the SiLU in `passed`."""
            torch.addcmul(shift, sample, scale, out=passed)
            torch.ops.aten.silu_backward(slope, passed, grad_input=passed)

        of_bias, of_weight = torch.zeros_like(mean), torch.zeros_like(mean)
        for slope, sample in zip(slopes, values, strict=True):
            pass_back(slope, sample)
            of_bias += passed.flatten(0, 2).sum(0)
            of_weight += torch.sub(sample, mean, out=centred).mul_(passed).flatten(0, 2).sum(0)
        of_weight *= inverse
        count = values.shape[:-1].numel()
        tilt = -scale * inverse * of_weight / count
        level = -scale * of_bias / count - mean * tilt
        for slope, sample in zip(slopes, values, strict=True):
            pass_back(slope, sample)
            torch.addcmul(level, sample, tilt, out=sample).addcmul_(passed, scale)
        return values, of_weight, of_bias, None, None, None


def norm_silu(norm: nn.BatchNorm3d, volumes: Tensor, *, averaged: bool) -> Tensor:
    """`silu(norm(volumes))` in training, and if `averaged` its `MeanOverDepth`.

    The backward pass writes over `volumes`.
    """
    assert norm.num_batches_tracked is not None
    assert norm.momentum is not None
    norm.num_batches_tracked += 1
    mean, variance = torch.batch_norm_update_stats(
        volumes.detach(), norm.running_mean, norm.running_var, norm.momentum
    )
    arguments = norm.weight, norm.bias, mean, (variance + norm.eps).rsqrt(), averaged
    results: Tensor = _NormSilu.apply(volumes.movedim(1, -1), *arguments).movedim(-1, 1)  # type: ignore[no-untyped-call]
    return results / volumes.shape[2] if averaged else results
