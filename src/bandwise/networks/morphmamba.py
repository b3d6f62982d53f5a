"""MorpMamba: filtered spatial and spectral tokens, cross-attention and a linear recurrence.

Ahmad, Butt, Khan, Mazzara, Distefano, Usama, Roy, Chanussot and Hong, Neurocomputing 636, 2025,
doi:10.1016/j.neucom.2025.129995.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from bandwise.networks.layers.initialisation import keras_initialise
from bandwise.networks.layers.sizes import check_sizes
from bandwise.networks.layers.token_pairs import STATE, WIDTH, AttentiveRecurrence, Gates
from bandwise.networks.recipes import AHMAD
from bandwise.networks.spec import NetworkSpec


class Morphology(nn.Module):
    """The released "erosion" and "dilation": linear filters, with no minimum or maximum."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.erosion, self.dilation = (
            nn.Conv2d(channels, channels, 5, padding=2, groups=channels, bias=False)
            for _ in range(2)
        )

    def forward(self, maps: Tensor, band_axis: int) -> Tensor:
        maps = maps.contiguous(memory_format=torch.channels_last)
        return torch.cat([-self.erosion(maps), self.dilation(maps)], band_axis)


class MorphMamba(nn.Module):
    def __init__(self, bands: int, patch: int, classes: int) -> None:
        super().__init__()
        check_sizes("morphmamba", bands, patch, classes)
        self.spatial = Morphology(bands)
        self.spectral = Morphology(patch)
        self.embedding = nn.Linear(2 * bands, WIDTH)
        self.gates = Gates()
        self.recurrence = AttentiveRecurrence()
        self.hidden = nn.Linear(STATE, STATE)
        self.head = nn.Linear(STATE, classes)
        keras_initialise(self)
        for kernels in (*self.spatial.parameters(), *self.spectral.parameters()):
            nn.init.ones_(kernels)

    def forward(self, patches: Tensor) -> Tensor:
        spatial = self.embedding(self.spatial(patches, 1).permute(0, 2, 3, 1))
        by_column = self.spectral(patches.permute(0, 3, 1, 2), 2)
        spectral = self.embedding(by_column.permute(0, 3, 1, 2))
        # As released, pixel i of the middle row gates row i.
        gated = self.gates(spatial, spectral, spatial[:, patches.shape[2] // 2, :, None])
        state = self.recurrence(*(tokens.flatten(1, 2) for tokens in gated))
        logits: Tensor = self.head(self.hidden(state).relu())
        return logits

    def penalty(self) -> Tensor:
        return 0.01 * self.hidden.weight.square().sum()


SPECS = [
    NetworkSpec(
        name="morphmamba",
        family="Mamba",
        paper="Ahmad et al. 2025, doi:10.1016/j.neucom.2025.129995",
        build=MorphMamba,
        patch=4,
        components=15,
        recipe=replace(AHMAD, batch_size=256),
    )
]
