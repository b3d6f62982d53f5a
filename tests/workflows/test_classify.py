import json

import numpy as np
import pytest
import rasterio
from affine import Affine
from scipy import ndimage
from sklearn import metrics as oracle

import bandwise
from bandwise.workflows import classify as workflow
from bandwise.workflows.provenance import shell_command
from tests.scenes import fields, make_split

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

FILES = {
    "map.tif",
    "confidence.tif",
    "model.safetensors",
    "split.tif",
    "held-out.csv",
    "metrics.json",
    "report.html",
}
SVM = ("--model", "svm", "--set", "C=10", "--set", "gamma=0.1")
QUICK = {"model": "svm", "settings": {"C": 10, "gamma": 0.1}}
TRANSFORM = Affine(2, 0, 500_000, 0, -2, 5_800_000)
CUBE, IDS = fields(rows=72, columns=96, side=12, classes=8, noise=0.2)


def write(path, values, **profile):
    bands = np.atleast_3d(values).transpose(2, 0, 1)
    shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    with rasterio.open(
        path, "w", dtype=values.dtype, crs="EPSG:32633", transform=TRANSFORM, **shape, **profile
    ) as raster:
        raster.write(bands)
    return path


def read(path):
    with rasterio.open(path) as raster:
        return raster.read().squeeze()


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


@pytest.fixture
def inputs(tmp_path):
    np.save(tmp_path / "cube.npy", CUBE)
    np.save(tmp_path / "ids.npy", IDS)
    return "classify", tmp_path / "cube.npy", "--labels", tmp_path / "ids.npy"


def test_a_georeferenced_run_with_holes_and_dead_bands(cli, tmp_path):
    cube = CUBE.copy()
    cube[:, :, 3], cube[20:30, 40:50] = -9999, -9999
    ids = IDS.astype(np.uint16) * 100
    out = tmp_path / "out"
    cube_file, labels = (
        write(tmp_path / "c.tif", cube, nodata=-9999),
        write(tmp_path / "l.tif", ids),
    )
    run = cli("classify", cube_file, "--labels", labels, "--out", out, *SVM)
    assert run.status == 0
    assert "ground that the model had not seen, for 8 of 8 classes" in run.out
    assert "within a gap of" in run.err
    assert {file.name for file in out.iterdir() if file.suffix != ".xml"} == FILES

    with rasterio.open(out / "map.tif") as raster:
        assert (raster.transform, raster.crs.to_epsg(), raster.nodata) == (TRANSFORM, 32633, 0)
        mapped = raster.read(1)
    np.testing.assert_array_equal(mapped == 0, cube[:, :, 0] == -9999)
    assert set(np.unique(mapped)) == set(np.unique(ids))
    model = bandwise.load_model(out / "model.safetensors")
    np.testing.assert_array_equal(model.predict(cube_file), mapped)
    positions = np.maximum(mapped[..., None] // 100, 1).astype(int) - 1
    chosen = np.take_along_axis(model.predict_proba(cube_file), positions, 2)
    np.testing.assert_allclose(
        read(out / "confidence.tif")[mapped > 0], chosen[mapped > 0, 0], atol=1e-4
    )

    labelled = (ids > 0) & (mapped > 0)
    folds = read(out / "split.tif")
    assert len(folds) == 5
    np.testing.assert_array_equal((folds == 2).sum(axis=0), labelled)
    assert not (folds > 0)[:, ~labelled].any()
    metrics = json.loads((out / "metrics.json").read_text(encoding="utf-8"))
    assert metrics["test_pixels"] == metrics["training_pixels"] == labelled.sum()
    assert [fold["test_pixels"] for fold in metrics["folds"]] == (folds == 2).sum((1, 2)).tolist()
    low, high = metrics["intervals"]["overall_accuracy"]
    assert 0.5 < low < metrics["overall_accuracy"] < high
    assert metrics["position_only_accuracy"] < 0.3
    assert metrics["random_pixels"]["position_only_accuracy"] > 0.7


@pytest.mark.parametrize("given", [False, True])
def test_with_one_fold_the_figures_are_those_of_the_delivered_map(tmp_path, given):
    upper = np.arange(len(IDS))[:, None] < 40
    choice = {"test_labels": IDS * ~upper} if given else {"split": "random:20"}
    result = bandwise.classify(CUBE, IDS * upper if given else IDS, out=tmp_path, **choice, **QUICK)
    role, mapped = read(tmp_path / "split.tif"), read(tmp_path / "map.tif")
    truth, predicted = IDS[role == 2], mapped[role == 2]
    figures = result.metrics
    assert figures["overall_accuracy"] == pytest.approx(oracle.accuracy_score(truth, predicted))
    assert figures["kappa"] == pytest.approx(oracle.cohen_kappa_score(truth, predicted))
    assert figures["training_pixels"] == (role == 1).sum()
    alone = bandwise.fit(CUBE, IDS * (role == 1), model="svm", **QUICK["settings"])
    np.testing.assert_array_equal(alone.predict(CUBE), mapped)


@pytest.mark.parametrize("model", ["auto", "svm", "hybridsn"])
def test_test_labels_do_not_change_the_map(tmp_path, model):
    upper = np.arange(len(IDS))[:, None] < 30
    settings = {"hybridsn": {"epochs": 1, "patch": 9}, "svm": {"search_pixels": 99}}.get(model)
    for name, truth in (("right", IDS), ("wrong", np.where(IDS, IDS % 8 + 1, 0))):
        bandwise.classify(
            CUBE,
            IDS * upper,
            test_labels=truth * ~upper,
            out=tmp_path / name,
            model=model,
            settings=settings,
        )
    for file in ("map.tif", "confidence.tif"):
        np.testing.assert_array_equal(
            read(tmp_path / "right" / file), read(tmp_path / "wrong" / file)
        )


@pytest.mark.parametrize("model", ["auto", "svm"])
@pytest.mark.parametrize("sparse", [False, True])
def test_smooth_noise_scores_low_under_the_default_split(model, sparse):
    noise = np.random.default_rng(0).normal(size=(145, 145, 15))
    cube = bandwise.open_cube(ndimage.gaussian_filter(noise, (4, 4, 0)))
    labels = bandwise.read_labels("indian-pines", bandwise.open_cube("indian-pines")).to_array()
    labels = bandwise.read_labels(labels, cube)
    if sparse:
        labels = bandwise.read_labels(
            make_split(cube, labels, "random:10%")[0].train.to_array(), cube
        )
    settings = {"C": 100, "gamma": 0.1} if model == "svm" else {}
    assert bandwise.cross_validate(cube, labels, model, **settings).overall_accuracy < 0.3


def test_a_network_runs_the_first_of_the_same_folds(tmp_path):
    bandwise.classify(CUBE, IDS, out=tmp_path / "svm", **QUICK)
    result = bandwise.classify(CUBE, IDS, out=tmp_path / "net", model="mlp", settings={"epochs": 1})
    np.testing.assert_array_equal(
        read(tmp_path / "net/split.tif"), read(tmp_path / "svm/split.tif")[0]
    )
    assert len(result.metrics["folds"]) == 1
    assert result.metrics["random_pixels"] is None
    assert result.metrics["training_pixels"] == (IDS > 0).sum()


@pytest.mark.parametrize("model", ["auto", "svm", "random-forest"])
def test_one_label_per_class_is_mapped_and_not_assessed(tmp_path, model):
    ids = np.zeros_like(IDS)
    ids[0, 0], ids[-1, -1] = 1, 2
    result = bandwise.classify(CUBE, ids, out=tmp_path, model=model)
    assert result.metrics["overall_accuracy"] is None
    assert "not estimable" in str(result)
    assert read(tmp_path / "map.tif")[[0, -1], [0, -1]].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--model", "svn"], ["svn", "Did you mean 'svm'"]),
        (["--model", "svm", "--set", "gama=1"], ["gama", "Did you mean 'gamma'"]),
        (["--model", "svm", "--set", "C=-1"], ["C='-1'", "greater than 0"]),
        (["--model", "svm", "--set", "C=nan"], ["C='nan'"]),
        (["--model", "hybridsn", "--set", "patch=3"], ["patch"]),
        (["--set", "epochs"], ["KEY=VALUE"]),
        (["--split", "random"], ["random:10%"]),
        (["--split", "spatial", "--test-labels", "x.npy"], ["Give one"]),
        (["--test-labels", "absent.npy"], ["absent.npy"]),
        (["--device", "tpu"], ["tpu", "cuda"]),
        (["--memory", "lots"], ["lots", "2GB"]),
        (["--memory", "10MB"], ["too small"]),
        (["--model", "convvitmamba", "--set", "batch_size=99999", "--memory", "30GB"], ["needs"]),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(cli, inputs, tmp_path, arguments, words):
    run = cli(*inputs, "--out", tmp_path / "out", *arguments)
    assert run.status in (1, 2)
    assert run.err.count("Error:") == 1
    assert all(word in run.err for word in words)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("ids", "message"),
    [(IDS.T, "transposed"), (IDS[1:], "71"), (IDS > 0, "one class.*--unlabelled")],
)
def test_unusable_labels_are_refused(tmp_path, ids, message):
    with pytest.raises(bandwise.BandwiseError, match=message):
        bandwise.classify(CUBE, ids.astype(int), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_cube_without_labels_names_the_option(cli, inputs, tmp_path):
    run = cli(*inputs[:2], "--out", tmp_path / "out")
    assert (run.status, "--labels" in run.err) == (1, True)


def test_overwrite_replaces_the_set_and_nothing_else(cli, inputs, tmp_path):
    out = tmp_path / "out"
    command = (*inputs, "--out", out, *SVM, "--split", "random:20")
    assert cli(*command, "--probabilities").status == 0
    (out / "notes.txt").write_text("mine", encoding="utf-8")
    before = contents(out)
    assert "--overwrite" in cli(*command, "--seed", 1).err
    assert contents(out) == before
    assert cli(*command, "--seed", 1, "--overwrite").status == 0
    after = contents(out)
    assert after["notes.txt"] == b"mine"
    assert "probabilities.tif" not in after
    assert all(after[name] != before[name] for name in FILES)
    (out / "probabilities.tif").write_text("mine too", encoding="utf-8")
    assert cli(*command, "--overwrite").status == 0
    assert contents(out)["probabilities.tif"] == b"mine too"


def test_an_input_is_never_overwritten(cli, inputs, tmp_path):
    labels = write(tmp_path / "map.tif", IDS)
    before = labels.read_bytes()
    run = cli(*inputs[:2], "--labels", labels, "--out", tmp_path, "--overwrite")
    assert (run.status, "one of the inputs" in run.err) == (1, True)
    assert labels.read_bytes() == before


def test_a_late_failure_leaves_the_earlier_set_whole(tmp_path, monkeypatch):
    bandwise.classify(CUBE, IDS, out=tmp_path, split="random:20", **QUICK)
    before = contents(tmp_path)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(workflow, "write_report", interrupt)
    with pytest.raises(KeyboardInterrupt):
        bandwise.classify(CUBE, IDS, out=tmp_path, split="random:9", overwrite=True, **QUICK)
    assert contents(tmp_path) == before


def test_a_report_shows_no_password_or_signature():
    shown = shell_command(["classify", "https://me:secret@example.org/c.tif?sig=secret"])
    assert shown == "bandwise classify https://example.org/c.tif"


@pytest.mark.parametrize("model", ["auto", "svm"])
@pytest.mark.parametrize("value", [-9999, 1e9])
def test_a_spike_is_no_data_and_spoils_nothing_else(model, value):
    spiked, holed = CUBE.copy(), CUBE.copy()
    spiked[7, 7, 5], holed[7, 7] = value, np.nan
    settings = QUICK["settings"] if model == "svm" else {}
    maps = [bandwise.fit(cube, IDS, model, **settings).predict(cube) for cube in (spiked, holed)]
    np.testing.assert_array_equal(*maps)
    assert "taken as no-data (1 seen)" in bandwise.open_cube(spiked).notes[-1]


def test_small_bright_objects_on_a_dark_ground_are_data():
    cube = CUBE * 1e-5
    cube[:4, :4] = CUBE[:4, :4]
    assert bandwise.open_cube(cube).describe()["nodata_share"] == 0


def test_numpy_scalars_serve_as_seeds_and_settings(tmp_path):
    settings = {"C": np.float32(2), "gamma": np.float64(0.1), "components": np.int64(5)}
    result = bandwise.classify(
        CUBE, IDS, out=tmp_path, model="svm", settings=settings, seed=np.int64(3), gap=np.int64(2)
    )
    assert (result.metrics["seed"], result.metrics["settings"]["components"]) == (3, 5)
    with pytest.raises(bandwise.BandwiseError, match="seed -1"):
        bandwise.fit(CUBE, IDS, seed=-1)
