import copy
import json

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import bandwise
from bandwise import BandwiseError
from bandwise.models.contract import FitOptions
from bandwise.models.registry import model_spec
from bandwise.models.training.cost import Cost
from bandwise.models.training.runtime import SkipInitialisation
from bandwise.networks import vp_hype
from bandwise.networks.layers.attention import Attention
from bandwise.networks.layers.scan import selective_scan
from bandwise.networks.vp_hype_prompts import ChannelAttention, Prompt
from bandwise.networks.vp_hype_stages import MambaMixer, MapConv, TokenStage
from tests.training import training, whole_scene


@pytest.fixture
def narrow(monkeypatch):
    """The same wiring at a tenth of the width."""
    monkeypatch.setitem(vp_hype._VARIANTS, "T", vp_hype._Variant(8, 4, (1, 1, 2, 2)))
    torch.manual_seed(0)


def unsettled(module):
    """Move every weight and statistic from its start, where a wrong fold could hide."""
    with torch.no_grad():
        for name, tensor in module.state_dict().items():
            if tensor.is_floating_point():
                tensor += 0.1 * (torch.rand_like if "var" in name else torch.randn_like)(tensor)
    return module.eval()


@pytest.mark.parametrize(
    ("options", "published", "prompt_widths"),
    [
        ({}, 77_300_578, 320 + 640),
        ({"windows": "padded", "layout": "paper"}, 77_300_578, 320 + 640),
        ({"stem_stride": 1}, 77_300_578, 320 + 640),
        ({"prompts": "none"}, 31_255_888, 0),
        ({"prompt_stages": (0, 1)}, 43_267_666, 160 + 320),
        ({"variant": "S"}, 115_545_726, 384 + 768),
        ({"variant": "B"}, 213_393_416, 512 + 1024),
    ],
)
def test_parameters_are_the_released_count_less_a_layer_that_is_never_called(
    options, published, prompt_widths
):
    with SkipInitialisation():
        network = bandwise.create_network("vp-hype", bands=15, classes=16, **options)
    assert sum(weight.numel() for weight in network.parameters()) == published - 513 * prompt_widths


def stepwise(x, delta, a, b, c):
    state, outputs = torch.zeros(len(x), *a.shape, dtype=x.dtype), []
    for t in range(x.shape[1]):
        step = delta[:, t, :, None]
        state = (step * a).exp() * state + step * b[:, t, None] * x[:, t, :, None]
        outputs.append((state * c[:, t, None]).sum(-1))
    return torch.stack(outputs, 1)


@pytest.mark.parametrize("length", [1, 2, 3, 6, 49, 196])
def test_the_scan_equals_the_recurrence_in_values_and_gradients(length):
    torch.manual_seed(length)
    x, delta = torch.randn(2, length, 5), 8 * torch.rand(2, length, 5) ** 4
    a, b, c = -8 * torch.rand(5, 3), torch.randn(2, length, 3), torch.randn(2, length, 3)
    inputs = [each.double().requires_grad_() for each in (x, delta, a, b, c)]
    results = []
    for scan in (selective_scan, stepwise):
        y = scan(*inputs)
        results.append((y, *torch.autograd.grad(y.sin().sum(), inputs, materialize_grads=True)))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("length", [1, 5])
def test_the_mixer_follows_its_equations(length):
    torch.manual_seed(0)
    mixer, tokens = unsettled(MambaMixer(8)), torch.randn(2, length, 8)
    both = functional.silu(mixer.conv(mixer.input(tokens).mT).mT)
    x, z = both[..., :4], both[..., 4:]
    r, b, c = mixer.selection(x).split([1, 8, 8], -1)
    delta = functional.softplus(r @ mixer.step.weight.T + 2 * mixer.step.bias)
    y = stepwise(x, delta, -mixer.log_decay.exp(), b, c) + mixer.skip * x
    torch.testing.assert_close(mixer(tokens), mixer.output(torch.cat([y, z], -1)))


def test_windows_are_padded_cut_and_put_back():
    torch.manual_seed(0)
    stage = unsettled(TokenStage(8, 2, (2, 3), 1, [0, 0], 0.5))
    maps = torch.randn(2, 3, 5, 8)
    corner = functional.pad(maps[:, 2:, 3:], (0, 0, 0, 1, 0, 1))
    expected = stage.blocks(corner.flatten(1, 2))[:, :2]
    torch.testing.assert_close(stage(maps)[:, 2, 3:], expected)


@pytest.mark.parametrize("groups", [1, 4])
def test_a_centre_tap_is_the_whole_convolution_of_one_pixel(groups):
    conv, maps = MapConv(4, 4, groups=groups, bias=groups == 1), torch.randn(3, 1, 1, 4)
    expected = nn.Conv2d.forward(conv, maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    torch.testing.assert_close(conv(maps), expected)


@pytest.mark.parametrize(("side", "temperature"), [(1, 1), (1, -2.9), (1, 20), (3, 1)])
def test_channels_attend_by_cosine(side, temperature):
    torch.manual_seed(0)
    attention, maps = unsettled(ChannelAttention(6, 2)), torch.randn(2, side, side, 6)
    attention.temperature.data[0] = temperature
    q, k, v = (
        part(maps).permute(0, 3, 1, 2).reshape(2, 2, 3, -1)
        for part in (attention.query, attention.key, attention.value)
    )
    scores = torch.cosine_similarity(q[:, :, :, None], k[:, :, None], -1)
    mixed = (scores * attention.temperature[:, None, None]).softmax(-1) @ v
    expected = attention.output(mixed.reshape(2, 6, side, side).permute(0, 2, 3, 1))
    torch.testing.assert_close(attention(maps), expected)


@pytest.mark.parametrize(("shape", "released"), [((1, 1), False), ((1, 1), True), ((2, 3), False)])
def test_the_used_part_of_a_prompt_gives_what_the_whole_would(shape, released):
    torch.manual_seed(0)
    sizes = {"texts": 3, "visuals": 1, "text_width": 32, "task": 1}
    prompt = unsettled(Prompt(6, 16, shape, **sizes, released_text_map=released))
    text, task = prompt.text[1] / 3, prompt.tasks[1] / 3
    column = text[::2, None] if released else prompt.text_projection(text)
    whole, attention = (task * column).expand(1, 16, 16, 6), prompt.attention
    visual = prompt.visual_norm(prompt.visual)
    parts = attention.query(prompt.text_norm(whole)), attention.key(visual), attention.value(visual)
    whole = prompt.feed_forward(whole + attention.mix(*parts)).permute(0, 3, 1, 2)
    resized = functional.interpolate(whole, shape, mode="bilinear").permute(0, 2, 3, 1)
    torch.testing.assert_close(prompt(), prompt.conv(resized))


CASES = [
    (15, 15, {}),
    (15, 15, {"layout": "paper", "prompts": "visual", "visual_prompts": 2}),
    (6, 5, {"windows": "padded", "prompts": "text", "layer_scale": 0.5}),
    (20, 18, {"mixer": "mamba", "prompt_stages": (0, 2), "text_map": "released", "task": 2}),
    (3, 4, {"mixer": "attention", "prompts": "none", "drop_path": 0.2}),
    (7, 9, {"text_prompts": 2, "visual_prompts": 2}),
    (15, 15, {"stem_stride": 1}),
    (5, 11, {"stem_stride": 1, "windows": "padded", "layout": "paper"}),
]


@pytest.mark.parametrize(("bands", "patch", "options"), CASES)
def test_fast_paths_equal_the_forward_pass_on_any_device(narrow, bands, patch, options):
    network = unsettled(vp_hype.VPHype(bands, patch, 5, **options))
    network._backbone_batch = 7
    tile = torch.randn(patch + 2, patch + 5, bands)
    tile[:, :2] = tile[1, 6] = 0
    patches = tile.unfold(0, patch, 1).unfold(1, patch, 1).flatten(0, 1)
    before = copy.deepcopy(network.state_dict())
    with torch.no_grad():
        expected, dense = network(patches), network.dense()
        assert expected.std(0).min() > 1e-3
        torch.testing.assert_close(network.frozen()(patches), expected, atol=1e-4, rtol=0)
        assert (dense is None) == (patch < 5 or "layout" in options)
        if dense:
            torch.testing.assert_close(dense(tile), expected.view(3, 6, 5), atol=1e-4, rtol=0)
        torch.testing.assert_close(network.state_dict(), before, atol=0, rtol=0)
        if bands == 7:
            network.to("meta")
            assert network.frozen()(patches.to("meta")).is_meta
            assert network.dense()(tile.to("meta")).is_meta


def test_mapping_spends_nothing_on_the_prompt(narrow):
    spent = []
    for visuals in (1, 4):
        frozen = vp_hype.VPHype(15, 15, 3, visual_prompts=visuals).eval().frozen()
        with torch.no_grad(), Cost() as cost:
            frozen(torch.randn(2, 15, 15, 15))
        spent.append(cost.multiply_adds)
    assert spent[0] == spent[1]


@pytest.mark.parametrize("prompts", ["both", "visual", "text", "none"])
def test_gradients_reach_every_parameter(narrow, prompts):
    network = vp_hype.VPHype(4, 5, 3, prompts=prompts, windows="padded")
    network(torch.randn(3, 4, 5, 5)).square().sum().backward()
    for name, weight in network.named_parameters():
        assert weight.grad is not None, name
        assert weight.grad.isfinite().all(), name


@pytest.mark.parametrize(("stride", "tokens"), [(2, [1, 1]), (1, [16, 4])])
def test_with_no_stride_in_the_stem_scan_and_attention_mix_real_positions(narrow, stride, tokens):
    network = unsettled(vp_hype.VPHype(15, 15, 3, stem_stride=stride))
    stages, maps = [part for part in network.body if isinstance(part, TokenStage)], []
    for stage in stages:
        stage.register_forward_pre_hook(lambda _, inputs: maps.append(inputs[0].detach()))
    (network(torch.randn(3, 15, 15, 15)) * torch.randn(3, 3)).sum().backward()
    for stage, own, count in zip(stages, maps, tokens, strict=True):
        assert (own.shape[1:3], own.shape[1:3].numel()) == (stage.window, count)  # No padding.
        (scan,), (attention,) = (
            [part for part in stage.modules() if isinstance(part, kind)]
            for kind in (MambaMixer, Attention)
        )
        if count == 1:
            assert scan.log_decay.grad is None
            continue
        assert scan.log_decay.grad.all()
        assert attention.query.weight.grad.any()
        for mixer in scan, attention:
            # The first position lies beyond the convolution's reach of the last.
            sequence = own.flatten(1, 2).clone().requires_grad_()
            (slope,) = torch.autograd.grad(mixer(sequence)[:, -1].sum(), sequence)
            assert slope[:, 0].any()


@pytest.mark.parametrize(
    "options",
    [
        {"patch": 2},
        {"stem_stride": 3},
        {"prompt_stages": (3,)},
        {"task": 6},
        {"visual_prompts": -1},
        {"drop_path": 1},
    ],
)
def test_impossible_settings_are_refused_by_name(narrow, options):
    with pytest.raises(BandwiseError, match=next(iter(options))):
        bandwise.create_network("vp-hype", bands=15, classes=3, **options)


def fit(**settings):
    model = model_spec("vp-hype")
    given = {"patch": 5, "components": 4, "epochs": 1, "learning_rate": 3e-3} | settings
    return model.fit(training(), model.settings.parse("vp-hype", given), FitOptions())


def test_it_learns_and_maps_again_with_no_encoder(narrow, monkeypatch):
    heard = []

    def encode(sentences, encoder):
        heard.extend(sentences)
        return torch.arange(len(sentences) * 12.0).view(-1, 12).sin()

    monkeypatch.setattr(vp_hype, "encode", encode)
    result, data = fit(epochs=8), training()
    assert len(set(heard)) == 6
    assert all(name in sentence for name in data.labels.legend.names for sentence in heard)
    tile = whole_scene(result.classifier, data.scene)
    scores = result.classifier.score(*tile)
    assert np.mean(scores.classes[data.labels.flat] == data.labels.targets) > 0.8
    fit(descriptions="Corn, soy and hay. | Woods | Roads", text_prompts=2)
    assert heard[6:] == ["Corn, soy and hay.", "Woods"]
    with pytest.raises(BandwiseError, match="text_prompts=7 with 6 descriptions"):
        fit(text_prompts=7)
    monkeypatch.delattr(vp_hype, "encode")
    state = result.classifier.state()
    state = state._replace(values=json.loads(json.dumps(state.values)))
    restored = model_spec("vp-hype").restore(state)
    np.testing.assert_array_equal(restored.score(*tile).probabilities, scores.probabilities)
    assert restored.module.body[-3].prompt.text[0, 1] == torch.tensor(1.0).sin()
    fit(prompts="visual")
