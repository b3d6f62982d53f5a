"""SSMamba: gated spatial and spectral tokens, cross-attention and a linear recurrence.

Ahmad et al., "Multi-head Spatial-Spectral Mamba for Hyperspectral Image Classification",
Remote Sensing Letters 16(4), 2025.
"""

from torch import Tensor, nn

from bandwise.networks.layers.initialisation import keras_initialise
from bandwise.networks.layers.sizes import check_sizes
from bandwise.networks.layers.token_pairs import STATE, AttentiveRecurrence, GatedTokens
from bandwise.networks.recipes import AHMAD
from bandwise.networks.spec import NetworkSpec


class SsMamba(nn.Module):
    def __init__(self, bands: int, patch: int, classes: int) -> None:
        super().__init__()
        check_sizes("ssmamba", bands, patch, classes, least_patch=2)
        self.tokens = GatedTokens(bands)
        self.recurrence = AttentiveRecurrence()
        self.head = nn.Linear(STATE, classes)
        keras_initialise(self)

    def forward(self, patches: Tensor) -> Tensor:
        logits: Tensor = self.head(self.recurrence(*self.tokens(patches)))
        return logits


SPECS = [
    NetworkSpec(
        name="ssmamba",
        family="Mamba",
        paper="Ahmad et al. 2025, Remote Sensing Letters 16(4)",
        build=SsMamba,
        patch=4,
        components=15,
        recipe=AHMAD,
    )
]
