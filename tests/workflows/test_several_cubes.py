"""Training sets of several cubes, and `cross_validate`."""

import numpy as np
import pytest
import rasterio
from sklearn.metrics import accuracy_score, cohen_kappa_score

import bandwise
from bandwise.assess import draws
from bandwise.data.scene import Scene
from tests.scenes import fields

VALUES, IDS = fields(96, 120)


def write(path, left, right):
    place = rasterio.Affine(2, 0, 500_000 + 2 * left, 0, -2, 4_500_000)
    size = right - left, len(VALUES), VALUES.shape[2]
    with rasterio.open(path, "w", "GTiff", *size, 32616, place, "float32") as file:
        file.write(np.moveaxis(VALUES[:, left:right], 2, 0))
    return path


@pytest.mark.parametrize("name", ["auto", "svm"])
def test_each_cube_teaches_its_own_classes(name, tmp_path):
    top, bottom = IDS[:48] * (IDS[:48] < 3), IDS[48:, :90] * (IDS[48:, :90] >= 3)
    settings = {"C": 10, "gamma": 0.1} if name == "svm" else {}
    model = bandwise.fit([VALUES[:48], VALUES[48:, :90]], [top, bottom], name, **settings)
    model.save(tmp_path / "model.safetensors")
    ids = bandwise.load_model(tmp_path / "model.safetensors").predict(VALUES)
    assert (ids == IDS)[IDS > 0].mean() > 0.98


def test_the_statistics_of_two_cubes_are_those_of_their_pixels():
    parts = Scene.of([bandwise.open_cube(own) for own in (VALUES[:30], VALUES[30:])]).statistics
    spectra = VALUES.reshape(-1, VALUES.shape[2])
    np.testing.assert_allclose(parts.mean, spectra.mean(axis=0, dtype=float), rtol=1e-4)
    np.testing.assert_allclose(parts.covariance, np.cov(spectra.T), atol=1e-4)


def test_ground_in_two_cubes_is_never_on_both_sides_of_a_fold(tmp_path):
    cubes = [write(tmp_path / "west.tif", 0, 80), write(tmp_path / "east.tif", 40, 120)]
    found = bandwise.cross_validate(cubes, [IDS[:, :80], IDS[:, 40:]], "svm", C=10, gamma=0.1)
    east = found.split.labels.grid.rows - len(VALUES)

    def ground(labels):
        second = labels.rows >= east
        return set(zip(labels.rows - east * second, labels.columns + 40 * second, strict=True))

    assert len(found.folds) == 5
    for number in range(5):
        train, test = found.split[number]
        assert not ground(train) & ground(test)


def test_the_number_of_label_sources_must_fit():
    with pytest.raises(bandwise.BandwiseError, match="3 cubes and 2 sources"):
        bandwise.fit([VALUES] * 3, [IDS] * 2)


def test_cross_validate_gives_the_figures_of_classify(tmp_path):
    values, ids = fields(60, 72, noise=0.5)
    found = bandwise.cross_validate(values, ids, split="spatial:3", seed=2)
    assert isinstance(found, bandwise.Assessment)
    assert found.overall_accuracy == pytest.approx(accuracy_score(found.reference, found.predicted))
    assert found.kappa == pytest.approx(cohen_kappa_score(found.reference, found.predicted))
    result = bandwise.classify(values, ids, out=tmp_path / "run", split="spatial:3", seed=2)
    assert result.metrics["confusion_matrix"] == found.to_json()["confusion_matrix"]


def test_test_labels_do_not_change_a_fold_s_model():
    """Folds share what they measure on the scene, which must owe nothing to any label."""
    values, ids = fields(60, 72, noise=0.5)
    models = []
    found = bandwise.cross_validate(values, ids, split="spatial:2", on_fit=models.append)
    alone = bandwise.fit(values.copy(), found.split[1].train.to_array())
    assert (bandwise.Model(models[1]).predict(values) == alone.predict(values)).mean() > 0.97


def test_too_many_labels_are_sampled_and_keep_every_class(monkeypatch):
    ids = np.ones((1024, 1024), np.uint8)
    ids[512:], ids[5, 5] = 2, 3
    cube = bandwise.open_cube(np.random.default_rng(0).random((1024, 1024, 3), np.float32))
    monkeypatch.setattr(draws, "MOST_LABELS", 200_000)
    sample = draws.within_limit(bandwise.read_labels(ids, cube))
    assert 200_000 <= len(sample) < 500_000
    assert set(sample.ids) == {1, 2, 3}
    assert "random sample" in sample.audit.notes[-1]
