"""Filters and transformer blocks with their weights packed for the compiled kernels."""

from collections.abc import Sequence
from math import ceil

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.features.registers import LANES, ROWS
from bandwise.networks.layers import kernels
from bandwise.networks.layers.attention import Attention
from bandwise.networks.layers.blocks import PreNormBlock
from bandwise.networks.layers.filters import Filter, Products, after_norm, each_alone
from bandwise.networks.layers.mlp import Mlp

_ACTIVATIONS = {
    type(None): kernels.IDENTITY,
    nn.ReLU: kernels.RELU,
    nn.GELU: kernels.GELU,
    nn.Mish: kernels.MISH,
}
_CACHED_WEIGHTS = 100_000


def _address(values: Tensor, features: int | None = None) -> int:
    """Where values begin, as the kernels count. They check nothing, so this does."""
    if values.dtype != torch.float32 or values.device.type != "cpu":
        raise TypeError(f"Expected float32 on the CPU, not {values.dtype} on {values.device}.")
    if features not in (None, values.shape[-1]) or (values.shape[-1] > 1 and values.stride(-1) > 1):
        raise ValueError(f"Expected {features} adjacent features, not {tuple(values.shape)}.")
    return values.data_ptr() // 4


def mish(values: Tensor) -> tuple[Tensor, Tensor]:
    """Mish and its derivative, in the input's memory order."""
    result, slopes = torch.empty_like(values), torch.empty_like(values)
    if values.stride() != result.stride():
        values = torch.empty_like(result).copy_(values)
    rows, spare = divmod(values.numel(), LANES)
    flat = [part.as_strided((values.numel(),), (1,)) for part in (values, result, slopes)]
    kernels.mish_and_slope(_address(flat[0]), rows, _address(flat[1]), _address(flat[2]))
    if spare:
        last = mish(functional.pad(flat[0][-spare:], (0, LANES - spare)))
        flat[1][-spare:], flat[2][-spare:] = (part[:spare] for part in last)
    return result, slopes


class _PackedFilter:
    """A plan for the kernel, and the owner of the weights whose addresses the plan holds."""

    def __init__(self, layer: Filter, products: Products, variants: int) -> None:
        self.layer = layer
        self._packed: dict[tuple[int, ...], tuple[Tensor, Tensor]] = {}
        panels = [self._panel(first) for first in range(0, layer.features, LANES)]
        taps = [(*t, t.row * layer.side + t.column) for some in products.values() for t in some]
        terms = [
            [number for number, users in enumerate(products) if variant in users]
            for variant in range(variants)
        ]
        self.size = sum(weights.numel() for weights, _ in self._packed.values())
        self.padded_features = len(panels) * LANES
        self.plan = kernels.Plan(
            np.array(panels, np.int64),
            np.array(taps, np.int64),
            np.cumsum([len(some) for some in products.values()], dtype=np.int64),
            np.concatenate(terms, dtype=np.int64),
            np.cumsum([len(some) for some in terms], dtype=np.int64),
            next(n for kind, n in _ACTIVATIONS.items() if isinstance(layer.activation, kind)),
        )

    def _panel(self, first: int) -> tuple[int, ...]:
        """Pack `LANES` outputs, with weights for only the bands that they read."""
        layer = self.layer
        outputs, channels, band_taps = layer.weight.shape[:3]
        band, channel = np.divmod(np.arange(first, min(first + LANES, layer.features)), outputs)
        origins = band * layer.band_stride - layer.band_padding
        low, high = max(origins[0], 0), min(origins[-1] + band_taps, layer.bands)
        key = (channel[0], len(channel), low - origins[0], high - low)
        if key not in self._packed:
            weight, bias = layer.weight.detach().numpy(), layer.bias.detach().numpy()
            weights = layer.weight.new_zeros(layer.side, layer.side, high - low, channels, LANES)
            for lane, (output, origin) in enumerate(zip(channel, origins, strict=True)):
                start, stop = max(origin, low), min(origin + band_taps, high)
                taps = weight[output, :, start - origin : stop - origin].transpose(2, 3, 1, 0)
                weights.numpy()[:, :, start - low : stop - low, :, lane] = taps
            biases = functional.pad(torch.from_numpy(bias[channel]), (0, LANES - len(channel)))
            self._packed[key] = weights, biases
        return low * channels, (high - low) * channels, *map(_address, self._packed[key])


class CompiledFilter:
    """Maps `side` consecutive rows of variants to one, and `then` through a pointwise filter."""

    def __init__(
        self, layer: Filter, products: Products, variants: int, then: Filter | None
    ) -> None:
        self._first = _PackedFilter(layer, products, variants)
        self._last = (
            self._first if then is None else _PackedFilter(then, each_alone(variants), variants)
        )
        self._variants, self._blocks = variants, max(len(products), variants)
        # Weights too large for the cache are read once for a long run of pixels.
        large = variants == 1 and max(self._first.size, self._last.size) > _CACHED_WEIGHTS
        self._run = ROWS * (32 if large else 1)

    def __call__(self, sources: Sequence[Tensor]) -> Tensor:
        first, last = self._first, self._last
        width = sources[0].shape[1] - first.layer.side + 1
        result = sources[0].new_empty(self._variants, width, last.padded_features)
        held = 0 if last is first else self._variants * self._run * first.padded_features
        scratch = result.new_empty(self._blocks * kernels.BLOCK + held)
        inputs = first.layer.bands * first.layer.weight.shape[1]
        at = _address(scratch)
        kernels.filter_row(
            first.plan,
            last.plan,
            at + self._blocks * kernels.BLOCK if held else 0,
            np.array([_address(source, inputs) for source in sources], np.int64),
            (sources[0].stride(0), sources[0].stride(1)),
            self._run,
            at,
            _address(result),
            width,
        )
        return result[..., : last.layer.features]


class CompiledBlock:
    """A `PreNormBlock` of `Attention` and a GELU `Mlp`, `LANES` wide, in evaluation mode.

    With z the standardised tokens, each head's scores are (z_t + 1) . (z_s A) and its share of
    the output is the weighted sum of z_s B, for two square matrices A and B. They take the place
    of the norm's scale and shift and of the four linear maps.
    """

    def __init__(self, block: nn.Module) -> None:
        attention, mlp = block.mixer, block.mlp
        if not (
            isinstance(block, PreNormBlock)
            and isinstance(attention, Attention)
            and isinstance(mlp, Mlp)
            and isinstance(mlp.activation, nn.GELU)
            and isinstance(mlp.output_activation, nn.GELU)
            and mlp.expand.in_features == LANES
            and mlp.expand.out_features % LANES == 0
        ):
            raise TypeError(f"Cannot compile {block}.")
        self._heads, self._eps = attention.heads, (block.mixer_norm.eps, block.mlp_norm.eps)
        (query, query_bias), (key, _), (value, value_bias) = (
            [
                part.double().unflatten(0, (self._heads, -1))
                for part in after_norm(block.mixer_norm, map_)
            ]
            for map_ in (attention.query, attention.key, attention.value)
        )
        output = attention.output.weight.double()
        # z sums to zero: a centred key ignores the added 1, which then carries the query's bias.
        # The key's bias is the same for every s, so the softmax ignores it.
        keys = key.mT @ query
        keys += key.mT @ query_bias[..., None] / LANES - keys.mean(2, keepdim=True)
        values = value.mT @ output.T.unflatten(0, (self._heads, -1))
        expand, expand_bias = after_norm(block.mlp_norm, mlp.expand)
        self._attention = _packed(
            torch.stack([keys * attention.scale, values]),
            output @ value_bias.flatten() + attention.output.bias,
        )
        self._mlp = _packed(
            expand.unflatten(0, (-1, LANES)).mT,
            expand_bias,
            mlp.contract.weight.T,
            mlp.contract.bias,
        )

    def __call__(self, tokens: Tensor) -> Tensor:
        """(N, length, LANES), which is overwritten if it is contiguous."""
        tokens = tokens.contiguous()
        pixels, length, _ = tokens.shape
        panels, hidden = ceil(length / LANES), len(self._mlp[1])
        standard, queries = (
            tokens.new_zeros(ROWS, length, LANES),
            tokens.new_zeros(panels, LANES, LANES),
        )
        scratch = tokens.new_empty(
            ROWS * max(length * self._heads * (2 + panels) * LANES, LANES + hidden)
        )
        at = _address(tokens, LANES)
        weights, bias = map(_address, self._attention)
        kernels.add_attention(
            at,
            pixels,
            self._eps[0],
            self._heads,
            weights,
            bias,
            standard.numpy(),
            queries.numpy(),
            _address(scratch),
        )
        expand, expand_bias, contract, contract_bias = map(_address, self._mlp)
        kernels.add_mlp(
            at,
            pixels * length,
            self._eps[1],
            hidden,
            expand,
            expand_bias,
            contract,
            contract_bias,
            _address(scratch),
        )
        return tokens


class GatedMean:
    """The mean over tokens of GELU(content) * sigmoid(gate), two linear maps of each token.

    `weights` is (2, hidden, width) and `biases` (2, hidden), with hidden a multiple of `LANES`.
    """

    def __init__(self, weights: Tensor, biases: Tensor) -> None:
        _, self._hidden, self._width = weights.shape
        self._weights = _packed(
            weights.unflatten(1, (-1, LANES)).permute(1, 0, 3, 2),
            biases.unflatten(1, (-1, LANES)).transpose(0, 1),
        )

    def __call__(self, tokens: Tensor) -> Tensor:
        tokens = tokens.contiguous()
        pixels, length, width = tokens.shape
        result = tokens.new_empty(pixels, self._hidden)
        weights, biases = map(_address, self._weights)
        at, shape = _address(tokens, self._width), (pixels, length, width)
        kernels.gated_sum(at, shape, weights, biases, self._hidden, _address(result))
        return result.div_(length)


def _packed(*weights: Tensor) -> list[Tensor]:
    return [weight.detach().float().contiguous().clone() for weight in weights]
