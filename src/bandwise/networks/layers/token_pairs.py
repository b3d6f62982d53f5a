"""The parts that Ahmad et al.'s Mamba networks have in common."""

import torch
from torch import Tensor, nn

from bandwise.networks.layers.attention import attend
from bandwise.networks.layers.dropout import Dropout
from bandwise.networks.layers.tokens import as_tokens

WIDTH = 64
STATE = 128


class Gates(nn.Module):
    """Scale spatial and spectral tokens by two functions of one context."""

    def __init__(self) -> None:
        super().__init__()
        self.spatial = nn.Linear(WIDTH, WIDTH)
        self.spectral = nn.Linear(WIDTH, WIDTH)

    def forward(self, spatial: Tensor, spectral: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        return (
            spatial * self.spatial(context).sigmoid(),
            spectral * self.spectral(context).sigmoid(),
        )


class GatedTokens(nn.Module):
    """A patch to its spatial and its spectral tokens, each (N, pixels, width)."""

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.spatial = nn.Linear(bands, WIDTH)
        self.spectral = nn.Linear(bands, WIDTH)
        self.gates = Gates()

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        bands, patch = patches.shape[1:3]
        # As released, spatial tokens are runs of the patch read by column, band and row, and the
        # "centre" is token patch / 2.
        runs = patches.permute(0, 3, 1, 2).reshape(-1, patch * patch, bands)
        spatial = self.spatial(runs)
        pair: tuple[Tensor, Tensor] = self.gates(
            spatial, self.spectral(as_tokens(patches)), spatial[:, patch // 2, None]
        )
        return pair


class AttentiveRecurrence(nn.Module):
    """Spatial tokens query spectral ones; a linear recurrence over the answers gives (N, state)."""

    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.dropout = Dropout(0.1)
        self.drive = nn.Linear(WIDTH, STATE)
        self.transition = nn.Linear(STATE, STATE)

    def forward(self, spatial: Tensor, spectral: Tensor) -> Tensor:
        answers = attend(self.query(spatial), self.key(spectral), self.value(spectral), heads=4)
        drives: Tensor = self.drive(self.dropout(answers)) + self.transition.bias
        state, *later = drives.unbind(1)
        for drive in later:
            state = torch.addmm(drive, state, self.transition.weight.T)
        return state
