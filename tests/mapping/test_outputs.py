import json
import shutil
import subprocess
from itertools import product

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
import spectral
from affine import Affine
from PIL import Image
from rasterio.features import rasterize, shapes
from scipy.ndimage import gaussian_filter

from bandwise import BandwiseError
from bandwise.data.grid import Grid
from bandwise.data.legend import Legend
from bandwise.io.class_map import open_map
from bandwise.io.open_cube import open_cube
from bandwise.mapping import geotiff, polygons
from bandwise.mapping.engine import map_to_arrays
from bandwise.mapping.formats import check_format
from bandwise.mapping.overviews import commonest, mean
from bandwise.mapping.sparse import write_sparse
from bandwise.mapping.to_files import Outputs, map_to_files
from bandwise.models.adaptation import Adaptation
from tests.mapping.stubs import TRANSFORM, box_model, whole_numbers, write_geotiff

PLENTY = 10**11
SETTLED = {"adaptation": Adaptation(1), "memory": PLENTY}
NAMES = ["<script>&", "=SUM(A1), {x}", "Forêt\x07"]
ROTATED = TRANSFORM @ Affine.rotation(30)


def mapped_to(tmp_path, name, ids, transform=TRANSFORM, rejects=False, **options):
    cube = open_cube(write_geotiff(tmp_path / "cube.tif", whole_numbers(30, 41), transform))
    legend = Legend.of(ids, dict(zip(ids, NAMES, strict=True)))
    fitted = box_model(cube, legend, halo=1, rejects=rejects)
    outputs = Outputs(tmp_path / name)
    summary, _ = map_to_files(cube, fitted, outputs, tmp_path / "tiles", **SETTLED, **options)
    return outputs.map, legend, map_to_arrays(cube, fitted).ids, summary


@pytest.mark.parametrize("ids", [(1, 2, 7), (0, 3, 300), (-5, 0, 100_000), (1, 2, 2**40)])
def test_geotiff_keeps_the_users_ids_and_grid(tmp_path, ids):
    path, legend, expected, summary = mapped_to(tmp_path, "map.tif", ids, ROTATED, rejects=True)
    with rasterio.open(path) as file:
        np.testing.assert_array_equal(file.read(1), expected)
        assert (file.nodata, file.transform, file.crs) == (legend.nodata, ROTATED, "EPSG:32633")
    assert summary.pixels == {i: (expected == i).sum() for i in ids}
    assert summary.unknown == (expected == legend.unknown).sum() > 0
    assert f"{summary.unknown_share:.1%}" in summary.notes[-1]
    assert open_map(path).recorded == legend


@pytest.mark.skipif(not shutil.which("gdalinfo"), reason="needs GDAL's programs")
@pytest.mark.parametrize(
    ("name", "ids"),
    [("m.tif", (1, 2, 7)), ("m.tif", (0, 3, 300)), ("m.png", (1, 2, 7)), ("m.hdr", (0, 3, 300))],
)
def test_gdalinfo_shows_names_colours_and_no_data(tmp_path, name, ids):
    path, legend, _, _ = mapped_to(tmp_path, name, ids)
    data = str(path).replace(".hdr", ".img")
    described = json.loads(subprocess.check_output(["gdalinfo", "-json", data]))
    band = described["bands"][0]
    assert band["noDataValue"] == legend.nodata
    assert [band["categories"][i] for i in (ids[0], ids[2])] in (
        ["<script>&", "Forêt "],
        ["<script>&", "Forêt"],
    )
    for entry in legend:
        assert band["colorTable"]["entries"][entry.id] == [*entry.colour, 255]
    assert described["geoTransform"] == list(TRANSFORM.to_gdal())
    assert "33N" in described["coordinateSystem"]["wkt"]
    if name != "m.hdr":
        assert described["rat"]["row"][1]["f"] == [ids[1], NAMES[1], *legend.classes[1].colour]


@pytest.mark.parametrize("name", ["m.tif", "m.hdr", "m.HDR", "m.png"])
def test_a_map_records_its_training_pixels_without_sidecars(tmp_path, name):
    path, legend, expected, _ = mapped_to(tmp_path, name, (1, 2, 7))
    for sidecar in tmp_path.glob("*.aux.xml"):
        sidecar.unlink()
    found = open_map(path)
    assert (found.recorded, found.training_pixels.flat.tolist()) == (legend, [0, 1])
    np.testing.assert_array_equal(found.raster.read(found.grid.window), expected)


def test_envi_is_a_classification_to_another_reader(tmp_path):
    path, _, expected, _ = mapped_to(tmp_path, "map.hdr", (1, 2, 4))
    image = spectral.envi.open(path)
    assert image.metadata["file type"] == "ENVI Classification"
    assert image.metadata["class names"][:4] == [
        "Unclassified",
        "<script>&",
        "=SUM(A1); (x)",
        "Unused",
    ]
    assert str(tmp_path) not in path.read_text(encoding="utf-8")
    np.testing.assert_array_equal(image.read_band(0), expected)


@pytest.mark.parametrize("ids", [(1, 2, 7), (0, 3, 300)])
def test_png_shows_the_colours_and_leaves_no_data_clear(tmp_path, ids):
    path, legend, expected, _ = mapped_to(tmp_path, "map.png", ids)
    with Image.open(path) as image:
        picture = np.asarray(image.convert("RGBA"))
    assert (picture[expected == legend.nodata, 3] == 0).all()
    for entry in legend:
        assert (picture[expected == entry.id] == (*entry.colour, 255)).all()


@pytest.mark.parametrize("room", ["ample", "none"])
def test_polygons_cover_the_map_and_join_across_blocks(tmp_path, monkeypatch, room):
    monkeypatch.setattr(polygons, "_BLOCK", 16)
    if room == "none":
        monkeypatch.setattr(polygons, "_VERTEX_BYTES", PLENTY)
    path, _, expected, summary = mapped_to(tmp_path, "map.gpkg", (1, 2, 7), ROTATED)
    table = pyogrio.read_dataframe(path)
    pairs = zip(table.geometry, table.class_id, strict=True)
    np.testing.assert_array_equal(rasterize(pairs, expected.shape, transform=ROTATED), expected)
    assert table.crs.to_epsg() == 32633
    assert set(table["class"]) == set(NAMES)
    assert shapely.is_valid(table.geometry).all()
    np.testing.assert_allclose(table.area, 4 * table.pixels)
    np.testing.assert_allclose(table.hectares, table.area / 10_000)
    whole = len(table) == len(list(shapes(expected, expected > 0)))
    assert whole == (room == "ample") == ("cut into" not in " ".join(summary.notes))


def test_large_outputs_are_cloud_optimised_with_overviews_of_real_classes(tmp_path):
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(40, 1100, 4)), (6, 6, 0))
    cube = open_cube(write_geotiff(tmp_path / "cube.tif", np.float32(np.round(noise * 20) + 5)))
    fitted = box_model(cube, Legend.of([10, 20, 30]))
    outputs = Outputs(*(tmp_path / f"{name}.tif" for name in ("map", "confidence", "all")))
    map_to_files(cube, fitted, outputs, tmp_path / "tiles", **SETTLED, tile_size=300)
    for path, expected in zip(
        outputs.paths, map_to_arrays(cube, fitted, probabilities=True), strict=True
    ):
        with rasterio.open(path) as file:
            assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
            assert file.overviews(1) == [2, 4]
            np.testing.assert_array_equal(file.read().transpose(1, 2, 0).squeeze(), expected)
    with rasterio.open(outputs.probabilities) as file:
        assert list(file.descriptions) == fitted.legend.names
    with rasterio.open(outputs.map, overview_level=1) as file:
        assert set(np.unique(file.read())) == {10, 20, 30}
    with rasterio.open(outputs.probabilities, overview_level=1) as file:
        means = expected.reshape(10, 4, 275, 4, 3).mean(axis=(1, 3))
        np.testing.assert_allclose(file.read().transpose(1, 2, 0), means, atol=1e-6)


def test_overviews_ignore_no_data():
    squares = np.array(list(product(range(4), repeat=4)), np.uint8)
    for square, chosen in zip(squares, commonest(squares.reshape(-1, 2, 2), 0).flat, strict=True):
        votes = np.bincount(square, minlength=4)[1:]
        assert votes[int(chosen) - 1] == votes.max()
        assert (chosen == 0) == (not square.any())
    values = np.float32([[[1, np.nan, 4], [2, np.nan, 6], [np.nan, np.nan, 7]]])
    np.testing.assert_array_equal(mean(values), [[[1.5, 5], [np.nan, 7]]])


def test_a_file_that_might_pass_four_gigabytes_is_a_bigtiff(tmp_path, monkeypatch):
    assert mapped_to(tmp_path, "small.tif", (1, 2, 7))[0].read_bytes()[:3] == b"II*"
    monkeypatch.setattr(geotiff, "_CLASSIC_TIFF_BYTES", 1000)
    assert mapped_to(tmp_path, "large.tif", (1, 2, 7))[0].read_bytes()[:3] == b"II+"


@pytest.mark.parametrize("folds", [1, 3, 5])
def test_sparse_bands_hold_exactly_their_pixels(tmp_path, folds):
    rng, grid = np.random.default_rng(0), Grid(530, 600, TRANSFORM)
    bands = {
        f"fold {n}": (rng.choice(530 * 600, 900, replace=False), rng.integers(1, 3, 900))
        for n in range(folds)
    }
    write_sparse(tmp_path / "split.tif", grid, bands, Legend.of([1, 2], {1: "train", 2: "test"}))
    with rasterio.open(tmp_path / "split.tif") as file:
        assert file.descriptions == tuple(bands)
        assert "red" not in [kind.name for kind in file.colorinterp]
        for band, (flat, values) in zip(file.read(), bands.values(), strict=True):
            assert np.count_nonzero(band) == 900
            np.testing.assert_array_equal(band.ravel()[flat], values)


def test_formats_that_cannot_work_are_refused(tmp_path):
    with pytest.raises(BandwiseError, match=r"\.tif .* \.gpkg"):
        check_format(tmp_path / "map.jpg", Legend.of([1, 2]))
    with pytest.raises(BandwiseError, match="from -1 to 2"):
        check_format(tmp_path / "map.hdr", Legend.of([-1, 2]))
