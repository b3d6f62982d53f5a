"""Two 2-D convolutions and two linear layers.

A baseline of Alkhatib, International Journal of Remote Sensing 47(12), 2026,
doi:10.1080/01431161.2026.2663567.
"""

from torch import nn

from bandwise.networks.layers.initialisation import keras_initialise
from bandwise.networks.layers.sizes import check_sizes
from bandwise.networks.layers.stems import Stack
from bandwise.networks.recipes import CONVVITMAMBA_BASELINE
from bandwise.networks.spec import NetworkSpec


class Cnn2d(Stack):
    def __init__(self, bands: int, patch: int, classes: int) -> None:
        check_sizes("cnn2d", bands, patch, classes)
        super().__init__(
            bands,
            patch,
            nn.Conv2d(bands, 16, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * patch * patch, 108),
            nn.ReLU(),
            nn.Linear(108, classes),
        )
        keras_initialise(self)


SPECS = [
    NetworkSpec(
        name="cnn2d",
        family="CNN",
        paper="Alkhatib 2026, doi:10.1080/01431161.2026.2663567",
        build=Cnn2d,
        patch=9,
        components=15,
        preprocessing="pca-unit-range",
        recipe=CONVVITMAMBA_BASELINE,
    )
]
