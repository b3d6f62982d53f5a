"""ConvVitMamba: multi-scale 3-D convolutions, a small vision transformer and a gated mixer.

Alkhatib, International Journal of Remote Sensing 47(12), 2026,
doi:10.1080/01431161.2026.2663567.
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise._kernels import compiles
from bandwise.networks.layers.attention import Attention
from bandwise.networks.layers.blocks import PreNormBlock
from bandwise.networks.layers.compiled import compiled_block
from bandwise.networks.layers.dropout import Dropout
from bandwise.networks.layers.filters import Filter, after_norm, read_filters
from bandwise.networks.layers.initialisation import keras_initialise
from bandwise.networks.layers.mlp import Mlp, linear_stack
from bandwise.networks.layers.sharing import HEAD_COPIES, Dense, Stem, pointwise
from bandwise.networks.layers.sizes import check_size, check_sizes
from bandwise.networks.layers.strips import Strips
from bandwise.networks.layers.training_convolutions import Convolutions
from bandwise.networks.layers.variants import SharedFilter, windows
from bandwise.networks.spec import NetworkSpec, Recipe

_KERNELS = (3, 1, 1), (1, 3, 3), (3, 3, 3)
"""Spectral, spatial and both, as (band, row, column)."""
_FILTERS = 32
_FUSED = 96
_CELL = 3
_WIDTH = 32
_EPS = 1e-6


def _branch(kernel: tuple[int, int, int]) -> nn.Sequential:
    padding = kernel[0] // 2, kernel[1] // 2, kernel[2] // 2
    return Convolutions(
        nn.Conv3d(1, _FILTERS, kernel, padding=padding),
        nn.ReLU(inplace=True),
        nn.Conv3d(_FILTERS, _FILTERS, kernel, padding=padding),
        nn.ReLU(inplace=True),
    )


class MultiScale(nn.Module):
    """Three branches of 3-D convolutions, fused pixel by pixel."""

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.bands = bands
        self.branches = nn.ModuleList(map(_branch, _KERNELS))
        self.fusion = nn.Linear(len(_KERNELS) * bands * _FILTERS, _FUSED)

    def forward(self, patches: Tensor) -> Tensor:
        # These strides mark the one channel as last, and the convolutions keep that faster order.
        volumes = patches.contiguous()[..., None].movedim(-1, 1)
        # Each branch meets its part of the fusion alone, which spares joining them.
        fused: Tensor = self.fusion.bias
        for branch, part in zip(self.branches, self._parts(), strict=True):
            maps = branch(volumes).permute(0, 3, 4, 2, 1).flatten(3)
            fused = functional.linear(maps, part) + fused
        return functional.relu(fused).permute(0, 3, 1, 2)

    def _parts(self) -> tuple[Tensor, ...]:
        return self.fusion.weight.chunk(len(_KERNELS), 1)

    def stems(self, patch: int, kept: int) -> list[Stem]:
        """The branches, each with its part of the fusion: their sum is the ReLU's input."""
        parts = self._parts()
        fusions = [Filter.linear(part, self.fusion.bias / len(parts)) for part in parts]
        return [
            Stem([*read_filters(branch.children(), self.bands, patch), fusion], patch, kept)
            for branch, fusion in zip(self.branches, fusions, strict=True)
        ]


def _fuse(spectral: Tensor, spatial: Tensor, both: Tensor) -> Tensor:
    return both.add_(spatial).add_(spectral).relu_()


class GatedMixer(nn.Module):
    """The paper's Mamba-inspired block. It has no state-space scan."""

    def __init__(self, width: int, hidden: int, kernel: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, _EPS)
        self.expand = nn.Linear(width, 2 * hidden)
        self.convolution = nn.Conv1d(hidden, hidden, kernel)
        self.contract = nn.Linear(hidden, width)

    def forward(self, tokens: Tensor) -> Tensor:
        content, gate = self.expand(self.norm(tokens)).chunk(2, -1)
        (kernel,) = self.convolution.kernel_size
        padded = functional.pad(content, (0, 0, (kernel - 1) // 2, kernel // 2))
        weight, bias = self.convolution.weight.flatten(1), self.convolution.bias
        content = functional.linear(padded.unfold(1, kernel, 1).flatten(2), weight, bias)
        return tokens.add(self.contract(functional.gelu(content) * gate.sigmoid()))

    def folded_mean(self) -> Callable[[Tensor], Tensor]:
        """The mean of `forward` over the tokens, which commutes with the last linear layer."""
        if self.convolution.kernel_size != (1,):
            return lambda tokens: self.forward(tokens).mean(1)
        weights, biases = (
            part.unflatten(0, (2, -1)) for part in after_norm(self.norm, self.expand)
        )
        mixing = self.convolution.weight[..., 0]
        weights[0] = mixing @ weights[0]
        biases[0] = functional.linear(biases[0], mixing, self.convolution.bias)
        content = pointwise([Filter.linear(weights[0], biases[0], nn.GELU())])
        gate = pointwise([Filter.linear(weights[1], biases[1])])
        contract = pointwise([Filter.linear(self.contract.weight, self.contract.bias)])

        def mean(tokens: Tensor) -> Tensor:
            standard = functional.layer_norm(tokens, tokens.shape[-1:], eps=_EPS)
            gated = content(standard).mul_(gate(standard).sigmoid_())
            return contract(gated.mean(1)).add_(tokens.mean(1))

        return mean


def _block() -> PreNormBlock:
    return PreNormBlock(
        _WIDTH,
        Attention(_WIDTH, heads=4, head_width=_WIDTH, dropout=0.1),
        Mlp(_WIDTH, 2 * _WIDTH, dropout=0.1, activate_output=True),
        eps=_EPS,
    )


class ConvVitMamba(nn.Module):
    """`convolutions`, `transformer` and `mixer` are the switches of the paper's ablations.

    The cells leave out a patch's last `patch % 3` rows and columns, which only the convolutions
    bring in. So `convolutions=False` widens each cell by as much, and `multiscale=False` does not.
    """

    def __init__(
        self,
        bands: int,
        patch: int,
        classes: int,
        *,
        convolutions: bool = True,
        multiscale: bool = True,
        transformer: bool = True,
        mixer: bool = True,
        mixer_kernel: int = 1,
    ) -> None:
        super().__init__()
        check_sizes("ConvVitMamba", bands, patch, classes, least_patch=_CELL)
        tokens = (patch // _CELL) ** 2
        # Beyond 2 x tokens - 1, taps meet only padding; a few are allowed for sweeps over patches.
        check_size("ConvVitMamba", "mixer_kernel", mixer_kernel, most=max(2 * tokens - 1, 7))
        self.patch = patch
        self.cell = _CELL if convolutions else _CELL + patch % _CELL
        self.multiscale = MultiScale(bands) if convolutions and multiscale else None
        self.embedding = nn.Linear((_FUSED if self.multiscale else bands) * self.cell**2, _WIDTH)
        self.positions = nn.Parameter(torch.empty(tokens, _WIDTH).uniform_(-0.05, 0.05))
        self.blocks = nn.Sequential(*(_block() for _ in range(4 if transformer else 0)))
        self.norm = nn.LayerNorm(_WIDTH, _EPS)
        self.features = linear_stack([_WIDTH, 128, 64], nn.GELU, 0.25)
        self.mixer = GatedMixer(64, 192, mixer_kernel) if mixer else None
        self.head = nn.Sequential(
            Dropout(0.5), nn.Linear(64, 64), nn.GELU(), nn.Linear(64, classes)
        )
        keras_initialise(self)

    def forward(self, patches: Tensor) -> Tensor:
        maps = patches if self.multiscale is None else self.multiscale(patches)
        cells = maps.unfold(2, self.cell, _CELL).unfold(3, self.cell, _CELL).movedim(1, -1)
        return self._classify(self.embedding(cells.flatten(3).flatten(1, 2)) + self.positions)

    def _classify(self, tokens: Tensor) -> Tensor:
        tokens = self.features(self.norm(self.blocks(tokens)))
        logits: Tensor = self.head((tokens if self.mixer is None else self.mixer(tokens)).mean(1))
        return logits

    def _compiled_classify(self) -> Callable[[Tensor], Tensor]:
        blocks = [compiled_block(block) for block in self.blocks]
        features, head = (pointwise(read_filters(s, 1, 1)) for s in (self.features, self.head))
        mean = partial(torch.mean, dim=1) if self.mixer is None else self.mixer.folded_mean()

        def classify(tokens: Tensor) -> Tensor:
            for block in blocks:
                tokens = block(tokens)
            return head(mean(features(self.norm(tokens))))

        return classify

    @torch.no_grad()
    def dense(self) -> Dense:
        side = self.patch // _CELL
        kept = (side - 1) * _CELL + self.cell
        stems = (
            [Stem([], self.patch, kept)]
            if self.multiscale is None
            else self.multiscale.stems(self.patch, kept)
        )
        weight = self.embedding.weight.view(_WIDTH, 1, self.cell, self.cell, -1).movedim(-1, 1)
        embed = SharedFilter(
            Filter(weight, self.embedding.bias, stride=_CELL), stems[-1].kinds, side
        )
        compiled = weight.is_cpu and compiles("transformer")
        classify = self._compiled_classify() if compiled else self._classify

        def logit_rows(strip: Tensor) -> Iterator[Tensor]:
            branches = [stem(strip) for stem in stems]
            fused = branches[0] if self.multiscale is None else map(_fuse, *branches)
            for cells in windows(embed(fused), embed.kinds, _CELL):
                yield classify(cells.flatten(1, 2).add_(self.positions))

        held = sum(stem.column_bytes for stem in stems) + embed.column_bytes
        held += kept * embed.row_bytes + HEAD_COPIES * self.positions.nbytes
        return Strips(logit_rows, self.patch, held)


SPECS = [
    NetworkSpec(
        name="convvitmamba",
        family="CNN + transformer",
        paper="Alkhatib 2026, doi:10.1080/01431161.2026.2663567",
        build=ConvVitMamba,
        patch=9,
        components=15,
        preprocessing="pca-unit-range",
        recipe=Recipe(
            batch_size=32,
            epsilon=1e-7,
            schedule="plateau",
            minimum_learning_rate=1e-5,
            validation=0.3,
        ),
    )
]
