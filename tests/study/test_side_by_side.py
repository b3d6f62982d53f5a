"""Small networks share a GPU. Without one, the processor stands in for it."""

import pytest
import torch

import bandwise
from bandwise.studies import fits, side_by_side
from tests.studies import SVM

pytestmark = pytest.mark.usefixtures("undrawn")

CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture
def study(tmp_path, scene, monkeypatch):
    def run(folder, models, free=10**11, device="cpu", **settings):
        monkeypatch.setattr(side_by_side, "_free_bytes", lambda device: free)
        design = {"scenes": [scene], "models": models, "split": "random:40%", "runs": 4}
        options = {"maps": False, "tsne": False, "settings": {"epochs": 2} | settings}
        return bandwise.study(design, tmp_path / folder, device=device, **options)

    return run


def column(study, name):
    return [row[name] for row in study.results]


@pytest.mark.parametrize(
    ("device", "models", "epochs"),
    [
        ("cpu", ["mlp"], 2),
        pytest.param("cuda", ["mlp", "hybridsn-mish", "ssftt", "vit"], 15, marks=CUDA),
    ],
)
def test_runs_that_share_end_as_they_do_alone(study, tmp_path, device, models, epochs):
    for folder, free in ("shared", 10**11), ("alone", 0):
        found = study(folder, models, free, device, epochs=epochs)
        assert not found.failures
        assert (max(column(found, "fits_at_once")) > 1) == bool(free)
    shared, alone = ((tmp_path / each / "learning-curves.csv") for each in ("shared", "alone"))
    assert shared.read_text() == alone.read_text()


def test_the_last_run_goes_alone_and_gives_the_table_its_times(study, tmp_path):
    found = study("out", ["mlp", SVM])
    assert column(found, "fits_at_once") == [3, 3, 3, 1, 1, 1, 1, 1]
    (table,) = (tmp_path / "out" / "tables").glob("*costs.md")
    assert f" {column(found, 'training_seconds')[3]:.3g} " in table.read_text("utf-8")
    assert "Runs of mlp shared the GPU" in table.read_text("utf-8")


def test_a_time_limit_or_little_memory_keeps_runs_apart(study):
    assert column(study("limit", ["mlp"], time_limit=60), "fits_at_once") == [1] * 4
    assert column(study("memory", ["mlp"], free=10**9), "fits_at_once") == [1] * 4


def test_a_run_that_fails_in_company_is_tried_alone(study, monkeypatch):
    fit = fits._fit

    def needs_the_whole_device(cubes, task, save):
        if task.at_once > 1 and "run 2" in task.title:
            raise torch.OutOfMemoryError
        return fit(cubes, task, save)

    monkeypatch.setattr(fits, "_fit", needs_the_whole_device)
    found = study("out", ["mlp"])
    assert not found.failures
    assert column(found, "fits_at_once") == [3, 1, 3, 1]
