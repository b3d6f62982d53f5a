import json

import numpy as np
import pytest
from safetensors import safe_open
from scipy.signal import savgol_filter
from scipy.stats import zscore

import bandwise
from bandwise.models.auto.basis import Basis
from tests.scenes import fields

CUBE, IDS = fields(rows=36, columns=48, noise=0.1)
SVM = {"C": 10, "gamma": 0.1}


def header(path):
    with safe_open(path, "numpy") as file:
        return file.metadata()


def test_a_saved_model_prepares_every_cube_as_by_hand(tmp_path):
    by_hand = zscore(savgol_filter(CUBE, 7, 2), axis=2, ddof=1)
    plain = bandwise.fit(by_hand, IDS, "svm", **SVM)
    bandwise.fit(CUBE, IDS, "svm", prepare=["smooth", "snv"], **SVM).save(tmp_path / "model")
    model = bandwise.load_model(tmp_path / "model")
    assert model.prepare == ("smooth", "snv")
    expected = plain.predict_proba(by_hand)
    np.testing.assert_allclose(model.predict_proba(CUBE), expected, atol=2e-3)
    np.testing.assert_allclose(model.predict_proba(3 * CUBE, adapt="never"), expected, atol=2e-3)
    assert model.familiarity(1.5 * CUBE, adapt="never") > 0.9
    # A reader of format 2 would map with no steps, so it must refuse the one and open the other.
    plain.save(tmp_path / "plain")
    assert header(tmp_path / "model")["format_version"] == "3"
    assert header(tmp_path / "plain")["format_version"] == "2"
    assert "prepare" not in json.loads(header(tmp_path / "plain")["model"])


def test_light_is_corrected_before_the_steps():
    model = bandwise.fit(CUBE, IDS, "svm", prepare="absorbance,derivative", **SVM)
    other = CUBE * np.linspace(0.5, 2, CUBE.shape[2], dtype=np.float32) ** 3
    assert (model.predict(other, adapt="never") == model.predict(CUBE)).mean() < 0.8
    assert (model.predict(other) == model.predict(CUBE)).mean() > 0.97


def test_held_out_pixels_are_prepared_too():
    found = bandwise.cross_validate(CUBE, IDS, "svm", prepare="absorbance", **SVM)
    expected = bandwise.cross_validate(-np.log10(CUBE), IDS, "svm", **SVM)
    np.testing.assert_allclose(found.confidence, expected.confidence, atol=2e-3)


def test_folds_of_the_default_model_share_one_prepared_scene(monkeypatch):
    scenes, measure = [], Basis.of
    monkeypatch.setattr(Basis, "of", lambda scene: scenes.append(scene) or measure(scene))
    assessment = bandwise.cross_validate(CUBE, IDS, prepare="snv")
    assert len(assessment.folds) > len(scenes) == 1
    assert assessment.overall_accuracy > 0.95


def test_an_unknown_step_is_refused_before_any_file_is_read():
    with pytest.raises(bandwise.BandwiseError, match="Did you mean 'snv'"):
        bandwise.fit("missing.tif", "missing.gpkg", prepare="svn")
