"""The linear layers of VP-Hype's frozen backbone, at the processor's full rate.

PyTorch sends matrix products to MKL, which leaves AVX-512 unused on AMD processors, and
convolutions to oneDNN, which does not. So a large product is posed as a 1 x 1 convolution.
"""

import torch
from torch import Tensor
from torch.nn import functional

from bandwise.networks.layers.eager import runs_eagerly_on_cpu

_WIDE_VECTORS = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
# Below these, oneDNN's set-up and its repacking of one factor cost more than it saves.
_LEAST_MULTIPLY_ADDS = 6_000_000
_LEAST_SIDE = 24
_LEAST_ROWS = 128
# PyTorch keeps an image of no more values than this from oneDNN.
_SMALL_IMAGE = 20_480


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    image = rows.contiguous()[None, None].permute(0, 3, 1, 2)
    # Dilation does nothing to one tap, but without it a single thread is sent back to MKL.
    result = functional.conv2d(image, weight[:, :, None, None], bias, dilation=2)
    return result.permute(0, 2, 3, 1).flatten(0, 2)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`."""
    if not (_WIDE_VECTORS and runs_eagerly_on_cpu(inputs)):
        return functional.linear(inputs, weight, bias)
    outputs, width = weight.shape
    count = inputs.numel() // width
    if (
        count * width * outputs < _LEAST_MULTIPLY_ADDS
        or min(count, width, outputs) < _LEAST_SIDE
        or max(count, outputs) < _LEAST_ROWS
        or (count if count >= _LEAST_ROWS else outputs) * width <= _SMALL_IMAGE
    ):
        return functional.linear(inputs, weight, bias)
    rows = inputs.reshape(count, width)
    if count >= _LEAST_ROWS:
        result = _product(rows, weight, bias)
    else:
        # The kernel is repacked on every call, so the smaller factor takes that part.
        result = _product(weight, rows, None).T.contiguous()
        result = result if bias is None else result + bias
    return result.reshape(*inputs.shape[:-1], outputs)
