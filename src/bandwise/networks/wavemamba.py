"""WaveMamba: a Haar transform of spatial and spectral tokens, read by a small recurrent network.

Ahmad, Usama, Mazzara and Distefano, IEEE GRSL, 2024, doi:10.1109/LGRS.2024.3506034.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from bandwise.networks.layers.initialisation import keras_initialise
from bandwise.networks.layers.sizes import check_sizes
from bandwise.networks.layers.token_pairs import STATE, WIDTH, GatedTokens
from bandwise.networks.recipes import AHMAD
from bandwise.networks.spec import NetworkSpec


def haar(tokens: Tensor) -> Tensor:
    """One level of the 2-D transform: (N, tokens, width) to (N, tokens / 2, width / 2, 4)."""
    if tokens.shape[1] % 2:
        tokens = torch.cat([tokens, tokens[:, -1:]], 1)
    upper, lower = tokens[:, 0::2], tokens[:, 1::2]
    sums, differences = upper + lower, upper - lower
    parts = [
        part[..., 0::2] + sign * part[..., 1::2] for sign in (1, -1) for part in (sums, differences)
    ]
    return torch.stack(parts, 3) / 2


class WaveMamba(nn.Module):
    def __init__(
        self, bands: int, patch: int, classes: int, *, stop_gradient: bool = False
    ) -> None:
        super().__init__()
        check_sizes("wavemamba", bands, patch, classes, least_patch=2)
        self.tokens = GatedTokens(bands).requires_grad_(not stop_gradient)
        self.drive = nn.Linear(4 * WIDTH, STATE)
        self.transition = nn.Linear(STATE, STATE)
        self.head = nn.Linear(STATE, classes)
        keras_initialise(self)

    def forward(self, patches: Tensor) -> Tensor:
        steps = torch.cat([haar(tokens) for tokens in self.tokens(patches)], 3).flatten(2)
        state = steps.new_zeros(1, STATE)
        for drive in self.drive(steps).relu().unbind(1):
            state = self.transition(state).relu() + drive
        logits: Tensor = self.head(state)
        return logits


SPECS = [
    NetworkSpec(
        name="wavemamba",
        family="Mamba",
        paper="Ahmad et al. 2024, doi:10.1109/LGRS.2024.3506034",
        build=WaveMamba,
        patch=4,
        components=15,
        recipe=replace(AHMAD, batch_size=256),
    )
]
