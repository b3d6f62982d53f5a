"""What every network in the registry must do."""

import re

import numpy as np
import pytest
import torch

import bandwise
from bandwise.errors import BandwiseError
from tests.networks.small import SMALL, SPECS, patches_of, scene, trained
from tests.patches import disturb

pytestmark = pytest.mark.parametrize("name", SPECS)


def build(name, bands=16, **sizes):
    torch.manual_seed(0)
    options = {"patch": SPECS[name].patch} | SMALL.get(name, {}) | sizes
    return bandwise.create_network(name, bands=bands, classes=5, **options), options["patch"]


def assert_named(name, refusal):
    def letters(text):
        return re.sub(r"\W", "", text).lower()

    assert letters(name.removesuffix("-mish")) in letters(str(refusal))


def test_gradients_reach_every_parameter_and_samples_stay_apart(name):
    # In a clipped window VP-Hype has one token, which leaves its scan and attention idle.
    network, patch = build(name, **{"windows": "padded"} if name == "vp-hype" else {})
    patches = torch.rand(4, 16, patch, patch)
    with torch.no_grad():
        for weight in network.parameters():
            if not weight.any():  # A gate that starts shut hides what lies behind it.
                weight.normal_(std=0.05)
    logits = disturb(network)(patches)
    assert logits.shape == (4, 5)
    (logits * torch.randn(4, 5)).sum().backward()
    for key, weight in network.named_parameters():
        if weight.requires_grad:
            assert weight.grad is not None, key
            assert weight.grad.isfinite().all(), key
            # A softmax is blind to a shift that all its scores share.
            assert weight.grad.any() or key.endswith("key.bias"), key
    with torch.no_grad():
        alone = torch.cat([network(patches[:1]), network(patches[1:].flip(0)).flip(0)])
    torch.testing.assert_close(alone, logits, rtol=0, atol=1e-4 * logits.abs().max().item())
    assert not torch.equal(logits[0], logits[1])


def test_the_map_equals_the_patch_by_patch_one_and_survives_saving(name, tmp_path, monkeypatch):
    model, (cube, _) = trained(name), scene()
    classifier = model.fitted.classifier
    valid = np.nan_to_num(cube).any(axis=2)
    features = np.zeros((*valid.shape, classifier.projection.features), np.float32)
    features[valid] = classifier.project(cube[valid])
    patches = patches_of(features, classifier.patch, SPECS[name].padding)[valid.ravel()]
    with torch.no_grad():
        expected = classifier.module(torch.from_numpy(patches)).log_softmax(1).numpy()
    # Share work even though this scene is too small for that to pay.
    monkeypatch.setattr(type(classifier.module), "dense_gain", 1e6, raising=False)
    found = model.predict_proba(cube, tile_size=8)
    assert np.isnan(found[~valid]).all()
    # The allowance shrinks with the differences between pixels, so a misplaced one always shows.
    allowance = 1e-3 * np.ptp(expected, axis=0).max()
    np.testing.assert_allclose(
        np.log(found[valid].clip(1e-30)), expected.clip(np.log(1e-30)), atol=allowance + 1e-6
    )
    model.save(tmp_path / "model.safetensors")
    again = bandwise.load_model(tmp_path / "model.safetensors")
    np.testing.assert_allclose(again.predict_proba(cube, tile_size=8), found, atol=1e-6)


def test_a_size_is_taken_or_refused_by_name(name):
    def logits(bands, patch):
        # VP-Hype is large whatever its options, so only its shapes are computed.
        with torch.device("meta" if name == "vp-hype" else "cpu"), torch.no_grad():
            return build(name, bands, patch=patch)[0].eval()(torch.rand(2, bands, patch, patch))

    for bands, patch in (16, 0), (0, SPECS[name].patch):
        with pytest.raises(BandwiseError, match="bands" if patch else "patch") as refusal:
            logits(bands, patch)
        assert_named(name, refusal.value)
    usual = SMALL.get(name, {}).get("patch", SPECS[name].patch)
    for bands, patch in (
        (1, usual),
        (4, usual),
        (7, usual),
        (16, 1),
        (16, 2),
        (8, 3),
        (13, 4),
        (8, 16),
    ):
        try:
            assert logits(bands, patch).shape == (2, 5)
        except BandwiseError as refusal:
            assert_named(name, refusal)
