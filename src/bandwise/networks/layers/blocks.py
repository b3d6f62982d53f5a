"""Residual blocks around a token mixer and an MLP."""

from collections.abc import Iterable

from torch import Tensor, nn


class DropPath(nn.Module):
    """In training, drop a residual branch for a random share of the samples."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, branch: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return branch
        kept = branch.new_empty(branch.shape[0], *[1] * (branch.ndim - 1)).bernoulli_(1 - self.rate)
        return branch * kept.div_(1 - self.rate)


def drop_path_rates(last: float, blocks: int) -> list[float]:
    """Rates that rise linearly from zero."""
    return [last * block / max(blocks - 1, 1) for block in range(blocks)]


class _Block(nn.Module):
    """`forward` hands further tensors to the mixer.

    With `keep`, which the mixer must then accept, only the first `keep` tokens come out.
    """

    def __init__(
        self,
        width: int,
        mixer: nn.Module,
        mlp: nn.Module,
        *,
        eps: float = 1e-5,
        drop_path: float = 0.0,
    ) -> None:
        super().__init__()
        self.mixer_norm = nn.LayerNorm(width, eps)
        self.mixer = mixer
        self.mlp_norm = nn.LayerNorm(width, eps)
        self.mlp = mlp
        self.drop_path = DropPath(drop_path)

    def _mix(
        self, skip: Tensor, tokens: Tensor, context: tuple[Tensor, ...], keep: int | None
    ) -> Tensor:
        if keep is None:
            return skip.add(self.drop_path(self.mixer(tokens, *context)))
        return skip[:, :keep].add(self.drop_path(self.mixer(tokens, *context, keep=keep)))


class PreNormBlock(_Block):
    """x + mixer(LN x), then x + mlp(LN x)."""

    def forward(self, tokens: Tensor, *context: Tensor, keep: int | None = None) -> Tensor:
        tokens = self._mix(tokens, self.mixer_norm(tokens), context, keep)
        return tokens.add(self.drop_path(self.mlp(self.mlp_norm(tokens))))


class PostNormBlock(_Block):
    """LN(x + mixer x), then LN(x + mlp x)."""

    def forward(self, tokens: Tensor, *context: Tensor, keep: int | None = None) -> Tensor:
        tokens = self.mixer_norm(self._mix(tokens, tokens, context, keep))
        result: Tensor = self.mlp_norm(tokens + self.drop_path(self.mlp(tokens)))
        return result


def first_token(blocks: Iterable[nn.Module], tokens: Tensor, *context: Tensor) -> Tensor:
    """Token 0 after the blocks, (N, width). The last block spends nothing on the other tokens."""
    *earlier, last = blocks
    for block in earlier:
        tokens = block(tokens, *context)
    result: Tensor = last(tokens, *context, keep=1)[:, 0]
    return result
