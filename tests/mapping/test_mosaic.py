"""Joining lines, against rasterio's warping."""

import numpy as np
import pytest
from affine import Affine
from pyproj import CRS
from rasterio.warp import calculate_default_transform, reproject

from bandwise.data.grid import Grid
from bandwise.data.legend import Legend
from bandwise.mapping import mosaic
from bandwise.mapping.mosaic_grid import mosaic_grid, natural_mosaic
from bandwise.mapping.store import TileStore
from tests.campaigns import PLACE

LEGEND = Legend.of([1, 2, 7])
UTM = CRS(32616).to_wkt()


def line(folder, grid, probabilities):
    probabilities = probabilities.astype(np.float32)
    ids = np.where(np.isnan(probabilities[..., 0]), 0, LEGEND.ids[probabilities.argmax(axis=2)])
    values = {"ids": ids.astype(np.uint8), "confidence": probabilities.max(axis=2)}
    values["probabilities"] = probabilities
    store = TileStore(
        folder, "x", grid, {k: np.dtype((v.dtype, v.shape[2:])) for k, v in values.items()}
    )
    store.write(grid.window, values)
    return mosaic.Line.of(store, LEGEND)


def joined(folder, lines, probabilities=False):
    grid = mosaic_grid([own.grid for own in lines])
    store, overlap = mosaic.combine(lines, grid, LEGEND, folder, probabilities=probabilities)
    return {name: store.read(name, grid.window) for name in store.layers}, overlap


def test_the_surer_line_wins_and_the_ground_counts_once(tmp_path):
    west = line(tmp_path / "w", Grid(50, 60, PLACE, UTM), np.tile([0.9, 0.1, 0], (50, 60, 1)))
    place = PLACE @ Affine.translation(20, 0)
    east = line(tmp_path / "e", Grid(50, 60, place, UTM), np.tile([0.4, 0, 0.6], (50, 60, 1)))
    layers, overlap = joined(tmp_path / "m", [west, east], probabilities=True)
    assert overlap.grid == Grid(50, 80, PLACE, UTM)
    np.testing.assert_allclose(layers["probabilities"][25, 40], [0.65, 0.05, 0.3], rtol=1e-5)
    assert layers["ids"][25, [0, 40, 79]].tolist() == [1, 1, 7]
    assert np.abs(np.diff(layers["probabilities"][25], axis=0)).max() < 0.05
    assert (overlap.mapped[0], overlap.shared[0], overlap.disagreement()) == (4000, 2000, 1)


@pytest.mark.parametrize("seed", range(4))
def test_lines_of_any_rotation_size_and_system_land_where_gdal_puts_them(
    tmp_path, seed, monkeypatch
):
    monkeypatch.setattr(mosaic, "_BLOCK_VALUES", 3 * 37**2)
    rng, lines = np.random.default_rng(seed), []
    for number in range(3):
        place = PLACE @ Affine.translation(15 * number, 0) @ Affine.rotation(rng.uniform(0, 360))
        grid = Grid(40, 25, place @ Affine.scale(rng.uniform(0.6, 1.5)), UTM)
        if number == 2:
            other = CRS([4326, 32617][seed % 2]).to_wkt()
            bounds = 500_000, 4_499_940, 500_050, 4_500_000
            place, columns, rows = calculate_default_transform(UTM, other, 25, 30, *bounds)
            grid = Grid(rows, columns, place, other)
        probabilities = rng.dirichlet([1, 1, 1], grid.shape)
        probabilities[:5, :5] = np.nan
        lines.append(line(tmp_path / str(number), grid, probabilities))
    layers, overlap = joined(tmp_path / "m", lines)
    grid, warped = overlap.grid, np.zeros((3, *overlap.grid.shape), np.uint8)
    assert (grid.transform.b, grid.transform.d) == (0, 0)
    for own, target in zip(lines, warped, strict=True):
        source = {"src_transform": own.grid.transform, "src_crs": own.grid.crs}
        ids = own.read("ids", own.grid.window)
        reproject(
            ids, target, **source, dst_transform=grid.transform, dst_crs=grid.crs, tolerance=0
        )
    lowest, highest = np.where(warped, warped, 255).min(axis=0), warped.max(axis=0)
    assert ((layers["ids"] > 0) != (highest > 0)).mean() < 0.002
    assert (layers["ids"] == highest)[lowest == highest].mean() > 0.998
    assert overlap.disputed[0] == pytest.approx((lowest < highest).sum(), rel=0.01)
    assert np.isfinite(layers["confidence"]).sum() == overlap.mapped[0]


def test_lines_on_one_rotated_grid_keep_it_and_scattered_plots_make_no_mosaic():
    place = PLACE @ Affine.rotation(30)
    beside, far = (Grid(10, 10, place @ Affine.translation(x, 3), UTM) for x in (10, 40))
    assert natural_mosaic([Grid(10, 10, place, UTM), beside]) == Grid(13, 20, place, UTM)
    assert natural_mosaic([beside, far]) is None
    assert natural_mosaic([beside, Grid(10, 10)]) is None
