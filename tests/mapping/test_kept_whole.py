"""A written map lies where its cube does, and a kill loses no earlier file."""

import os
from pathlib import Path

import numpy as np
import pytest
import rasterio
from affine import Affine

from bandwise import BandwiseError, files
from bandwise.data.grid import Grid
from bandwise.data.legend import Legend
from bandwise.mapping.formats import write_map
from bandwise.mapping.geotiff import Raster, sidecar, write_class_names

CORNER = Affine.translation(500_000, 5_800_000)


def raster(transform):
    ids, grid = np.ones((200, 300), np.uint8), Grid(200, 300, transform, "EPSG:32633")
    classes = Legend.of([1]).classes
    return Raster(grid, ids.dtype, 0, lambda window: ids[window.slices], ("class",), classes)


@pytest.mark.parametrize(
    ("angle", "height", "held"), [(0, 3, True), (30, 2, True), (30, 3, False), (180, 2, False)]
)
def test_envi_holds_the_grid_or_refuses_it(tmp_path, angle, height, held):
    transform = CORNER @ Affine.rotation(angle) @ Affine.scale(2, -height)
    for name in ("map.png", "map.hdr") if held else ("map.png",):
        write_map(tmp_path / name, raster(transform), 1 << 26)
        with rasterio.open(tmp_path / name.replace("hdr", "img")) as written:
            assert written.transform.almost_equals(transform, 1e-5)
    if not held:
        with pytest.raises(BandwiseError, match=r"Write a \.tif"):
            write_map(tmp_path / "map.hdr", raster(transform), 1 << 26)


def test_a_sidecar_cut_short_is_a_full_disk(tmp_path):
    sidecar(tmp_path / "map.png").write_text("<PAMDataset><SR")
    with pytest.raises(OSError, match="disk seems to be full"):
        write_class_names(tmp_path / "map.png", raster(CORNER))


@pytest.mark.parametrize("moves", range(1, 5))
def test_the_next_run_mends_a_kill_between_renames(tmp_path, monkeypatch, moves):
    class Killed(BaseException):
        pass

    def replace(source, target):
        if len(done) == moves:
            raise Killed
        done.append(os.replace(source, target))  # noqa: PTH105

    def visible():
        return {path.name: path.read_text() for path in tmp_path.iterdir() if path.is_file()}

    (staged := tmp_path / ".bandwise-work").mkdir()
    old, done = {"a": "old", "b": "old"}, []
    for name in "abc":
        (staged / name).write_text("new")
    for name in old:
        (tmp_path / name).write_text("old")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        with pytest.raises(Killed):
            files.publish(staged, tmp_path)
    assert visible() != old
    with pytest.raises(BandwiseError, match="already exists"):
        files.check_outputs([tmp_path / "a", tmp_path / "b"], [], overwrite=False)
    assert visible() == old
    assert {path.name for path in tmp_path.iterdir()} == {"a", "b", ".bandwise-work"}
