import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA

import bandwise
from bandwise import BandwiseError
from bandwise.data.scene import Scene
from bandwise.models.contract import FitOptions
from bandwise.models.devices import check_device, resolve_device
from bandwise.models.network import as_model_spec
from bandwise.models.network_classifier import NetworkClassifier
from bandwise.models.preprocessing import fit_projection
from bandwise.models.registry import model_spec
from bandwise.models.training.cost import Cost
from bandwise.models.training.patches import read_patches
from tests.scenes import fields
from tests.training import SMALL, Small, fit, training, whole_scene

MODEL = as_model_spec(SMALL)


def test_settings_are_read_from_text():
    given = {"widths": "4, 5", "kernel": "3", "clip_norm": "none", "optimizer": "AdamW"}
    settings = MODEL.settings.parse("small", given | {"augmentation": "none", "epochs": "7"})
    assert settings.options(Small) == {"widths": (4, 5), "kernel": 3, "dropout": 0.2}
    assert settings.recipe() == replace(SMALL.recipe, epochs=7, optimizer="adamw")
    assert MODEL.settings.parse("small", {"widths": 6}).widths == (6,)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("batch_size", 1),
        ("epochs", 0),
        ("patch", 0),
        ("learning_rate", "nan"),
        ("validation", 1),
        ("time_limit", -1),
        ("components", "few"),
        ("kernel", 2),
        ("pretraining_epochs", 1),
        ("epoch", 1),
    ],
)
def test_a_bad_setting_is_refused_by_name(key, value):
    with pytest.raises(BandwiseError, match=key):
        fit(**{key: value})


def test_fewer_bands_than_components():
    result = fit(training(bands=3), epochs=1)
    assert result.settings["components"] == 3
    assert "3 components, not 4" in result.details["notes"][0]
    with pytest.raises(BandwiseError, match=r"needs 3 components.*2 usable bands"):
        fit(training(bands=2))


def test_a_network_that_cannot_take_its_patch_is_refused():
    with pytest.raises(BandwiseError, match="small cannot take patch=5"):
        fit(build=lambda bands, patch, classes: Small(bands, 3, classes), patch=5)


def test_preprocessing_matches_its_definitions():
    values = fields(bands=26)[0]
    cube, spectra = bandwise.open_cube(values), values.reshape(-1, 26).astype(np.float64)

    def unit(table, axis=None):
        return (table - table.min(axis, keepdims=True)) / np.ptp(table, axis, keepdims=True)

    plain = PCA(4).fit_transform(spectra)
    groups = [PCA(1, whiten=True).fit_transform(g) for g in np.array_split(spectra, 4, axis=1)]
    for name, components, expected in [
        ("whitened-pca", 4, plain / plain.std(0)),
        ("pca-unit-range", 4, unit(plain, 1)),
        ("pca-unit-components", 4, unit(plain, 0)),
        ("grouped-pca", 4, np.hstack(groups)),
        ("unit-range", None, unit(spectra)),
        ("unit-range-centred", None, unit(spectra) - unit(spectra).mean(0)),
        ("unscaled", None, spectra),
        ("standardised", None, (spectra - spectra.mean(0)) / spectra.std(0)),
        ("pca", 4, plain / np.sqrt(plain.var(0).mean())),
    ]:
        found = fit_projection(Scene.of([cube]), name, components)(spectra.astype(np.float32))
        np.testing.assert_allclose(found, expected, atol=2e-3, err_msg=name)


@pytest.mark.parametrize("padding", ["constant", "reflect", "symmetric", "edge"])
@pytest.mark.parametrize("patch", [1, 4, 7])
def test_patches_equal_those_of_the_padded_scene(patch, padding):
    values = fields(rows=300, columns=40, bands=3)[0]
    cube = bandwise.open_cube(values)
    projection = fit_projection(Scene.of([cube]), "unscaled", None)
    drawn = np.random.default_rng(patch).choice(np.arange(1, 11_999), 60, replace=False)
    rows, columns = np.divmod([11_999, *drawn, 0], 40)
    patches = read_patches(Scene.of([cube]), projection, rows, columns, patch, padding)
    padded = np.pad(values, [(patch // 2,) * 2] * 2 + [(0, 0)], mode=padding)
    expected = [padded[r : r + patch, c : c + patch] for r, c in zip(rows, columns, strict=True)]
    np.testing.assert_array_equal(patches.cut(slice(None)).permute(0, 2, 3, 1), expected)
    assert len(patches.features) <= len(rows) * patch**2
    with pytest.raises(BandwiseError, match="--memory"):
        read_patches(Scene.of([cube]), projection, rows, columns, patch, padding, memory=100)


class Shared(Small):
    def dense(self):
        def run(tile):
            self.tiles.append(tile.shape)
            patches = tile.unfold(0, 4, 1).unfold(1, 4, 1)
            return self(patches.flatten(0, 1)).unflatten(0, patches.shape[:2])

        self.tiles = []
        return run


def test_shared_work_serves_many_pixels_and_patches_serve_few():
    data = training()
    classifier = fit(data, Shared, patch=4, epochs=1).classifier
    features, valid, wanted = whole_scene(classifier, data.scene)
    everything = classifier.score(features, valid, wanted).probabilities.reshape(24, 24, -1)
    few, many = np.zeros_like(wanted), wanted.copy()
    few[[0, 7, 23], [23, 5, 0]] = True
    many[:2], many[9, 3:8] = False, False
    for mask in (few, many):
        found = classifier.score(features, valid, mask).probabilities
        np.testing.assert_allclose(found, everything[mask], atol=1e-5)
    assert classifier.module.tiles == [(27, 27, 4), (25, 27, 4)]


def test_restoring_gives_the_same_scores_and_draws_no_random_numbers():
    data = training()
    result = fit(data, widths="5", kernel=3, epochs=1)
    state = result.classifier.state()
    before = torch.get_rng_state()
    restored = MODEL.restore(state._replace(values=json.loads(json.dumps(state.values))))
    assert torch.equal(before, torch.get_rng_state())
    tile = whole_scene(restored, data.scene)
    np.testing.assert_array_equal(restored.score(*tile)[1], result.classifier.score(*tile)[1])
    assert result.details["parameters"] == 4 * 5 * 9 + 10 + 45 * 4 + 4
    assert result.details["multiply_adds"] == 9 * 4 * 5 * 9 + 45 * 4


def test_learned_features_are_the_last_layers_input():
    data = training()
    classifier = fit(data, epochs=1).classifier
    features, valid, wanted = whole_scene(classifier, data.scene)
    learned = torch.from_numpy(classifier.embed(features, valid, wanted))
    module = classifier.module
    torch.testing.assert_close(
        module.head(learned) * module.scale, classifier.logits(features, wanted)
    )


def test_working_memory_bounds_what_scoring_allocates():
    classifier = fit(widths="64", patch=9, epochs=1).classifier
    features, wanted = np.zeros((72, 72, 4), np.float32), np.ones((64, 64), bool)
    with Cost() as cost:
        classifier.logits(features, wanted)
    assert 10_000_000 < cost.peak_bytes < classifier.working_memory(64, 64) / 2


def test_scoring_makes_no_tensor_on_another_device():
    trained = fit(epochs=1).classifier
    values = trained.state().values
    classifier = NetworkClassifier(trained.module.to("meta"), trained.projection, "edge", values)
    logits = classifier.logits(np.zeros((7, 7, 4), np.float32), np.eye(5, dtype=bool))
    assert logits.is_meta
    assert logits.shape == (5, 4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("name", ["hybridsn", "convvitmamba", "vp-hype"])
def test_cuda_maps_as_the_processor_does(name, monkeypatch):
    monkeypatch.setattr("bandwise.models.network_classifier._GPU_DENSE_PIXELS", 100)
    data = training()
    model = model_spec(name)
    given = {"epochs": 5} | ({"prompts": "visual"} if name == "vp-hype" else {})
    classifier = model.fit(
        data, model.settings.parse(name, given), FitOptions(device="cuda")
    ).classifier
    features, _, wanted = whole_scene(classifier, data.scene)
    on_processor = model.restore(classifier.state())
    for mask in (wanted, np.eye(24, dtype=bool)):
        logits = classifier.logits(features, mask)
        assert logits.is_cuda
        expected = on_processor.logits(features, mask)
        torch.testing.assert_close(logits.cpu(), expected, atol=1e-4, rtol=0)


def test_devices(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert resolve_device("auto") == "cpu"
    for name in ("cuda", "mps", "gpu"):
        with pytest.raises(BandwiseError, match=f"'{name}'"):
            check_device(name)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert [resolve_device(name) for name in ("auto", "cpu")] == ["cuda", "cpu"]


def test_checking_the_default_devices_does_not_import_pytorch():
    script = (
        "import sys; from bandwise.models.devices import check_device as check; "
        "check('auto'); check('cpu'); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
