import pytest
import torch

from bandwise.errors import BandwiseError
from bandwise.networks.convvitmamba import ConvVitMamba, GatedMixer
from tests.patches import assert_dense_is_exact, disturb

ABLATIONS = [{}, *({key: False} for key in ("convolutions", "multiscale", "transformer", "mixer"))]


def build(bands, patch, **options):
    torch.manual_seed(patch)
    return disturb(ConvVitMamba(bands, patch, 5, **options))


@pytest.mark.parametrize(
    ("patch", "bands", "classes", "count"), [(9, 15, 10, 384_010), (17, 25, 15, 477_007)]
)
def test_parameter_counts_are_the_published_ones(patch, bands, classes, count):
    assert sum(p.numel() for p in ConvVitMamba(bands, patch, classes).parameters()) == count


@pytest.mark.parametrize("patch", range(5, 18, 2))
@pytest.mark.parametrize("options", ABLATIONS, ids=str)
def test_dense_logits_are_exact_for_every_patch_and_ablation(patch, options, pathway):
    network = build(4, patch, **options)
    assert_dense_is_exact(network, network.dense(), 4, patch, (2, 9))


@pytest.mark.parametrize(
    ("bands", "patch", "options"),
    [
        (1, 3, {}),
        (15, 8, {}),
        (2, 19, {}),
        (3, 9, {"mixer_kernel": 3}),
        (3, 9, {"mixer_kernel": 4}),
        (3, 7, {"multiscale": False, "transformer": False, "mixer": False}),
    ],
)
def test_dense_logits_are_exact_at_unusual_settings(bands, patch, options, pathway):
    network = build(bands, patch, **options)
    assert_dense_is_exact(network, network.dense(), bands, patch, (7, 3))


@pytest.mark.parametrize("patch", [9, 11, 13])
def test_without_its_convolutions_it_keeps_every_pixel_and_every_other_layer(patch):
    def pixels_seen(network):
        patches = torch.rand(2, 4, patch, patch, requires_grad=True)
        network(patches).square().sum().backward()
        return int(patches.grad.any(1).any(0).sum())

    def later_layers(network):
        weights = network.state_dict().items()
        return {k: v.shape for k, v in weights if not k.startswith(("multiscale", "embedding"))}

    full, bare, cropped = (build(4, patch, **options) for options in ABLATIONS[:3])
    assert pixels_seen(full) == pixels_seen(bare) == patch**2
    assert bare.multiscale is None
    assert later_layers(bare) == later_layers(full)
    # Stored models have this architecture.
    assert pixels_seen(cropped) == (patch - patch % 3) ** 2
    assert cropped.embedding.weight.shape == (32, 4 * 9)


def test_dense_makes_every_tensor_on_the_tiles_device():
    network = build(3, 5).to("meta")
    logits = network.dense()(torch.empty(5, 8, 3, device="meta"))
    assert (logits.device.type, logits.shape) == ("meta", (1, 4, 5))


@pytest.mark.parametrize("kernel", [1, 3, 4])
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_the_mixer_convolves_along_the_tokens(kernel):
    mixer, tokens = disturb(GatedMixer(6, 10, kernel)), torch.randn(2, 9, 6)
    content, gate = mixer.expand(mixer.norm(tokens)).chunk(2, -1)
    weight, bias = mixer.convolution.weight, mixer.convolution.bias
    content = torch.nn.functional.conv1d(content.mT, weight, bias, padding="same").mT
    expected = tokens + mixer.contract(torch.nn.functional.gelu(content) * gate.sigmoid())
    torch.testing.assert_close(mixer(tokens), expected)


@pytest.mark.parametrize("options", ABLATIONS, ids=str)
def test_every_parameter_is_trained(options):
    network = build(4, 7, **options).train()
    network(torch.rand(3, 4, 7, 7)).square().sum().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


@pytest.mark.parametrize(("patch", "kernel", "cause"), [(2, 1, "patch"), (9, 0, "mixer_kernel")])
def test_impossible_sizes_are_refused(patch, kernel, cause):
    with pytest.raises(BandwiseError, match=cause):
        ConvVitMamba(15, patch, 3, mixer_kernel=kernel)
