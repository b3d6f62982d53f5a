"""A user's scikit-learn classifier: fitted, saved, and studied."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bandwise
from bandwise import BandwiseError
from bandwise.models import registry
from bandwise.studies.sources import source_digest
from tests.scenes import fields
from tests.studies import fits, save_plugin, save_scene

VALUES, IDS = fields(rows=24, columns=36, bands=12, noise=0.3)

PLUGIN = """
import bandwise
from sklearn.neighbors import KNeighborsClassifier


class Neighbours(KNeighborsClassifier):
    def predict(self, points):
        return super().predict(points * 1)


bandwise.register_model("knn", Neighbours(3), components=4)
"""


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.setattr("bandwise.report.study.outputs.comparison_figures", lambda comparison: [])


@pytest.mark.parametrize(
    ("classifier", "settings", "oracle"),
    [
        (RidgeClassifier, {"alpha": "1e3"}, RidgeClassifier(1000)),
        (
            ExtraTreesClassifier(3),
            {"max_depth": "4"},
            ExtraTreesClassifier(3, max_depth=4, random_state=7),
        ),
        (
            lambda: make_pipeline(KNeighborsClassifier()),
            {"kneighborsclassifier__weights": "distance"},
            KNeighborsClassifier(weights="distance"),
        ),
    ],
)
def test_it_maps_as_scikit_learn_does_before_and_after_saving(
    tmp_path, classifier, settings, oracle
):
    bandwise.register_model("mine", classifier, preprocessing="unscaled")
    model = bandwise.fit(VALUES, 5 * IDS, "mine", seed=7, **settings)
    model.save(tmp_path / "model")
    oracle.fit(VALUES[IDS > 0].astype(float), 5 * IDS[IDS > 0])
    expected = oracle.predict(VALUES.reshape(-1, 12)).reshape(IDS.shape)
    for each in (model, bandwise.load_model(tmp_path / "model")):
        assert np.array_equal(each.predict(VALUES), expected)


def test_a_saved_model_is_refused_if_its_code_now_gives_another(tmp_path):
    bandwise.register_model("mine", LinearDiscriminantAnalysis)
    bandwise.fit(VALUES, IDS, "mine").save(tmp_path / "model")
    bandwise.register_model("mine", KNeighborsClassifier(1))
    with pytest.raises(BandwiseError, match="agrees with the saved model on only"):
        bandwise.load_model(tmp_path / "model")


def test_mistakes_are_named():
    for name, classifier, message in [
        ("svm", RidgeClassifier, "built-in"),
        ("mine", Ridge, "no classifier"),
        ("mine", "knn", "needs the methods"),
    ]:
        with pytest.raises(BandwiseError, match=message):
            bandwise.register_model(name, classifier)
    bandwise.register_model("mine", make_pipeline(RidgeClassifier()))
    for settings, message in [
        ({"ridgeclassifier__alpha": -1}, "mine failed.*alpha"),
        ({"ridgeclassifier__alpha": "nan"}, "finite number"),
    ]:
        with pytest.raises(BandwiseError, match=message):
            bandwise.fit(VALUES, IDS, "mine", **settings)
    # A pipeline would read pickles from that folder.
    assert "memory" not in registry.model_spec("mine").settings.model_fields


def test_in_a_notebook_any_change_of_the_estimator_counts():
    def digest(function):
        bandwise.register_model(
            "mine", make_pipeline(FunctionTransformer(function), RidgeClassifier())
        )
        return source_digest("mine")

    assert digest(np.abs) == digest(np.abs) != digest(np.square)


def test_a_study_file_names_its_plugin_and_an_edit_fits_again(tmp_path):
    save_scene(tmp_path, rows=24, columns=36, bands=12)
    file, out = tmp_path / "study.toml", tmp_path / "out"
    file.write_text(
        'plugins = "net.py"\nscenes = [{ cube = "cube.npy", labels = "labels.npy" }]\n'
        'split = "random:10"\nmodels = [{ model = "knn", sweep.weights = ["uniform", "distance"] }]'
    )
    for code, count in [
        (PLUGIN, 2),
        (PLUGIN + "# A remark.", 2),
        (PLUGIN.replace("* 1", "* 2"), 4),
    ]:
        plugin = save_plugin(tmp_path, code)
        made = bandwise.study(file, out)
        assert (made.failures, len(fits(out))) == ([], count)
    plugin.unlink()
    registry._registered.clear()
    (reported,) = bandwise.study(file, out, report_only=True).results
    assert reported["overall_accuracy"] == made.results[0]["overall_accuracy"]
