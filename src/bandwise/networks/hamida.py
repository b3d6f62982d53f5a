"""3-D convolutions on every band, with strided ones in place of pooling.

Ben Hamida, Benoit, Lambert and Ben Amar, "3-D Deep Learning Approach for Remote Sensing Image
Classification", IEEE TGRS, 2018, at the sizes of the DeepHyperX toolbox.
"""

from dataclasses import replace

from torch import Tensor, nn
from torch.nn import functional

from bandwise.networks.layers.eager import runs_eagerly_on_cpu
from bandwise.networks.layers.sizes import check_sizes
from bandwise.networks.layers.stems import Stack
from bandwise.networks.recipes import DEEPHYPERX
from bandwise.networks.spec import NetworkSpec

_ALONG_BANDS = (1, 0, 0)


class BandsLastConv3d(nn.Conv3d):
    """`nn.Conv3d` on (N, channels, bands, rows, columns), for long spectra and small patches.

    oneDNN works along a volume's last axis, so on the CPU the bands are moved there.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not runs_eagerly_on_cpu(input):
            return super().forward(input)
        # With one channel, only these strides tell PyTorch that the channels come last.
        volume, weight = (
            part.permute(0, 3, 4, 2, 1).contiguous().movedim(4, 1) for part in (input, self.weight)
        )
        stride, padding, dilation = (
            [int(sizes[axis]) for axis in (1, 2, 0)]
            for sizes in (self.stride, self.padding, self.dilation)
        )
        result = functional.conv3d(
            volume, weight, self.bias, stride, padding, dilation, self.groups
        )
        return result.movedim(4, 2)


def _halving(channels: int, taps: int) -> BandsLastConv3d:
    return BandsLastConv3d(channels, channels, (taps, 1, 1), (2, 1, 1), _ALONG_BANDS)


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
            BandsLastConv3d(1, 20, 3, padding=padding),
            nn.ReLU(),
            _halving(20, 3),
            BandsLastConv3d(20, 35, 3, padding=_ALONG_BANDS),
            nn.ReLU(),
            _halving(35, 3),
            BandsLastConv3d(35, 35, (3, 1, 1), padding=_ALONG_BANDS),
            nn.ReLU(),
            _halving(35, 2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(35 * depth * side * side, classes),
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
