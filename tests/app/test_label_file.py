"""The GeoPackage behind the labelling page: ordinary, and never the cause of a lost label."""

import sqlite3
from contextlib import closing

import geopandas
import numpy as np
import pyogrio
import pytest
import shapely

import bandwise
from bandwise import BandwiseError
from bandwise.app.label_file import LabelFile
from tests.cube_files import write_npy
from tests.label_files import block, centre, frame, named_pixels, write_raster
from tests.scenes import fields

VALUES = fields(20, 30, bands=5)[0]


@pytest.fixture
def cube(tmp_path):
    return bandwise.open_cube(write_raster(tmp_path / "cube.tif", VALUES.transpose(2, 0, 1)))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fields.gpkg"


def pixels(path, cube, **options):
    return named_pixels(bandwise.read_labels(path, cube, **options))


def square(row, column, rows, columns, name):
    return {(row + down, column + across): name for down, across in np.ndindex(rows, columns)}


@pytest.mark.parametrize("seed", range(2))
def test_the_file_holds_what_was_painted_through_any_undoing(cube, path, tmp_path, seed):
    rng = np.random.default_rng(seed)
    cube = [cube, bandwise.open_cube(write_npy(tmp_path / "c.npy", VALUES))][seed]
    file, states = LabelFile(path, [cube]), [square(19, 29, 1, 1, "oak")]
    for name in ("oak", '<b>é"lm'):
        file.add_class(name)
    file.paint(0, block(19, 29, 1, 1), "oak")
    for _ in range(8):
        place, name = (
            (*rng.integers(6, size=2), *rng.integers(4, 9, 2)),
            rng.choice(["oak", '<b>é"lm', ""]),
        )
        steps = len(file.done)
        file.paint(0, block(*place), str(name) or None)
        if len(file.done) > steps:
            states.append(
                {at: own for at, own in (states[-1] | square(*place, name)).items() if own}
            )
        assert pixels(path, cube) == states[-1]
    for state in states[-2::-1]:
        file.undo()
        assert pixels(path, cube) == state
    for _ in states[1:]:
        file.redo()
    assert pixels(path, cube) == states[-1]
    # The spatial index, by which a GIS draws, has followed.
    assert len(pyogrio.read_dataframe(path, "labels", bbox=(-1e8, -1e8, 1e8, 1e8))) == len(
        file.snapshot.owners
    )


def test_classes_keep_their_order_and_colours_even_with_no_feature(cube, path):
    file = LabelFile(path, [cube])
    for name in ("water", "7", "beet"):
        file.add_class(name)
    file.paint(0, block(0, 0, 2, 2), "7")
    file.paint(0, block(5, 5, 2, 2), "beet")
    file.restyle("beet", new_name="sugar beet", colour=(1, 2, 3))
    with pytest.raises(BandwiseError, match="already"):
        file.add_class("Sugar_Beet")
    assert LabelFile(path, [cube]).snapshot.categories.legend.names == ["water", "7", "sugar beet"]
    assert bandwise.read_labels(path, cube).legend.classes[-1].colour == (1, 2, 3)
    file.delete_class("sugar beet")
    assert LabelFile(path, [cube]).snapshot.categories.legend.names == ["water", "7"]
    file.undo()
    assert pixels(path, cube) == square(0, 0, 2, 2, "7") | square(5, 5, 2, 2, "sugar beet")
    assert file.backup is None


def test_an_existing_file_is_backed_up_and_keeps_its_fields_layers_and_system(cube, path):
    table = {"class_id": [4, 9], "class": ["oak", "elm"], "seen by": ["drone", "walk"]}
    frame([block(0, 0, 3, 9), block(9, 9, 2, 2)], **table).to_crs(4326).to_file(path, layer="plots")
    frame([centre(1, 1)], note=["gate"]).to_file(path, layer="other")
    with pytest.raises(BandwiseError, match="--layer"):
        LabelFile(path, [cube])
    file = LabelFile(path, [cube], "plots")
    file.paint(0, block(0, 3, 3, 3), file.add_class("ash"))
    expected = square(0, 0, 3, 9, "oak") | square(0, 3, 3, 3, "ash") | square(9, 9, 2, 2, "elm")
    assert pixels(path, cube, layer="plots") == expected
    saved = geopandas.read_file(path, layer="plots")
    assert saved["class_id"].tolist() == [4, 9, 4, 10]
    assert saved["seen by"].tolist()[:3] == ["drone", "walk", "drone"]
    assert (saved.crs.to_epsg(), set(saved.geom_type)) == (4326, {"Polygon"})
    assert geopandas.read_file(path, layer="other")["note"].tolist() == ["gate"]
    assert geopandas.read_file(file.backup, layer="plots")["class"].tolist() == ["oak", "elm"]


def test_a_layer_of_points_with_ids_stays_one(cube, path):
    frame([centre(1, 1), centre(5, 5), centre(7, 7)], label=[3, 8, 8]).to_file(path)
    file = LabelFile(path, [cube])
    file.paint(0, block(5, 5, 1, 2), file.add_class("reed"))
    saved = geopandas.read_file(path, layer="fields")
    assert (saved["label"].tolist(), set(saved.geom_type)) == ([3, 8, 9, 9], {"Point"})
    assert pixels(path, cube)[5, 6] == "reed"


def test_another_program_s_changes_are_neither_lost_nor_undone(cube, path):
    file = LabelFile(path, [cube])
    file.paint(0, block(0, 0, 2, 2), file.add_class("oak"))
    added = frame([shapely.MultiPolygon([block(9, 9, 1, 1)])], **{"class": ["elm"]})
    added.to_file(path, layer="labels", mode="a")
    file.paint(0, block(5, 5, 1, 1), "elm")
    renamed = pyogrio.read_dataframe(path, layer="labels").replace({"oak": "ash"})
    renamed.to_file(path, layer="labels")
    file.undo()
    file.undo()
    assert pixels(path, cube) == square(0, 0, 2, 2, "ash") | {(9, 9): "elm"}
    path.unlink()
    file.paint(0, block(3, 3, 1, 1), "elm")
    assert len(pixels(path, cube)) == 6


def test_a_change_that_cannot_be_saved_is_refused_whole(cube, path, monkeypatch):
    monkeypatch.setattr("bandwise.app.layer._BUSY_SECONDS", 0)
    file = LabelFile(path, [cube])
    file.paint(0, block(0, 0, 2, 2), file.add_class("oak"))
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(BandwiseError, match="this change was not made"):
            file.paint(0, block(0, 0, 1, 1), None)
    assert (len(file.done), pixels(path, cube)) == (2, square(0, 0, 2, 2, "oak"))


def test_each_capture_keeps_its_own_labels(path, tmp_path):
    names = [write_npy(tmp_path / f"{name}.npy", VALUES + n) for n, name in enumerate("ab")]
    file = LabelFile(path, list(map(bandwise.open_cube, names)))
    file.paint(0, block(0, 0, 2, 2), file.add_class("ripe"))
    file.paint(1, block(0, 0, 3, 3), file.add_class("green"))
    assert [own["labels"]["pixels"] for own in bandwise.info(names, path)["cubes"]] == [4, 9]
