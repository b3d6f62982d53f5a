"""The multiply-adds of each of PyTorch's operations.

As in the papers, they are those of matrix products, convolutions, attention and recurrent layers.
Activations, normalisation, pooling and other work on single elements count as none.
"""

import re
from collections.abc import Sequence
from math import prod
from typing import Any

import torch

# Beside views and pointwise operations, which PyTorch marks as such.
_WITHOUT_PRODUCTS = re.compile(
    r"""
      (native_)?(batch|group|layer)_norm.* | weight_norm_interface | (linalg_vector_|re)?norm
    | .*pool[123]d.* | upsample_.* | grid_sampler_.* | affine_grid_generator | .*_pad(_n|[123])d
    | (log_|masked_|safe_)?softmax | log_sigmoid_forward | (p|r)relu_.* | ge?lu | mish | hardswish
    | threshold | (native_)?dropout | rsub | floor_divide | eq | ne | [gl][et] | all | any
    | (nan)?(sum|median) | mean | prod | (std|var)(_mean)? | (a|arg|cum)?(min|max) | aminmax
    | cum(sum|prod) | log(cum)?sumexp | sort | topk | kthvalue | trace | (count_)?nonzero
    | .*copy | cat | stack | repeat(_interleave)? | flip | roll | rot90 | (un)?squeeze | t
    | transpose | unsafe_.* | (pixel|channel)_(un)?shuffle | im2col | col2im | tri[lu](_indices)?
    | index.* | masked_.* | gather | take | .*scatter.* | embedding | diag_embed | block_diag
    | (new_)?(empty|zeros|ones|full).* | zero | fill | eye | arange | linspace | scalar_tensor
    | rand.* | bernoulli | normal | uniform | exponential | complex | polar | abs | detach
    | bucketize | searchsorted | pack_padded_sequence | local_scalar_dense | resize | set
    | as_strided | assert_.* | record_function_.* | nested_tensor_from_mask_left_aligned
    """,
    re.VERBOSE,
)


def multiply_adds(operation: Any, args: Sequence[Any], result: Any) -> int | None:
    """None for an operation that is not known."""
    name = operation.overloadpacket.__name__.strip("_")
    if operation.namespace not in ("aten", "profiler"):
        return None
    if name in ("mm", "bmm", "mv", "dot", "vdot", "addmm", "baddbmm", "addbmm", "addmv"):
        left, right = args[-2:]
        columns = right.shape[-1] if right.ndim > 1 else 1
        return int(left.numel() * columns) if left.layout == torch.strided else None
    if name in ("addcmul", "addr"):
        return int(result.numel())
    if name == "convolution":
        values, weight, transposed = args[0], args[1], args[6]
        return int((values if transposed else result).numel() * prod(weight.shape[1:]))
    if name.startswith("scaled_dot_product"):
        query, key, value = args[:3]
        return int(prod(query.shape[:-1]) * key.shape[-2] * (key.shape[-1] + value.shape[-1]))
    if name == "mkldnn_rnn_layer":  # One layer of an LSTM, in one direction.
        steps, from_input, from_state = args[:3]
        return int(prod(steps.shape[:-1]) * (from_input.numel() + from_state.numel()))
    if name == "trilinear":  # nn.Bilinear: the first input times the weight, then the second.
        first, weight, second = args[:3]
        return int(len(first) * weight.numel() + result.numel() * second.shape[-1])
    if name in ("cdist_forward", "euclidean_dist"):
        return int(result.numel() * args[0].shape[-1])
    free = operation.is_view or torch.Tag.pointwise in operation.tags
    return 0 if free or _WITHOUT_PRODUCTS.fullmatch(name) else None
