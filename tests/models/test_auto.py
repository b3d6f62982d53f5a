import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import bandwise
from bandwise.data.grid import Grid
from bandwise.data.scene import Scene
from bandwise.data.training_set import TrainingSet
from bandwise.errors import BandwiseError
from bandwise.io.open_cube import open_cube
from bandwise.io.read_labels import read_labels
from bandwise.mapping.engine import map_to_arrays
from bandwise.models.auto.base_models import BaseModel
from bandwise.models.auto.inner_folds import class_spacing, scatter, thinned
from bandwise.models.estimator import Estimator
from bandwise.models.file import model_bytes, model_digest, model_from_bytes
from benchmarks import auto_scenes as scenes
from benchmarks import labelling
from tests.scenes import fields


def fit(values, ids, name="auto", memory=None, **settings):
    return bandwise.fit(values, ids, name, memory=memory, **settings).fitted


def mapped(model, values, **options):
    return map_to_arrays(open_cube(values), model, **options)[0]


def accuracy(model, values, truth):
    return (mapped(model, values) == truth)[truth > 0].mean()


def shrunk_lda_accuracy(values, ids, truth):
    lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
    return lda.fit(values[ids > 0], ids[ids > 0]).score(values[truth > 0], truth[truth > 0])


@pytest.fixture(scope="module")
def farm():
    values, truth = scenes.drone(110, bands=36, classes=3, width=35)
    values[40:50, :70] = np.nan
    truth[40:50, :70] = 0
    return values, truth, fit(values, scenes.polygons(truth, 4, 7), reject=0.05)


@pytest.fixture(scope="module")
def town():
    values, truth = scenes.city(80, bands=36, classes=4)
    return values, truth, fit(values, truth * (np.arange(80) < 25))


@pytest.mark.parametrize("scene", ["farm", "town"])
def test_tiles_single_pixels_and_a_saved_model_give_one_map(request, scene):
    values, truth, model = request.getfixturevalue(scene)
    cube = open_cube(values)
    ids, confidence, _ = map_to_arrays(cube, model)
    tiled = map_to_arrays(cube, model_from_bytes(model_bytes(model)), tile_size=37)
    np.testing.assert_array_equal(tiled[0], ids)
    np.testing.assert_array_equal(tiled[1], confidence)
    few = read_labels(scenes.points(truth, 3), cube)
    found = model.predict_pixels(Scene.of([cube]), few)
    np.testing.assert_array_equal(found, np.array([ids, confidence])[:, few.rows, few.columns])


@pytest.mark.parametrize("memory", [1, 10**9])
def test_shared_features_give_the_scores_of_the_map(memory):
    values, truth = scenes.drone(150, bands=36, classes=3, width=35)
    values[40:50, :70], truth[40:50, :70] = np.nan, 0
    cube = open_cube(values)
    train, test = (read_labels(scenes.polygons(truth, 3, 5, seed), cube) for seed in (0, 1))
    data = TrainingSet.of([cube], [train])
    model, scorer = Estimator.named("auto", {}, memory=memory).fit_for_scoring(data)
    found = model.predict_pixels(data.scene, test, scorer=scorer)
    whole = np.array(map_to_arrays(cube, model)[:2])
    np.testing.assert_array_equal(found, whole[:, test.rows, test.columns])


def test_ground_beyond_no_data_changes_nothing(farm):
    values, _, model = farm
    values = values.copy()
    values[60] = np.nan
    before = mapped(model, values)
    values[61:] = values[:60:-1] * 2
    np.testing.assert_array_equal(mapped(model, values)[:60], before[:60])


def test_wide_fields_are_smoothed_and_a_city_is_not(farm, town):
    def smoothed(model):
        return sum(r["weight"] for r in model.details["scales"] if r["score_scale"] > 8)

    assert smoothed(farm[2]) > 0.1
    assert smoothed(town[2]) == 0


@pytest.mark.parametrize(
    ("scene", "labelling"),
    [
        (lambda: scenes.laboratory(50), lambda truth: scenes.points(truth, 10)),
        (lambda: scenes.laboratory(50, 20, contrast=0.02), lambda t: scenes.points(t, 100)),
        (lambda: scenes.city(70), lambda truth: scenes.points(truth, 40)),
        (lambda: scenes.drone(120, 20, 3, 40), lambda truth: scenes.polygons(truth, 1, 9)),
    ],
    ids=["few grains", "faint grains", "city", "one polygon per class"],
)
def test_it_matches_shrunk_lda_and_the_svm(scene, labelling):
    values, truth = scene()
    ids = labelling(truth)
    svm = accuracy(fit(values, ids, "svm", search_pixels=200), values, truth)
    best = max(svm, shrunk_lda_accuracy(values, ids, truth))
    assert accuracy(fit(values, ids), values, truth) > best - 0.02


def test_detail_that_no_polygon_shows_is_kept():
    values, truth, ids = scenes.swatches()
    model = fit(values, ids)
    assert accuracy(model, values, truth) > shrunk_lda_accuracy(values, ids, truth) - 0.01
    assert "not smoothed" in model.details["notes"][0]


def test_polygons_in_a_city_are_not_smoothed_as_fields(monkeypatch):
    values, truth = scenes.city(side=100, bands=30, seed=4)
    ids = labelling.polygons(truth, 4, np.random.default_rng(4))
    guarded = accuracy(fit(values, ids), values, truth)
    monkeypatch.setattr("bandwise.models.auto.stacking.smoothing_harms", lambda *_: False)
    assert guarded > accuracy(fit(values, ids), values, truth) + 0.04


def test_samples_are_told_from_polygons_whatever_their_groups():
    values, ids = fields(96, 96, side=24)
    labels = read_labels(ids, open_cube(values))
    assert scatter(labels) == 0
    for share in (0.05, 0.8):
        assert scatter(labels.take(np.random.default_rng(0).random(len(labels)) < share)) > 0.7


@pytest.mark.parametrize("grain", ["fields", "pixels"])
def test_one_label_per_class(grain):
    values, truth = fields(noise=0.1) if grain == "fields" else scenes.laboratory(40, contrast=0.2)
    model = fit(values, scenes.points(truth, 1), reject=0.05)
    assert "too few to hold any out" in model.details["notes"][0]
    assert "reliability" not in model.details
    assert accuracy(model, values, truth) > 0.9


@pytest.mark.parametrize("bands", [1, 3, 400])
def test_any_number_of_bands(bands):
    values, truth = fields(24, 36, bands, classes=2, noise=0.01)
    assert accuracy(fit(values, scenes.points(truth, 8)), values, truth) > 0.98


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_scene_without_noise_in_any_unit(unit):
    values, truth = fields(noise=0)
    assert accuracy(fit(values * unit, scenes.points(truth, 5)), values * unit, truth) == 1


def test_labels_shifted_from_the_image_are_followed():
    values, truth = scenes.laboratory(40, bands=10, contrast=0.2)
    shifted = np.where(
        np.random.default_rng(0).random(truth.shape) < 0.3, np.roll(truth, 1, 0), truth
    )
    assert fit(values, shifted).classifier.blend.stencil.argmax() == 0


def test_confidence_matches_accuracy(town):
    values, truth, model = town
    ids, confidence, _ = map_to_arrays(open_cube(values), model)
    assert confidence[:, 25:].mean() == pytest.approx((ids == truth)[:, 25:].mean(), abs=0.04)
    curve = model.details["reliability"]
    gaps = np.abs(np.subtract(curve["confidence"], curve["accuracy"]))
    assert np.average(gaps, weights=curve["count"]) < 0.05


def test_an_unlabelled_class_is_rejected_only_on_request():
    values, truth = fields(60, 72, classes=4)
    ids = scenes.points(truth * (truth < 4), 60)
    model = fit(values, ids, reject=0.05)
    unknown = mapped(model, values) == model.legend.unknown
    assert unknown[truth == 4].mean() > 0.95
    assert unknown[(truth > 0) & (truth < 4)].mean() < 0.1
    assert set(np.unique(mapped(fit(values, ids), values))) == {1, 2, 3}
    with pytest.raises(BandwiseError, match="reject"):
        fit(values, ids, reject=5)


def test_the_telling_band_is_named():
    rng = np.random.default_rng(0)
    values, truth = rng.normal(5, 1, (30, 30, 9)), rng.integers(1, 3, (30, 30))
    values[..., 6] += 3 * truth
    importance = np.array(fit(values, truth).details["band_importance"])
    assert importance[6] > 0.5
    assert np.delete(importance, 6).max() < 0.05


def test_many_labels_are_thinned_alike_whatever_the_memory():
    values, truth = fields(192, 192, bands=12)
    data = TrainingSet.of([open_cube(values)], [read_labels(truth, values)])
    small, large = (Estimator.named("auto", {}, memory=size).fit(data) for size in (10**6, 10**10))
    assert model_digest(small) == model_digest(large)
    assert f"of the {np.count_nonzero(truth):,} training pixels" in small.details["notes"][0]
    assert accuracy(small, values, truth) > 0.99


def test_a_seed_repeats_a_fit(town):
    values, truth, model = town
    again = fit(values, truth * (np.arange(80) < 25))
    assert again.details["scales"] == model.details["scales"]


def test_the_kernel_is_all_but_exponential():
    points = np.random.default_rng(0).normal(0, 0.3, (130, 2, 5)).astype(np.float32)
    distances = np.linalg.norm(points[:, None] - points[:40], axis=3)
    expected = np.exp(-distances).mean(axis=2)
    model = BaseModel(np.eye(10), np.float32(0), points[:40], np.eye(40))
    scores, novelty = model.predict(points.reshape(-1, 10), novelty=True)
    np.testing.assert_allclose(scores, expected, atol=0.011)
    np.testing.assert_allclose(np.exp(-novelty), expected.max(axis=1), atol=0.011)


def test_class_spacing_is_the_median_distance_to_a_rival():
    ids = scenes.points(fields(classes=5)[1], 7)
    labels = read_labels(ids, open_cube(fields()[0]))
    distances = np.hypot(
        labels.rows[:, None] - labels.rows, labels.columns[:, None] - labels.columns
    )
    distances[labels.ids[:, None] == labels.ids] = np.inf
    assert class_spacing(labels) == pytest.approx(np.median(distances.min(axis=1)))


def test_thinning_a_huge_scene_visits_part_of_it_and_keeps_every_class():
    ids = np.zeros((4096, 4096), np.uint8)
    ids[::8, ::8], ids[3000, 3001] = 1, 2
    labels = thinned(read_labels(ids, Grid(4096, 4096)), 0)
    assert set(labels.ids) == {1, 2}
    assert len(set(zip(labels.rows // 256, labels.columns // 256, strict=True))) < 80
