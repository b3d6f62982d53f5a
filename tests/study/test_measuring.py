"""A study's figures are those that scikit-learn and statsmodels give for the same pixels."""

import json

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score
from statsmodels.stats.contingency_tables import mcnemar

import bandwise
from bandwise.studies.design import add_fits, outline
from bandwise.studies.file import parse_study
from bandwise.studies.folder import Folder
from bandwise.studies.scenes import TEST, TRAIN, VALIDATION
from bandwise.studies.variants import KnownSettings
from tests.scenes import make_split
from tests.studies import FOREST, SVM, rows, save_plugin

pytestmark = pytest.mark.usefixtures("undrawn")


def designed(tmp_path, **study):
    experiments = parse_study({"models": [SVM]} | study, "the study").resolved()
    design = outline(experiments, [], {}, KnownSettings())
    add_fits(design, tmp_path, Folder(None), "list")
    return design.comparisons


def save_masks(tmp_path, shares=(0.15, 0.3)):
    labels = np.load(tmp_path / "labels.npy")
    part = np.digitize(np.random.default_rng(0).random(labels.shape), shares)
    masks = {name: labels * (part == n) for n, name in enumerate(("train", "validation", "test"))}
    for name, mask in masks.items():
        np.save(tmp_path / f"{name}.npy", mask)
    entry = {name: str(tmp_path / f"{name}.npy") for name in ("cube", *masks)}
    return entry, masks


def test_results_equal_fitting_by_hand_on_the_shared_split(tmp_path, scene):
    study = {
        "scenes": [scene],
        "models": [SVM, FOREST],
        "split": "random:10%",
        "runs": 2,
        "seed": 5,
    }
    result = bandwise.study(study, tmp_path / "out")
    cube = bandwise.open_cube(scene["cube"])
    labels = bandwise.read_labels(scene["labels"], cube)
    found = {(row["model"], row["run"]): row for row in rows(tmp_path / "out" / "results.csv")}
    assert len(found) == len(result.results) == 4
    statistics, overall = [], []
    for run in (1, 2):
        train, test = make_split(cube, labels, "random:10%", seed=4 + run)[0]
        correct = []
        for entry in (SVM, FOREST):
            model = bandwise.fit(
                cube, train, model=entry["model"], seed=4 + run, **entry["settings"]
            )
            mapped, row = (
                model.predict(cube)[test.rows, test.columns],
                found[entry["model"], str(run)],
            )
            correct.append(mapped == test.ids)
            assert float(row["overall_accuracy"]) == pytest.approx(correct[-1].mean())
            average = balanced_accuracy_score(test.ids, mapped)
            assert float(row["average_accuracy"]) == pytest.approx(average)
            assert float(row["kappa"]) == pytest.approx(cohen_kappa_score(test.ids, mapped))
            assert float(row["position_only_accuracy"]) > 0.8
        table = np.bincount(2 * correct[0] + correct[1], minlength=4).reshape(2, 2)
        statistics.append(mcnemar(table, exact=False).statistic)
        overall.append(100 * correct[0].mean())
    tables = tmp_path / "out" / "tables"
    assert f"{np.median(statistics):.3f}" in (tables / "cube-mcnemar.md").read_text("utf-8")
    assert f"{np.mean(overall):.2f} ± {np.std(overall, ddof=1):.2f}" in result.summary


def test_a_sweep_chooses_by_validation_pixels_whatever_the_test_labels_say(tmp_path, scene):
    entry, masks = save_masks(tmp_path)
    study = {"scenes": [entry], "models": [SVM | {"sweep": {"gamma": [300, 0.05, 100]}}]}
    honest = bandwise.study(study, tmp_path / "a").results[0]
    # Now the setting that is best on the validation pixels is the worst on the test pixels.
    np.save(tmp_path / "test.npy", np.where(masks["test"], masks["test"] % 4 + 1, 0))
    misled = bandwise.study(study, tmp_path / "b").results[0]
    candidates = rows(tmp_path / "b" / "sweep.csv")
    assert honest["settings"]["gamma"] == misled["settings"]["gamma"] == 0.05
    assert honest["validation_accuracy"] == misled["validation_accuracy"]
    assert honest["validation_pixels"] == np.count_nonzero(masks["validation"])
    assert [row["chosen"] for row in candidates] == ["false", "true", "false"]
    assert misled["overall_accuracy"] == min(float(row["overall_accuracy"]) for row in candidates)


@pytest.mark.parametrize("split", ["random:20%", "random:12", "spatial:3"])
def test_roles_are_disjoint_and_a_spatial_split_validates_on_whole_groups(tmp_path, scene, split):
    (comparison,) = designed(tmp_path, scenes=[scene], split=split, validation=0.3, gap=1, runs=3)
    for fold in (fold for trial in comparison.trials for fold in trial.folds):
        train, validation, test = map(fold.pixels, (TRAIN, VALIDATION, TEST))
        assert set(train.ids) >= set(validation.ids) | set(test.ids)
        assert len(train) + len(validation) + len(test) == len(fold.labels)
        if split.startswith("spatial"):
            assert not set(train.groups) & (set(validation.groups) | set(test.groups))
        else:
            assert len(validation) / (len(train) + len(validation)) == pytest.approx(0.3, abs=0.04)
    assert len({trial.folds[0].roles.tobytes() for trial in comparison.trials}) == 3


def test_a_spatial_run_pools_its_folds(tmp_path, scene):
    study = {"scenes": [scene], "models": [SVM], "split": "spatial:3", "gap": 1}
    (whole,) = bandwise.study(study, tmp_path / "out").results
    (first,) = bandwise.study(study | {"folds": 1}, tmp_path / "out").results
    assert (whole["folds"], whole["test_pixels"]) == (3, np.count_nonzero(np.load(scene["labels"])))
    assert first["folds"] == 1
    assert first["test_pixels"] < whole["test_pixels"] / 2


@pytest.mark.parametrize("counts", [[3, 4, 7, 7], {"1": 3, "class 2": 4, "others": 7}])
def test_counts_per_class(tmp_path, scene, counts):
    (comparison,) = designed(tmp_path, scenes=[scene], split={"counts": counts})
    assert np.bincount(comparison.trials[0].folds[0].pixels(TRAIN).targets).tolist() == [3, 4, 7, 7]


def test_own_masks_are_used_as_given_and_a_shared_pixel_never_tests(tmp_path, scene):
    entry, masks = save_masks(tmp_path)
    np.save(tmp_path / "test.npy", np.load(scene["labels"]))
    (comparison,) = designed(tmp_path, scenes=[entry], split="random:50%", validation=0.5)
    for role, mask in zip((TRAIN, VALIDATION, TEST), masks.values(), strict=True):
        assert np.array_equal(comparison.trials[0].folds[0].pixels(role).to_array(), mask)


def test_a_sample_and_a_time_limit_are_marked_and_settings_reach_only_their_models(tmp_path, scene):
    result = bandwise.study(
        {"scenes": [scene], "models": [SVM, "tiny"], "split": "random:10%", "tsne": False},
        tmp_path / "out",
        settings={"epochs": 10**6, "tiny": {"time_limit": 0.05}},
        test_sample={"tiny": 100},
        plugins=[save_plugin(tmp_path)],
    )
    svm, tiny = result.results
    assert (svm["test_sampled"], svm["cut_short"], "epochs" in svm["settings"]) == (False,) * 3
    assert (tiny["test_sampled"], tiny["cut_short"], tiny["test_pixels"]) == (True, True, 100)
    assert (tiny["mapping_seconds"], svm["mapping_seconds"] > 0) == (None, True)
    costs = (tmp_path / "out" / "tables" / "cube-costs.md").read_text("utf-8")
    for words in ("tiny †‡", " of 1000000", "test pixels (100)", "epochs = 1000000"):
        assert words in costs
    seconds = json.loads((tmp_path / "out" / "study.json").read_bytes())["seconds"]
    assert {"splitting", "preprocessing", "training", "scoring", "reporting"} <= seconds.keys()
