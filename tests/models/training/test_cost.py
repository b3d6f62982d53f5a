"""Multiply-adds equal a count by hand, or are said to be incomplete."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from bandwise.models.training.cost import patch_cost

L, E, H = 25, 8, 6
"""Tokens, their width, and a hidden width."""
SCORES = 2 * L * L * E
ATTENTION = 4 * L * E * E + SCORES
ENCODER = ATTENTION + 2 * L * E * H


def cost(layer, call=lambda layer, tokens: layer(tokens)):
    if isinstance(layer, nn.Module):
        layer.eval()
    return patch_cost(lambda x: call(layer, x.flatten(2).mT), torch.rand(1, E, 5, 5))


def encoder(**options):
    layer = nn.TransformerEncoderLayer(E, 2, H, **options)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=options == {"batch_first": True})


def masked(layer, tokens):
    return layer(tokens, src_key_padding_mask=(torch.arange(L) > 20).expand(len(tokens), L))


def heads(tokens):
    return [tokens.unflatten(2, (2, -1)).transpose(1, 2).contiguous()] * 3


def self_attention(**options):
    return lambda layer, tokens: layer(tokens, tokens, tokens, **options)


def image(layer, tokens):
    return layer(tokens.mT.unflatten(2, (5, 5)))


def volume(layer, tokens):
    return layer(tokens.mT.unflatten(2, (5, 5))[:, None])


def packed(layer, tokens):
    return layer(nn.utils.rnn.pack_padded_sequence(tokens, [L] * len(tokens), batch_first=True))


MHA = nn.MultiheadAttention(E, 2, batch_first=True)
SDPA = functional.scaled_dot_product_attention
STEP = L * H * (E + H)
FIRST = {"batch_first": True}
BY_HAND = {
    "fused encoder": (2 * ENCODER, encoder(**FIRST)),
    "nested encoder": (2 * ENCODER, encoder(**FIRST), masked),
    "pre-norm encoder": (2 * ENCODER, encoder(norm_first=True, activation="gelu", **FIRST)),
    "tokens first": (2 * ENCODER, encoder(), lambda layer, x: layer(x.transpose(0, 1))),
    "decoder": (
        ENCODER + ATTENTION,
        nn.TransformerDecoderLayer(E, 2, H, **FIRST),
        lambda layer, x: layer(x, x),
    ),
    "attention": (ATTENTION, MHA, self_attention()),
    "attention, no weights": (ATTENTION, MHA, self_attention(need_weights=False)),
    "one query": (2 * E * E * (L + 1) + 2 * L * E, MHA, lambda f, x: f(x[:, :1], x, x)),
    "flash": (SCORES, SDPA, lambda f, x: f(*heads(x))),
    "no heads": (SCORES, SDPA, lambda f, x: f(x, x, x, is_causal=True)),
    "einsum": (L * L * E, lambda x: torch.einsum("nie,nje->nij", x, x).softmax(-1)),
    "written out": (L * L * E, lambda x: (x[:, None] * x[:, :, None]).sum(-1)),
    "lstm": (4 * STEP, nn.LSTM(E, H, **FIRST)),
    "no bias": (4 * STEP, nn.LSTM(E, H, bias=False, **FIRST)),
    "packed": (4 * STEP, nn.LSTM(E, H), packed),
    "deep, both ways": (
        2 * 4 * (STEP + L * H * 3 * H),
        nn.LSTM(E, H, 2, bidirectional=True, **FIRST),
    ),
    "gru": (3 * STEP, nn.GRU(E, H, **FIRST)),
    "rnn": (STEP, nn.RNN(E, H, **FIRST)),
    "cell": (4 * STEP // L, nn.LSTMCell(E, H), lambda layer, x: layer(x[:, 0])),
    "1-d": (23 * H * E * 3, nn.Conv1d(E, H, 3), lambda layer, x: layer(x.mT)),
    "grouped": (9 * H * E // 2 * 9, nn.Conv2d(E, H, 3, 2, 1, groups=2), image),
    "dilated": (L * H * E * 9, nn.Conv2d(E, H, 3, padding="same", dilation=2), image),
    "3-d": (6 * 9 * H * 27, nn.Conv3d(1, H, 3), volume),
    "transposed": (L * E * H * 16, nn.ConvTranspose2d(E, H, 4, 2), image),
    "bilinear": (L * H * E * (E + 1), nn.Bilinear(E, E, H), lambda layer, x: layer(x, x)),
    "distances": (L * L * E, lambda x: torch.cdist(x, x)),
    "no products": (
        0,
        nn.Sequential(
            *(nn.BatchNorm2d(E), nn.GroupNorm(2, E), nn.InstanceNorm2d(E), nn.RMSNorm(5)),
            *(nn.PReLU(), nn.SiLU(True), nn.Hardswish(True), nn.LeakyReLU(0.1, True), nn.GLU(1)),
            *(nn.ReflectionPad2d(1), nn.Upsample(scale_factor=2), nn.MaxPool2d(2), nn.Dropout2d()),
            *(nn.AdaptiveAvgPool2d(3), nn.LocalResponseNorm(2), nn.Unfold(2), nn.LogSoftmax(1)),
        ),
        image,
    ),
}


@pytest.mark.parametrize("name", BY_HAND)
def test_stock_layers_are_counted_exactly(name):
    expected, *network = BY_HAND[name]
    assert cost(*network)[:2] == (expected, [])


@pytest.mark.parametrize(
    ("name", "work"),
    [
        ("fft_r2c", torch.fft.rfft),
        ("linalg_svd", torch.linalg.svdvals),
        ("numpy", lambda x: torch.from_numpy(x.numpy() @ x.mT.numpy())),
        ("mm", lambda x: torch.eye(L).to_sparse() @ x.transpose(0, 1).flatten(1)),
    ],
)
def test_an_unknown_operation_is_named(name, work):
    assert name in cost(work).uncounted


def test_work_on_the_weights_alone_is_no_patch_s():
    weight = torch.rand(E, E)
    assert cost(lambda x: x @ torch.linalg.inv(weight @ weight))[:2] == (L * E * E, [])
