import re
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from bandwise import BandwiseError
from bandwise.data.cube import Cube
from bandwise.data.grid import Grid
from bandwise.data.legend import Legend
from bandwise.io.open_cube import open_cube
from bandwise.mapping import memory
from bandwise.mapping.engine import map_tiles, map_to_arrays, steps
from bandwise.mapping.memory import check_memory, format_memory, parse_memory
from bandwise.mapping.tiling import choose_tiling
from bandwise.models.contract import Scores
from tests.mapping.stubs import BoxClassifier, box_model, whole_numbers, write_geotiff


def mosaic(rows, columns, block):
    grid = Grid(rows, columns)
    shape = (rows, columns, 200)
    source = SimpleNamespace(block_shape=block)
    return SimpleNamespace(shape=shape, grid=grid, source=source, dtype=np.dtype(np.uint16))


@pytest.mark.parametrize("block", [(1, 7000), (16, 7000), (256, 256), (512, 512), (7000, 1)])
@pytest.mark.parametrize("halo", [0, 12, 60])
def test_a_20_gb_file_is_read_once_within_the_default_budget(block, halo):
    cube = mosaic(7000, 7000, block)
    tiling = choose_tiling(cube, BoxClassifier(200, 30, halo), 16, 1_300_000_000)
    assert tiling.memory <= 1_300_000_000
    scene, blocks = cube.grid.window, 0
    for region in tiling.regions(scene):
        for cell, _ in steps(tiling, region, scene, halo):
            spans = zip(cell.slices, block, strict=True)
            blocks += np.prod([(s.stop - 1) // size - s.start // size + 1 for s, size in spans])
    assert blocks == -(-7000 // block[0]) * -(-7000 // block[1])


@pytest.mark.parametrize("columns", [60_000, 2_000_000])
def test_a_deep_halo_on_a_very_wide_scene_still_fits(columns):
    tiling = choose_tiling(
        mosaic(5000, columns, (256, 256)), BoxClassifier(200, 30, 250), 16, 10**9
    )
    assert tiling.memory <= 10**9
    assert tiling.region[1] < columns


def test_the_smallest_plan_does_not_cut_a_files_blocks():
    tiling = choose_tiling(mosaic(7000, 7000, (256, 256)), BoxClassifier(200, 15), 16, 0)
    assert tiling.cell == (256, 256)


def test_small_tiles_do_not_read_a_tiled_file_again(tmp_path, monkeypatch):
    tiling = {"tiled": True, "blockxsize": 32, "blockysize": 32}
    cube = open_cube(write_geotiff(tmp_path / "cube.tif", whole_numbers(160, 320), **tiling))
    fitted, windows, spectra = box_model(cube, halo=5), [], Cube.spectra
    monkeypatch.setattr(Cube, "spectra", lambda c, w: windows.append(w) or spectra(c, w))
    map_to_arrays(cube, fitted, tile_size=20)
    assert len(windows) > 1
    assert sum(window.pixels for window in windows) == 160 * 320
    assert {edge % 32 for window in windows for edge in (window.row, window.column)} == {0}


@pytest.mark.parametrize(
    ("text", "size"),
    [("2GB", 2e9), (" 1.5 GiB", 1.5 * 2**30), ("800m", 8e8), (".5g", 5e8), ("4096", 4096), (7, 7)],
)
def test_sizes_as_people_type_them(text, size):
    assert parse_memory(text) == size <= parse_memory(format_memory(size))


@pytest.mark.parametrize("text", ["", "0", "-1GB", "2,5GB", "GB", "nan", "1e9", "9" * 400])
def test_other_sizes_are_refused(text):
    with pytest.raises(BandwiseError, match="such as 2GB"):
        parse_memory(text)


def test_the_figure_in_a_refusal_is_enough_and_the_default_rises(monkeypatch, caplog):
    monkeypatch.setattr(memory, "resident", lambda: 300_000_000)
    cube = open_cube(whole_numbers(20, 20))
    fitted = box_model(cube)
    assert check_memory(None, cube, fitted) == 2 * 10**9
    fitted.classifier.working_memory = lambda rows, columns: 3 * 10**9
    with pytest.raises(BandwiseError, match="2GB is too small") as refusal:
        check_memory(2 * 10**9, cube, fitted)
    enough = parse_memory(re.search(r"needs about (\S+B)", str(refusal.value))[1])
    assert check_memory(enough, cube, fitted) == enough
    assert check_memory(10**9, cube, fitted, refuse=False) == 10**9
    assert f"up to {format_memory(enough)}" in caplog.text
    with caplog.at_level("INFO", "bandwise"):
        raised = check_memory(None, cube, fitted)
    assert raised >= enough
    assert f"the limit is {format_memory(raised)}" in caplog.text


@pytest.mark.parametrize("halo", [0, 30])
def test_the_engine_allocates_no_more_than_its_plan_says(tmp_path, halo):
    class Frugal(BoxClassifier):
        def score(self, features, valid, wanted):
            count = int(wanted.sum())
            return Scores(np.zeros(count, int), np.ones((count, 40), np.float32))

        def working_memory(self, rows, columns):
            return 0

    np.save(tmp_path / "cube.npy", np.tile(whole_numbers(100, 100).astype("f2"), (10, 15, 1)))
    cube = open_cube(tmp_path / "cube.npy")
    fitted = replace(box_model(cube, Legend.of(range(40))), classifier=Frugal(4, 40, halo))
    tiling = choose_tiling(cube, fitted.classifier, 40, 100_000_000)
    tracemalloc.start()
    try:
        pixels = sum(tile.pixels for tile, _ in map_tiles(cube, fitted, tiling, probabilities=True))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= tiling.memory < pixels * 40 * 4
