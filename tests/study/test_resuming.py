"""Finished work is never repeated, and changed work always is."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest

import bandwise
from bandwise.models import registry
from tests.cluster import cluster  # noqa: F401
from tests.studies import FOREST, PLUGIN, SVM, fits, rows, save_plugin

pytestmark = pytest.mark.usefixtures("undrawn")

NETWORK_STUDY = """
scenes = [{ cube = "cube.npy", labels = "labels.npy" }]
models = [{ model = "svm", settings = { C = 10, gamma = 0.1 } }, "tiny"]
split = "random:25"
runs = 3
tsne = false
"""


def accuracies(out):
    keys = ("model", "run", "overall_accuracy", "average_accuracy", "kappa")
    return [[row[key] for key in keys] for row in rows(out / "results.csv")]


def network_study(tmp_path, text=NETWORK_STUDY, plugin=PLUGIN):
    (tmp_path / "study.toml").write_text(text, encoding="utf-8")
    return ["study", tmp_path / "study.toml", "--plugin", save_plugin(tmp_path, plugin), "--out"]


def redone(out, run):
    """The titles of the fits that `run` makes."""
    before = fits(out)
    run()
    keys = [key for key, stamp in fits(out).items() if before.get(key) != stamp]
    return sorted(json.loads((out / "runs" / key / "fit.json").read_bytes())["run"] for key in keys)


def test_a_killed_study_resumes_to_the_accuracies_of_an_unbroken_one(tmp_path, scene, cli):
    command, out, marker = network_study(tmp_path), tmp_path / "broken", tmp_path / "stalled"
    program = (
        "from bandwise.models.training import checkpoint; from bandwise.cli.app import main;"
        "checkpoint.INTERVAL, checkpoint._TIME_SHARE = 0, 1e9; main()"
    )
    process = subprocess.Popen(
        [sys.executable, "-c", program, *command, out], env=os.environ | {"STALL": str(marker)}
    )
    try:
        while not marker.exists():
            assert process.poll() is None
            time.sleep(0.05)
        second = cli(*command, out)
        assert (second.status, "Another study is running" in second.err) == (1, True)
    finally:
        process.kill()
        process.wait()
    finished = fits(out)
    assert len(finished) == 3
    assert list(out.glob("runs/*/checkpoint.safetensors"))

    assert cli(*command, out, "--report-only").status == 0
    assert [row["status"] for row in rows(out / "results.csv")].count("not run") == 3
    assert cli(*command, out).status == cli(*command, tmp_path / "unbroken").status == 0
    assert accuracies(out) == accuracies(tmp_path / "unbroken")
    assert len({row[2] for row in accuracies(out)}) > 3
    assert finished.items() <= fits(out).items()
    assert not list(out.glob("runs/*/checkpoint.safetensors"))
    assert {file.suffix for file in out.glob("runs/*/[!.]*")} == {".json", ".npz", ".safetensors"}


def test_only_what_a_change_touches_is_rerun(tmp_path, scene):
    (tmp_path / "other.npy").write_bytes((tmp_path / "cube.npy").read_bytes())
    other = scene | {"cube": str(tmp_path / "other.npy"), "exclude": "1"}
    study = {"scenes": [scene, other], "models": [SVM, FOREST], "split": "random:10", "maps": False}
    out = tmp_path / "out"

    def after(**changes):
        study.update(changes)
        titles = redone(out, lambda: bandwise.study(study, out))
        return [title.replace(" random:10,", "") for title in titles]

    assert len(after()) == 4
    os.utime(scene["cube"], (1, 1))
    assert after(settings={"max_pixels": 20_000}, maps=True, test_sample=50) == []
    assert after(models=[FOREST, SVM | {"name": "renamed"}]) == []
    assert after(settings={"random-forest": {"components": 3}}) == [
        "cube, random-forest, run 1",
        "other, random-forest, run 1",
    ]
    values = np.load(other["cube"])
    values[7, 11, 5] += 0.01
    np.save(other["cube"], values)
    assert after() == ["other, random-forest, run 1", "other, renamed, run 1"]
    assert {title[-5:] for title in after(runs=2)} == {"run 2"}
    labels = np.load(scene["labels"])
    np.save(scene["labels"], np.where(labels, labels % 4 + 1, 0))
    assert len(after()) == 8

    for name in ("fit.json", "predicted-*.npz", "model.safetensors"):
        for file in out.glob(f"runs/*/{name}"):
            file.write_bytes(file.read_bytes()[:40])
        before = accuracies(out)
        after()
        assert accuracies(out) == before


def test_editing_a_network_reruns_it_but_editing_its_comments_does_not(tmp_path, scene, cli):
    out, text = tmp_path / "out", NETWORK_STUDY.replace("runs = 3", "runs = 1")

    def with_plugin(plugin):
        return redone(out, lambda: cli(*network_study(tmp_path, text, plugin), out))

    assert len(with_plugin(PLUGIN)) == 2
    assert with_plugin(PLUGIN.replace("for good", "for ever") + "# A comment.\n") == []
    assert with_plugin(PLUGIN.replace("WIDTH = 8", "WIDTH = 9")) == ["cube, random:25, tiny, run 1"]
    assert with_plugin(PLUGIN + "# Undone.\n") == []
    finished = accuracies(out)
    registry._registered.clear()
    assert cli("study", tmp_path / "study.toml", "--out", out, "--report-only").status == 0
    assert {row["status"] for row in rows(out / "results.csv")} == {"finished"}
    assert accuracies(out)[0] == finished[0]


def test_a_failed_run_is_recorded_the_rest_go_on_and_it_is_tried_again(
    tmp_path, scene, cli, monkeypatch
):
    out = tmp_path / "out"
    command = [*network_study(tmp_path), out, "--runs", 2, "--set", "fault=true"]
    failed = cli(*command)
    assert failed.status == 1
    assert "2 of the study's fits failed" in failed.err
    assert [(row["status"], row["error"]) for row in rows(out / "results.csv")] == [
        *[("finished", "")] * 2,
        *[("failed", "ZeroDivisionError: no good")] * 2,
    ]
    assert "tiny §" in failed.out
    assert cli(*command, "--dry-run").out.count("failed") == 2
    monkeypatch.setenv("MENDED", "1")
    assert len(redone(out, lambda: cli(*command))) == 2
    assert {row["status"] for row in rows(out / "results.csv")} == {"finished"}
    assert not list(out.glob("runs/*/failure.json"))


def test_another_study_in_the_folder_shares_fits_and_keeps_the_earlier_outputs(
    tmp_path, scene, cli
):
    out = tmp_path / "out"
    bandwise.study({"scenes": [scene], "models": [SVM, FOREST], "split": "random:25"}, out)
    first = (out / "results.csv").read_bytes()
    (out / "tables" / "mine.txt").touch()
    (tmp_path / "second.toml").write_text(
        'scenes = [{ name = "farm", cube = "cube.npy", labels = "labels.npy" }]\nmodels = "svm"\n'
        'split = "random:25"\nsettings = { C = 10, gamma = 0.1, components = 4 }',
        encoding="utf-8",
    )
    assert redone(out, lambda: cli("study", tmp_path / "second.toml", "--out", out)) == []
    assert [row["scene"] for row in rows(out / "results.csv")] == ["farm"]
    assert (out / "earlier" / "study" / "results.csv").read_bytes() == first
    assert {file.name.split("-")[0] for file in (out / "tables").iterdir()} == {"farm", "mine.txt"}


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("report.html", "mine", "is not a study's folder"),
        ("study.json", "[1]", "is not Bandwise's"),
        ("study.json", '{"format": "bandwise-study", "format_version": 3}', "Upgrade"),
    ],
)
def test_a_folder_that_is_not_this_kind_is_left_alone(tmp_path, scene, name, content, words):
    (tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(bandwise.BandwiseError, match=words):
        bandwise.study({"scenes": [scene], "models": [SVM]}, tmp_path)
    assert (tmp_path / name).read_text(encoding="utf-8") == content


def test_dask_gives_the_same_accuracies(tmp_path, scene, cli, cluster):  # noqa: F811
    command = network_study(tmp_path)
    assert cli(*command, tmp_path / "dask", "--scheduler", cluster.address).status == 0
    assert cli(*command, tmp_path / "here").status == 0
    assert accuracies(tmp_path / "dask") == accuracies(tmp_path / "here")
    assert len(list(tmp_path.glob("dask/runs/*/map.npz"))) == 2
