import pytest
import torch
from torch import nn

from bandwise.networks.hamida import BandsLastConv3d
from bandwise.networks.layers.dropout import Dropout
from bandwise.networks.layers.mish import Mish


def assert_same_values_and_gradients(ours, stock, inputs):
    ours.load_state_dict(stock.state_dict())
    inputs.requires_grad_()
    upstream = torch.randn_like(stock(inputs))
    results = []
    for layer in ours, stock:
        outputs = layer(inputs)
        gradients = torch.autograd.grad(outputs, [inputs, *layer.parameters()], upstream)
        results.append([outputs, *gradients])
    torch.testing.assert_close(*results, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("bands", [6, 31])
@pytest.mark.parametrize(
    ("channels", "options"),
    [
        (1, {}),
        (4, {"stride": (2, 1, 2), "padding": (1, 0, 2), "bias": False}),
        (16, {"padding": (2, 1, 0)}),
        (4, {"groups": 4, "dilation": (2, 1, 1)}),
    ],
)
def test_conv3d_equals_the_stock_layer(bands, channels, options):
    torch.manual_seed(0)
    ours = BandsLastConv3d(channels, 8, (3, 1, 3), **options)
    stock = nn.Conv3d(channels, 8, (3, 1, 3), **options)
    inputs = torch.randn(8, channels, bands, 4, 5)
    ours, stock = (nn.Sequential(layer, nn.ELU(inplace=True)) for layer in (ours, stock))
    assert_same_values_and_gradients(ours, stock, inputs)


@pytest.mark.parametrize(
    "arrange", [lambda x: x, lambda x: x.permute(2, 0, 1), lambda x: x[1:, ::2], lambda x: x * 1e6]
)
def test_mish_equals_the_stock_layer(arrange):
    torch.manual_seed(0)
    assert_same_values_and_gradients(Mish(), nn.Mish(), arrange(5 * torch.randn(37, 41, 43)))


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_each_value_at_its_rate_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    inputs = torch.ones(50_001, 4, requires_grad=True)
    outputs = Dropout(rate)(inputs)
    assert (outputs == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.01)
    assert outputs.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=1e-3)
    assert (outputs.T.corrcoef() - torch.eye(4)).abs().max() < 0.02
    assert torch.equal(torch.autograd.grad(outputs.sum(), inputs)[0], outputs)
    assert Dropout(rate).eval()(inputs) is inputs
