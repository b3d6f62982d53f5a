"""White and dark references, and what a model makes of cubes with and without them."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import bandwise
from bandwise import BandwiseError
from tests.campaigns import write_capture
from tests.cube_files import write_envi
from tests.scenes import fields

VALUES, IDS = fields(24, 36, bands=10)
TRUTH = VALUES * 0.4
SVM = {"C": 10, "gamma": 0.1}


def spectra(cube):
    return cube.spectra(cube.grid.window)[0]


@pytest.fixture
def capture(tmp_path):
    return write_capture(tmp_path / "pear", TRUTH, np.random.default_rng(0))


@pytest.mark.parametrize("name", ["", "capture", "capture/pear.hdr", "capture/pear.raw"])
def test_a_capture_opens_as_reflectance(capture, name):
    cube = bandwise.open_cube(capture / name)
    np.testing.assert_allclose(spectra(cube), TRUTH, atol=0.004)
    rows, columns = np.array([3, 20, 7]), np.array([30, 1, 17])
    np.testing.assert_array_equal(cube.spectra_at(rows, columns)[0], spectra(cube)[rows, columns])
    counts = bandwise.open_cube(capture / name, white="none")
    np.testing.assert_array_equal(spectra(counts), cube.read())


def test_other_cameras_name_their_references(tmp_path):
    rng = np.random.default_rng(0)
    dark, white = rng.uniform(50, 90, (1, 36, 10)), rng.uniform(900, 2000, (1, 36, 10))
    white[0, 5, 3] = dark[0, 5, 3]
    files = {"cube": dark + TRUTH * (white - dark), "white": white, "dark": dark}
    paths = {n: write_envi(tmp_path / f"{n}.img", own.astype("f4")) for n, own in files.items()}
    cube = bandwise.open_cube(paths.pop("cube"), **paths)
    expected = TRUTH.copy()
    expected[:, 5, 3] = TRUTH[:, 5, 2]  # The dead element takes the band before it.
    np.testing.assert_allclose(spectra(cube), expected, atol=1e-5)
    again = bandwise.open_cube(**json.loads(json.dumps(cube.origin)))
    np.testing.assert_array_equal(spectra(again), spectra(cube))


@pytest.mark.parametrize("shape", [(4, 35, 10), (4, 36, 9)])
def test_a_reference_of_another_size_is_refused_by_name(capture, tmp_path, shape):
    white = write_envi(tmp_path / "tile.img", np.ones(shape, "u2"))
    with pytest.raises(BandwiseError, match=rf"tile.* {shape[1]} columns and {shape[2]} bands"):
        bandwise.open_cube(capture, white=white)


def test_swapped_references_are_refused(capture):
    white, dark = (capture / "capture" / f"{kind}REF_pear.hdr" for kind in ("DARK", "WHITE"))
    with pytest.raises(BandwiseError, match="swapped"):
        bandwise.open_cube(capture, white=white, dark=dark).describe()


def test_another_capture_s_references_and_finished_reflectance_are_left_alone(capture):
    folder = capture / "capture"
    for name in ("plum", "REFL_pear"):
        for end in ("hdr", "raw"):
            shutil.copy(folder / f"pear.{end}", folder / f"{name}.{end}")
        assert bandwise.open_cube(folder / f"{name}.hdr").source.references is None


def test_a_calibrated_model_is_never_given_counts(capture, tmp_path, caplog):
    bandwise.fit(capture, IDS, "svm", **SVM).save(tmp_path / "model.safetensors")
    model = bandwise.load_model(tmp_path / "model.safetensors")
    other = write_capture(tmp_path / "warm", TRUTH, np.random.default_rng(1), warmth=0.6)
    assert (model.predict(other, adapt="never") == IDS)[IDS > 0].mean() > 0.98
    with pytest.raises(BandwiseError, match="fitted on reflectance"):
        model.predict(bandwise.open_cube(other, white="none"))
    assert (model.predict(TRUTH) == IDS)[IDS > 0].mean() > 0.98
    assert "taken as reflectance" in caplog.text


def test_a_model_of_counts_still_gets_counts(capture, caplog):
    counts = bandwise.open_cube(capture).read()
    fitted = bandwise.fit(capture, IDS, "svm", white="none", **SVM).fitted
    for model in map(bandwise.Model, (fitted, replace(fitted, kept=None))):
        np.testing.assert_array_equal(model.predict(capture), model.predict(counts))
    assert "fitted on counts" in caplog.text
    with pytest.raises(BandwiseError, match="fitted on counts"):
        model.predict(bandwise.open_cube(capture, white=capture / "capture/WHITEREF_pear.hdr"))
