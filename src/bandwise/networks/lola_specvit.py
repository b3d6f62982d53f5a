"""LoLA-SpecViT: windowed attention and SwiGLU, trained through gated low-rank adapters.

Zidi, Boukhari, Sellam, Ouafi, Distante, Bekhouche and Taleb-Ahmed, International Journal of
Applied Earth Observation and Geoinformation 144, 104924, 2025.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.networks.layers.attention import attend
from bandwise.networks.layers.blocks import (
    PreNormBlock,
    drop_path_rates,
)
from bandwise.networks.layers.dropout import Dropout
from bandwise.networks.layers.initialisation import normal_initialise
from bandwise.networks.layers.mlp import SwiGlu
from bandwise.networks.layers.sizes import check_size, check_sizes
from bandwise.networks.layers.tokens import (
    as_tokens,
)
from bandwise.networks.spec import NetworkSpec, Recipe

_RANK = 16
_WINDOW = 7


class LowRankLinear(nn.Module):
    """W x + b + 2 U V x."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.base = nn.Linear(inputs, outputs)
        self.down = nn.Linear(inputs, _RANK, bias=False)
        self.up = nn.Linear(_RANK, outputs, bias=False)

    def forward(self, values: Tensor) -> Tensor:
        return torch.add(self.base(values), self.up(self.down(values)), alpha=2)


class AdaptedLinear(LowRankLinear):
    """W x + b + sigmoid(G x) 2 U V x + R x, where G and R are as large as W."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.gate = nn.Linear(inputs, outputs, bias=False)
        self.residual = nn.Linear(inputs, outputs, bias=False)

    def forward(self, values: Tensor) -> Tensor:
        plain = functional.linear(values, self.base.weight + self.residual.weight, self.base.bias)
        return torch.addcmul(plain, self.gate(values).sigmoid(), self.up(2 * self.down(values)))


def _windows(tokens: Tensor, rows: int, columns: int) -> Tensor:
    """(N, H, W, width), padded with zeros, to (N x windows, rows x columns, width)."""
    _, height, length, width = tokens.shape
    padded = functional.pad(tokens, (0, 0, 0, -length % columns, 0, -height % rows))
    cut = padded.reshape(-1, rows, padded.shape[2] // columns, columns, width)
    return cut.transpose(1, 2).reshape(-1, rows * columns, width)


class WindowAttention(nn.Module):
    """On (N, H, W, width). Padding tokens are attended to, but ask nothing and cost no product."""

    offsets: Tensor

    def __init__(self, width: int, heads: int, size: tuple[int, int]) -> None:
        super().__init__()
        self.heads = heads
        self.asking = (min(size[0], _WINDOW), min(size[1], _WINDOW))
        self.projection = AdaptedLinear(width, 3 * width)
        self.output = AdaptedLinear(width, width)
        span = 2 * _WINDOW - 1
        self.table = nn.Parameter(0.02 * torch.randn(span * span, heads))
        places = torch.arange(_WINDOW)[:, None] * span + torch.arange(_WINDOW)
        askers = places[: self.asking[0], : self.asking[1]].reshape(-1, 1)
        self.register_buffer("offsets", askers - places.flatten() + span * span // 2)

    def forward(self, tokens: Tensor) -> Tensor:
        _, height, length, width = tokens.shape
        rows, columns = self.asking
        projected = self.projection(tokens)
        # A padding token is zero, so its key and value are the bias.
        bias = self.projection.base.bias[width:]
        keys, values = (_windows(projected[..., width:] - bias, _WINDOW, _WINDOW) + bias).chunk(
            2, 2
        )
        queries = _windows(projected[..., :width], rows, columns)
        relative = self.table[self.offsets].permute(2, 0, 1)[None]
        mixed = attend(queries, keys, values, self.heads, bias=relative)
        down, across = -(-height // rows), -(-length // columns)
        mixed = mixed.reshape(-1, across, rows, columns, width).transpose(1, 2)
        mixed = mixed.reshape(-1, down * rows, across * columns, width)
        result: Tensor = self.output(mixed[:, :height, :length])
        return result


class SqueezeExcite(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(width, width // 16, bias=False)
        self.excite = nn.Linear(width // 16, width, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        scales: Tensor = self.excite(self.squeeze(maps.mean((2, 3))).relu()).sigmoid()
        return maps * scales[..., None, None]


class Stage(nn.Module):
    """Blocks, applied to maps (N, width, H, W)."""

    def __init__(self, *blocks: nn.Module) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*blocks)

    def forward(self, maps: Tensor) -> Tensor:
        tokens: Tensor = self.blocks(maps.permute(0, 2, 3, 1).contiguous())
        return tokens.permute(0, 3, 1, 2)


def _block(width: int, heads: int, size: tuple[int, int], rate: float) -> PreNormBlock:
    hidden = 4 * width
    mlp = nn.Sequential(
        AdaptedLinear(width, hidden), SwiGlu(hidden, hidden), AdaptedLinear(hidden, width)
    )
    return PreNormBlock(width, WindowAttention(width, heads, size), mlp, drop_path=rate)


def _reduction(width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False),
        nn.SiLU(),
        SqueezeExcite(width),
        nn.Conv2d(width, 2 * width, 1, bias=False),
        nn.BatchNorm2d(2 * width),
        nn.Conv2d(2 * width, 2 * width, 3, 2, 1, bias=False),
    )


class LolaSpecVit(nn.Module):
    def __init__(
        self,
        bands: int,
        patch: int,
        classes: int,
        *,
        width: int = 96,
        first_depth: int = 3,
        second_depth: int = 4,
        third_depth: int = 19,
        train_everything: bool = False,
    ) -> None:
        super().__init__()
        check_sizes("lola-specvit", bands, patch, classes, least_bands=2, least_patch=2)
        check_size("lola-specvit", "width", width, least=16, multiple=4)
        self.stem = nn.Sequential()
        inputs = 1
        for outputs, taps in (width // 3, 7), (2 * width // 3, 5), (width, 3):
            convolution = nn.Conv3d(inputs, outputs, (taps, 3, 3), padding=(taps // 2, 1, 1))
            self.stem.extend([convolution, nn.BatchNorm3d(outputs), nn.SiLU()])
            inputs = outputs
        self.embedding = nn.Sequential(
            SqueezeExcite(width), nn.Conv2d(width, width, 4, 2, 1), nn.BatchNorm2d(width), nn.SiLU()
        )
        size = (patch // 2, bands // 2)
        self.positions = nn.Parameter(0.02 * torch.randn(width, *size))
        self.encoder = nn.Sequential(Dropout(0.1))
        depths = {"first": first_depth, "second": second_depth, "third": third_depth}
        rates = iter(drop_path_rates(0.2, sum(map(abs, depths.values()))))
        for heads, (stage, depth) in zip((4, 8, 16), depths.items(), strict=True):
            check_size("lola-specvit", f"{stage}_depth", depth)
            if stage != "first":
                self.encoder.append(_reduction(width))
                width, size = 2 * width, ((size[0] + 1) // 2, (size[1] + 1) // 2)
            self.encoder.append(
                Stage(*(_block(width, heads, size, next(rates)) for _ in range(depth)))
            )
        self.norm = nn.LayerNorm(width)
        self.head = LowRankLinear(width, classes)
        normal_initialise(self)
        self.requires_grad_(train_everything)
        for layer in self.modules():
            if isinstance(layer, LowRankLinear):
                layer.requires_grad_(True).base.requires_grad_(train_everything)

    def forward(self, patches: Tensor) -> Tensor:
        # As released, rows take the spectral axis's place, and each is standardised.
        rows = patches.permute(0, 2, 3, 1)
        rows = (rows - rows.mean((2, 3), keepdim=True)) / (rows.std((2, 3), keepdim=True) + 1e-8)
        volumes = self.stem(rows[:, None])
        kept = functional.dropout(torch.ones_like(volumes[..., :1, :1]), 0.1, self.training)
        # Squeeze-and-excitation scales whole channels, so it can follow the mean over depth.
        maps = self.encoder(self.embedding((volumes * kept).mean(2)) + self.positions)
        logits: Tensor = self.head(self.norm(as_tokens(maps)).mean(1))
        return logits


SPECS = [
    NetworkSpec(
        name="lola-specvit",
        family="CNN + transformer",
        paper="Zidi et al. 2025, Int. J. Appl. Earth Obs. Geoinf. 144",
        build=LolaSpecVit,
        patch=15,
        components=15,
        recipe=Recipe(
            batch_size=32,
            learning_rate=2e-5,
            optimizer="adamw",
            weight_decay=0.01,
            schedule="cosine-restarts",
            minimum_learning_rate=1e-6,
            label_smoothing=0.1,
            clip_norm=0.5,
        ),
    )
]
