"""Starting a network from a saved one, and pretraining without labels."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import bandwise
from bandwise import BandwiseError
from bandwise.models import registry
from bandwise.models.file import read_model
from bandwise.networks.spec import Preparation
from tests.scenes import fields
from tests.studies import fits, save_scene
from tests.training import SMALL

VALUES, IDS = fields(rows=24, columns=36, bands=12)
OTHER, OTHER_IDS = fields(rows=24, columns=36, bands=12, classes=3, seed=1)
UPPER = np.where(np.arange(24)[:, None] < 12, IDS, 0)
STILL = {"epochs": 1, "learning_rate": 1e-12}


@pytest.fixture(autouse=True)
def _small(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    bandwise.register_network(SMALL)
    bandwise.register_network(replace(SMALL, name="twin"))
    monkeypatch.setattr("bandwise.report.study.outputs.comparison_figures", lambda comparison: [])


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "start.safetensors"
    bandwise.fit(VALUES, UPPER, "small", widths=5, patch=3, components=6, epochs=2).save(path)
    return path


def same(model, path, name):
    ours, theirs = (
        each.classifier.module.state_dict()[name]
        for each in (model.fitted, read_model(path, needs_classes=False))
    )
    return ours.shape == theirs.shape and torch.allclose(ours, theirs, atol=1e-6)


def test_the_same_classes_keep_the_head_and_the_file_is_not_needed_later(saved, tmp_path):
    model = bandwise.fit(VALUES, UPPER, "small", weights=saved, **STILL)
    assert [model.settings[key] for key in ("widths", "patch", "components")] == [[5], 3, 6]
    assert same(model, saved, "body.0.weight")
    assert same(model, saved, "head.weight")
    model.save(tmp_path / "tuned")
    saved.unlink()
    assert np.array_equal(
        bandwise.load_model(tmp_path / "tuned").predict(VALUES), model.predict(VALUES)
    )


@pytest.mark.parametrize(
    "ids", [OTHER_IDS, np.where(UPPER, UPPER + 10, 0)], ids=["fewer", "as many"]
)
def test_other_classes_get_a_new_head_on_the_saved_input(saved, ids):
    model = bandwise.fit(OTHER, ids, "small", weights=saved, **STILL)
    assert same(model, saved, "body.0.weight")
    assert not same(model, saved, "head.weight")
    inputs = (each.classifier.projection.weights for each in (model.fitted, read_model(saved)))
    assert np.array_equal(*inputs)


@pytest.mark.parametrize("cube", [OTHER[..., :9], 1000 * OTHER], ids=["bands", "units"])
def test_another_sensor_gets_components_of_its_own(saved, cube):
    model = bandwise.fit(cube, OTHER_IDS, "small", weights=saved, **STILL)
    assert same(model, saved, "body.0.weight")
    features = model.fitted.classifier.project(cube.reshape(24 * 36, -1))
    np.testing.assert_allclose(features.std(axis=0), 1, atol=0.01)


def test_what_a_network_makes_of_the_class_names_follows_the_new_classes(tmp_path):
    def build(bands, patch, classes):
        module = SMALL.build(bands, patch, classes)
        module.register_buffer("text", torch.zeros(1))
        return module

    def prepare(names):
        return Preparation({}, lambda module: module.text.fill_(len(names)))

    bandwise.register_network(replace(SMALL, build=build, prepare=prepare))
    bandwise.fit(VALUES, IDS, "small", epochs=1).save(tmp_path / "start")
    model = bandwise.fit(OTHER, OTHER_IDS, "small", weights=tmp_path / "start", **STILL)
    assert model.fitted.classifier.module.text == 3


def test_further_bands_are_passed_over(tmp_path):
    first = bandwise.fit(VALUES, UPPER, "small", exclude="3,4", components="all", epochs=1)
    first.save(tmp_path / "start")
    model = bandwise.fit(VALUES, UPPER, "small", weights=tmp_path / "start", **STILL)
    np.testing.assert_allclose(
        model.fitted.classifier.project(VALUES[0]),
        first.fitted.classifier.project(np.delete(VALUES[0], [2, 3], axis=1)),
        atol=1e-5,
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "twin"}, "holds a model of small"),
        ({"widths": 7}, r"made with widths=\[5\]"),
        ({"patch": 5}, "made with patch=3"),
        ({"components": 4}, "made with components=6"),
        ({"preprocessing": "mnf"}, "made with preprocessing=whitened-pca"),
        ({"prepare": "snv"}, "prepared by none"),
        ({"exclude": "1-8"}, "take 6 bands or components, and this scene gives 4"),
        ({"weights": "absent.safetensors"}, "no file of weights"),
        ({"weights": __file__}, "not a safetensors model file"),
    ],
)
def test_a_mismatch_is_named(saved, change, message):
    with pytest.raises(BandwiseError, match=message):
        bandwise.fit(VALUES, UPPER, **{"model": "small", "weights": saved} | change)


def test_labels_that_the_weights_have_learned_never_test(saved, tmp_path):
    with pytest.raises(BandwiseError, match="were trained on"):
        bandwise.cross_validate(VALUES, IDS, "small", split="random:10", weights=saved)
    # They are remembered through a fit on another scene.
    bandwise.fit(OTHER, OTHER_IDS, "small", weights=saved, **STILL).save(tmp_path / "second")
    np.save(tmp_path / "cube.npy", VALUES)
    np.save(tmp_path / "ids.npy", IDS)
    scene = {"cube": tmp_path / "cube.npy", "labels": tmp_path / "ids.npy"}
    study = {"scenes": [scene], "models": "small", "split": "random:10"}
    with pytest.raises(BandwiseError, match="were trained on"):
        bandwise.study(study, settings={"weights": tmp_path / "second"}, dry_run=True)
    bandwise.predict(tmp_path / "second", scene["cube"], tmp_path / "map.tif")
    checked = bandwise.evaluate(tmp_path / "map.tif", IDS)
    assert checked["test_pixels"] == (IDS > 0).sum() - (UPPER > 0).sum()


def test_a_study_follows_the_content_of_the_file_beside_it(saved, tmp_path):
    save_scene(tmp_path, rows=24, columns=36, bands=12)
    file, out = tmp_path / "study.toml", tmp_path / "out"

    def run(weights, **options):
        file.write_text(
            'scenes = [{ cube = "cube.npy", labels = "labels.npy" }]\nmodels = "small"\n'
            'split = "random:10"\nmaps = false\ntsne = false\n'
            f'settings = {{ epochs = 1, weights = "{weights}" }}'
        )
        assert bandwise.study(file, out, **options).results[0]["status"] == "finished"
        return fits(out)

    first = run(saved.name)
    shutil.copy(saved, tmp_path / "copy.safetensors")
    assert run("copy.safetensors") == first == run(saved.name, report_only=True)
    bandwise.fit(VALUES, UPPER, "small", epochs=1).save(saved)
    assert len(run(saved.name)) == 2


def test_hsimae_pretrains_on_many_cubes_and_is_fine_tuned_on_one(tmp_path, cli):
    for name, values in {"a": VALUES, "b": OTHER}.items():
        np.save(tmp_path / f"{name}.npy", values)
    out, sizes = tmp_path / "pre.safetensors", ["width=16", "depth=2", "patch=6", "components=4"]
    settings = [f"--set={each}" for each in [*sizes, "epochs=2", "pretraining_patches=128"]]
    assert cli("pretrain", tmp_path / "*.npy", "--out", out, *settings).status == 0
    pretrained = read_model(out, needs_classes=False)
    assert len(pretrained.details["pretraining_losses"]) == 2
    np.testing.assert_allclose(pretrained.band_means, (VALUES + OTHER).mean((0, 1)) / 2, 1e-4)
    few = np.where(np.arange(36) % 6 == 4, UPPER, 0)
    model = bandwise.fit(VALUES, few, "hsimae", weights=out, minimum_learning_rate=0, **STILL)
    assert same(model, out, "bridge.weight")
    assert "pretraining_losses" not in model.details
    assert (
        "know no classes"
        in cli("predict", out, tmp_path / "a.npy", "--out", tmp_path / "m.tif").err
    )
    assert (
        "has no pretraining"
        in cli("pretrain", tmp_path / "a.npy", "--out", out, "--model=mlp", "--overwrite").err
    )
