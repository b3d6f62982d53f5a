"""PyTorch's layers as calls to the compiled kernels, for evaluation on the CPU."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from bandwise.arrays import Floats
from bandwise.networks.layers.attention import Attention
from bandwise.networks.layers.blocks import PreNormBlock
from bandwise.networks.layers.filters import Filter, Products, after_norm, each_alone
from bandwise.networks.layers.mlp import Mlp

_ACTIVATIONS = {
    type(None): "identity",
    nn.ReLU: "relu",
    nn.ReLU6: "relu6",
    nn.GELU: "gelu",
    nn.Mish: "mish",
}


def _array(weight: Tensor) -> Floats:
    return weight.detach().float().contiguous().numpy()


def compiled_filter(
    layer: Filter, products: Products, variants: int, then: Filter | None
) -> Callable[[Sequence[Tensor]], Tensor]:
    """Maps `side` consecutive rows of variants to one, and `then` through a pointwise filter."""
    from bandwise._kernels.filters import PackedFilter, filter_row

    def pack(layer: Filter, products: Products) -> PackedFilter:
        starts = [
            band * layer.band_stride - layer.band_padding for band in range(layer.output_bands)
        ]
        (name,) = (
            name for kind, name in _ACTIVATIONS.items() if isinstance(layer.activation, kind)
        )
        return PackedFilter(
            _array(layer.weight),
            _array(layer.bias),
            products,
            variants=variants,
            bands=layer.bands,
            band_starts=starts,
            activation=name,
        )

    first = pack(layer, products)
    second = None if then is None else pack(then, each_alone(variants))
    return lambda rows: torch.from_numpy(filter_row(first, second, [row.numpy() for row in rows]))


def _folded_attention(norm: nn.LayerNorm, attention: Attention) -> list[Tensor]:
    """The keys, values and bias of a `PackedAttention`.

    They take the place of the norm's scale and shift, and of the four linear maps.
    """
    (query, query_bias), (key, _), (value, value_bias) = (
        [part.double().unflatten(0, (attention.heads, -1)) for part in after_norm(norm, layer)]
        for layer in (attention.query, attention.key, attention.value)
    )
    output = attention.output.weight.double()
    # Standardised tokens sum to zero: a centred key ignores the added 1, which then carries the
    # query's bias. The key's bias is the same for every token, so the softmax ignores it.
    keys = key.mT @ query
    keys += key.mT @ query_bias[..., None] / len(output) - keys.mean(2, keepdim=True)
    values = value.mT @ output.T.unflatten(0, (attention.heads, -1))
    return [keys * attention.scale, values, output @ value_bias.flatten() + attention.output.bias]


def compiled_block(block: nn.Module) -> Callable[[Tensor], Tensor]:
    """A `PreNormBlock` of `Attention` and a GELU `Mlp`, on (N, length, 32) tokens."""
    from bandwise._kernels.transformer import PackedAttention, PackedMlp

    attention, mlp = block.mixer, block.mlp
    if not (
        isinstance(block, PreNormBlock)
        and isinstance(attention, Attention)
        and isinstance(mlp, Mlp)
        and isinstance(mlp.activation, nn.GELU)
        and isinstance(mlp.output_activation, nn.GELU)
    ):
        raise TypeError(f"Cannot compile {block}.")
    keys, values, bias = map(_array, _folded_attention(block.mixer_norm, attention))
    add_attention = PackedAttention(keys, values, bias, block.mixer_norm.eps)
    add_mlp = PackedMlp(
        [_array(part) for part in after_norm(block.mlp_norm, mlp.expand)],
        [_array(part) for part in (mlp.contract.weight, mlp.contract.bias)],
        block.mlp_norm.eps,
    )
    return lambda tokens: torch.from_numpy(add_mlp(add_attention(tokens.contiguous().numpy())))
