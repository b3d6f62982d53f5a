import copy

import numpy as np
import pytest
import torch
from torch import nn

from bandwise.networks.layers.norm_silu import MeanOverDepth
from bandwise.networks.layers.training_convolutions import Convolutions, trains_compiled
from tests.patches import disturb

pytestmark = pytest.mark.skipif(
    not trains_compiled(nn.Identity(), torch.ones(1)), reason="PyTorch convolves on this system"
)


def assert_equals_stock(layers, inputs):
    ours, stock = Convolutions(*layers), nn.Sequential(*layers)
    wanted = [*ours.parameters(), *[inputs] * inputs.requires_grad]
    expected = stock(inputs)
    # Rounding may put a value on either side of a ReLU's kink.
    upstream = torch.randn_like(expected) * ((expected.abs() > 1e-3) | (ours(inputs) == expected))
    results = [
        [out, *torch.autograd.grad(out, wanted, upstream)] for out in (ours(inputs), expected)
    ]
    for found, right in zip(*results, strict=True):
        assert found.shape == right.shape
        assert (found - right).norm() <= 5e-5 * right.norm()


@pytest.fixture(params=[1, 3])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("seed", range(30))
def test_any_plain_convolution_equals_the_stock_layer(seed, threads):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    kernel = rng.choice([1, 2, 3, 3, 5], 3)
    padding, sizes = rng.integers(kernel), kernel + rng.integers([12, 20, 8])
    channels, outputs = rng.choice([1, 8, 13, 32]), rng.choice([8, 16, 32, 45])
    layer = nn.Conv3d(channels, outputs, kernel.tolist(), 1, padding.tolist(), bias=seed % 5 > 0)
    inputs = torch.randn(rng.integers(1, 24), channels, *sizes, requires_grad=seed % 3 > 0)
    assert_equals_stock([layer, nn.ReLU()][: 1 + seed % 2], inputs)


def test_a_volume_passes_on_to_a_flat_convolution():
    torch.manual_seed(0)
    layers = [nn.Conv3d(1, 8, 3), nn.ELU(inplace=True), nn.Flatten(1, 2), nn.Conv2d(56, 40, 3)]
    assert_equals_stock(layers, torch.randn(5, 1, 9, 7, 7))


def test_a_volume_keeps_the_order_that_batch_normalisation_likes():
    torch.manual_seed(0)
    layers = [nn.Conv3d(4, 8, (3, 2, 1), padding=(2, 1, 0), bias=False), nn.BatchNorm3d(8)]
    inputs = torch.randn(5, 4, 6, 7, 9, requires_grad=True)
    assert_equals_stock(layers, inputs)
    assert Convolutions(*layers)(inputs).is_contiguous(memory_format=torch.channels_last_3d)


def test_the_kernels_train_and_the_stock_layer_evaluates():
    layers, inputs = Convolutions(nn.Conv3d(4, 8, 3)), torch.randn(2, 4, 9, 5, 5)
    assert layers(inputs).grad_fn.name() == "_ConvolutionBackward"
    assert torch.equal(layers.eval()(inputs), layers[0](inputs))


def test_a_value_that_is_no_number_survives_the_relu():
    inputs = torch.full((1, 4, 9, 5, 5), torch.nan)
    assert Convolutions(nn.Conv3d(4, 8, 3), nn.ReLU())(inputs).isnan().all()


@pytest.mark.parametrize("averaged", [False, True])
def test_normalisation_with_silu_equals_the_stock_layers(averaged, threads):
    torch.manual_seed(0)
    norm = disturb(nn.BatchNorm3d(8)).train()
    layers = [nn.Conv3d(4, 8, 3, padding=1, bias=False), norm, nn.SiLU()]
    layers += [MeanOverDepth()] * averaged
    inputs = (2 + torch.randn(5, 4, 6, 7, 9)).requires_grad_()
    assert_equals_stock(layers, inputs)
    ours, stock = Convolutions(*layers), nn.Sequential(*copy.deepcopy(layers))
    ours(inputs), stock(inputs)
    torch.testing.assert_close(ours.state_dict(), stock.state_dict())
