"""Three 3-D convolutions and three linear layers.

A baseline of Alkhatib, International Journal of Remote Sensing 47(12), 2026,
doi:10.1080/01431161.2026.2663567. That paper cites Ben Hamida et al., whose network is `hamida`,
but counts the parameters of this one.
"""

from torch import nn

from bandwise.networks.layers.initialisation import keras_initialise
from bandwise.networks.layers.mlp import linear_stack
from bandwise.networks.layers.sizes import check_sizes
from bandwise.networks.layers.stems import Stack
from bandwise.networks.layers.training_convolutions import Convolutions
from bandwise.networks.recipes import CONVVITMAMBA_BASELINE
from bandwise.networks.spec import NetworkSpec


class Cnn3d(Stack):
    sequence = Convolutions

    def __init__(self, bands: int, patch: int, classes: int) -> None:
        check_sizes("cnn3d", bands, patch, classes, least_bands=7, least_patch=7)
        super().__init__(
            bands,
            patch,
            nn.Unflatten(1, (1, bands)),
            nn.Conv3d(1, 32, 3),
            nn.ReLU(),
            nn.Conv3d(32, 32, 3),
            nn.ReLU(),
            nn.Conv3d(32, 32, 3),
            nn.ReLU(),
            nn.Flatten(),
            *linear_stack([32 * (bands - 6) * (patch - 6) ** 2, 128, 64], nn.ReLU, [0.3, 0.2]),
            nn.Linear(64, classes),
        )
        keras_initialise(self)


SPECS = [
    NetworkSpec(
        name="cnn3d",
        family="CNN",
        paper="Alkhatib 2026, doi:10.1080/01431161.2026.2663567",
        build=Cnn3d,
        patch=9,
        components=15,
        preprocessing="pca-unit-range",
        recipe=CONVVITMAMBA_BASELINE,
    )
]
