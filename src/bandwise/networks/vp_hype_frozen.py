"""VP-Hype's backbone with everything that no image changes worked out once."""

from contextlib import ExitStack
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights

from bandwise.networks.layers.attention import Attention
from bandwise.networks.layers.packed import copy_sharing_weights
from bandwise.networks.vp_hype_prompts import Prompt
from bandwise.networks.vp_hype_stages import MapConv, MapNorm

_UNROLLED_PIXELS = 4


class _Constant(nn.Module):
    def __init__(self, value: Tensor) -> None:
        super().__init__()
        self.value = value

    def forward(self) -> Tensor:
        return self.value


class _Product(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight, self.bias = weight, bias

    def forward(self, rows: Tensor) -> Tensor:
        return functional.linear(rows, self.weight, self.bias)


def _unrolled(conv: MapConv, rows: int, columns: int) -> nn.Module:
    """A convolution of a tiny map as one matrix, which holds no tap that falls on padding."""
    stride = conv.stride[0]
    inputs = [(y, x) for y in range(rows) for x in range(columns)]
    outputs = [(y, x) for y, x in inputs if not y % stride and not x % stride]
    zero = torch.zeros_like(conv.weight[..., 0, 0])

    def tap(down: int, across: int) -> Tensor:
        return conv.weight[..., down + 1, across + 1] if max(abs(down), abs(across)) < 2 else zero

    weight = torch.cat([torch.cat([tap(y - i, x - j) for y, x in inputs], 1) for i, j in outputs])
    bias = None if conv.bias is None else conv.bias.repeat(len(outputs))
    shape = (-(-rows // stride), -(-columns // stride), -1)
    return nn.Sequential(nn.Flatten(), _Product(weight, bias), nn.Unflatten(1, shape))


def _fold_norms(layers: nn.Sequential) -> None:
    for position, (conv, norm) in enumerate(pairwise(list(layers)), 1):
        if isinstance(conv, MapConv) and isinstance(norm, MapNorm):
            assert norm.running_mean is not None
            assert norm.running_var is not None
            statistics = norm.running_mean, norm.running_var, norm.eps
            conv.weight, conv.bias = fuse_conv_bn_weights(
                conv.weight, conv.bias, *statistics, norm.weight, norm.bias
            )
            layers[position] = nn.Identity()


def _simplified(layer: nn.Module, shapes: dict[nn.Module, torch.Size]) -> nn.Module:
    if isinstance(layer, Prompt):
        return _Constant(layer())
    if isinstance(layer, Attention) and shapes[layer][1] == 1:
        # A lone token attends wholly to itself.
        return _Product(layer.output.weight @ layer.value.weight, layer.output(layer.value.bias))
    if isinstance(layer, MapConv) and layer.groups == 1:
        if shapes[layer][1:3].numel() <= _UNROLLED_PIXELS:
            return _unrolled(layer, *shapes[layer][1:3])
        layer.weight = nn.Parameter(layer.weight.contiguous(memory_format=torch.channels_last))
    if isinstance(layer, nn.Sequential):
        _fold_norms(layer)
    for name, child in list(layer.named_children()):
        setattr(layer, name, _simplified(child, shapes))
    return layer


@torch.no_grad()
def freeze(body: nn.Sequential, example: Tensor) -> nn.Sequential:
    """An equal of `body` in evaluation mode, for maps of this size. It shares unchanged weights."""
    body = copy_sharing_weights(body).eval()
    shapes: dict[nn.Module, torch.Size] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        shapes[layer] = inputs[0].shape

    with ExitStack() as hooks:
        for layer in body.modules():
            if isinstance(layer, Attention | MapConv):
                hooks.enter_context(layer.register_forward_pre_hook(note))
        body(example)
    _simplified(body, shapes)
    return body
