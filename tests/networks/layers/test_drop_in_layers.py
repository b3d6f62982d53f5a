import pytest
import torch
from torch import nn

from bandwise.networks.layers.convolution import Conv3d
from bandwise.networks.layers.linear import Linear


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


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("shape", [(3, 50, 256), (40, 1024), (256,), (0, 256)])
def test_linear_equals_the_stock_layer(shape, bias, monkeypatch):
    monkeypatch.setattr("bandwise.networks.layers.linear._WIDE_VECTORS", True)
    torch.manual_seed(0)
    ours, stock = (kind(shape[-1], 200, bias) for kind in (Linear, nn.Linear))
    assert_same_values_and_gradients(ours, stock, torch.randn(shape))
    assert ours(torch.randn(shape)).is_contiguous()


@pytest.mark.parametrize("bands", [6, 31])
@pytest.mark.parametrize(
    ("channels", "options"),
    [
        (1, {}),
        (4, {"stride": (2, 1, 1), "padding": (1, 0, 2)}),
        (4, {"groups": 4, "dilation": (2, 1, 1), "bias": False}),
        (2, {"padding": "same"}),
    ],
)
def test_conv3d_equals_the_stock_layer(bands, channels, options):
    torch.manual_seed(0)
    ours, stock = (kind(channels, 8, (3, 1, 3), **options) for kind in (Conv3d, nn.Conv3d))
    assert_same_values_and_gradients(ours, stock, torch.randn(2, channels, bands, 4, 5))
