import pytest
import torch
from torch import nn

from bandwise.networks.layers.sharing import share
from tests.patches import assert_dense_is_exact, disturb


def volume(bands):
    return nn.Unflatten(1, (1, bands))


def stacks():
    """Name to (bands, patch, layers)."""
    return {
        "linear": (5, 4, [nn.Flatten(), nn.Linear(80, 40), nn.GELU(), nn.Linear(40, 3)]),
        "padded": (
            6,
            7,
            [
                *(nn.Conv2d(6, 16, 3, padding=1), nn.ReLU()),
                *(nn.Conv2d(16, 32, 3, padding=1), nn.Mish()),
                *(nn.Flatten(), nn.Linear(32 * 49, 9), nn.Dropout()),
            ],
        ),
        "band strides": (
            21,
            5,
            [
                *(volume(21), nn.Conv3d(1, 20, 3), nn.ReLU()),
                nn.Conv3d(20, 20, (3, 1, 1), (2, 1, 1), (1, 0, 0)),
                *(nn.Conv3d(20, 35, (2, 1, 1), (2, 1, 1), (1, 0, 0)), nn.ReLU()),
            ],
        ),
        "normalised": (
            8,
            5,
            [
                *(volume(8), nn.Conv3d(1, 4, 3, padding=1), nn.BatchNorm3d(4), nn.ReLU()),
                nn.Flatten(1, 2),
                *(nn.Conv2d(32, 12, 3, padding=1, bias=False), nn.BatchNorm2d(12), nn.ReLU()),
            ],
        ),
        "grouped": (8, 3, [nn.Conv2d(8, 64, 3, padding=1, groups=4), nn.ReLU()]),
        "strided": (3, 8, [nn.Conv2d(3, 5, 5, padding=2), nn.ReLU(), nn.Conv2d(5, 7, 3, 3)]),
        "tiny patch": (3, 2, [nn.Conv2d(3, 5, 3, padding=1), nn.Conv2d(5, 7, 5, padding=2)]),
    }


@pytest.mark.parametrize("name", stacks())
@pytest.mark.parametrize("size", [(1, 1), (17, 10), (2, 260)])
def test_shared_layers_equal_the_patch_by_patch_pass(name, size, pathway):
    torch.manual_seed(0)
    bands, patch, layers = stacks()[name]
    network = disturb(nn.Sequential(*layers, nn.Flatten()))
    dense = share(layers, bands, patch, nn.Flatten())
    assert_dense_is_exact(network, dense, bands, patch, size)


@pytest.mark.parametrize("activation", [nn.ReLU, nn.GELU, nn.Mish])
def test_compiled_activations_match_pytorch_over_their_whole_range(activation):
    identity = nn.Linear(1, 1, bias=False)
    nn.init.ones_(identity.weight)
    values = torch.cat([torch.linspace(-30, 30, 997), torch.tensor([-1e12, -200, 200, 1e12])])
    result = share([identity, activation()], 1, 1)(values[None, :, None])
    torch.testing.assert_close(result.flatten(), activation()(values), atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize(
    "layers",
    [
        [nn.Conv2d(2, 2, 3, dilation=2)],
        [nn.Conv2d(2, 2, (1, 3))],
        [nn.Conv2d(2, 2, 3, padding=1, padding_mode="reflect")],
        [nn.Conv2d(2, 2, 3), nn.ReLU(), nn.BatchNorm2d(2)],
        [nn.Conv2d(2, 2, 3), nn.GELU("tanh")],
        [nn.Conv2d(2, 2, 3, stride=2), nn.Conv2d(2, 2, 1)],
        [nn.MaxPool2d(2)],
    ],
)
def test_layers_that_cannot_be_shared_are_refused(layers):
    with pytest.raises(TypeError, match="share"):
        share(layers, 2, 7, nn.Flatten())


def test_a_tile_with_other_bands_is_refused():
    with pytest.raises(ValueError, match="features"):
        share([nn.Linear(4, 2)], 4, 1)(torch.zeros(3, 3, 2))
