"""Multi-head attention."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise._kernels import compiles
from bandwise.networks.layers.dropout import Dropout
from bandwise.networks.layers.eager import runs_eagerly_on_cpu
from bandwise.networks.layers.wide_products import through_mkl


def split_heads(tokens: Tensor, heads: int) -> Tensor:
    """(N, tokens, heads x width) to (N, heads, tokens, width)."""
    return torch.unflatten(tokens, -1, (heads, -1)).transpose(1, 2)


def join_heads(tokens: Tensor) -> Tensor:
    return tokens.transpose(1, 2).flatten(2)


def _compiled(
    queries: Tensor, keys: Tensor, values: Tensor, heads: int, scale: float, bias: Tensor | None
) -> Tensor:
    from bandwise._kernels import attention

    q, k, v = (part.detach().contiguous().numpy() for part in (queries, keys, values))
    if bias is not None:
        bias = bias.detach().expand(1, heads, queries.shape[1], keys.shape[1])[0]
    table = None if bias is None else bias.numpy()
    return torch.from_numpy(attention.attend(q, k, v, heads, scale, table))


def attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    heads: int,
    *,
    scale: float | None = None,
    dropout: float = 0.0,
    bias: Tensor | None = None,
) -> Tensor:
    """softmax(scale Q K^T + bias) V per head, on (N, tokens, heads x width) tensors.

    The default scale is one over the root of a head's width. All samples share any `bias`.
    """
    scale = (queries.shape[-1] // heads) ** -0.5 if scale is None else scale
    eager, learning = runs_eagerly_on_cpu(queries), torch.is_grad_enabled() or dropout > 0
    if eager and not learning and compiles("attention"):
        return _compiled(queries, keys, values, heads, scale, bias)
    queries, keys, values = (split_heads(part, heads) for part in (queries, keys, values))
    if eager and dropout:  # PyTorch has no fused kernel for this, and draws its masks slowly.
        scores = (scale * queries) @ keys.mT
        weights = (scores if bias is None else scores + bias).softmax(-1)
        return join_heads(Dropout(dropout)(weights) @ values)
    fused = partial(functional.scaled_dot_product_attention, queries, keys, values, bias, dropout)
    return join_heads(through_mkl(partial(fused, scale=scale)))


class Attention(nn.Module):
    """Self-attention whose inner width, `heads` x `head_width`, is free.

    `bias` is that of the query, key and value maps, and `dropout` acts on the softmax's weights.
    """

    def __init__(
        self,
        width: int,
        heads: int,
        head_width: int | None = None,
        *,
        scale: float | None = None,
        bias: bool = True,
        dropout: float = 0.0,
        output_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.heads = heads
        self.head_width = head_width or width // heads
        self.scale: float = self.head_width**-0.5 if scale is None else scale
        self.dropout = dropout
        inner = heads * self.head_width
        self.query = nn.Linear(width, inner, bias)
        self.key = nn.Linear(width, inner, bias)
        self.value = nn.Linear(width, inner, bias)
        self.output = nn.Linear(inner, width)
        self.output_dropout = Dropout(output_dropout)

    def forward(
        self, tokens: Tensor, memory: Tensor | None = None, *, keep: int | None = None
    ) -> Tensor:
        """(N, tokens, width) to the results of the first `keep` tokens, by default all.

        `memory`, (N, rows, inner width), extends both the keys and the values.
        """
        keys, values = self.key(tokens), self.value(tokens)
        if memory is not None:
            keys, values = torch.cat([keys, memory], 1), torch.cat([values, memory], 1)
        mixed = attend(
            self.query(tokens if keep is None else tokens[:, :keep]),
            keys,
            values,
            self.heads,
            scale=self.scale,
            dropout=self.dropout if self.training else 0.0,
        )
        result: Tensor = self.output_dropout(self.output(mixed))
        return result
