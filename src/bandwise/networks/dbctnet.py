"""DBCTNet: a convolutional branch beside a transformer whose tokens are spectral positions.

Xu, Dong, Li, Peng, Sun and Xu, IEEE TGRS 62, 2024, doi:10.1109/TGRS.2024.3368141.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.networks.layers.attention import attend
from bandwise.networks.layers.dropout import Dropout
from bandwise.networks.layers.filters import Filter, normalised
from bandwise.networks.layers.sharing import HEAD_COPIES, Dense, Stem
from bandwise.networks.layers.sizes import check_sizes
from bandwise.networks.layers.strips import Strips
from bandwise.networks.layers.tokens import (
    as_tokens,
)
from bandwise.networks.layers.variants import windows
from bandwise.networks.spec import NetworkSpec, Recipe

_CHANNELS = 16


def _activated(*layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(*layers, nn.BatchNorm2d(_CHANNELS), nn.ReLU6())


def _closed(last: Filter, activated: nn.Sequential) -> Filter:
    """Followed by the norm and the activation of `_activated` layers."""
    *_, norm, activation = activated
    return replace(normalised(last, cast(nn.BatchNorm2d, norm)), activation=activation)


def _along_bands(layer: nn.Conv2d, bands: int, **options: Any) -> Filter:
    return Filter(layer.weight[:, :, 0, :, None, None], cast(Tensor, layer.bias), bands, **options)


class Planar(nn.Conv2d):
    """A 3 x 3 convolution of tokens whose features are planes: (N, tokens, planes x pixels)."""

    def __init__(self, inputs: int, outputs: int, patch: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=False)
        self.patch = patch

    def forward(self, input: Tensor) -> Tensor:
        # With so few channels, the convolution's matrix is much the faster way to apply it.
        impulses = torch.eye(input.shape[2], dtype=input.dtype, device=input.device)
        responses = super().forward(impulses.view(-1, self.in_channels, self.patch, self.patch))
        return functional.linear(input, responses.flatten(1).T)


class WholeDepth(nn.Conv2d):
    """A depthwise 3 x 3 x depth convolution of (N, rows, columns, depth, channels)."""

    def __init__(self, depth: int) -> None:
        super().__init__(_CHANNELS * depth, _CHANNELS, 3, padding=1, groups=_CHANNELS)

    def forward(self, input: Tensor) -> Tensor:
        # A kernel filled out with zeros reads the input as it lies, which is faster than groups.
        own = torch.eye(_CHANNELS, dtype=input.dtype, device=input.device)[:, None, :, None, None]
        weight = (self.weight[:, :, None] * own).flatten(1, 2)
        return functional.conv2d(input.flatten(3).movedim(3, 1), weight, self.bias, padding=1)


class Spectral(nn.Module):
    """Filters of four lengths along each spectrum: (N, pixels, bands) to (N, 16, pixels, depth)."""

    def __init__(self) -> None:
        super().__init__()
        self.opening = nn.Conv2d(1, _CHANNELS, (1, 7), (1, 2))
        self.groups = nn.ModuleList(nn.Conv1d(4, 4, taps, groups=4) for taps in (3, 7, 11, 15))
        self.closing = _activated()

    def _joined(self) -> tuple[Tensor, Tensor]:
        """Padded to one length, the four groups fill the processor's registers together."""
        parts: list[Tensor] = list(self.groups.parameters())
        weight = torch.cat([functional.pad(w, [7 - w.shape[2] // 2] * 2) for w in parts[0::2]])
        return weight, torch.cat(parts[1::2])

    def forward(self, spectra: Tensor) -> Tensor:
        maps = self.opening(spectra[:, None]).contiguous(memory_format=torch.channels_last)
        weight, bias = self._joined()
        filtered = functional.conv2d(
            maps, weight[:, :, None], bias, padding=(0, 7), groups=_CHANNELS
        )
        result: Tensor = self.closing(filtered)
        return result

    def filters(self, bands: int) -> list[Filter]:
        opening = _along_bands(self.opening, bands, band_stride=2)
        weight, bias = self._joined()
        whole = weight * torch.eye(_CHANNELS, device=weight.device)[..., None]
        groups = Filter(whole[..., None, None], bias, opening.output_bands, band_padding=7)
        return [opening, _closed(groups, self.closing)]


class Encoder(nn.Module):
    """On (N, depth, pixels). A token is one depth, and its features are the pixels."""

    def __init__(self, patch: int) -> None:
        super().__init__()
        self.projection = Planar(1, 6, patch)
        self.shorten = nn.Conv2d(4, 4, (3, 1), (4, 1), (1, 0), groups=4, bias=False)
        self.output = Planar(2, 1, patch)
        self.norm = nn.LayerNorm(patch * patch)
        self.feed_forward = Planar(1, 1, patch)
        self.dropout = Dropout(0.1)

    def _shortened(self, planes: Tensor) -> Tensor:
        """`shorten` of (N, depth, 4, pixels), whose own kernel is slow with so few channels."""
        padded, taps = functional.pad(planes, (0, 0, 0, 0, 1, 1)), self.shorten.weight[:, 0]
        first, second, third = (padded[:, tap : tap + planes.shape[1] : 4] for tap in range(3))
        return (first * taps[:, 0] + second * taps[:, 1] + third * taps[:, 2]).flatten(2)

    def forward(self, tokens: Tensor) -> Tensor:
        planes = self.dropout(self.projection(tokens)).unflatten(2, (6, -1))
        keys, values = self._shortened(planes[:, :, 2:]).chunk(2, 2)
        mixed = attend(planes[:, :, :2].flatten(2), keys, values, heads=2)
        tokens = tokens.add(self.norm(self.dropout(self.output(mixed))))
        return tokens.add(self.dropout(functional.relu6(self.feed_forward(tokens))))


class DbctNet(nn.Module):
    dense_gain = 3.0

    def __init__(self, bands: int, patch: int, classes: int) -> None:
        super().__init__()
        check_sizes("dbctnet", bands, patch, classes, least_bands=7, least_patch=2)
        self.bands, self.patch = bands, patch
        depth = (bands - 7) // 2 + 1
        self.spectral = Spectral()
        self.local = nn.Conv3d(_CHANNELS, _CHANNELS, 3, padding=1, groups=_CHANNELS)
        self.local_mix = _activated(nn.Conv2d(_CHANNELS, _CHANNELS, 1))
        self.local_output = _activated(WholeDepth(depth))
        self.squeeze = nn.Conv2d(_CHANNELS, 1, (1, 7), padding=(0, 3))
        self.encoder = Encoder(patch)
        # A 3-D kernel that spans the whole depth is a 2-D one with that depth for channels.
        self.encoder_output = _activated(nn.Conv2d(depth, _CHANNELS, 3, padding=1))
        self.fusion = _activated(nn.Conv2d(2 * _CHANNELS, _CHANNELS, 1))
        self.head = nn.Linear(_CHANNELS, classes)

    def _classify(self, local: Tensor, squeezed: Tensor) -> Tensor:
        """From the local branch's (N, 16, rows, columns), and (N, pixels, depth)."""
        encoded = self.encoder(squeezed.mT.contiguous()).unflatten(2, local.shape[2:])
        both = torch.cat([local, self.encoder_output(encoded)], 1)
        logits: Tensor = self.head(self.fusion(both).mean((2, 3)))
        return logits

    def forward(self, patches: Tensor) -> Tensor:
        features, plane = self.spectral(as_tokens(patches)), (self.patch, self.patch)
        volumes = torch.unflatten(features.movedim(1, 3), 1, plane)
        near = self.local(volumes.movedim(4, 1)).movedim(1, 4).flatten(1, 2)
        local = volumes + self.local_mix(near.movedim(3, 1)).movedim(1, 3).unflatten(1, plane)
        return self._classify(self.local_output(local), self.squeeze(features)[:, 0])

    def _local_filters(self, depth: int) -> list[Filter]:
        """The skip passes through 16 further channels: ReLU6 leaves its own results as they are."""
        mix, output = (cast(nn.Conv2d, each[0]) for each in (self.local_mix, self.local_output))
        mixing, own = mix.weight[:, :, 0, 0], torch.eye(_CHANNELS, device=mix.weight.device)
        weight = mixing[..., None, None, None] * self.local.weight[:, 0].movedim(3, 1)
        bias = functional.linear(cast(Tensor, self.local.bias), mixing, mix.bias)
        near = _closed(Filter(weight, bias, depth, band_padding=1, padding=1), self.local_mix)
        skip = functional.pad(own[..., None, None, None], [1] * 6)
        both = replace(
            near,
            weight=torch.cat([near.weight, skip]),
            bias=functional.pad(near.bias, (0, _CHANNELS)),
        )
        whole = output.weight[:, None] * own.repeat(1, 2)[..., None, None, None]
        last = Filter(whole, cast(Tensor, output.bias), depth, padding=1)
        return [both, _closed(last, self.local_output)]

    @torch.no_grad()
    def dense(self) -> Dense:
        spectral = self.spectral.filters(self.bands)
        depth = spectral[-1].output_bands
        stems = [
            Stem([*spectral, *self._local_filters(depth)], self.patch),
            Stem([*spectral, _along_bands(self.squeeze, depth, band_padding=3)], self.patch),
        ]

        def logit_rows(strip: Tensor) -> Iterator[Tensor]:
            branches = (windows(stem(strip), stem.kinds, 1) for stem in stems)
            for local, squeezed in zip(*branches, strict=True):
                yield self._classify(local.permute(0, 3, 1, 2), squeezed.flatten(1, 2))

        held = sum(stem.column_bytes + self.patch * stem.row_bytes for stem in stems)
        return Strips(logit_rows, self.patch, held + 2 * HEAD_COPIES * 4 * depth * self.patch**2)


SPECS = [
    NetworkSpec(
        name="dbctnet",
        family="CNN + transformer",
        paper="Xu et al. 2024, doi:10.1109/TGRS.2024.3368141",
        build=DbctNet,
        patch=9,
        components=None,
        preprocessing="unscaled",
        recipe=Recipe(
            epochs=300,
            batch_size=128,
            weight_decay=1e-3,
            schedule="cosine",
            warmup=0.1,
            validation=0.2,
            focal_gamma=0.4,
        ),
    )
]
