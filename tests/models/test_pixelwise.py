import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import bandwise
from bandwise.models import forest, svm
from bandwise.models.pixelwise import Sample, search_folds, search_sample
from bandwise.models.trees import count_votes, grow, join
from tests.scenes import fields


def fitted(name, classes, **settings):
    cube, ids = fields(classes=classes, noise=0.25)
    ids[::2] = 0
    model = bandwise.fit(cube, ids, model=name, seed=3, **settings)
    features = model.fitted.classifier.project(cube.reshape(ids.size, -1))
    return model, cube, features, (features[ids.ravel() > 0], ids[ids > 0])


@pytest.mark.parametrize(
    ("classes", "penalty", "gamma"), [(2, 10, 0.1), (7, 1000, 1e-5), (7, 1, 1), (3, 0.001, 0.01)]
)
@pytest.mark.parametrize("by_pair", [False, True])
def test_svm_gives_scikit_learn_s_classes(classes, penalty, gamma, by_pair, monkeypatch):
    monkeypatch.setattr(svm, "_PIXELS_TO_SHARE", 0 if by_pair else 10**6)
    model, cube, features, training = fitted("svm", classes, C=penalty, gamma=gamma)
    expected = SVC(C=penalty, gamma=gamma).fit(*training).predict(features)
    np.testing.assert_array_equal(model.predict(cube).ravel(), expected)


def test_svm_probabilities_are_near_its_accuracy():
    model, cube, _, _ = fitted("svm", 5)
    truth = fields(classes=5, noise=0.25)[1][::2]
    probabilities = model.predict_proba(cube)[::2][truth > 0]
    accuracy = (model.predict(cube)[::2] == truth)[truth > 0].mean()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert 0.5 < accuracy < 0.97
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.06)


@pytest.mark.parametrize("classes", [2, 6])
def test_forest_gives_scikit_learn_s_probabilities(classes):
    model, cube, features, training = fitted("random-forest", classes, trees=25)
    expected = RandomForestClassifier(25, random_state=3).fit(*training).predict_proba(features)
    np.testing.assert_allclose(
        model.predict_proba(cube).reshape(expected.shape), expected, atol=1e-6
    )


def test_forest_shares_votes_where_equal_spectra_have_different_labels():
    rng = np.random.default_rng(0)
    sample = Sample(rng.integers(0, 3, (200, 2)).astype(np.float32), rng.integers(0, 3, 200))
    votes = count_votes(join(grow(sample, 9, "sqrt", 1)[0]), sample.features, 3)
    expected = RandomForestClassifier(9, random_state=1).fit(*sample).predict_proba(sample.features)
    np.testing.assert_allclose(votes / 9, expected, atol=1e-6)


def searched(estimator, grid, sample, settings):
    small = search_sample(sample, settings, 0)
    folds = search_folds(small, settings.search_folds, 0)
    pairs = [(np.flatnonzero(~held), np.flatnonzero(held)) for held in folds]
    return GridSearchCV(estimator, grid, cv=pairs, refit=False).fit(*small).best_params_


@pytest.fixture
def rings():
    features = np.random.default_rng(0).normal(size=(180, 16)).astype(np.float32)
    features[:, 2:] *= 0.1
    order = np.argsort(np.square(features[:, :2]).sum(axis=1))
    return Sample(features[order], np.arange(180) // 60)


def test_svm_grid_chooses_as_scikit_learn_does(rings):
    settings = svm.SvmSettings()
    best = searched(SVC(), {"C": svm.C_GRID, "gamma": svm.GAMMA_GRID}, rings, settings)
    assert svm._search(rings, settings, 0)[:2] == (best["C"], best["gamma"])


def test_forest_grid_chooses_as_scikit_learn_does(rings, monkeypatch):
    monkeypatch.setattr(forest, "TREE_GRID", (1, 5, 31))
    settings = forest.ForestSettings(search_folds=3)
    estimator = RandomForestClassifier(random_state=0)
    best = searched(estimator, {"n_estimators": forest.TREE_GRID}, rings, settings)
    trees, rule = forest._search(rings, settings, 0)
    assert (len(trees), rule) == (best["n_estimators"], "sqrt")


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
def test_by_default_the_forest_is_chosen_out_of_bag(rings, monkeypatch):
    monkeypatch.setattr(forest, "TREE_GRID", sizes := (25, 35, 45))
    forests = [RandomForestClassifier(n, oob_score=True, random_state=0).fit(*rings) for n in sizes]
    scores = [round(each.oob_score_ * len(rings.targets)) for each in forests]
    assert forest._out_of_bag(rings, *grow(rings, 45, "sqrt", 0), sizes) == scores
    trees, _ = forest._search(rings, forest.ForestSettings(), 0)
    found = count_votes(join(trees), rings.features, 3) / len(trees)
    np.testing.assert_allclose(found, forests[np.argmax(scores)].predict_proba(rings[0]), atol=1e-6)


def test_thinned_training_says_so():
    model, *_ = fitted("svm", 3, max_pixels=100, C=1, gamma=0.1)
    assert "max_pixels" in model.details["notes"][0]


def test_components_with_no_variance_carry_no_rounding_errors():
    cube, ids = fields(noise=0)
    model = bandwise.fit(cube, ids, model="random-forest", trees=5)
    assert not model.fitted.classifier.project(cube.reshape(ids.size, -1))[:, 3:].any()


@pytest.mark.parametrize(
    ("model", "settings", "oracle"),
    [
        ("svm", {"C": 10, "gamma": 0.05}, SVC(C=10, gamma=0.05)),
        (
            "random-forest",
            {"trees": 9, "max_features": "sqrt"},
            RandomForestClassifier(9, random_state=0),
        ),
    ],
)
def test_on_all_bands_it_equals_scikit_learn_on_standardised_spectra(
    tmp_path, model, settings, oracle
):
    values, ids = fields(noise=0.3)
    ids[::2] = 0
    bandwise.fit(values, ids, model, components="all", **settings).save(tmp_path / "model")
    loaded = bandwise.load_model(tmp_path / "model")
    assert (loaded.settings["components"], loaded.settings["preprocessing"]) == (
        None,
        "standardised",
    )
    spectra = values.reshape(-1, 24)
    spectra = (spectra - spectra.mean(axis=0)) / spectra.std(axis=0, ddof=1)
    expected = oracle.fit(spectra[ids.ravel() > 0], ids[ids > 0]).predict(spectra)
    assert (loaded.predict(values).ravel() == expected).mean() > 0.998
