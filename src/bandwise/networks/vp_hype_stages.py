"""VP-Hype's backbone, after MambaVision (Hatamizadeh and Kautz, CVPR 2025).

Feature maps are (N, rows, columns, channels) throughout.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.networks.layers.attention import Attention
from bandwise.networks.layers.blocks import DropPath, PreNormBlock
from bandwise.networks.layers.initialisation import normal_initialise
from bandwise.networks.layers.mlp import Mlp
from bandwise.networks.layers.scan import selective_scan

_STATES = 8


class MapConv(nn.Conv2d):
    """A padded 3 x 3 convolution, full or depthwise. On a 1 x 1 map it is its centre tap."""

    def __init__(
        self, inputs: int, outputs: int, stride: int = 1, *, groups: int = 1, bias: bool = False
    ) -> None:
        super().__init__(inputs, outputs, 3, stride, 1, groups=groups, bias=bias)

    def forward(self, maps: Tensor) -> Tensor:
        if maps.shape[1:3] != (1, 1):
            return super().forward(maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        centre = self.weight[:, :, 1, 1].contiguous()
        return (
            functional.linear(maps, centre, self.bias) if self.groups == 1 else maps * centre[:, 0]
        )


class MapNorm(nn.BatchNorm1d):
    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(maps.flatten(0, 2)).view(maps.shape)


class ConvBlock(nn.Module):
    def __init__(self, width: int, drop_path: float) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            MapConv(width, width, bias=True),
            MapNorm(width),
            nn.GELU("tanh"),
            MapConv(width, width, bias=True),
            MapNorm(width),
            DropPath(drop_path),
        )

    def forward(self, maps: Tensor) -> Tensor:
        return maps.add(self.branch(maps))


class MambaMixer(nn.Module):
    """Half of the channels pass through the scan and half beside it. Neither conv is causal."""

    no_weight_decay = ("log_decay",)

    def __init__(self, width: int) -> None:
        super().__init__()
        half, self.rank = width // 2, -(-width // 16)
        self.input = nn.Linear(width, width, bias=False)
        self.conv = nn.Conv1d(width, width, 3, padding=1, groups=width, bias=False)
        self.selection = nn.Linear(half, self.rank + 2 * _STATES, bias=False)
        self.step = nn.Linear(self.rank, half)
        self.log_decay = nn.Parameter(torch.arange(1.0, _STATES + 1).log().repeat(half, 1))
        self.skip = nn.Parameter(torch.ones(half))
        self.output = nn.Linear(width, width, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self.input(tokens)
        if tokens.shape[1] == 1:
            tokens = tokens * self.conv.weight[:, 0, 1].contiguous()
        else:
            tokens = self.conv(tokens.mT).mT
        x, beside = functional.silu(tokens).chunk(2, -1)
        low_rank, b, c = self.selection(x).split([self.rank, _STATES, _STATES], -1)
        # The released network adds this bias twice: in the projection, and again in the scan.
        delta = functional.softplus(self.step(low_rank) + self.step.bias)
        scanned = selective_scan(x, delta, -self.log_decay.exp(), b, c) + self.skip * x
        result: Tensor = self.output(torch.cat([scanned, beside], -1))
        return result


class LayerScale(nn.Module):
    def __init__(self, branch: nn.Module, width: int, start: float) -> None:
        super().__init__()
        self.branch = branch
        self.scale = nn.Parameter(torch.full((width,), start))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.scale.mul(self.branch(tokens))


class TokenStage(nn.Module):
    """Mamba blocks and then attention blocks, on each window of a map, read row by row."""

    def __init__(
        self,
        width: int,
        heads: int,
        window: tuple[int, int],
        mamba_blocks: int,
        drop_paths: list[float],
        layer_scale: float | None,
    ) -> None:
        super().__init__()
        self.window = window
        self.blocks = nn.Sequential()
        for position, rate in enumerate(drop_paths):
            mixer: nn.Module
            mixer = MambaMixer(width) if position < mamba_blocks else Attention(width, heads)
            mlp: nn.Module = Mlp(width, 4 * width)
            if layer_scale:
                mixer, mlp = (LayerScale(branch, width, layer_scale) for branch in (mixer, mlp))
            self.blocks.append(PreNormBlock(width, mixer, mlp, drop_path=rate))
        normal_initialise(self)

    def forward(self, maps: Tensor) -> Tensor:
        _, rows, columns, width = maps.shape
        down, across = self.window
        if rows % down or columns % across:
            maps = functional.pad(maps, (0, 0, 0, -columns % across, 0, -rows % down))
        windows = maps.unflatten(2, (-1, across)).unflatten(1, (-1, down)).transpose(2, 3)
        mixed: Tensor = self.blocks(windows.reshape(-1, down * across, width))
        return mixed.view(windows.shape).transpose(2, 3).reshape(maps.shape)[:, :rows, :columns]
