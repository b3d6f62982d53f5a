"""DiffFormer: attention that adds to each head's scores their difference from the last head's.

Ahmad, Mazzara, Distefano, Khan and Ullo, IEEE JSTARS 18, 2025, doi:10.1109/JSTARS.2025.3558889.
"""

import torch
from torch import Tensor, nn

from bandwise.errors import BandwiseError
from bandwise.networks.layers.attention import join_heads, split_heads
from bandwise.networks.layers.blocks import (
    PostNormBlock,
    first_token,
)
from bandwise.networks.layers.dropout import Dropout
from bandwise.networks.layers.initialisation import keras_initialise
from bandwise.networks.layers.sizes import check_sizes
from bandwise.networks.layers.stems import StemNetwork
from bandwise.networks.layers.tokens import (
    as_tokens,
    channel_sinusoids,
    prepend,
)
from bandwise.networks.recipes import AHMAD
from bandwise.networks.spec import NetworkSpec

_WIDTH = 64
_HEADS = 4


class DifferentialAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.output = (
            nn.Linear(_WIDTH, _WIDTH) for _ in range(4)
        )
        self.dropout = Dropout(0.1)

    def forward(self, tokens: Tensor, *, keep: int | None = None) -> Tensor:
        queries, keys, values = (
            split_heads(part, _HEADS)
            for part in (self.query(tokens[:, :keep]), self.key(tokens), self.value(tokens))
        )
        scores = queries @ keys.transpose(2, 3) * (_WIDTH // _HEADS) ** -0.5
        scores = torch.cat([scores[:, :1], 2 * scores[:, 1:] - scores[:, :-1]], 1)
        mixed = join_heads(self.dropout(scores.softmax(3)) @ values)
        result: Tensor = self.dropout(self.output(mixed))
        return result


class ResidualGate(nn.Module):
    """What the authors call SWiGLU: u sigmoid(g) + u, for the two halves u and g."""

    def forward(self, hidden: Tensor) -> Tensor:
        values, gates = hidden.chunk(2, -1)
        return values * gates.sigmoid() + values


def _block() -> PostNormBlock:
    mlp = nn.Sequential(
        nn.Linear(_WIDTH, 4 * _WIDTH),
        ResidualGate(),
        nn.Linear(2 * _WIDTH, _WIDTH),
        Dropout(0.1),
    )
    return PostNormBlock(_WIDTH, DifferentialAttention(), mlp, eps=1e-6)


class DiffFormer(StemNetwork):
    dense_gain = 1.3
    positions: Tensor

    def __init__(self, bands: int, patch: int, classes: int) -> None:
        check_sizes("diffformer", bands, patch, classes)
        tile = min(patch, bands)
        if patch % tile:
            raise BandwiseError(
                f"diffformer cannot use patch={patch} with {bands} components: it would ignore "
                f"part of the patch. Set patch to at most {bands}, or to a multiple of that."
            )
        super().__init__(bands, patch, nn.Conv2d(bands, _WIDTH, tile, tile))
        self.register_buffer("positions", channel_sinusoids((patch // tile) ** 2 + 1, _WIDTH))
        self.blocks = nn.ModuleList([_block(), _block()])
        self.hidden = nn.Linear(_WIDTH, 32)
        self.head = nn.Linear(32, classes)
        keras_initialise(self)

    def classify(self, maps: Tensor) -> Tensor:
        tokens = prepend(maps.new_zeros(_WIDTH), as_tokens(maps)) + self.positions
        twice = [block for block in self.blocks for _ in range(2)]
        logits: Tensor = self.head(self.hidden(first_token(twice, tokens)))
        return logits

    def penalty(self) -> Tensor:
        return 0.01 * self.hidden.weight.square().sum()


SPECS = [
    NetworkSpec(
        name="diffformer",
        family="Transformer",
        paper="Ahmad et al. 2025, doi:10.1109/JSTARS.2025.3558889",
        build=DiffFormer,
        patch=12,
        components=15,
        recipe=AHMAD,
    )
]
