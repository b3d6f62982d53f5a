"""A spectral library as labels, from its files to the map and the report."""

import json

import numpy as np
import pytest
import spectral

import bandwise
from bandwise import BandwiseError
from bandwise.data.bands import BandSet
from bandwise.data.legend import Legend
from bandwise.data.library import Library, in_units_of, mixtures, resampled
from bandwise.io.read_library import is_library, read_library
from tests.cube_files import write_envi
from tests.scenes import fields

FINE = np.arange(400.0, 901, 2)
CENTRES = np.arange(420.0, 1000, 30)
NAMES = ["tile 1", "tile 2", "grass 1", "grass 2", "sand"]
CLASSES = ["roof", "roof", "lawn", "lawn", "soil"]
TRUTH = np.arange(3).repeat(8)[None].repeat(12, axis=0) + 1


def materials(nm):
    """Those of NAMES, as reflectance."""
    edge, hump = 1 / (1 + np.exp((710 - nm) / 15)), np.exp(-(((nm - 560) / 90) ** 2))
    return np.array([0.1 + hump / 4, 0.1 + hump / 3, 0.05 + edge / 2, 0.04 + edge / 3, nm / 2500])


def write_library(folder, values=None, table=None, **header):
    values = 10_000 * materials(FINE) if values is None else values
    header = {"wavelength": FINE / 1000, "spectra_names": NAMES} | header
    write_envi(
        folder / "lib.sli", values[..., None], "bsq", file_type="ENVI Spectral Library", **header
    )
    if table:
        (folder / "lib.csv").write_text(table, encoding="utf-8")
    return folder / "lib.sli"


def write_cube(path, seed=0, **header):
    rng = np.random.default_rng(seed)
    values = materials(CENTRES)[2 * TRUTH - 2] * rng.uniform(0.9, 1.1, (*TRUTH.shape, 1))
    values += rng.normal(0, 0.003, values.shape)
    return write_envi(path, values.astype("f4"), wavelength=CENTRES, **header)


def class_names(library):
    return [library.legend.names[target] for target in library.targets]


@pytest.fixture
def files(tmp_path):
    table = "spectra names,class\n" + "".join(map("{},{}\n".format, NAMES, CLASSES))
    return write_cube(tmp_path / "cube.bil"), write_library(tmp_path, table=table)


def test_without_test_labels_nothing_is_claimed_and_the_model_maps_other_cubes(files, tmp_path):
    cube, library = files
    result = bandwise.classify(cube, library, out=tmp_path / "out")
    metrics = json.loads((tmp_path / "out/metrics.json").read_text("utf-8"))
    figures = ("map_accuracy", "overall_accuracy", "group_accuracy", "random_pixels", "reliability")
    assert [metrics[key] for key in figures] == [None] * 5
    assert "Accuracy was not assessed." in str(result)
    assert "Accuracy was not assessed." in (tmp_path / "out/report.html").read_text("utf-8")
    notes = " ".join(metrics["labels"]["notes"])
    assert "multiplied by 0.0001" in notes
    assert "Left out 3 of the cube's 20 bands" in notes

    model = bandwise.load_model(tmp_path / "out/model.safetensors")
    assert model.classes == {1: "roof", 2: "lawn", 3: "soil"}
    assert np.array_equal(model.predict(write_cube(tmp_path / "next.bil", seed=1)), TRUTH)
    checked = bandwise.evaluate(tmp_path / "out/map.tif", TRUTH)
    assert (checked["overall_accuracy"], checked["training_pixels_left_out"]) == (1, 0)


def test_test_labels_assess_several_cubes(files, tmp_path):
    cube, library = files
    wrong = np.where(np.arange(12)[:, None] < 3, TRUTH % 3 + 1, TRUTH)
    cubes = [cube, write_cube(tmp_path / "other.bil", seed=1)]
    metrics = bandwise.classify(
        cubes, library, test_labels=wrong, model="sam", out=tmp_path / "out"
    ).metrics
    assert (metrics["overall_accuracy"], metrics["test_pixels"]) == (0.75, 2 * TRUTH.size)
    assert metrics["map_accuracy"] is metrics["position_only_accuracy"] is None
    assert [(row["labelled_pixels"], row["accuracy"]) for row in metrics["cubes"]] == [
        (0, 0.75)
    ] * 2


def test_test_labels_match_by_name_and_need_not_have_the_library_s_field(files, tmp_path):
    points = tmp_path / "points.csv"
    points.write_text("row,column,cover\n1,1,Roof\n1,10,lawn\n9,20,soil\n5,22,water\n")
    options = {"label_field": "class", "test_labels": points, "model": "sam"}
    metrics = bandwise.classify(*files, out=tmp_path / "out", **options).metrics
    assert metrics["overall_accuracy"] == 0.75
    assert [entry["groups"] for entry in metrics["labels"]["classes"]] == [2, 2, 1, 0]


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("svm", {"C": 10, "gamma": 0.1, "max_pixels": 300, "search_pixels": 60}),
        ("random-forest", {"trees": 25, "max_features": "sqrt", "max_pixels": 1000}),
        ("sam", {"prepare": "snv"}),
    ],
)
def test_the_other_pixelwise_models_learn_from_it(files, model, settings):
    assert np.mean(bandwise.fit(*files, model, **settings).predict(files[0]) == TRUTH) > 0.98


def test_what_needs_labelled_ground_refuses_it(files, tmp_path):
    cube, library = files
    for call, cause in [
        (lambda: bandwise.fit(cube, library, reject=0.1), "sam with a threshold"),
        (lambda: bandwise.fit(cube, library, "mlp"), "no neighbours"),
        (lambda: bandwise.cross_validate(cube, library), "labels no pixel"),
        (lambda: bandwise.classify(cube, library, split="cube", out=tmp_path), "--test-labels"),
        (lambda: bandwise.fit([cube, cube], [library, TRUTH]), "only source of labels"),
        (lambda: bandwise.fit(fields()[0], library), "states no wavelengths"),
    ]:
        with pytest.raises(BandwiseError, match=cause):
            call()


def test_a_cube_of_another_quantity_gets_a_warning(files, caplog):
    bandwise.fit(*files, "sam")
    assert "far off" not in caplog.text
    sunlight = np.exp(-(((CENTRES - 500) / 200) ** 2))
    radiance = (bandwise.open_cube(files[0]).read() * sunlight).astype("f4")
    bandwise.fit(
        write_envi(files[0].with_name("r.bil"), radiance, wavelength=CENTRES), files[1], "sam"
    )
    assert "far off" in caplog.text


def test_sam_gives_the_angles_of_spectral_python_and_keeps_its_threshold(tmp_path):
    cube, ids = fields(24, 24, side=6, noise=0.08)
    means = np.array([cube[ids == own].mean(axis=0, dtype=float) for own in range(1, 5)])
    angles = spectral.spectral_angles(cube.astype(float), means)
    threshold = float(np.median(angles.min(axis=2)))
    bandwise.fit(cube, ids, "sam", threshold=threshold).save(tmp_path / "sam.safetensors")
    model = bandwise.load_model(tmp_path / "sam.safetensors")
    ours = model.fitted.classifier.angles(cube.reshape(-1, 24))
    np.testing.assert_allclose(ours, angles.reshape(-1, 4), atol=1e-7)
    expected = np.where(angles.min(axis=2) > threshold, model.unknown, angles.argmin(axis=2) + 1)
    assert np.array_equal(model.predict(cube), expected)


def test_an_envi_library_takes_its_classes_by_name_from_the_finest_level(tmp_path):
    rows = zip(NAMES, ["built"] * 2 + ["open"] * 3, CLASSES, strict=True)
    table = "Field campaign\nSpectra Names;level_1;level_2\n" + "\n".join(
        sorted(map(";".join, rows))
    )
    path = write_library(tmp_path, table=table)
    assert (
        class_names(read_library(path))
        == class_names(read_library(tmp_path / "lib.hdr"))
        == CLASSES
    )
    assert read_library(path, "level_1").legend.names == ["built", "open"]
    assert class_names(read_library(path, "name")) == NAMES
    (tmp_path / "lib.csv").write_text(table.replace("sand", "clay"))
    with pytest.raises(BandwiseError, match="no row for the spectra sand"):
        read_library(path)
    (tmp_path / "lib.csv").unlink()
    assert class_names(read_library(path)) == ["tile", "tile", "grass", "grass", "sand"]


@pytest.mark.parametrize(
    "text",
    [
        "name,class,450,550,650\na,roof,0.1,0.2,0.3\nb,lawn,0.4,0.5,0.625\n",
        "Survey of 2024\nclass;450 nm;550 nm;650 nm\nroof;0,1;0,2;0,3\n\nlawn;0,4;0,5;0,625\n",
        ",0.45,0.55,0.65\nroof,0.1,0.2,0.3\nlawn,0.4,0.5,0.625\n",
        "Wavelength (nm),roof,lawn\n450,0.1,0.4\n550,0.2,0.5\n650,0.3,0.625\n",
        "band\twl\tp\tq\n\tclass\troof\tlawn\n1\t450\t.1\t.4\n2\t550\t.2\t.5\n3\t650\t.3\t.625\n",
        "roof;lawn;Wavelength\n0,1;0,4;450\n0,2;0,5;550\n0,3;0,625;650\n",
        "wavelength  roof lawn\n 450 0.1  0.4\n 550 0.2  0.5\n 650 0.3  0.625\n",
        "ENVI ASCII Plot File [Wed]\nColumn 1: X Axis\nColumn 2: roof~~1\nColumn 3: lawn~~0,255,0\n"
        "  0.45  0.1  0.4\n  0.55  0.2  0.5\n  0.65  0.3  0.625\n",
    ],
)
def test_text_layouts_give_the_same_library(tmp_path, text):
    (tmp_path / "spectra.txt").write_text(text)
    library = read_library(tmp_path / "spectra.txt")
    assert class_names(library) == ["roof", "lawn"]
    assert library.wavelengths_nm.tolist() == [450, 550, 650]
    assert library.spectra.tolist() == [[0.1, 0.2, 0.3], [0.4, 0.5, 0.625]]


@pytest.mark.parametrize(
    "text",
    [
        "x,y,class\n450,550,1\n550,650,2\n650,750,1\n",
        "Plots 1, 2, 3\nrow,column,class,450,550,650\n1,2,roof,0.1,0.2,0.3\n3,4,lawn,0.4,0.5,0.6\n",
        ",lon,lat,class\n0,13.1,52.1,a\n1,13.2,52.2,b\n2,13.3,52.3,b\n",
        "450,550,1\n550,650,2\n650,750,1\n",
    ],
)
def test_points_are_no_library(tmp_path, text):
    (tmp_path / "points.csv").write_text(text)
    assert not is_library(tmp_path / "points.csv")


@pytest.mark.parametrize(
    "row", ["{};950,5;1 050;1 150", "{};950,5;1.050;1.150", '{},950.5,"1,050","1,150"']
)
def test_thousands_may_be_marked(tmp_path, row):
    (tmp_path / "spectra.csv").write_text("\n".join(map(row.format, ["class", "a", "b"])))
    library = read_library(tmp_path / "spectra.csv")
    assert [library.wavelengths_nm.tolist(), *library.spectra.tolist()] == [[950.5, 1050, 1150]] * 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("class,450,550,650\na,0.1,0.2,0.3\nb,0.1,oops,0.3\n", "'oops' in 'b'"),
        ("class,450,550,650\na,0.1,0.2,0.3\na,0.1,0.3,0.3\n", "only one class"),
        ("nm,a,b\n450,1,2\n550,1,2\n650,1,2\nx,1,2\n750,1,2\n", "amid its wavelengths"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "spectra.csv").write_text(text)
    with pytest.raises(BandwiseError, match=cause):
        read_library(tmp_path / "spectra.csv")


def test_resampling_follows_the_stated_widths_and_bridges_no_wide_gap(tmp_path):
    cube = bandwise.open_cube(write_cube(tmp_path / "cube.bil", fwhm=[0.04] * len(CENTRES)))
    nm = np.arange(300.0, 1101)
    line = np.exp(-4 * np.log(2) * ((nm - 600) / 30) ** 2)
    spectra = np.array([1 + line, np.where(abs(nm - 800) < 45, np.nan, 1)])
    library = Library("lines", spectra, np.array([1, 2]), Legend.of([1, 2]), nm)
    found, bands = resampled(library, cube.bands, cube.source.widths_nm, "cube")
    kept = np.array(bands.used_wavelengths_nm)
    assert {*CENTRES} - {*kept} == {780, 810, 840}
    # A line 30 nm wide, seen through a band of 40 nm, is 50 nm wide.
    expected = 1 + 0.6 * np.exp(-4 * np.log(2) * ((kept - 600) / 50) ** 2)
    np.testing.assert_allclose(found.spectra, [expected, np.ones(len(kept))], atol=2e-3)
    with pytest.raises(BandwiseError, match="covers 0 of"):
        resampled(library, BandSet(3, (0, 1, 2), (2000, 2100, 2200)), None, "cube")


@pytest.mark.parametrize("ours", [1, 100, 10_000])
@pytest.mark.parametrize("theirs", [1, 100, 10_000])
def test_units_are_reconciled_even_for_a_dark_scene(ours, theirs):
    library = Library("l", ours * materials(FINE), np.arange(5), Legend.of(range(5)))
    found = in_units_of(library, theirs * materials(FINE) / 15)
    np.testing.assert_allclose(found.spectra, theirs * materials(FINE))


def test_a_mixture_has_the_class_that_covers_most_of_it():
    library = Library("l", np.eye(4), np.array([1, 1, 2, 3]), Legend.of([1, 2, 3]))
    mixed, leading = mixtures(library, 500, seed=0)
    cover = np.add.reduceat(mixed, [0, 2, 3], axis=1)
    assert (cover.max(axis=1) - cover[np.arange(500), library.targets[leading]]).max() < 0.05
    assert 0.3 < np.mean(cover.max(axis=1) < 0.9 * cover.sum(axis=1)) < 0.8
