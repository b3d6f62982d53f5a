"""Surveys and laboratory studies, from their files to their maps and tables."""

import errno
import json

import geopandas
import numpy as np
import pytest
import shapely
from affine import Affine

import bandwise
from bandwise import BandwiseError
from bandwise.data.grid import Grid
from bandwise.mapping.store import TileStore
from tests.campaigns import (
    PLACE,
    cut_line,
    material,
    on_a_belt,
    read_table,
    write_capture,
    write_line,
    write_manifest,
)
from tests.cube_files import write_envi, write_npy
from tests.label_files import block, frame
from tests.mapping.stubs import names_in, read_band
from tests.scenes import fields

VALUES, IDS = fields(48, 96, bands=10)
SVM = {"C": 10, "gamma": 0.1}
QUICK = ["--model", "svm", "--set", "C=10", "--set", "gamma=0.1"]
NAMES = np.array(["", "oats", "rye", "maize", "beet"])


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """Three lines, of which the last has no label, beside a blank one and a broken one."""
    folder = tmp_path_factory.mktemp("survey")
    for name, left, right in (("a", 0, 42), ("b", 20, 66), ("c", 60, 96)):
        cut_line(folder / f"{name}.tif", VALUES, left, right)
    cut_line(folder / "blank.tif", VALUES * 0, 0, 20)
    (folder / "broken.tif").write_bytes(b"II*\0 and no more")
    corners = [(row, column) for row in range(3, 48, 12) for column in range(3, 60, 12)]
    shapes, crops = [block(*at, 9, 9) for at in corners], [NAMES[IDS[at]] for at in corners]
    frame(shapes, Grid(48, 96, PLACE, "EPSG:32616"), crop=crops).to_file(folder / "fields.gpkg")
    options = {"out": folder / "run", "model": "svm", "settings": SVM}
    return bandwise.classify(str(folder / "*.tif"), folder / "fields.gpkg", **options)


def test_a_survey_gives_a_map_of_each_line_and_one_mosaic(survey):
    ids, metrics = read_band(survey.folder / "map.tif"), survey.metrics
    names = np.array(["", *survey.model.classes.values()])
    assert (names[ids] == NAMES[IDS])[IDS > 0].mean() > 0.99
    ends = ("-confidence.tif", ".tif", ".tif.aux.xml")
    assert names_in(survey.folder / "maps") == [name + end for name in "abc" for end in ends]
    assert sum(own["hectares"] for own in metrics["areas"]["classes"]) == pytest.approx(
        1.8432, 1e-2
    )
    assert metrics["mosaic"]["overlap_share"] == pytest.approx(28 / 96)
    assert metrics["labels"]["groups"] == metrics["labels"]["audit"]["features_used"] == 20
    rows = {row["name"]: row for row in read_table(survey.folder / "cubes.csv")}
    assert [name for name, row in rows.items() if row["error"]] == ["blank", "broken"]
    assert (rows["c"]["labelled_pixels"], rows["c"]["pixels"]) == ("0", str(48 * 36))
    assert sum(float(rows["c"][f"share_{name}"]) for name in NAMES[1:]) == pytest.approx(1, 1e-3)


@pytest.mark.parametrize("split", ["spatial", "cube"])
def test_no_field_trains_in_one_line_and_tests_in_another(survey, split):
    folder = survey.folder.parent
    lines = [folder / "a.tif", folder / "b.tif"]
    found = bandwise.cross_validate(lines, folder / "fields.gpkg", "svm", split=split, **SVM)
    top = found.split.labels.grid.rows - 48

    def fields_of(labels):
        second = labels.rows >= top
        return {*((labels.rows - top * second) // 12 * 100 + (labels.columns + 20 * second) // 12)}

    assert len(found.folds) > 1
    assert split == "cube" or len(found.reference) <= 20 * 81  # Each place is tested once.
    for number in range(len(found.folds)):
        train, test = found.split[number]
        assert not fields_of(train) & fields_of(test)
        assert split != "cube" or not {*(train.rows >= top)} & {*(test.rows >= top)}


def test_predict_makes_the_same_mosaic_and_continues_after_a_stop(
    survey, cli, tmp_path, monkeypatch
):
    lines = [survey.folder.parent / f"{name}.tif" for name in "abc"]
    command = ["predict", survey.folder / "model.safetensors", *lines, "--mosaic", "--out"]
    write = TileStore.write

    def stop_in_the_last_line(store, tile, values):
        if store.grid.columns == 36:
            raise KeyboardInterrupt
        write(store, tile, values)

    with monkeypatch.context() as patch:
        patch.setattr(TileStore, "write", stop_in_the_last_line)
        assert cli(*command, tmp_path / "all.tif").status == 130
    assert cli(*command, tmp_path / "all.tif").err.count("Resuming: 100%") == 2
    assert names_in(tmp_path) == ["all.tif", "all.tif.aux.xml"]
    assert cli(*command, tmp_path / "folder").status == 0
    for path in ("all.tif", "folder/map.tif"):
        np.testing.assert_array_equal(
            read_band(tmp_path / path), read_band(survey.folder / "map.tif")
        )
    assert [row["name"] for row in read_table(tmp_path / "folder/cubes.csv")] == ["a", "b", "c"]


def test_scattered_plots_get_no_mosaic_and_shared_ground_counts_once(tmp_path):
    far = write_line(tmp_path / "far.tif", VALUES[:, 48:], PLACE @ Affine.translation(9000, 9000))
    near = [cut_line(tmp_path / f"{left}.tif", VALUES, left, left + 36) for left in (0, 12)]
    labels, options = [IDS[:, :36], IDS[:, 12:48], IDS[:, 48:]], {"model": "svm", "settings": SVM}
    result = bandwise.classify(
        [*near, far], labels, out=tmp_path / "run", split="cube:2", **options
    )
    assert sum(own["pixels"] for own in result.metrics["areas"]["classes"]) == IDS.size
    assert not (result.folder / "map.tif").exists()


def test_a_full_disk_stops_a_mosaic_and_skips_no_line(survey, tmp_path, monkeypatch):
    def full(store, tile, values):
        if store.grid.columns == 36:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(TileStore, "write", full)
    lines = [survey.folder.parent / f"{name}.tif" for name in "ac"]
    with pytest.raises(BandwiseError, match="free some disk space"):
        bandwise.predict(survey.model, lines, tmp_path / "all.tif", mosaic=True)


def test_an_arbitrary_grid_on_every_capture_is_no_place(tmp_path):
    stamp = {"map_info": ["Arbitrary", 1, 1, 0, 0, 1, 1]}
    cubes = [write_envi(tmp_path / f"{n}.img", VALUES + n, **stamp) for n in range(2)]
    assert bandwise.info(cubes, [IDS, IDS.copy()])["labels"]["groups"] == 2 * 32


def test_info_describes_every_cube(survey, cli):
    folder = survey.folder.parent
    command = ["info", folder / "*.tif", "--labels", folder / "fields.gpkg"]
    facts = json.loads(cli(*command, "--json").out)
    assert [own["labels"] and own["labels"]["groups"] for own in facts["cubes"]] == [
        16,
        16,
        *[None] * 3,
    ]
    assert "Skipped" in cli(*command).out


@pytest.fixture(scope="module")
def laboratory(tmp_path_factory):
    """Eight specimens, each imaged under two lamps, and a capture with no class."""
    folder, rng = tmp_path_factory.mktemp("laboratory"), np.random.default_rng(0)
    rows, outlines = [], {}
    for number in range(17):
        if number % 2 == 0:
            spectrum = material(number // 2 % 2, 20, rng, difference=0.1)
        values, outlines[f"s{number}"] = on_a_belt(spectrum, rng)
        write_capture(folder / f"s{number}", values, rng, warmth=number % 2 * 0.7)
        known = ["sound", "bruised"][number // 2 % 2], f"apple {number // 2}"
        rows.append([f"s{number}", *(known if number < 16 else ("", ""))])
    manifest = write_manifest(folder / "apples.csv", "cube,class,group", rows)
    return bandwise.classify(manifest, out=folder / "run"), outlines


def test_a_study_is_calibrated_masked_and_held_out_by_specimen(laboratory):
    result, outlines = laboratory
    metrics, rows = result.metrics, read_table(result.folder / "cubes.csv")
    assert (metrics["split"]["kind"], metrics["test_groups"]) == ("cubes", 8)
    assert metrics["overall_accuracy"] > 0.95
    assert metrics["calibrated"]
    held_out = read_table(result.folder / "held-out.csv")
    assert sorted(row["group"] for row in held_out) == [f"apple {n}" for n in range(8)]
    assert "Masked the background" in " ".join(metrics["notes"])
    assert not (result.folder / "map.tif").exists()
    for name, inside in outlines.items():
        assert ((read_band(result.folder / "maps" / f"{name}.tif") > 0) != inside).mean() < 0.01
    assert all(row["verdict"] == row["held_out_verdict"] == row["reference"] for row in rows[:16])
    assert (rows[16]["verdict"], rows[16]["reference"]) == ("sound", "")


def test_later_captures_get_the_stored_mask_and_a_verdict(laboratory, cli, tmp_path):
    (result, outlines), out = laboratory, tmp_path / "maps"
    command = ["predict", result.folder / "model.safetensors", "--out", out]
    for name in ("s2", "s16"):
        assert cli(*command, result.folder.parent / name).status == 0
        assert ((read_band(out / f"{name}.tif") > 0) != outlines[name]).mean() < 0.01
    verdicts = [(row["name"], row["verdict"]) for row in read_table(out / "cubes.csv")]
    assert verdicts == [("s2", "bruised"), ("s16", "sound")]
    cli(*command, result.folder.parent / "s2", "--mask", "none", "--overwrite")
    assert read_band(out / "s2.tif").all()


def test_a_manifest_in_the_output_folder_is_never_replaced(laboratory, tmp_path):
    result, _ = laboratory
    rows = [[result.folder.parent / name, kind] for name, kind in (("s0", "a"), ("s2", "b"))]
    manifest = write_manifest(tmp_path / "cubes.csv", "cube,class", rows)
    with pytest.raises(BandwiseError, match="one of the inputs"):
        bandwise.classify(manifest, out=tmp_path, overwrite=True)
    with pytest.raises(BandwiseError, match="one of the inputs"):
        bandwise.predict(result.model, manifest, tmp_path, overwrite=True)


def test_features_name_their_cube_where_there_is_no_grid(tmp_path):
    cubes = [
        write_npy(tmp_path / f"{n}.npy", VALUES[:, at : at + 24]) for n, at in (("x", 0), ("y", 24))
    ]
    table = {"class": ["oats", "rye", "rye"], "plant": ["p", "q", "p"]}
    shapes = [shapely.box(0, 0, 4, 4), shapely.box(0, 0, 3, 3), shapely.box(9, 9, 11, 11)]
    features = geopandas.GeoDataFrame(table, geometry=shapes)
    with pytest.raises(BandwiseError, match="Add a field 'cube'"):
        bandwise.fit(cubes, features)
    features["Cube"] = ["X.npy", "C:\\scans\\y.npy", "y"]
    facts = bandwise.info(cubes, features, group_field="plant", label_field="class")
    assert [own["labels"]["pixels"] for own in facts["cubes"]] == [16, 13]
    # The same in two files: a named group is one group by its name.
    own = [features[:1], features[1:]]
    assert bandwise.info(cubes, own, group_field="plant")["labels"]["groups"] == 2
    assert facts["labels"]["groups"] == 2


def test_two_sensors_train_on_the_wavelengths_that_both_have(tmp_path):
    centres = np.linspace(500, 590, 10).tolist()
    wide = write_envi(tmp_path / "wide.img", VALUES[:24], wavelength=centres)
    narrow = write_envi(tmp_path / "narrow.img", VALUES[24:, :, 4:], wavelength=centres[4:])
    model = bandwise.fit([wide, narrow], [IDS[:24], IDS[24:]], "svm", **SVM)
    assert model.fitted.bands.used_wavelengths_nm == pytest.approx(centres[4:])
    assert (model.predict(wide) == IDS[:24])[IDS[:24] > 0].mean() > 0.9


def test_a_network_takes_a_campaign_and_a_rerun_leaves_no_stale_map(laboratory, tmp_path):
    folder = laboratory[0].folder.parent
    rows = [[folder / f"s{number}", "ab"[number // 2 % 2]] for number in range(0, 8, 2)]
    options = {"model": "mlp", "settings": {"epochs": 1}, "out": tmp_path / "run"}
    for count in (4, 3):
        manifest = write_manifest(tmp_path / "m.csv", "cube,class", rows[:count])
        result = bandwise.classify(manifest, overwrite=True, **options)
        assert len(list((result.folder / "maps").iterdir())) == 3 * count
        assert result.model.fitted.background is not None
