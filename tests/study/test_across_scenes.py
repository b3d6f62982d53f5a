"""Studies on a test cube, and on a manifest."""

import numpy as np
import pytest
import rasterio

import bandwise
from bandwise import BandwiseError
from bandwise.models.file import model_digest, read_model
from tests.scenes import fields
from tests.studies import SVM, fits

pytestmark = pytest.mark.usefixtures("undrawn")

VALUES, IDS = fields(noise=0.3)


@pytest.fixture
def save(tmp_path):
    def save(name, values, top=None):
        if top is None:
            np.save(tmp_path / name, values)
            return str(tmp_path / f"{name}.npy")
        bands = np.moveaxis(np.atleast_3d(values), 2, 0)
        place = rasterio.Affine(1, 0, 500_000, 0, -1, 4_500_000 - top)
        path, size = tmp_path / f"{name}.tif", bands.shape[::-1]
        with rasterio.open(path, "w", "GTiff", *size, 32616, place, bands.dtype) as file:
            file.write(bands)
        return str(path)

    return save


@pytest.fixture
def pair(save):
    """The test cube is wider, and 30 % dimmer."""
    return {
        "cube": save("north", VALUES[:24, :48]),
        "train": save("north-labels", IDS[:24, :48]),
        "test_cube": save("south", 0.7 * VALUES[24:]),
        "test": save("south-labels", IDS[24:]),
    }


def run(out, scene, **keys):
    study = bandwise.study({"scenes": [scene], "models": [SVM], **keys}, out)
    assert not study.failures
    return study.results


def kept_model(out):
    (file,) = out.glob("runs/*/model.safetensors")
    return read_model(file)


@pytest.mark.parametrize("adapt", ["auto", "never"])
def test_a_test_cube_is_scored_as_predict_maps_it(tmp_path, pair, adapt):
    (result,) = run(tmp_path / "out", pair | {"adapt": adapt})
    model = bandwise.fit(pair["cube"], pair["train"], "svm", **SVM["settings"])
    mapped, truth = model.predict(pair["test_cube"], adapt=adapt), IDS[24:]
    assert result["overall_accuracy"] == pytest.approx((mapped == truth)[truth > 0].mean())
    assert (result["scene"], result["test_pixels"]) == ("north to south", (truth > 0).sum())
    assert np.array_equal(np.load(next(tmp_path.glob("out/runs/*/map.npz")))["ids"], mapped)
    # Nothing of the test cube is in the model.
    assert model_digest(kept_model(tmp_path / "out")) == model_digest(model.fitted)


def test_an_edited_test_cube_is_scored_again(tmp_path, pair, save):
    (before,) = run(tmp_path / "out", pair | {"adapt": "never"}, maps=False)
    save("south", VALUES[24:])
    (after,) = run(tmp_path / "out", pair | {"adapt": "never"}, maps=False)
    assert after["overall_accuracy"] > before["overall_accuracy"]


def test_a_rule_draws_from_the_training_cube_alone(tmp_path, pair):
    (result,) = run(tmp_path / "out", pair | {"split": "random:5", "adapt": "never"}, maps=False)
    assert result["training_pixels"] == 5 * len(np.unique(IDS[:24, :48])[1:])
    assert result["test_pixels"] == (IDS[24:] > 0).sum()
    with pytest.raises(BandwiseError, match="would train on the test cube"):
        run(tmp_path / "out", pair | {"split": "spatial"})


def test_ground_that_trains_is_not_tested_in_another_cube(tmp_path, save):
    scene = {"cube": save("a", VALUES[:30], 0), "train": save("ids", IDS, 0), "adapt": "never"}
    scene |= {"test_cube": save("b", VALUES[18:], 18), "test": scene["train"]}
    (result,) = run(tmp_path / "out", scene, maps=False)
    assert result["test_pixels"] == (IDS[30:] > 0).sum()


def test_a_test_cube_without_the_bands_is_refused_before_fitting(tmp_path, pair, save):
    save("south", VALUES[24:, :, :10])
    with pytest.raises(BandwiseError, match="has 10 bands"):
        run(tmp_path / "out", pair)
    assert not fits(tmp_path / "out")


@pytest.fixture
def captures(tmp_path, save):
    """Rows of a manifest: two captures of each of six specimens, of two classes."""
    rng, lines = np.random.default_rng(0), []
    for number in range(12):
        specimen = number // 2
        own = np.random.default_rng(specimen).normal(0, 0.1, 8) + 0.05 * (specimen % 2) + 1
        path = save(f"capture-{number}", own + rng.normal(0, 0.05, (6, 7, 8)))
        lines.append(f"{path},{'ab'[specimen % 2]},specimen {specimen}\n")
    return lines


def manifest(path, lines):
    path.write_text("cube,class,group\n" + "".join(lines), encoding="utf-8")
    return str(path)


def test_a_manifest_is_split_by_its_groups_as_cross_validate_splits_it(tmp_path, captures):
    listed = manifest(tmp_path / "all.csv", captures)
    (result,) = run(tmp_path / "out", {"cube": listed, "mask": "none"}, split="cube:3")
    expected = bandwise.cross_validate(
        listed, model="svm", split="cube:3", mask="none", **SVM["settings"]
    )
    right = sum((fold.predicted == fold.test.ids).sum() for fold in expected.folds)
    assert result["overall_accuracy"] == pytest.approx(right / (12 * 42))
    assert result["position_only_accuracy"] == 0.5
    roles = np.load(next(tmp_path.glob("out/splits/*.npz")))["roles"].reshape(3, 6, -1)
    assert not np.ptp(roles, axis=2).any()


def test_a_group_cannot_be_on_both_sides(tmp_path, captures):
    def sides(cut):
        train = manifest(tmp_path / "train.csv", captures[:cut])
        return {"cube": train, "test_cube": manifest(tmp_path / "test.csv", captures[cut:])}

    with pytest.raises(BandwiseError, match="both sides: specimen 3"):
        run(tmp_path / "out", sides(7))
    (result,) = run(tmp_path / "out", sides(8) | {"mask": "none"}, validation=0.5)
    assert (result["training_pixels"], result["test_pixels"]) == (4 * 42, 4 * 42)


def test_the_background_of_the_training_cubes_is_not_tested(tmp_path, save):
    rng, lines = np.random.default_rng(0), []
    for number in range(5):
        values = np.full((24, 24, 8), 0.1) + rng.normal(0, 0.002, (24, 24, 8))
        values[6:18, 6:18] += np.linspace(0.3, 0.6, 8)[:: 1 if number % 2 else -1]
        lines.append(f"{save(f'tray-{number}', values)},{'ab'[number % 2]},{number}\n")
    scene = {"cube": manifest(tmp_path / "train.csv", lines[:4]), "adapt": "never"}
    scene["test_cube"] = manifest(tmp_path / "test.csv", lines[4:])
    (result,) = run(tmp_path / "out", scene, maps=False)
    assert (result["test_pixels"], result["overall_accuracy"]) == (144, 1)
