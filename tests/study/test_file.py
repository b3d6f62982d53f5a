"""A study is checked whole before anything trains."""

import pytest

import bandwise
from bandwise.studies.file import parse_study
from bandwise.studies.variants import KnownSettings, make_variant

SCENE = 'scenes = [{ cube = "cube.npy", labels = "labels.npy" }]\n'
GOOD = SCENE + 'models = ["svm"]\nsplit = "random:10%"\n'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (GOOD + "run = 3", "Did you mean 'runs'?"),
        (GOOD + "runs =\xa03", r"runs =\xa03"),
        (GOOD + "runs = 0", "runs: Input should be greater than or equal to 1, not 0"),
        (GOOD + "runs = 3\nruns = 4\n", "line 5"),
        (GOOD + "[settings]\ngama = 1", "Did you mean 'gamma'?"),
        (GOOD + "[settings]\nC = -1", "C=-1"),
        (GOOD + "[settings.smv]\nC = 1", "Did you mean 'svm' or 'sam'?"),
        (GOOD + "[sweep]\npatch = [5, 7]", "Unknown setting 'patch'"),
        (GOOD + "[[experiments]]\nruns = 2", "Give every experiment a name"),
        (SCENE + 'models = ["svm", "hybridsm"]', "Did you mean 'hybridsn'"),
        (SCENE + 'models = ["svm", "svm"]', "Two models are called 'svm'"),
        (SCENE + 'models = ["svm", { name = "x" }]', "models, item 2, model: Field required"),
        (SCENE + 'models = ["svm", { model = "hybridsn", sweep.patch = [9, 3] }]', "patch"),
        (SCENE + 'models = "svm"\nsplit = ["random:5", "10%"]', "Cannot use the split '10%'"),
        (SCENE + 'models = "svm"\nsplit = "own"', "needs masks"),
        (SCENE + 'models = "svm"\nsplit.counts = [5, 5]', "2 counts for 4 classes"),
        (SCENE + 'models = "svm"\nsplit.counts = { 1 = 5 }', "no count for class 2"),
        (SCENE + 'models = "svm"\nsplit.counts.others = 9999', "Lower the count"),
        (SCENE + 'models = "svm"\nsplit = "random:1"\nsweep.C = [1, 2]', "too few"),
        (SCENE, "lists no models"),
        ('models = "svm"\nscenes = ["indian-pines", "absent.npy"]', "absent.npy"),
        ('models = "svm"\nscenes = "cube.npy"', "has no labels"),
        ('models = "svm"\nscenes = { cube = "cube.npy", test = "labels.npy" }', "train and test"),
        ('models = "svm"\nscenes = "C:\\data\\cube.npy"', "needs single quotes"),
        ('models = "svm"\nscenes = "maps\\new.npy"', "single quotes"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, scene, cli, text, words):
    (tmp_path / "paper.toml").write_text(text, encoding="utf-8")
    outcome = cli("study", tmp_path / "paper.toml", "--out", tmp_path / "out")
    assert outcome.status == 1
    assert "paper.toml" in outcome.err
    assert words in outcome.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--set", "epochs=2"], "Unknown setting 'epochs'"),
        (["--set", "svm.trees=2"], "Unknown svm setting 'trees'"),
        (["--set", "hybridsn.epochs=2"], "Unknown model of this study 'hybridsn'"),
        (["--runs", "0"], "runs"),
        (["--only", "ablation"], "Unknown experiment"),
        (["--test-sample", "many"], "--test-sample many"),
        (["--labels", "labels.npy"], "one --scene"),
        (["--device", "tpu"], "Unknown device"),
    ],
)
def test_a_mistaken_option_is_named(tmp_path, scene, cli, options, words):
    (tmp_path / "paper.toml").write_text(GOOD, encoding="utf-8")
    outcome = cli("study", tmp_path / "paper.toml", "--dry-run", *options)
    assert (outcome.status, words in outcome.err) == (1, True), outcome.err


def test_a_dry_run_lists_the_runs_of_a_file_saved_by_notepad(tmp_path, scene):
    text = GOOD.replace('"random:10%"', '"Random: 10 %"') + "runs = 2\nsweep.C = [1, 10, 100]"
    (tmp_path / "paper.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    listed = bandwise.study(tmp_path / "paper.toml", tmp_path / "out", dry_run=True).results
    assert [(row["split"], row["run"], row["fits"], row["status"]) for row in listed] == [
        ("random:10%", 1, 3, "to run"),
        ("random:10%", 2, 3, "to run"),
    ]
    assert not (tmp_path / "out").exists()


def test_the_nearer_setting_wins():
    keys = ["components", "max_pixels", "search_pixels", "search_folds", "C", "gamma"]
    study = {
        "settings": dict.fromkeys(keys, 2) | {"trees": 7, "svm": dict.fromkeys(keys[1:], 3)},
        "scenes": [{"cube": "x", "settings": dict.fromkeys(keys[3:], 5)}],
        "models": [{"name": "mine", "model": "svm", "settings": dict.fromkeys(keys[4:], 6)}],
        "experiments": [
            {"name": "one", "models": ["mine"], "settings": {"svm": dict.fromkeys(keys[2:], 4)}}
        ],
    }
    (experiment,) = parse_study(study, "the study").resolved()
    variant = make_variant(
        experiment.models[0], experiment.scenes[0], experiment, {"gamma": "7"}, KnownSettings()
    )
    assert [getattr(variant.candidates[0], key) for key in keys] == [2, 3, 4, 5, 6, 7]
