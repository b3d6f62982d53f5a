"""HybridKAN: Kolmogorov-Arnold layers on pixels, then on windows, then on the pooled patch.

Jamali, Roy, Hong, Lu and Ghamisi, Remote Sensing 16(21), 4015, 2024, doi:10.3390/rs16214015.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.networks.layers.sharing import Dense
from bandwise.networks.layers.sizes import check_sizes
from bandwise.networks.layers.stems import share_rows
from bandwise.networks.spec import NetworkSpec, Recipe


class SplineKan(nn.Module):
    """Each input-output pair has a SiLU and eight cubic B-splines, on knots from -2.2 to 2.2."""

    centres: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("centres", torch.linspace(-1.4, 1.4, 8))
        self.base = nn.Linear(inputs, outputs, bias=False)
        bound = inputs**-0.5
        self.scales = nn.Parameter(torch.empty(outputs, inputs, 1).uniform_(-bound, bound))
        noise = torch.empty(outputs, inputs, 6).uniform_(-0.01, 0.01)
        self.splines = nn.Parameter(noise @ self.basis(torch.linspace(-1, 1, 6)).pinverse().T)

    def basis(self, values: Tensor) -> Tensor:
        """On even knots, the Cox-de Boor recursion gives shifted copies of this one curve."""
        outer = (2 - (values[..., None] - self.centres).abs() / 0.4).relu()
        return (outer**3 - 4 * (outer - 1).relu() ** 3) / 6

    def forward(self, values: Tensor) -> Tensor:
        curves = functional.linear(
            self.basis(values).flatten(-2), (self.scales * self.splines).flatten(1)
        )
        return curves.add(self.base(functional.silu(values)))


class RadialKan(nn.Module):
    """Each input-output pair has a SiLU and evenly spaced Gaussians of the normalised input."""

    centres: Tensor

    def __init__(
        self, inputs: int, outputs: int, centres: int = 8, reach: float = 2, deviation: float = 0.1
    ) -> None:
        super().__init__()
        self.register_buffer("centres", torch.linspace(-reach, reach, centres))
        self.spacing = 2 * reach / (centres - 1)
        self.norm = nn.LayerNorm(inputs)
        self.curves = nn.Linear(inputs * centres, outputs, bias=False)
        nn.init.trunc_normal_(self.curves.weight, std=deviation)
        self.base = nn.Linear(inputs, outputs)

    def forward(self, values: Tensor) -> Tensor:
        offsets = self.norm(values)[..., None] - self.centres
        # The floor, 1e-26, keeps out denormal numbers, on which a processor crawls.
        bumps = (offsets.square() / -(self.spacing**2)).clamp(min=-60).exp()
        result: Tensor = self.curves(bumps.flatten(-2)) + self.base(functional.silu(values))
        return result


class HybridKan(nn.Module):
    dense_gain = 1.5

    def __init__(self, bands: int, patch: int, classes: int) -> None:
        super().__init__()
        check_sizes("hybridkan", bands, patch, classes, least_patch=5)
        self.patch = patch
        self.cells = (patch + 1) // 2 // 3
        # The pooling drops whatever lies past its last whole cell.
        self.seen = 6 * self.cells
        self.pixels = nn.Sequential(SplineKan(bands, 8), SplineKan(8, 16), SplineKan(16, 32))
        self.windows = RadialKan(9 * 32, 64, centres=5, reach=1, deviation=1)
        self.head = nn.Sequential(RadialKan(64 * self.cells**2, 32), RadialKan(32, classes))

    def _classify(self, features: Tensor) -> Tensor:
        """From (N, rows, columns, channels)."""
        padded = functional.pad(features[:, : self.seen, : self.seen], (0, 0, 1, 1, 1, 1))
        taps = [
            padded[:, row : row + self.seen : 2, column : column + self.seen : 2]
            for row in range(3)
            for column in range(3)
        ]
        maps = self.windows(torch.cat(taps, 3)).permute(0, 3, 1, 2)
        logits: Tensor = self.head(functional.max_pool2d(maps, 3).flatten(1))
        return logits

    def forward(self, patches: Tensor) -> Tensor:
        spectra = patches[:, :, : self.seen, : self.seen].permute(0, 2, 3, 1).contiguous()
        return self._classify(self.pixels(spectra))

    def dense(self) -> Dense:
        def encode(row: Tensor) -> Tensor:
            features: Tensor = self.pixels(row)
            return features.unfold(0, self.patch, 1).transpose(1, 2)

        return share_rows(encode, self._classify, self.patch, batch=64)


SPECS = [
    NetworkSpec(
        name="hybridkan",
        family="KAN",
        paper="Jamali et al. 2024, doi:10.3390/rs16214015",
        build=HybridKan,
        patch=9,
        components=15,
        preprocessing="pca-unit-range",
        recipe=Recipe(weight_decay=1e-6, validation=0.3),
    )
]
