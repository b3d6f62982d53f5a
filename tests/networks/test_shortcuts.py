"""Where a network skips or rearranges work, it must equal the plain statement of its paper."""

import numpy as np
import pytest
import torch
from scipy.interpolate import BSpline
from torch import nn
from torch.nn import functional

from bandwise import create_network
from bandwise.networks import (
    dbctnet,
    hit,
    hsimae,
    hybridkan,
    lanet,
    lola_specvit,
    simpoolformer,
    wavemamba,
)
from bandwise.networks.layers.attention import Attention, attend
from bandwise.networks.layers.blocks import DropPath, PostNormBlock, PreNormBlock, first_token
from bandwise.networks.layers.mlp import Mlp
from tests.patches import assert_dense_is_exact, disturb


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("width", "tokens"), [(16, 5), (20, 70)])
def test_attention_equals_pytorchs(width, tokens):
    ours, stock = Attention(width, 2), nn.MultiheadAttention(width, 2, batch_first=True)
    maps = ours.query, ours.key, ours.value
    stock.in_proj_weight.data = torch.cat([layer.weight for layer in maps])
    stock.in_proj_bias.data = torch.cat([layer.bias for layer in maps])
    stock.out_proj.load_state_dict(ours.output.state_dict())
    values = torch.randn(3, tokens, width)
    assert_close(ours(values), stock(values, values, values)[0])


@pytest.mark.parametrize("block", [PreNormBlock, PostNormBlock])
def test_a_last_block_needs_only_its_first_token(block):
    blocks = nn.Sequential(*(block(8, Attention(8, 2, 5), Mlp(8, 4)) for _ in range(2)))
    tokens = torch.randn(3, 6, 8)
    assert_close(first_token(blocks, tokens), blocks(tokens)[:, 0])


def test_drop_path_drops_whole_samples_and_keeps_the_mean():
    dropped = DropPath(0.25)(torch.ones(4000, 2, 3))
    assert (dropped == dropped[:, :1, :1]).all()
    assert dropped.mean().item() == pytest.approx(1, abs=0.03)
    assert (dropped == 0).float().mean().item() == pytest.approx(0.25, abs=0.03)


def test_the_spline_basis_equals_scipys():
    knots, values = np.linspace(-2.2, 2.2, 12), np.linspace(-3, 3, 201)
    curves = [BSpline.basis_element(knots[j : j + 5], extrapolate=False)(values) for j in range(8)]
    found = hybridkan.SplineKan(1, 1).basis(torch.tensor(values))
    np.testing.assert_allclose(found, np.nan_to_num(curves).T, atol=1e-6)


@pytest.mark.parametrize("patch", [5, 9, 11, 14])
def test_hybridkan_crops_only_what_its_pooling_drops(patch):
    network, patches = hybridkan.HybridKan(4, patch, 3), torch.rand(2, 4, patch, patch)
    features = network.pixels(patches.movedim(1, 3)).movedim(3, 1)
    windows = functional.unfold(features, 3, padding=1, stride=2).unflatten(1, (32, 9))
    maps = network.windows(windows.transpose(1, 3).flatten(2)).transpose(1, 2)
    pooled = functional.max_pool2d(maps.unflatten(2, [(patch + 1) // 2] * 2), 3)
    assert_close(network(patches), network.head(pooled.flatten(1)))


def test_simpool_equals_attention_with_one_query():
    pool, tokens = simpoolformer.SimPool(), torch.randn(3, 5, 256)
    values = pool.norm(tokens)
    expected = attend(pool.query(tokens.mean(1, keepdim=True)), pool.key(values), values, heads=1)
    assert_close(pool(tokens), expected)


@pytest.mark.parametrize(("side", "patch"), [(1, 2), (2, 27), (7, 27), (7, 28), (3, 9)])
def test_lanet_reads_the_centre_of_its_enlarged_maps(side, patch):
    maps = torch.randn(2, 3, side, side)
    enlarged = functional.interpolate(maps, patch, mode="bilinear")
    assert_close(lanet._centre(maps, patch), enlarged[..., patch // 2, patch // 2])


def test_lanets_backbone_has_the_size_of_resnet_50():
    with torch.device("meta"):
        network = lanet.LaNet(3, 27, 2)
    weights = [*network.stem.parameters(), *network.stages.parameters()]
    assert sum(weight.numel() for weight in weights) == 25_557_032 - 2049 * 1000


def test_haar_of_an_odd_count_of_tokens():
    found = wavemamba.haar(torch.tensor([[[1.0, 2], [4, 8], [3, 5]]]))
    assert found.flatten().tolist() == [7.5, -4.5, -2.5, 1.5, 8, 0, -2, 0]


def test_the_adaptive_convolution_gives_each_sample_its_own_kernel():
    layer, volumes = hit.AdaptiveConv(4, 8, (2, 1, 1)).eval(), 3 * torch.randn(2, 4, 5, 3, 3)
    for volume, found in zip(volumes.split(1), layer(volumes), strict=True):
        shares = (layer.blend(volume.mean((2, 3, 4))[..., None]) / 4).softmax(1).flatten()
        kernel = torch.tensordot(shares, layer.kernels.unflatten(0, (4, 8)), 1)
        assert_close(found, functional.conv3d(volume / 2, kernel, None, (2, 1, 1), 1)[0])


def test_dbctnets_convolutions_equal_plain_ones():
    planar, planes = dbctnet.Planar(2, 3, 4), torch.randn(5, 2, 4, 4)
    expected = functional.conv2d(planes, planar.weight, padding=1)
    assert_close(planar(planes.view(1, 5, -1)), expected.view(1, 5, -1))
    whole, volumes = dbctnet.WholeDepth(6), torch.randn(2, 16, 6, 4, 4)
    expected = functional.conv3d(volumes, whole.weight[:, None], whole.bias, 1, (0, 1, 1), 1, 16)
    assert_close(whole(volumes.permute(0, 3, 4, 2, 1)), expected[:, :, 0])


@pytest.mark.parametrize("size", [(2, 2), (7, 7), (9, 3), (8, 15)])
def test_window_attention_equals_that_over_a_padded_map(size):
    layer, tokens = lola_specvit.WindowAttention(8, 2, size), torch.randn(2, *size, 8)
    nn.init.normal_(layer.table)
    rows, columns = torch.cartesian_prod(torch.arange(7), torch.arange(7)).T
    bias = layer.table[(rows[:, None] - rows + 6) * 13 + columns[:, None] - columns + 6]
    padded = functional.pad(tokens, (0, 0, 0, -size[1] % 7, 0, -size[0] % 7))
    expected = torch.empty_like(padded)
    for top in range(0, size[0], 7):
        for left in range(0, size[1], 7):
            window = np.s_[:, top : top + 7, left : left + 7]
            parts = layer.projection(padded[window].flatten(1, 2)).chunk(3, 2)
            mixed = attend(*parts, heads=2, bias=bias.permute(2, 0, 1))
            expected[window] = layer.output(mixed).unflatten(1, (7, 7))
    assert_close(layer(tokens), expected[:, : size[0], : size[1]])


@pytest.mark.parametrize(("ratio", "grids"), [(0.5, {(2, 9), (3, 6)}), (0.8, {(2, 4), (4, 2)})])
def test_masking_keeps_a_full_grid_of_the_nearest_size(ratio, grids):
    draws = [hsimae.visible_tokens(3, 9, ratio, torch.device("cpu")) for _ in range(20)]
    assert {tuple(visible.shape[1:]) for visible in draws} == grids
    for visible in draws:
        assert (visible // 9 == visible[:, :, :1] // 9).all()
        assert (visible % 9 == visible[:, :1] % 9).all()
        assert all(len(sample.unique()) == sample.numel() for sample in visible)


def test_masked_pretraining_learns_what_can_be_inferred_and_no_more():
    def last_loss(draw):
        network = hsimae.build(8, 6, 3, True, width=16, depth=2)
        optimiser = torch.optim.Adam(network.parameters(), 5e-3)
        for _ in range(40):
            optimiser.zero_grad()
            (loss := network.pretraining_loss(draw())).backward()
            optimiser.step()
        assert all(w.grad is not None for key, w in network.named_parameters() if "head" not in key)
        return loss.item()

    assert last_loss(lambda: torch.randn(16, 2, 3, 3).repeat(1, 4, 2, 2).sign().cumsum(1)) < 0.8
    assert last_loss(lambda: torch.randn(16, 8, 6, 6)) > 0.95


@pytest.mark.parametrize(
    ("name", "bands", "patch"),
    [
        ("madanet", 4, 3),
        ("madanet", 4, 14),
        ("hamida", 9, 3),
        ("diffformer", 4, 12),
        ("hybridkan", 4, 12),
        ("dbctnet", 9, 2),
    ],
)
def test_shared_work_is_exact_at_unusual_sizes(name, bands, patch, pathway):
    network = disturb(create_network(name, bands=bands, patch=patch, classes=3))
    with torch.no_grad():
        assert_dense_is_exact(network, network.dense(), bands, patch, (2, 19))
