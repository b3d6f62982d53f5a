"""3-D convolutions on every band, with strided ones in place of pooling.

Ben Hamida, Benoit, Lambert and Ben Amar, "3-D Deep Learning Approach for Remote Sensing Image
Classification", IEEE TGRS, 2018, at the sizes of the DeepHyperX toolbox.
"""

from dataclasses import replace

from torch import nn

from bandwise.networks.layers.convolution import Conv3d
from bandwise.networks.layers.linear import Linear
from bandwise.networks.layers.sizes import check_sizes
from bandwise.networks.layers.stems import Stack
from bandwise.networks.recipes import DEEPHYPERX
from bandwise.networks.spec import NetworkSpec

_ALONG_BANDS = (1, 0, 0)


def _halving(channels: int, taps: int) -> Conv3d:
    return Conv3d(channels, channels, (taps, 1, 1), (2, 1, 1), _ALONG_BANDS, bands_last=True)


class Hamida(Stack):
    def __init__(self, bands: int, patch: int, classes: int) -> None:
        padding = int(patch == 3)
        check_sizes("hamida", bands, patch, classes, least_bands=3, least_patch=5 - 2 * padding)
        depth = (bands + 2 * padding + 1) // 4 // 2 + 1
        side = patch + 2 * padding - 4
        super().__init__(
            bands,
            patch,
            nn.Unflatten(1, (1, bands)),
            Conv3d(1, 20, 3, padding=padding, bands_last=True),
            nn.ReLU(),
            _halving(20, 3),
            Conv3d(20, 35, 3, padding=_ALONG_BANDS, bands_last=True),
            nn.ReLU(),
            _halving(35, 3),
            Conv3d(35, 35, (3, 1, 1), padding=_ALONG_BANDS, bands_last=True),
            nn.ReLU(),
            _halving(35, 2),
            nn.ReLU(),
            nn.Flatten(),
            Linear(35 * depth * side * side, classes),
        )
        for name, values in self.named_parameters():
            (nn.init.kaiming_normal_ if name.endswith("weight") else nn.init.zeros_)(values)


SPECS = [
    NetworkSpec(
        name="hamida",
        family="CNN",
        paper="Ben Hamida et al. 2018, IEEE TGRS",
        build=Hamida,
        patch=5,
        components=None,
        preprocessing="unit-range",
        recipe=replace(
            DEEPHYPERX, optimizer="sgd", learning_rate=0.01, weight_decay=5e-4, batch_size=100
        ),
    )
]
