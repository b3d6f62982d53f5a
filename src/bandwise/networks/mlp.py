"""A multilayer perceptron on the whole flattened patch.

A baseline of Alkhatib, International Journal of Remote Sensing 47(12), 2026,
doi:10.1080/01431161.2026.2663567.
"""

from torch import nn

from bandwise.networks.layers.initialisation import keras_initialise
from bandwise.networks.layers.mlp import linear_stack
from bandwise.networks.layers.sizes import check_sizes
from bandwise.networks.layers.stems import Stack
from bandwise.networks.recipes import CONVVITMAMBA_BASELINE
from bandwise.networks.spec import NetworkSpec


class Perceptron(Stack):
    def __init__(self, bands: int, patch: int, classes: int) -> None:
        check_sizes("mlp", bands, patch, classes)
        hidden = linear_stack([patch * patch * bands, 64, 128, 256], nn.ReLU)
        super().__init__(bands, patch, nn.Flatten(), *hidden, nn.Linear(256, classes))
        keras_initialise(self)


SPECS = [
    NetworkSpec(
        name="mlp",
        family="MLP",
        paper="Alkhatib 2026, doi:10.1080/01431161.2026.2663567",
        build=Perceptron,
        patch=9,
        components=15,
        preprocessing="pca-unit-range",
        recipe=CONVVITMAMBA_BASELINE,
    )
]
