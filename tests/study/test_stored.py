"""A stored study reports every finished run, whatever today's code, defaults or split rule."""

import json
import logging
import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pydantic import create_model

import bandwise
from bandwise.errors import BandwiseError
from bandwise.models.registry import model_spec
from bandwise.models.settings import Settings
from bandwise.studies import design, scenes, trials, variants
from bandwise.studies.file import locate, read_study
from bandwise.studies.folder import Folder
from bandwise.studies.format_1_fits import OldFit
from bandwise.studies.format_1_protocols import as_begun
from tests.studies import FOREST, SVM, fits, rows

RUNS = 13
"""In format-1.zip: two runs of three models on two splits, and one sweep."""


@pytest.fixture
def old(tmp_path):
    """A folder that the first release wrote, in another place than it had."""
    with zipfile.ZipFile(Path(__file__).with_name("format-1.zip")) as archive:
        archive.extractall(tmp_path)
    return tmp_path / "folder"


def report(folder, **options):
    return bandwise.study(folder.parent / "study.toml", folder, report_only=True, **options)


def finished(study):
    return [row for row in study.results if row["status"] == "finished"]


def outputs(folder):
    files = [*folder.glob("*.csv"), *folder.glob("tables.*"), *folder.glob("tables/*")]
    return {file.relative_to(folder): file.read_bytes() for file in files}


def figures(folder):
    return {file.name: file.read_bytes() for file in folder.glob("figures/*.svg")}


def contents(folder):
    """What a later release must give again, though it may reword captions and add to them."""
    found = {file.name for file in folder.glob("figures/*")}
    for name in ("results.csv", "sweep.csv"):
        for n, row in enumerate(rows(folder / name) if (folder / name).exists() else ()):
            found |= {(name, n, *item) for item in row.items()}
    for file in folder.glob("tables/*.md"):
        grid = [line for line in file.read_text("utf-8").splitlines() if line.startswith("|")]
        for n, line in enumerate(grid[2:]):
            found |= {(file.name, n, number) for number in re.findall(r"\d[\d.,]*", line)}
    return found


def edit_file(folder, before, after):
    file = folder.parent / "study.toml"
    assert before in file.read_text("utf-8")
    file.write_text(file.read_text("utf-8").replace(before, after), encoding="utf-8")


def among(row, earlier):
    return any(each.items() <= row.items() for each in earlier)


def as_if_killed(folder):
    manifest = json.loads((folder / "study.json").read_bytes())
    for name in manifest["outputs"]:
        (folder / name).unlink()
    manifest |= {"study": None, "outputs": []}
    (folder / "study.json").write_text(json.dumps(manifest), encoding="utf-8")


def change_split_rule(monkeypatch):
    split = trials._split

    def other(scene, entry, gap, seed, format_1):
        return split(scene, entry, gap, seed + 7 * str(entry.rule).startswith("spatial"), format_1)

    monkeypatch.setattr(trials, "_split", other)


def change_models(monkeypatch):
    """Other source for all. Each loses `components`, gains a setting and changes a default."""

    def spec(name):
        today = model_spec(name).settings.model_fields
        fields = {key: (field.annotation, field) for key, field in today.items()}
        fields.pop("components", None)
        fields |= dict.fromkeys(("new", *({"max_pixels", "batch_size"} & today.keys())), (int, 77))
        return replace(model_spec(name), settings=create_model(name, __base__=Settings, **fields))

    monkeypatch.setattr(variants, "model_spec", spec)
    monkeypatch.setattr(design, "source_digest", lambda model: "edited")


def change_statistics(monkeypatch):
    opened = scenes.StudyScene.__init__

    def init(scene, *arguments):
        opened(scene, *arguments)
        scene.identity, scene.valid_share = "other", scene.valid_share - 1e-12

    monkeypatch.setattr(scenes.StudyScene, "__init__", init)


def test_format_1_gives_the_same_tables_and_figures_under_other_models(old, monkeypatch):
    tables, before, made = outputs(old), contents(old), fits(old)
    change_models(monkeypatch)
    change_statistics(monkeypatch)
    assert len(finished(report(old))) == RUNS
    assert outputs(old / "format-1") == tables
    assert before - contents(old) == set()
    assert fits(old) == made


@pytest.mark.usefixtures("undrawn")
class TestFormat1:
    def test_a_killed_study_reports_the_runs_that_it_finished(self, old):
        expected = rows(old / "results.csv")
        as_if_killed(old)
        shutil.rmtree(old / "runs" / "fcaf10b7f3bb163367280385")
        report(old)
        found = rows(old / "results.csv")
        (lost,) = [row for row in found if not among(row, expected)]
        assert (len(found), lost["model"], lost["status"]) == (RUNS, "svm", "not run")

    def test_options_choose_among_the_runs_and_lose_none(self, old):
        report(old)
        tables = outputs(old)
        assert len(finished(report(old, models="svm", runs=3))) == 4
        assert [row["run"] for row in finished(report(old, models="svm", seed=1))] == [1, 1]
        assert len(finished(report(old, settings={"max_pixels": 20_000, "C": "10"}))) == RUNS
        others = report(
            old, settings={"C": 20, "time_limit": 5, "random-forest": {"components": 4}}
        )
        assert {row["model"] for row in finished(others)} == {"auto"}
        report(old)
        assert outputs(old) == tables

    @pytest.mark.parametrize("state", ["finished", "killed", "another rule"])
    @pytest.mark.parametrize("change", ["settings", "classes", "cube", "bands"])
    def test_no_fit_stands_for_other_settings_or_data(self, old, monkeypatch, state, change):
        if state == "killed":
            as_if_killed(old)
        elif state == "another rule":
            change_split_rule(monkeypatch)
        if change == "settings":
            edit_file(old, "C = 10, ", "")
            edit_file(old, "epochs = 2, ", "")
        elif change == "classes":
            labels = np.load(old.parent / "labels.npy")
            np.save(old.parent / "labels.npy", np.where(labels, labels % 3 + 1, 0))
        elif change == "cube":
            np.save(old.parent / "cube.npy", np.load(old.parent / "cube.npy") + 1)
        else:
            edit_file(old, 'name = "fields",', 'name = "fields", exclude = "1",')
        kept = {"auto", "random-forest"} if change == "settings" else set()
        assert {row["model"] for row in finished(report(old))} == kept

    @pytest.mark.parametrize("option", ["gap = 0", "folds = 1"])
    def test_another_split_option_is_not_taken_for_another_rule(self, old, monkeypatch, option):
        change_split_rule(monkeypatch)
        edit_file(old, "runs = 2", f"runs = 2\n{option}")
        assert "spatial:2" not in {row["split"] for row in finished(report(old))}

    def test_the_page_tells_a_given_value_from_a_searched_one(self, old, monkeypatch):
        monkeypatch.setattr(OldFit, "key_contradicts", lambda *arguments: False)
        edit_file(old, "C = 10, ", "")
        assert not finished(report(old, models="svm"))

    def test_once_opened_it_is_rebuilt_under_any_split_rule(self, old, monkeypatch):
        report(old)
        tables = outputs(old)
        shutil.rmtree(old / "format-1")
        change_split_rule(monkeypatch)
        report(old)
        assert outputs(old) == tables

    def test_first_opened_under_another_split_rule_it_keeps_what_it_recorded(
        self, old, monkeypatch
    ):
        tables, drawn, expected = outputs(old), figures(old), rows(old / "results.csv")
        change_split_rule(monkeypatch)
        part = report(old, models=["auto", "svm"], runs=1)
        assert [among(row, expected) for row in rows(old / "results.csv")] == [True] * 4
        assert "svm ¶" in part.summary
        assert not list(old.glob("tables/*spatial*mcnemar*"))
        assert len(finished(report(old))) == RUNS
        assert (outputs(old), figures(old)) == (tables, drawn)

    def test_continuing_a_finished_study_fits_nothing(self, old):
        before, made, file = contents(old), fits(old), old.parent / "study.toml"
        files = sorted(old.rglob("*"))
        assert ", 0 are to do" in bandwise.study(file, old, dry_run=True).summary
        assert sorted(old.rglob("*")) == files
        assert len(finished(bandwise.study(file, old))) == RUNS
        assert fits(old) == made
        assert {each for each in before - contents(old) if not isinstance(each, str)} == set()

    def test_continuing_a_killed_study_makes_the_fit_that_the_release_would_have(self, old):
        expected, file = rows(old / "results.csv"), old.parent / "study.toml"
        as_if_killed(old)
        shutil.rmtree(old / "runs" / "fcaf10b7f3bb163367280385")
        made, study = fits(old), bandwise.study(file, old)
        assert (made.items() <= fits(old).items(), len(fits(old))) == (True, len(made) + 1)
        accuracies = [float(row["overall_accuracy"]) for row in expected]
        assert [row["overall_accuracy"] for row in study.results] == accuracies
        assert report(old).results == study.results

    def test_more_runs_are_split_as_before_and_a_redesigned_model_starts_again(self, old, caplog):
        made, file = fits(old), old.parent / "study.toml"
        options = {"models": ["svm", "auto"], "split": "spatial:2", "runs": 3, "maps": False}
        with caplog.at_level(logging.INFO, "bandwise"):
            listed = bandwise.study(file, old, dry_run=True, **options).results
        assert [row["status"] for row in listed] == ["to run"] * 3 + ["finished"] * 2 + ["to run"]
        assert "auto again on fields, spatial:2, because the model's code" in caplog.text
        study = bandwise.study(file, old, **options | {"models": "svm"})
        assert (len(finished(study)), len(fits(old))) == (3, len(made) + 2)
        assert "¶" not in study.summary

    @pytest.mark.parametrize("name", ["convvitmamba", "vp-hype"])
    def test_a_folder_keeps_its_version_of_a_protocol(self, old, name):
        today = read_study(path := locate(name))
        assert as_begun(today, path, Folder(old)) is today
        as_if_killed(old)
        experiments = as_begun(today, path, Folder(old)).resolved()
        assert not any(experiment.settings for experiment in experiments)
        assert "convolutions" not in repr([experiment.models for experiment in experiments])


@pytest.mark.usefixtures("undrawn")
def test_a_stored_folder_of_format_2_gives_the_same_tables(tmp_path, monkeypatch):
    with zipfile.ZipFile(Path(__file__).with_name("format-2.zip")) as archive:
        archive.extractall(tmp_path)
    before = contents(folder := tmp_path / "folder")
    as_if_killed(folder)
    change_models(monkeypatch)
    assert len(finished(report(folder))) == 4
    assert {each for each in before - contents(folder) if not isinstance(each, str)} == set()


class TestFormat2:
    @pytest.fixture
    def study(self, tmp_path, scene):
        keys = {"scenes": [scene], "models": [SVM, FOREST], "split": "spatial:2", "runs": 2}
        return lambda **options: bandwise.study(keys | {"maps": False}, tmp_path / "out", **options)

    def test_it_reports_the_same_after_everything_has_changed(self, study, tmp_path, monkeypatch):
        study()
        tables = outputs(tmp_path / "out")
        for change in (change_models, change_statistics, change_split_rule):
            change(monkeypatch)
        study(report_only=True)
        assert outputs(tmp_path / "out") == tables
        assert {r["model"] for r in finished(study(report_only=True, settings={"C": 3}))} == {
            "random-forest"
        }

        def refuse(*arguments):
            raise BandwiseError("Too few groups.")

        monkeypatch.setattr(trials, "_split", refuse)
        study(report_only=True)
        assert outputs(tmp_path / "out") == tables

    def test_a_row_is_of_one_version_of_the_code(self, study, monkeypatch):
        first = study(models="svm").results
        monkeypatch.setattr(design, "source_digest", lambda model: "edited")
        (again,) = study(models="svm", runs=1).results
        assert again["training_seconds"] != first[0]["training_seconds"]
        assert study(models="svm", report_only=True).results == first

    def test_rows_that_two_rules_split_are_not_paired(self, study, tmp_path, monkeypatch, caplog):
        forest = study(models="random-forest").results
        change_split_rule(monkeypatch)
        svm = study(models="svm").results
        both = study(report_only=True)
        assert both.results == svm + forest
        assert "random-forest ¶" in both.summary
        table = tmp_path / "out" / "tables" / "cube-mcnemar.md"
        assert "| random-forest" not in table.read_text("utf-8")
        with caplog.at_level(logging.INFO, "bandwise"):
            assert "¶" not in study().summary
        assert "random-forest again on cube, spatial:2, because the rule" in caplog.text
        assert "| random-forest" in table.read_text("utf-8")
