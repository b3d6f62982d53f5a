import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import bandwise
from bandwise.models.file import model_bytes, model_digest, model_from_bytes
from tests.scenes import fields

CUBE, IDS = fields(rows=24, columns=36, noise=0.2)
QUICK = {"svm": {"C": 10, "gamma": 0.1}, "random-forest": {"trees": 5}, "auto": {}}


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "model.safetensors"
    bandwise.fit(CUBE, IDS, model="svm", **QUICK["svm"]).save(path)
    return path


@pytest.mark.parametrize("name", QUICK)
def test_a_saved_model_gives_the_same_map(name, tmp_path):
    model = bandwise.fit(CUBE, IDS.astype(int) * 150, model=name, **QUICK[name])
    model.save(tmp_path / "m.safetensors")
    loaded = bandwise.load_model(tmp_path / "m.safetensors")
    np.testing.assert_array_equal(loaded.predict_proba(CUBE), model.predict_proba(CUBE))
    assert set(np.unique(loaded.predict(CUBE))) == {150, 300, 450, 600}
    assert (loaded.classes, loaded.settings) == (model.classes, model.settings)
    assert model_digest(model_from_bytes(model_bytes(loaded.fitted))) == model_digest(model.fitted)
    assert [file.name for file in tmp_path.iterdir()] == ["m.safetensors"]


@pytest.mark.parametrize("seed", range(30))
def test_a_damaged_file_is_refused_or_reads_the_same(saved, seed):
    expected = bandwise.load_model(saved).predict_proba(CUBE)
    rng = np.random.default_rng(seed)
    data = bytearray(saved.read_bytes())
    if seed % 3 == 0:
        del data[rng.integers(len(data)) :]
    else:
        data[rng.integers(len(data) if seed % 3 == 1 else 2500)] ^= 1 << rng.integers(8)
    saved.write_bytes(data)
    try:
        outcome = bandwise.load_model(saved).predict_proba(CUBE)
    except bandwise.BandwiseError as error:
        outcome = str(error)
    assert saved.name in outcome if isinstance(outcome, str) else (outcome == expected).all()


def test_a_pickle_is_not_run(tmp_path):
    marker = tmp_path / "ran"

    class Payload:
        def __reduce__(self):
            return marker.touch, ()

    (tmp_path / "m.safetensors").write_bytes(pickle.dumps(Payload()))
    with pytest.raises(bandwise.BandwiseError, match="not a safetensors"):
        bandwise.load_model(tmp_path / "m.safetensors")
    assert not marker.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": "99"}, "version 99.*Upgrade"), ({"format": "pt"}, "not a Bandwise model")],
)
def test_other_formats_are_refused(saved, change, message):
    with safe_open(saved, "numpy") as file:
        header = file.metadata()
    assert json.loads(header["model"])["name"] == "svm"
    other = saved.with_name("other.safetensors")
    save_file(load_file(saved), other, header | change)
    with pytest.raises(bandwise.BandwiseError, match=message):
        bandwise.load_model(other)


def test_a_file_cannot_name_code(saved):
    model = bandwise.load_model(saved)
    bandwise.Model(replace(model.fitted, name="os.system")).save(saved)
    with pytest.raises(bandwise.BandwiseError, match=r"Unknown model 'os\.system'.*--plugin"):
        bandwise.load_model(saved)


def test_trees_that_point_outside_are_refused(tmp_path):
    model = bandwise.fit(CUBE, IDS, model="random-forest", trees=2)
    model.fitted.classifier.trees.right[0] = 10**6
    model.save(tmp_path / "m.safetensors")
    with pytest.raises(bandwise.BandwiseError, match="trees are damaged"):
        bandwise.load_model(tmp_path / "m.safetensors")


@pytest.mark.parametrize(
    "file", sorted(Path(__file__).parent.glob("format-*/*.safetensors")), ids=lambda file: file.stem
)
def test_files_of_every_format_keep_their_maps(file):
    """These files stand for users' models. Never write them again."""
    with np.load(file.with_name("expected.npz")) as expected:
        found = bandwise.load_model(file).predict_proba(expected["cube"])
        np.testing.assert_allclose(found, expected[file.stem], atol=2e-3)
