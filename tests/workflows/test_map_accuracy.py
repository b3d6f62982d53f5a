"""The headline against the truth, and the tables that come with it."""

import numpy as np
import pytest

import bandwise
from bandwise.data.training_set import TrainingSet
from bandwise.workflows.map_estimate import expected_accuracy
from tests.campaigns import read_table

SVM = {"model": "svm", "settings": {"C": 10, "gamma": 0.1}}
SIDE = 16
FIELD = np.kron(np.arange(16).reshape(4, 4), np.ones((SIDE, SIDE), int))
TRUTH = ((FIELD + FIELD // 4) % 3 + 1).astype(np.uint8)


def farm(noise):
    rng = np.random.default_rng(0)
    spectra = rng.normal(1, 0.1, (4, 8))[TRUTH] + rng.normal(0, 0.02, (16, 8))[FIELD]
    return (spectra + rng.normal(0, noise, spectra.shape)).astype(np.float32)


def points(count, where=True, seed=0):
    chosen = np.random.default_rng(seed).permutation(np.flatnonzero((TRUTH > 0) & where))[:count]
    return TRUTH * np.isin(np.arange(TRUTH.size), chosen).reshape(TRUTH.shape)


def test_the_estimate_is_near_the_truth_of_a_poor_map(tmp_path):
    cube, ids = farm(0.15), points(150)
    result = bandwise.classify(cube, ids, out=tmp_path, **SVM)
    true = (result.model.predict(cube) == TRUTH)[ids == 0].mean()
    metrics = result.metrics
    low, high = metrics["intervals"]["map_accuracy"]
    assert low < true < high < 0.95
    assert metrics["map_accuracy"] == pytest.approx(true, abs=0.06)
    assert metrics["map_estimate"]["pixels"] == (ids == 0).sum()
    assert metrics["map_estimate"]["far_share"] < 0.2
    assert all(ids[place["row"], place["column"]] == 0 for place in metrics["label_next"])

    rows = read_table(tmp_path / "held-out.csv")
    assert len(rows) == metrics["test_groups"]
    assert sum(int(row["pixels"]) for row in rows) == metrics["test_pixels"]
    assert (
        np.mean([row["verdict"] == row["reference"] for row in rows]) == metrics["group_accuracy"]
    )
    names = result.model.classes
    assert all(names[ids[int(r["row"]), int(r["column"])]] == r["reference"] for r in rows)


def test_one_field_per_class_gives_a_wide_interval_and_no_other_figure(tmp_path):
    inner = (np.indices(TRUTH.shape) % SIDE > 2).all(axis=0)
    ids = points(18, (FIELD < 3) & inner)
    cube = bandwise.open_cube(farm(0.08))
    result = bandwise.classify(cube, ids, out=tmp_path)
    metrics = result.metrics
    low, high = metrics["intervals"]["map_accuracy"]
    assert low < metrics["map_accuracy"] < high
    assert high - low > 0.2
    assert metrics["map_estimate"]["far_share"] > 0.7
    assert [metrics[k] for k in ("overall_accuracy", "group_accuracy", "random_pixels")] == [
        None
    ] * 3
    assert read_table(tmp_path / "held-out.csv") == []

    data = TrainingSet.of([cube], [bandwise.read_labels(ids, cube)])
    unwritten, _ = expected_accuracy(data, result.model.fitted, 10**9)
    assert unwritten == pytest.approx(metrics["map_accuracy"], abs=0.005)


def test_test_labels_do_not_reach_the_estimate_and_a_slip_is_listed(tmp_path):
    ids, found = points(90), []
    row, column = np.argwhere(ids)[40]
    ids[row, column] = ids[row, column] % 3 + 1
    for number, test in enumerate([points(200, ids == 0), points(50, ids == 0, 1) % 3]):
        out = tmp_path / str(number)
        found.append(bandwise.classify(farm(0.03), ids, test_labels=test, out=out, **SVM).metrics)
    for key in ("map_accuracy", "map_estimate", "doubtful_labels"):
        assert found[0][key] == found[1][key]
    slip = found[0]["doubtful_labels"][0]
    assert (slip["row"], slip["column"]) == (row, column)


def test_with_no_unlabelled_ground_the_held_out_figure_stands(tmp_path):
    half = np.s_[::2, ::2]
    metrics = bandwise.classify(farm(0.1)[half], TRUTH[half], out=tmp_path, **SVM).metrics
    assert metrics["map_accuracy"] == metrics["overall_accuracy"] < 1
    assert metrics["intervals"]["map_accuracy"] == metrics["intervals"]["overall_accuracy"]


def test_a_network_is_as_sure_as_it_is_right_whatever_the_test_labels(tmp_path):
    cube, ids, found = farm(0.2), points(45), []
    settings = {"epochs": 30, "learning_rate": 0.01, "patch": 1, "validation": 0}
    network = {"model": "mlp", "settings": settings}
    for number, test in enumerate([points(200, ids == 0), points(50, ids == 0, 1) % 3]):
        out = tmp_path / str(number)
        found.append(bandwise.classify(cube, ids, test_labels=test, out=out, **network))
    sure = [result.metrics["map_estimate"]["mean_confidence"] for result in found]
    assert sure[0] == sure[1]

    stored = bandwise.load_model(tmp_path / "0/model.safetensors")
    mapped, confidence = stored.predict(cube), stored.predict_proba(cube).max(axis=2)
    true = (mapped == TRUTH)[ids == 0].mean()
    assert confidence[ids == 0].mean() == pytest.approx(sure[0], abs=0.01)
    assert sure[0] == pytest.approx(true, abs=0.06)
    stored.fitted.classifier.temperature = 1.0
    assert (stored.predict(cube) == mapped).all()
    assert stored.predict_proba(cube).max(axis=2).mean() > true + 0.2
