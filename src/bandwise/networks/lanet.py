"""A reconstruction of LANet for patches: a ResNet-50 whose low and high features attend.

Ding, Tang and Bruzzone, IEEE TGRS 2020, segment large RGB images with it. The hyperspectral
classifier that other papers compare against was never released, and is a smaller network.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.networks.layers.sizes import check_size, check_sizes
from bandwise.networks.spec import NetworkSpec, Recipe

_NAME = "lanet"
_DEPTHS = 3, 4, 6, 3
_STRIDES = 1, 2, 2, 1
_HIGH, _LOW = 128, 64


def _normed(inputs: int, outputs: int, side: int = 1, stride: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


class Bottleneck(nn.Module):
    """He et al., CVPR 2016. It starts as its shortcut, since no pretrained weights fill it."""

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *_normed(inputs, width),
            nn.ReLU(),
            *_normed(width, width, 3, stride),
            nn.ReLU(),
            *_normed(width, 4 * width),
        )
        nn.init.zeros_(self.branch[-1].get_parameter("weight"))
        same = stride == 1 and inputs == 4 * width
        self.shortcut = nn.Sequential(*([] if same else _normed(inputs, 4 * width, 1, stride)))

    def forward(self, maps: Tensor) -> Tensor:
        return torch.relu(self.branch(maps) + self.shortcut(maps))


def _gate(inputs: int, outputs: int) -> nn.Sequential:
    """Every gate of the original narrows to eight channels."""
    return nn.Sequential(*_normed(inputs, 8), nn.ReLU(), nn.Conv2d(8, outputs, 1), nn.Sigmoid())


def _resized(maps: Tensor, size: torch.Size) -> Tensor:
    resized: Tensor = functional.interpolate(maps, size, mode="bilinear")
    return resized


class PatchAttention(nn.Module):
    """Narrows a map, and scales its channels window by window. A smaller map is one window."""

    def __init__(self, inputs: int, width: int, window: int) -> None:
        super().__init__()
        self.window = window
        self.narrow = nn.Sequential(*_normed(inputs, width), nn.ReLU())
        self.gate = _gate(width, width)

    def forward(self, maps: Tensor) -> Tensor:
        narrow: Tensor = self.narrow(maps)
        pooled = functional.adaptive_avg_pool2d(narrow, max(narrow.shape[-1] // self.window, 1))
        return narrow + narrow * _resized(self.gate(pooled), narrow.shape[2:])


class LaNet(nn.Module):
    def __init__(self, bands: int, patch: int, classes: int, *, width: int = 64) -> None:
        super().__init__()
        check_sizes(_NAME, bands, patch, classes)
        check_size(_NAME, "width", width)
        self.stem = nn.Sequential(*_normed(bands, width, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        self.stages, inputs = nn.Sequential(), width
        for stage, (depth, stride) in enumerate(zip(_DEPTHS, _STRIDES, strict=True)):
            inner = width << stage
            later = (Bottleneck(4 * inner, inner, 1) for _ in range(depth - 1))
            self.stages.append(nn.Sequential(Bottleneck(inputs, inner, stride), *later))
            inputs = 4 * inner
        self.low = PatchAttention(4 * width, _LOW, window=20)
        self.high = PatchAttention(inputs, _HIGH, window=4)
        self.embedding = _gate(_HIGH, _LOW)
        self.head = nn.Linear(_LOW + _HIGH, classes)

    def forward(self, patches: Tensor) -> Tensor:
        first = self.stages[0](self.stem(patches.contiguous(memory_format=torch.channels_last)))
        low, high = self.low(first), self.high(self.stages[1:](first))
        context = functional.avg_pool2d(functional.pad(high.detach(), [3] * 4), 7, 1)
        low = low * _resized(self.embedding(context), low.shape[2:])
        # The original classifies each map and adds the enlarged results. All of that is linear,
        # so the centre pixel's logits are one layer on its enlarged features.
        logits: Tensor = self.head(
            torch.cat([_centre(maps, patches.shape[-1]) for maps in (low, high)], 1)
        )
        return logits


def _centre(maps: Tensor, patch: int) -> Tensor:
    """The centre pixel of the maps, were they enlarged bilinearly to the patch."""
    side = maps.shape[-1]
    place = min((patch // 2 + 0.5) * side / patch - 0.5, side - 1)
    shares = (1 - (torch.arange(side, device=maps.device) - place).abs()).clamp(0)
    return (maps * shares[:, None] * shares).sum((2, 3))


SPECS = [
    NetworkSpec(
        name=_NAME,
        family="CNN",
        paper="A reconstruction after Ding et al. 2020, IEEE TGRS",
        build=LaNet,
        patch=27,
        components=32,
        preprocessing="pca-unit-components",
        recipe=Recipe(epochs=50, batch_size=32, schedule="cosine", warmup=0.1),
        note="lanet is a reconstruction. The published hyperspectral LANet was never released, so "
        "this is the RGB segmentation network, from random weights, read at the centre of a "
        "patch. Its input and its recipe are assumed.",
    )
]
