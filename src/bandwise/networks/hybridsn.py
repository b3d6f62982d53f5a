"""HybridSN: three 3-D convolutions, one 2-D convolution and three linear layers.

Roy, Krishna, Dubey and Chaudhuri, IEEE GRSL 17(2), 2020, doi:10.1109/LGRS.2019.2918719.
Modified HybridSN swaps ReLU for Mish and Adam for Adamax: Seyrek and Uysal, Earth Sciences
Research Journal 28(2), 2024, doi:10.15446/esrj.v28n2.105296.
"""

from dataclasses import replace

from torch import Tensor, nn

from bandwise.networks.layers.dropout import Dropout
from bandwise.networks.layers.initialisation import keras_initialise
from bandwise.networks.layers.mish import Mish
from bandwise.networks.layers.sharing import Dense, share
from bandwise.networks.layers.sizes import check_sizes
from bandwise.networks.layers.training_convolutions import Convolutions
from bandwise.networks.spec import NetworkSpec, Recipe

_BANDS_LOST = 12
_PIXELS_LOST = 8


class HybridSN(nn.Module):
    activation: type[nn.Module] = nn.ReLU

    def __init__(self, bands: int, patch: int, classes: int) -> None:
        super().__init__()
        check_sizes(
            "HybridSN",
            bands,
            patch,
            classes,
            least_bands=_BANDS_LOST + 1,
            least_patch=_PIXELS_LOST + 1,
        )
        self.bands, self.patch = bands, patch
        self.layers = Convolutions(
            nn.Unflatten(1, (1, bands)),
            nn.Conv3d(1, 8, (7, 3, 3)),
            self.activation(),
            nn.Conv3d(8, 16, (5, 3, 3)),
            self.activation(),
            nn.Conv3d(16, 32, 3),
            self.activation(),
            nn.Flatten(1, 2),
            nn.Conv2d(32 * (bands - _BANDS_LOST), 64, 3),
            self.activation(),
            nn.Flatten(),
            nn.Linear(64 * (patch - _PIXELS_LOST) ** 2, 256),
            self.activation(),
            Dropout(0.4),
            nn.Linear(256, 128),
            self.activation(),
            Dropout(0.4),
            nn.Linear(128, classes),
        )
        keras_initialise(self)

    def forward(self, patches: Tensor) -> Tensor:
        logits: Tensor = self.layers(patches)
        return logits

    def dense(self) -> Dense:
        return share(self.layers, self.bands, self.patch)


class ModifiedHybridSN(HybridSN):
    activation = Mish


_ORIGINAL = NetworkSpec(
    name="hybridsn",
    family="CNN",
    paper="Roy et al. 2020, doi:10.1109/LGRS.2019.2918719",
    build=HybridSN,
    patch=13,
    components=15,
    recipe=Recipe(batch_size=256),
)

SPECS = [
    _ORIGINAL,
    replace(
        _ORIGINAL,
        name="hybridsn-mish",
        paper="Seyrek and Uysal 2024, doi:10.15446/esrj.v28n2.105296",
        build=ModifiedHybridSN,
        recipe=replace(_ORIGINAL.recipe, optimizer="adamax"),
    ),
]
