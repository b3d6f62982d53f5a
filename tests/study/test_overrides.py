"""Options cut a study down. They never merge its rows, and a dry run fetches nothing."""

import pytest

import bandwise
from tests.studies import PLUGIN, save_plugin

SVMS = ["svm", {"name": "five", "model": "svm", "settings": {"components": 5, "C": 3}}]
SWEPT = [{"name": f"to {top}", "model": "svm", "sweep": {"C": [1, top]}} for top in (10, 100)]


@pytest.fixture(autouse=True)
def _no_data_sets(monkeypatch):
    monkeypatch.setattr("bandwise.io.datasets.Dataset.available", False)


def listed(models, **options):
    return bandwise.study({"scenes": "salinas", "models": models}, dry_run=True, **options)


@pytest.mark.parametrize(
    ("models", "options"),
    [
        (SVMS, {"settings": {"components": "5", "C": "3.0"}}),
        (SVMS, {"settings": {"five": {"components": 15}, "C": 1}}),
        (SVMS, {"settings": {"svm": {"components": 4, "C": 1}}}),
        (SVMS, {"sweep": {"components": [5]}, "settings": {"C": 1}}),
        (SWEPT, {"sweep": {"C": [2, 3]}}),
        (SWEPT, {"settings": {"C": 2}}),
    ],
)
def test_an_override_that_makes_rows_the_same_is_refused(models, options):
    with pytest.raises(bandwise.BandwiseError, match="same model under different names"):
        listed(models, **options)


def test_rows_that_stay_apart_or_never_differed_may_be_overridden():
    assert len(listed(SVMS, settings={"C": 1}).results) == 2
    assert len(listed(["svm", {"name": "twin", "model": "svm"}], settings={"C": 1}).results) == 2


@pytest.mark.parametrize(
    ("only", "settings", "rows"),
    [
        ("prompts-2", {"prompts": "visual"}, "'vp-hype', 'visual only', 'text only', 'no prompt'"),
        # Their settings still differ, but only in those of the text, which is gone.
        ("prompt-counts", {"prompts": "visual"}, "'no prompt', '4 text'"),
    ],
)
def test_the_prompt_ablations_cannot_be_collapsed(only, settings, rows):
    with pytest.raises(bandwise.BandwiseError, match=rows):
        bandwise.study("vp-hype", only=only, settings=settings, dry_run=True)


def test_a_dry_run_prepares_no_network_and_still_checks_its_size(tmp_path, scene, monkeypatch):
    monkeypatch.setattr("bandwise.networks.vp_hype.encode", lambda *given: pytest.fail("loaded"))
    text = PLUGIN.replace("recipe=recipe", "prepare=lambda names: 1 / 0")
    plugin = save_plugin(tmp_path, text.replace("classes, *,", "classes, fetched, *,"))
    study = {"scenes": [scene], "models": ["vp-hype", "hsimae", "tiny"], "split": "random:5"}
    summary = bandwise.study(study, dry_run=True, plugins=[plugin]).summary
    assert "Not checked: what is prepared for vp-hype, hsimae, tiny" in summary
    with pytest.raises(bandwise.BandwiseError, match="patch"):
        bandwise.study(study, dry_run=True, settings={"patch": 1})


@pytest.mark.parametrize("far", [{"cube": "https://host.invalid/a.tif"}, {"labels": "salinas"}])
def test_a_dry_run_opens_no_scene_that_needs_a_download(scene, far, monkeypatch):
    monkeypatch.setattr("bandwise.studies.design.StudyScene", lambda *_: pytest.fail("opened"))
    (row,) = bandwise.study({"scenes": [scene | far], "models": "svm"}, dry_run=True).results
    assert row["status"] == "needs data"
