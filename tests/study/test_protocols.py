"""The papers' protocols, and their published figures."""

from collections import Counter

import numpy as np
import pytest

import bandwise
from bandwise.io.datasets import find_dataset
from bandwise.models.registry import model_spec
from bandwise.studies.file import locate, protocol_names, read_study
from bandwise.studies.scenes import splits_of
from tests.studies import SVM, rows

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.mark.parametrize(
    ("name", "runs", "fits"),
    [
        ("seyrek-uysal", 3 * 4, 3 * 4),
        ("convvitmamba", 4 * (10 * 18 + 1), 4 * (10 * 18 + 42)),
        ("vp-hype", 26 + 3 + 5 * 4 + 5, 54),
    ],
)
def test_a_protocol_lists_its_runs_without_its_scenes(name, runs, fits, monkeypatch):
    monkeypatch.setattr("bandwise.io.datasets.Dataset.available", False)
    listed = bandwise.study(name, dry_run=True).results
    assert (len(listed), sum(row["fits"] for row in listed)) == (runs, fits)
    assert {row["status"] for row in listed} == {"needs data"}


@pytest.mark.parametrize("name", protocol_names())
def test_each_published_table_belongs_to_a_comparison_of_its_protocol(name):
    file = read_study(locate(name))
    compared = {
        (experiment.name, scene.label, split.label): {model.label for model in experiment.models}
        for experiment in file.resolved()
        for scene in experiment.scenes
        for split in splits_of(scene, experiment)
    }
    places = Counter((paper.experiment, paper.scene, paper.split) for paper in file.published)
    assert places == Counter(compared.keys())
    for paper in file.published:
        run = compared[paper.experiment, paper.scene, paper.split]
        assert run - {"hamida", "token mixing (Eq. 2)"} == {*paper.models} - {*paper.unavailable}
        assert len(paper.producers_accuracy) in (0, len(find_dataset(paper.scene).classes))


def test_the_vp_hype_protocol_builds_the_released_network_and_states_its_epochs():
    file = read_study(locate("vp-hype"))
    for experiment in file.resolved():
        assert experiment.settings["vp-hype"]["windows"] == "padded"
    recipe = model_spec("vp-hype").settings()
    stated = f"{recipe.epochs} epochs, not 320, in batches of {recipe.batch_size}, not 128"
    assert stated in " ".join(file.notes)


def test_published_class_accuracies_give_the_published_overall_accuracy():
    # The test pixels per class of Loukia, from the paper's Table 2.
    pixels = [259, 60, 488, 71, 1261, 201, 450, 965, 3414, 2523, 363, 438, 1254, 406]
    paper = read_study(locate("seyrek-uysal")).published[0]
    overall = np.average(np.array(paper.producers_accuracy, float), axis=0, weights=pixels)
    assert overall == pytest.approx(np.array(paper.overall_accuracy, float), abs=0.011)


def test_a_protocol_on_another_scene_keeps_published_figures_apart(tmp_path, scene, cli):
    # A file that is named like one of the paper's scenes is still another scene.
    (tmp_path / "cube.npy").rename(tmp_path / "salinas.npy")
    out = tmp_path / "out"
    outcome = cli(
        *("study", "seyrek-uysal", "--out", out, "--no-tsne", "--runs", 2),
        *("--scene", tmp_path / "salinas.npy", "--labels", scene["labels"]),
        *("--models", "svm,hybridsn-mish", "--set", "epochs=1", "--set", "svm.C=10"),
    )
    assert outcome.status == 0
    assert [row["epochs_run"] for row in rows(out / "results.csv")] == ["", "", "1", "1"]
    for words in ("Scenes left out", "random-forest, hybridsn.", "Runs: 2, not 1", "epochs = 1"):
        assert words in outcome.out
    for table in (out / "tables").glob("*.md"):
        text = table.read_text("utf-8")
        apart = table.name.startswith("published-")
        assert ("Published" in text, "Departures" in text) == (apart, not apart)
        assert "Not measured here" in text or not apart
    assert "93.88" in (out / "tables" / "published-comparison-salinas.md").read_text("utf-8")


def test_the_convvitmamba_protocol_cut_down(tmp_path, scene):
    result = bandwise.study(
        "convvitmamba",
        tmp_path / "out",
        scenes=scene,
        models="convvitmamba",
        runs=1,
        settings={"epochs": 1, "components": 4},
        sweep={"patch": [3, 5]},
        test_sample=20,
        tsne=False,
    )
    assert any("split random:10%" in departure for departure in result.departures)
    comparison, full, *ablated, mixing, swept = result.results
    assert comparison["training_seconds"] == full["training_seconds"]
    assert [row["parameters"] < full["parameters"] for row in ablated] == [True] * 3
    assert mixing["parameters"] > full["parameters"]
    assert swept["settings"]["patch"] in (3, 5)
    assert "Ablation of convvitmamba" in result.summary


def test_published_figures_stand_beside_measured_ones_only_on_their_own_split(tmp_path, scene):
    paper = {"source": "Table 4", "scene": "cube", "split": "random:10%", "unavailable": ["secret"]}
    paper |= {"models": ["lost", "svm", "secret"], "overall_accuracy": ["12.3", "45.60", "7"]}
    paper |= {"f1": [["1.1", "2.2", "3.3"]] * 5}  # The scene has four classes.
    study = {"scenes": [scene], "models": [SVM], "split": "random:10%", "published": [paper]}
    lines = bandwise.study(study, tmp_path / "out").summary.splitlines()
    head, _, svm, lost, secret = ([c.strip() for c in x.split("|")[1:-1]] for x in lines[4:9])
    assert (head[1], head[-1]) == ("Measured: OA", "Published: OA")
    assert (svm[-1], lost[0], lost[-1]) == ("45.60", "lost (not run)", "12.3")
    assert (secret[0], secret[-1]) == ("secret (published only)", "7")
    per_class = (tmp_path / "out/tables/cube-published-f1.md").read_text("utf-8")
    assert "not reproduced" in per_class
    assert per_class.count("not in these labels") == 1
    assert "45.60" not in bandwise.study(study, tmp_path / "out", split="random:5").summary
