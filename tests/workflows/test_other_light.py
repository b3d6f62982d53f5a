"""A saved model on the next flight: other light, other cover, other units and mistakes."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import rasterio

import bandwise
from bandwise.models.adaptation import adapt
from benchmarks import auto_scenes, light
from tests.scenes import make_split

DARK = 950
HALF = np.s_[:72]


class Pines(NamedTuple):
    values: np.ndarray
    train: np.ndarray
    test: np.ndarray

    def relit(self, *names):
        return light.relit(self.values, names or light.CHANGES, DARK)

    def accuracy(self, ids, part=np.s_[:]):
        return (ids == self.test[part])[self.test[part] > 0].mean()


@pytest.fixture(scope="module")
def pines():
    cube = bandwise.open_cube("indian-pines")
    fold = make_split(cube, bandwise.read_labels("indian-pines", cube), "random:10%", seed=7)[0]
    return Pines(cube.read().astype(np.float32), fold.train.to_array(), fold.test.to_array())


@pytest.fixture(scope="module")
def model(pines):
    return bandwise.fit(pines.values, pines.train)


def settled(model, values):
    return adapt(bandwise.open_cube(values), model.fitted)


def write(path, values, left=0):
    rows, columns, bands = values.shape
    place = rasterio.Affine(20, 0, 500_000 + 20 * left, 0, -20, 4_500_000)
    with rasterio.open(path, "w", "GTiff", columns, rows, bands, 32616, place, "float32") as file:
        file.write(np.moveaxis(values, 2, 0))
    return path


@pytest.mark.parametrize("change", light.CHANGES)
def test_each_change_of_light_is_withstood(pines, model, change):
    assert pines.accuracy(model.predict(pines.relit(change))) > 0.97


def test_all_changes_together_are_corrected_without_shared_ground(pines, model, caplog):
    values = pines.relit()[HALF]
    with caplog.at_level(logging.INFO, "bandwise"):
        assert pines.accuracy(model.predict(values), HALF) > 0.96
    assert "by its fit to the training scene's spectra: a gain of" in caplog.text
    assert pines.accuracy(model.predict(values, adapt="never"), HALF) < 0.7
    assert "is familiar to the model" in caplog.records[-1].message
    assert caplog.records[-1].levelname == "WARNING"


def test_other_kinds_of_model_are_corrected_too(pines):
    svm = bandwise.fit(pines.values, pines.train, "svm", C=100, gamma=0.1)
    unchanged = pines.accuracy(svm.predict(pines.values[HALF]), HALF)
    hazy = pines.relit("30 % dimmer", "Haze")[HALF]
    assert pines.accuracy(svm.predict(hazy), HALF) > unchanged - 0.03
    assert pines.accuracy(svm.predict(hazy, adapt="never"), HALF) < unchanged - 0.3


@pytest.mark.parametrize("factor", [1e-4, 1e4])
def test_other_units_give_the_same_map(pines, model, factor):
    assert (model.predict(pines.values * factor) == model.predict(pines.values)).mean() > 0.99


@pytest.mark.parametrize("classes", [[14], [8], [2, 11], [6, 14]])
def test_a_cube_that_differs_only_in_its_cover_is_left_alone(pines, model, classes):
    spectra = pines.values[np.isin(pines.test, classes)]
    assert (
        settled(model, spectra[: len(spectra) // 20 * 20].reshape(-1, 20, 200)).correction is None
    )


def test_ground_that_changed_keeps_its_new_class(pines, model):
    values = pines.values.copy()
    values[40:100, 40:100] = values[80:140, 80:140]
    assert settled(model, values).correction is None


@pytest.mark.parametrize(("level", "noise"), [(0, 5), (1100, 5), (3000, 0)])
def test_water_or_an_empty_belt_is_mapped_with_a_warning(model, level, noise, caplog):
    values = np.random.default_rng(0).normal(level, noise, (40, 40, 200))
    values += level * np.exp(-np.arange(200) / 20)
    assert settled(model, values).correction is None
    assert set(np.unique(model.predict(values))) <= set(model.classes)
    assert "Only 0% of" in caplog.text


def test_a_cube_that_trained_the_model_or_is_familiar_is_not_corrected(pines, model):
    for values in (pines.values, pines.values[30:120, 10:], pines.values[:1, :1]):
        found = settled(model, values)
        assert (found.correction, found.warning) == (None, None)
    assert model.familiarity(pines.values) > 0.97


def test_reversed_bands_are_refused_with_the_remedy(pines, model):
    backwards = pines.values[..., ::-1] * 0.8
    with pytest.raises(bandwise.BandwiseError, match=r"reverse order.*Reverse them"):
        model.predict(backwards)
    assert model.predict(backwards, adapt="never").shape == pines.test.shape
    with pytest.raises(bandwise.BandwiseError, match="never"):
        model.predict(backwards, adapt="nevr")


def test_an_overlapping_line_gets_one_map_by_every_route(pines, tmp_path, cli):
    first = write(tmp_path / "first.tif", pines.values[:, :100])
    second = write(tmp_path / "second.tif", pines.relit()[:, 50:], left=50)
    model = bandwise.fit(first, pines.train[:, :100])
    model.save(saved := tmp_path / "model.safetensors")
    ids, truth = model.predict(second), pines.test[:, 50:100]
    assert (ids[:, :50] == truth)[truth > 0].mean() > 0.95

    (record,) = bandwise.predict(saved, second, tmp_path / "tiles.tif", tile_size=40)
    assert record.summary.corrected
    assert record.summary.familiar_share == model.familiarity(second)
    run = cli("predict", saved, second, "--out", tmp_path / "dask.tif", "--scheduler", "local")
    assert "Corrected the light of" in run.err
    run = cli("predict", saved, second, "--out", tmp_path / "never.tif", "--adapt", "never")
    assert "Corrected" not in run.err
    assert "familiar" in run.err
    for name, same in (("tiles", True), ("dask", True), ("never", False)):
        with rasterio.open(tmp_path / f"{name}.tif") as file:
            assert (file.read(1) == ids).all() == same


def test_brightness_still_tells_classes_apart():
    values, truth = auto_scenes.greys()
    model = bandwise.fit(values, auto_scenes.points(truth, 20))
    for factor in (1, 0.98, 0.7):
        assert (model.predict(values * factor) == truth).mean() > 0.95


def test_a_model_of_format_1_is_never_corrected_and_says_so(caplog):
    folder = Path(__file__).parents[1] / "models/format-1"
    with np.load(folder / "expected.npz") as expected:
        values = expected["cube"] * 10
    model = bandwise.load_model(folder / "auto.safetensors")
    assert (model.predict(values) == model.predict(values, adapt="never")).all()
    assert "format 1" in caplog.text
