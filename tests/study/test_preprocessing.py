"""Preparation, scaling and reduction as settings of a study."""

import numpy as np
import pytest

import bandwise
from bandwise.models.file import read_model
from tests.studies import SVM, rows

pytestmark = pytest.mark.usefixtures("undrawn")


def test_steps_and_reductions_are_swept_and_reach_the_model_and_its_map(tmp_path, scene):
    sweep = {"prepare": ["smooth+snv", ["Derivative"]], "preprocessing": ["mnf", "standardised"]}
    study = {"scenes": [scene], "models": [SVM], "split": "random:20", "sweep": sweep}
    assert not bandwise.study(study, tmp_path / "out").failures
    assert len({row["overall_accuracy"] for row in rows(tmp_path / "out/sweep.csv")}) == 4
    models = {file.parent: read_model(file) for file in tmp_path.glob("out/runs/*/model.*")}
    assert {(m.prepare, m.classifier.projection.features) for m in models.values()} == {
        (steps, features) for steps in [("smooth", "snv"), ("derivative",)] for features in (4, 24)
    }
    (stored,) = tmp_path.glob("out/runs/*/map.npz")
    mapped = bandwise.Model(models[stored.parent]).predict(scene["cube"])
    assert np.array_equal(np.load(stored)["ids"], mapped)


def test_a_mistyped_step_is_refused_before_fitting(scene):
    with pytest.raises(bandwise.BandwiseError, match="snv"):
        bandwise.study(
            {"scenes": [scene], "models": "sam"}, settings={"prepare": "svn"}, dry_run=True
        )
