"""Other light as a test condition."""

import numpy as np
import pytest

import bandwise
from bandwise.light import simulation
from benchmarks import light
from tests.scenes import fields
from tests.studies import SVM, fits, rows

pytestmark = pytest.mark.usefixtures("undrawn")


def test_a_relit_cube_equals_the_relit_array_in_any_window():
    values, _ = fields()
    cube = simulation.relit(bandwise.open_cube(values), simulation.CHANGES, 0.2, seed=3)
    expected = light.relit(values, light.CHANGES, 0.2, seed=3)
    for window in cube.grid.window.tiles(20, 37):
        np.testing.assert_allclose(cube.spectra(window)[0], expected[window.slices], rtol=1e-3)


def test_each_model_is_fitted_once_and_tested_under_each_condition(tmp_path, scene):
    models = [SVM, SVM | {"name": "snv", "settings": SVM["settings"] | {"prepare": "snv"}}]
    study, out = {"scenes": [scene], "models": models, "split": "random:20"}, tmp_path / "out"
    plain = {row["model"]: row["overall_accuracy"] for row in bandwise.study(study, out).results}
    made = fits(out)
    relit = bandwise.study(study, out, light=["dimmer", "Shadow + haze", "dimmer+corrected"])
    assert (relit.failures, fits(out)) == ([], made)
    assert "Shadow, haze" in relit.summary
    found = {
        (r["model"], r["light"]): float(r["overall_accuracy"]) for r in rows(out / "light.csv")
    }
    assert found["snv", "dimmer"] == pytest.approx(plain["snv"], abs=0.002)
    assert found["svm", "dimmer"] < plain["svm"] - 0.2
    assert found["svm", "dimmer+corrected"] == pytest.approx(plain["svm"], abs=0.02)

    file = next(f for f in out.glob("runs/*/model.*") if not bandwise.load_model(f).prepare)
    values, ids = np.load(scene["cube"]), np.load(scene["labels"])
    changed = light.relit(values, ["A bluish cloud shadow", "Haze"])
    right = (bandwise.load_model(file).predict(changed, adapt="never") == ids)[ids > 0]
    tested = np.load(next(out.glob("splits/*.npz")))["roles"][0] == 3
    assert found["svm", "shadow+haze"] == pytest.approx(right[tested].mean(), abs=0.002)


@pytest.mark.parametrize("text", ["hase", "corrected", "all+haze"])
def test_unknown_light_is_refused(scene, text):
    with pytest.raises(bandwise.BandwiseError, match="haze"):
        bandwise.study({"scenes": [scene], "models": "svm", "light": text}, dry_run=True)
