"""Each figure of a study is what it says it is, and is marked where it falls short."""

import json
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

import bandwise
from bandwise.assess.paired import paired_tests
from bandwise.models.forest import Forest
from bandwise.report.study.cells import best_in_bold, figure
from bandwise.report.study.table import Bold, Table
from tests.patches import holding_training
from tests.studies import FOREST, PLUGIN, SVM, rows, save_plugin

pytestmark = pytest.mark.usefixtures("undrawn")


def table(out, name):
    """Its lines by their first cell, and its whole text."""
    text = (out / "tables" / f"cube-{name}.md").read_text("utf-8")
    grid = [[c.strip() for c in x.split("|")[1:-1]] for x in text.splitlines() if x[:1] == "|"]
    return {line[0]: dict(zip(grid[0], line, strict=True)) for line in grid[2:]}, text


def run(tmp_path, scene, plugin=PLUGIN, **keys):
    study = {"scenes": [scene], "split": "random:20", "maps": False, "tsne": False} | keys
    result = bandwise.study(study, tmp_path / "out", plugins=[save_plugin(tmp_path, plugin)])
    assert not result.failures
    return result.results, tmp_path / "out"


def test_the_pixels_that_trained_and_each_epoch_are_reported(tmp_path, scene):
    models = [{"model": "tiny", "settings": {"validation": 0.3}}, SVM, FOREST]
    results, out = run(tmp_path, scene, models=models, settings={"svm": {"max_pixels": 40}})
    sizes = [(row["training_pixels"], row["validation_pixels"]) for row in results]
    assert sizes == [(56, 24), (40, 0), (80, 0)]
    assert "tiny trains on 56 of them, and validates on 24" in table(out, "samples")[1]
    stored = [json.loads(file.read_bytes()) for file in out.glob("runs/*/fit.json")]
    (history,) = [fit["details"]["history"] for fit in stored if fit["model"] == "tiny"]
    curves = rows(out / "learning-curves.csv")
    assert [float(row["loss"]) for row in curves] == [epoch["loss"] for epoch in history]
    for words in (results[0]["hardware"], f"numpy {np.__version__}"):
        assert words in table(out, "costs")[1].replace("\\", "")
        assert words in (out / "report.html").read_text("utf-8")


def test_the_speed_of_scoring_leaves_out_a_first_call_s_set_up(tmp_path, scene, monkeypatch):
    clock, score = SimpleNamespace(now=0, perf_counter=lambda: clock.now), Forest.score

    def slow_at_first(*arguments):
        clock.now += 1 if clock.now else 100
        return score(*arguments)

    monkeypatch.setattr(Forest, "score", slow_at_first)
    monkeypatch.setattr("bandwise.studies.examiner.time", clock)
    monkeypatch.setattr("bandwise.studies.fits._warm", set())
    assert 0 < run(tmp_path, scene, models=[FOREST])[0][0]["scoring_seconds"] < 100


def test_a_count_with_an_unknown_operation_is_a_lower_bound(tmp_path, scene):
    plugin = PLUGIN.replace("self.layers(patches)", "self.layers(torch.fft.fft(patches).real)")
    (row,), out = run(tmp_path, scene, "import torch" + plugin, models=["tiny"])
    count = 4 * 9 * 8 + 8 * 4
    assert [row[key] for key in ("multiply_adds", "flops")] == [count, 2 * count]
    assert row["multiply_adds_complete"] is False
    lines, text = table(out, "costs")
    assert lines["tiny"]["FLOPs (M)"] == f"≥ {2 * count / 1e6:.3g}"
    assert "incomplete. Operations left out: fft" in text


def test_a_sweep_s_costs_are_those_of_networks_that_exist(tmp_path, scene, monkeypatch):
    def in_turn(folder, evaluations):
        return evaluations[evaluations[0].fit.run - 1]

    monkeypatch.setattr("bandwise.studies.gathering._choose", in_turn)
    keys = {"models": ["tiny"], "sweep": {"patch": [1, 3]}, "runs": 2, "settings": {"epochs": 1}}
    results, out = run(tmp_path, scene, **keys)
    lines, _ = table(out, "costs")
    assert lines["tiny"]["Parameters"] == "\N{EN DASH}"
    for row, patch in zip(results, (1, 3), strict=True):
        parameters = (4 * patch**2 + 1) * 8 + 9 * 4
        assert lines[f"tiny, patch = {patch} (1)"]["Parameters"] == str(parameters)
        assert (row["parameters"], row["overlap_patch"]) == (parameters, patch)


def test_a_mean_over_some_runs_is_marked_and_never_bold():
    figures = [figure(runs) for runs in ([0.9, np.nan, 1], [0.5] * 3, [0.6] * 3, [0.8] * 2)]
    assert figures[0] == "95.00 ± 7.07 (2/3)"
    cells = best_in_bold(figures, runs=[3, 3, 3, 2])
    assert [isinstance(cell, Bold) for cell in cells] == [False, False, True, False]
    assert "defined" in Table("name", "Caption", list("abcd"), [cells]).notes[0]


def test_paired_tests_and_confusion_matrices_agree_with_results_csv(tmp_path, scene):
    results, out = run(tmp_path, scene, models=[SVM, FOREST], runs=4)
    accuracies = {
        name: [row["overall_accuracy"] for row in results if row["model"] == name]
        for name in ("svm", "random-forest")
    } | {"Position only": [row["position_only_accuracy"] for row in results[:4]]}
    expected = [stats.ttest_rel(*pair) for pair in combinations(accuracies.values(), 2)]
    corrected = multipletests([test.pvalue for test in expected], method="holm")[1]
    for row, test, holm in zip(rows(out / "paired-tests.csv"), expected, corrected, strict=True):
        found = [float(row[key]) for key in ("statistic", "p_value", "holm_p_value")]
        assert found == pytest.approx([test.statistic, test.pvalue, holm])
        high = float(row["difference"]) + float(row["margin"])
        assert high == pytest.approx(test.confidence_interval().high)
        assert f"{test.statistic:.2f}" in table(out, "paired-tests")[1]
    cells = [c for c in rows(out / "confusion.csv") if (c["model"], c["run"]) == ("svm", "2")]
    right = sum(int(cell["pixels"]) for cell in cells if cell["reference"] == cell["mapped"])
    assert right / sum(int(cell["pixels"]) for cell in cells) == accuracies["svm"][1]


def test_holm_s_correction_leaves_out_differences_that_never_vary():
    varying = dict(enumerate(np.random.default_rng(0).normal(0.5, 1, (12, 6))))
    tests = paired_tests(varying | {"same": [0, 0], "fixed": [0.1 + 0.2, 0.3]})
    expected = multipletests(
        stats.ttest_1samp([*varying.values()], 0, axis=1).pvalue, method="holm"
    )
    found = [test.holm_p_value for test in tests.values()]
    np.testing.assert_allclose(found, [*expected[1], np.nan, np.nan])


@pytest.mark.parametrize("split", ["random:2", "disjoint"])
def test_the_share_of_test_patches_that_hold_a_training_pixel(tmp_path, scene, split):
    models = [{"model": "tiny", "settings": {"patch": 16, "epochs": 1}}, SVM]
    results, out = run(tmp_path, scene, models=models, split=split, folds=2)
    with np.load(next(out.glob("splits/*.npz"))) as stored:
        roles = np.zeros((len(stored["roles"]), 48 * 60), int)
        roles[:, stored["steps"].cumsum()] = stored["roles"]
    for row, side in zip(results, (16, 13), strict=True):
        held = sum(holding_training(r == 1, r == 3, side) for r in roles.reshape(-1, 48, 60))
        assert (row["overlap_patch"], row["patch_overlap"]) == (side, held / (roles == 3).sum())
        assert bool(held) == (split != "disjoint")
        assert f"{100 * row['patch_overlap']:.1f} % at {side}" in table(out, "accuracy")[1]


def test_a_disjoint_split_needs_no_network(tmp_path, scene):
    (row,), _ = run(tmp_path, scene, models=[SVM], split="disjoint", folds=1)
    assert (row["overlap_patch"], row["patch_overlap"]) == (13, 0)


def test_rows_that_are_one_model_are_pointed_out(tmp_path, scene):
    unused = SVM | {"name": "roomy", "settings": SVM["settings"] | {"max_pixels": 999}}
    _, out = run(tmp_path, scene, models=[SVM, SVM | {"name": "twin"}, unused])
    for words in ("svm and twin are one model", "svm and roomy err on the very same pixels"):
        assert words in table(out, "accuracy")[1]
