"""Layers whose weights lie as oneDNN reads them, which spares rearranging them for each batch."""

import copy
from functools import cached_property
from typing import TypeVar, cast

import torch
from torch import Tensor, nn

Module = TypeVar("Module", bound=nn.Module)

_USUAL_ROWS = 256
_NO_ACTIVATION = "none", (), ""


class _PackedLinear(nn.Linear):
    @cached_property
    def _packed(self) -> Tensor:
        pack = torch.ops.mkldnn._reorder_linear_weight
        return cast(Tensor, pack(self.weight.detach(), _USUAL_ROWS))

    def forward(self, input: Tensor) -> Tensor:
        product = torch.ops.mkldnn._linear_pointwise
        return cast(Tensor, product(input, self._packed, self.bias, *_NO_ACTIVATION))


class _PackedConv2d(nn.Conv2d):
    _packed: Tensor | None = None

    def forward(self, input: Tensor) -> Tensor:
        onednn, sizes = torch.ops.mkldnn, (self.padding, self.stride, self.dilation, self.groups)
        if self._packed is None:  # The best layout depends on the input's size.
            weight = self.weight.detach()
            self._packed = onednn._reorder_convolution_weight(weight, *sizes, input.shape)
        convolve = onednn._convolution_pointwise
        return cast(Tensor, convolve(input, self._packed, self.bias, *sizes, *_NO_ACTIVATION))


def _packed_kinds(module: nn.Module) -> dict[nn.Linear | nn.Conv2d, type[nn.Module]]:
    kinds: dict[nn.Linear | nn.Conv2d, type[nn.Module]] = {}
    for layer in module.modules():
        if type(layer) is nn.Linear:
            kinds[layer] = _PackedLinear
        elif type(layer) is nn.Conv2d and layer.groups == 1:
            kinds[layer] = _PackedConv2d
    return kinds


def packed_bytes(module: nn.Module) -> int:
    return sum(layer.weight.nbytes for layer in _packed_kinds(module))


def copy_sharing_weights(module: Module) -> Module:
    return copy.deepcopy(module, {id(weight): weight for weight in module.parameters()})


def packed(module: nn.Module) -> nn.Module:
    """An equal for evaluation. It shares the weights, and comes to hold `packed_bytes` more."""
    module = copy_sharing_weights(module)
    for layer, kind in _packed_kinds(module).items():
        layer.__class__ = kind  # type: ignore[assignment]
    return module
