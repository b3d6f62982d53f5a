"""Awkward labels, from the command line to the map."""

import json

import numpy as np
import pytest

from bandwise.io.class_map import open_map
from tests.label_files import block, centre, frame, write_raster
from tests.scenes import fields

QUICK = ("--model", "svm", "--set", "C=100", "--set", "gamma=0.1")


@pytest.fixture
def scene(tmp_path):
    values, ids = fields(classes=3)
    return write_raster(tmp_path / "cube.tif", values.transpose(2, 0, 1)), ids


def mapped(path):
    class_map = open_map(path)
    return class_map.raster.read(class_map.grid.window), class_map.legend


def test_the_users_ids_reach_the_map_and_unlabelled_is_never_predicted(tmp_path, cli, scene):
    cube, ids = scene
    values = np.array([-9999, 0, 3, 300], np.float32)[ids]
    labels = write_raster(tmp_path / "labels.tif", values, nodata=-9999)
    assert cli("classify", cube, "--labels", labels, "--out", tmp_path / "out", *QUICK).status == 0
    found, _ = mapped(tmp_path / "out" / "map.tif")
    assert np.unique(found).tolist() == [0, 3, 300]
    assert (found == values)[ids > 0].mean() > 0.95
    assert "none is left" in cli("evaluate", tmp_path / "out" / "map.tif", "--labels", labels).err


def test_a_mask_whose_zero_is_a_class(tmp_path, cli, scene):
    cube, ids = scene
    labels = write_raster(tmp_path / "mask.tif", np.where(ids == 1, 255, 0).astype(np.uint8))
    arguments = ("classify", cube, "--labels", labels, "--out", tmp_path / "out", *QUICK)
    refusal = cli(*arguments)
    assert refusal.status == 1
    assert "--unlabelled none" in refusal.err
    assert cli(*arguments, "--unlabelled", "none", "--split", "random:30").status == 0
    assert np.unique(mapped(tmp_path / "out" / "map.tif")[0]).tolist() == [0, 255]


@pytest.mark.parametrize("name", ["map.tif", "map.hdr"])
def test_a_lone_corner_pixel_is_a_class_that_is_not_assessed(tmp_path, cli, scene, name):
    cube, ids = scene
    corners = [(r, c) for r in range(4, 48, 12) for c in range(4, 60, 12)]
    shapes = [centre(0, 0), *(block(*corner, 3, 3) for corner in corners)]
    names = ["mât, {1}", *(f"crop {ids[corner]}" for corner in corners)]
    frame(shapes, label=names).to_crs(4326).to_file(labels := tmp_path / "a.gpkg")
    out = tmp_path / "out"
    assert cli("classify", cube, "--labels", labels, "--out", out, *QUICK).status == 0
    metrics = json.loads((out / "metrics.json").read_text(encoding="utf-8"))
    assert [c["name"] for c in metrics["classes"] if c["producers_accuracy"] is None] == names[:1]

    assert cli("predict", out / "model.safetensors", cube, "--out", tmp_path / name).status == 0
    assert names[0] in mapped(tmp_path / name)[1].names
    # The map's ids were numbered by sorting its names, so another file's numbers say nothing.
    truth = write_raster(tmp_path / "truth.tif", ids)
    assert "no class in common" in cli("evaluate", tmp_path / name, "--labels", truth).err
    entries = "".join(f'<paletteEntry value="{i}" label="crop {i}"/>' for i in (1, 2, 3))
    (tmp_path / "truth.qml").write_text(f"<qgis>{entries}</qgis>")
    result = json.loads(cli("evaluate", tmp_path / name, "--labels", truth, "--json").out)
    assert result["training_pixels_left_out"] == 9 * len(corners)
    assert result["overall_accuracy"] > 0.9
