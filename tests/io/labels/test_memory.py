"""Labels are read in pieces, into a small table, within the room that the caller gives."""

import tracemalloc
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from bandwise import Cube, open_cube, read_labels
from bandwise.data import regions
from bandwise.data.grid import Grid
from bandwise.io.labels import id_raster
from bandwise.io.labels.memory import LabelMemoryError
from tests.label_files import GRID, UTM, block, frame, write_raster

SIDE = 800
LARGE = Grid(SIDE, SIDE, UTM, GRID.crs)


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr(regions, "PIECE", 100)
    monkeypatch.setattr(id_raster, "PIECE", 5_000)
    monkeypatch.setattr(id_raster, "_TILE_PIXELS", 2**16)


@contextmanager
def peak_below(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("seed", range(8))
def test_regions_that_span_pieces_are_numbered_by_their_first_pixels(seed):
    rng = np.random.default_rng(seed)
    ids = rng.integers(0, 2 + seed // 2, (120, 1 + 9 * seed)) * (rng.random((120, 1)) > 0.03)
    found = sum(
        np.where(ids == i, ndimage.label(ids == i, np.ones((3, 3)))[0] + ids.size * i, 0)
        for i in range(1, ids.max() + 1)
    )[ids > 0]
    _, first, inverse = np.unique(found, return_index=True, return_inverse=True)
    groups = regions.connected_regions(*np.nonzero(ids), ids[ids > 0])
    np.testing.assert_array_equal(groups, first.argsort().argsort()[inverse])


@pytest.fixture(params=["noisy array", "tiled raster", "overlapping polygons"])
def wall_to_wall(request, tmp_path, monkeypatch):
    """A source, and the class that it gives each pixel."""
    monkeypatch.setattr(regions, "PIECE", 5_000)
    ids = np.random.default_rng(0).integers(1, 200, (SIDE, SIDE), np.uint8)
    if request.param == "noisy array":
        return ids, ids
    if request.param == "tiled raster":
        return write_raster(tmp_path / "labels.tif", ids, tiled=True), ids
    shapes = [block(0, 0, SIDE, 300), block(0, 200, SIDE, 200), block(0, 400, SIDE, 400)]
    ids[:, :400], ids[:, 400:] = 1, 2
    return frame(shapes, label=[1, 1, 2]), ids


def test_reading_takes_few_bytes_a_label(wall_to_wall):
    source, ids = wall_to_wall
    values = np.random.default_rng(0).random((SIDE, SIDE, 2), np.float32)
    values[100:110, 50:] = np.nan
    cube = Cube(replace(open_cube(values).source, transform=UTM, crs=GRID.crs))
    read_labels(source, cube)  # Imports and the cube's screening are not the labels' cost.
    with peak_below(30 * ids.size):
        labels = read_labels(source, cube)
    columns = labels.rows, labels.columns, labels.ids, labels.groups
    assert sum(column.itemsize for column in columns) == 13
    valid = np.isfinite(values[..., 0])
    np.testing.assert_array_equal(labels.flat, np.flatnonzero(valid))
    np.testing.assert_array_equal(labels.ids, ids[valid])
    assert labels.audit.counts["pixels_on_nodata"] == (~valid).sum()


def test_too_little_room_is_refused_in_time_with_a_figure_that_does(wall_to_wall):
    source, ids = wall_to_wall
    read_labels(source, LARGE)
    with peak_below(3_000_000), pytest.raises(LabelMemoryError, match="room for 3 MB") as refusal:
        read_labels(source, LARGE, room=3_000_000)
    with peak_below(needed := refusal.value.needed):
        assert len(read_labels(source, LARGE, room=needed)) == ids.size


def test_outlines_that_are_too_long_to_trace_are_refused_before_tracing():
    strips = frame([block(0, column, SIDE, 2) for column in range(0, SIDE, 2)], label=[1, 2] * 200)
    read_labels(strips, LARGE)
    with peak_below(3_000_000), pytest.raises(LabelMemoryError) as refusal:
        read_labels(strips, LARGE, room=3_000_000)
    with peak_below(needed := refusal.value.needed):
        assert len(read_labels(strips, LARGE, room=needed)) == SIDE**2


def test_pixels_past_the_range_of_int32_keep_their_places():
    grid = Grid(100_000, 100_000, UTM, GRID.crs)
    labels = read_labels(frame([block(99_999, 99_998, 1, 2)], label=[70_000]), grid)
    assert labels.flat.tolist() == [10**10 - 2, 10**10 - 1]
    assert labels.ids.tolist() == [70_000, 70_000]
