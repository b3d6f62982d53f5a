import numpy as np
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from bandwise.networks.layers import wide_products
from bandwise.networks.layers.attention import attend, join_heads, split_heads


def stock(parts, heads, bias=None):
    return join_heads(scaled_dot_product_attention(*(split_heads(p, heads) for p in parts), bias))


def drawn(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    samples, queries, keys, heads, width = map(int, rng.integers(1, [4, 80, 60, 5, 45]))
    parts = [2 * torch.randn(samples, count, heads * width) for count in (queries, keys, keys)]
    biases = None, torch.randn(queries, keys), torch.randn(1, heads, queries, keys)
    return parts, heads, biases[seed % 3]


@pytest.mark.parametrize("seed", range(30))
def test_the_compiled_attention_equals_pytorchs(seed, monkeypatch):
    monkeypatch.setattr("bandwise._kernels.attention._THREAD_WORK", 10**8 * (seed % 2))
    parts, heads, bias = drawn(seed)
    with torch.no_grad():
        found = attend(*parts, heads, bias=bias)
    torch.testing.assert_close(found, stock(parts, heads, bias), atol=2e-5, rtol=0)


def test_a_sample_that_is_no_number_stays_so_and_spoils_no_other():
    tokens = torch.randn(3, 40, 16)
    tokens[1, 5] = torch.nan
    with torch.no_grad():
        found = attend(tokens, tokens, tokens, 2)
    assert found[1].isnan().all()
    torch.testing.assert_close(found[::2], stock([tokens[::2]] * 3, 2))


def test_dropout_drops_its_share_of_the_weights_and_scales_the_rest():
    torch.manual_seed(0)
    values = torch.eye(50).expand(40, -1, -1)
    weights = attend(0 * values, values, values, 1, dropout=0.2)
    assert (weights == 0).float().mean() == pytest.approx(0.2, abs=0.01)
    assert weights.max() == pytest.approx(1 / 50 / 0.8, rel=1e-4)


ON_AMD = pytest.mark.skipif(
    not wide_products.onednn_is_faster(), reason="this processor keeps PyTorch's products"
)


@ON_AMD
def test_fused_attention_and_its_gradient_alone_stay_with_mkl():
    switch, seen = torch.backends.mkldnn.matmul, []
    before = switch.fp32_precision

    class Noting(torch.autograd.Function):
        @staticmethod
        def forward(context, values):
            seen.append(switch.fp32_precision)
            return values.clone()

        backward = forward

    with wide_products.wide_products(True):
        values = Noting.apply(torch.ones(1, requires_grad=True))
        Noting.apply(wide_products.through_mkl(lambda: Noting.apply(values))).backward()
    assert seen == ["bf16", before, "bf16"] * 2


@ON_AMD
def test_wide_products_keep_every_digit_and_the_last_to_leave_restores_the_host():
    switch, values = torch.backends.mkldnn.matmul, torch.randn(500, 500)
    before = switch.fp32_precision
    first, second = wide_products.wide_products(True), wide_products.wide_products(True)
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert switch.fp32_precision != before
    assert torch.equal(values @ torch.eye(500), values)
    second.__exit__(None, None, None)
    assert switch.fp32_precision == before
