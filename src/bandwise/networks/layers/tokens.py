"""Making tokens, and telling them their places."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def as_tokens(maps: Tensor) -> Tensor:
    """(N, channels, rows, columns) to (N, pixels, channels), row by row."""
    return maps.flatten(2).transpose(1, 2)


def as_maps(tokens: Tensor, side: int) -> Tensor:
    return torch.unflatten(tokens, 1, (side, side)).permute(0, 3, 1, 2)


def prepend(token: Tensor, tokens: Tensor) -> Tensor:
    """Put a class token, (width,), before every sample's tokens."""
    return torch.cat([token.expand(tokens.shape[0], 1, -1), tokens], 1)


def channel_sinusoids(tokens: int, width: int) -> Tensor:
    """Ahmad et al.'s fixed positions, in which each channel has a frequency of its own."""
    channels = torch.arange(width)
    angles = torch.arange(tokens)[:, None] / 10_000 ** (2 * channels / width)
    return torch.where(channels % 2 == 0, angles.sin(), angles.cos())


class Tokenizer(nn.Module):
    """SSFTT's learned pooling of pixels X into a few tokens: softmax(A X^T) X V."""

    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        # The leading axis sets the fans from which the authors' starting weights come.
        self.pool = nn.Parameter(nn.init.xavier_normal_(torch.empty(1, tokens, width)))
        self.value = nn.Parameter(nn.init.xavier_normal_(torch.empty(1, width, width)))

    def forward(self, pixels: Tensor) -> Tensor:
        weights = functional.linear(pixels, self.pool[0]).transpose(1, 2).softmax(2)
        return functional.linear(weights @ pixels, self.value[0])
