import csv
import json
from collections import Counter

import geopandas
import numpy as np
import pytest
import shapely
from affine import Affine
from pyproj import CRS, Geod
from rasterio.features import geometry_mask
from scipy import ndimage

import bandwise
from bandwise.assess import zonal
from bandwise.data.grid import Grid
from bandwise.data.legend import Legend
from bandwise.io.class_map import map_tags
from bandwise.io.labels import id_raster
from tests.label_files import GRID, UTM, block, frame, write_raster

IDS = np.random.default_rng(0).integers(0, 4, GRID.shape).astype(np.uint8)
TILED = {"tiled": True, "blockxsize": 16, "blockysize": 16}


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(id_raster, "_TILE_PIXELS", 256)
    monkeypatch.setattr(zonal, "_CELLS", 20)


@pytest.fixture
def class_map(tmp_path):
    return write_raster(tmp_path / "map.tif", IDS, nodata=0, **TILED)


def counts(rows):
    return {(row["zone"], row["class_id"]): row["pixels"] for row in rows if row["pixels"]}


def expected(zone, values):
    return {(zone, i): count for i, count in Counter(values[values > 0].tolist()).items()}


@pytest.mark.parametrize("transform", [UTM, UTM @ Affine.rotation(25)])
def test_overlapping_zones_in_another_system_equal_a_rasterio_count(tmp_path, transform):
    rng = np.random.default_rng(1)
    shapes = shapely.convex_hull(shapely.multipoints(rng.uniform(-4, 32, (30, 5, 2))))
    shapes[::3] = shapely.difference(shapes[::3], shapely.Point(14, 11).buffer(3.3))
    zones = frame(shapes, Grid(*GRID.shape, transform, GRID.crs), name=np.arange(30) + 100)
    path = write_raster(tmp_path / "map.tif", IDS, transform, nodata=0, **TILED)
    rows = bandwise.tabulate(path, zones=zones.to_crs(4326))
    truth = {}
    for name, shape in zip(zones.name, zones.geometry, strict=True):
        truth |= expected(name, IDS[geometry_mask([shape], IDS.shape, transform, invert=True)])
    assert counts(rows) == truth
    for row in rows:
        total = sum(count for (zone, _), count in truth.items() if zone == row["zone"])
        assert row["hectares"] == pytest.approx(row["pixels"] / 100)
        assert row["share"] == (pytest.approx(row["pixels"] / total) if total else None)


def test_awkward_zones_each_keep_their_rows(class_map, cli, tmp_path):
    shapes = {
        block(0, 0, 4, 4): "Blé",
        block(2, 0, 4, 4): "Blé",
        shapely.MultiPolygon([block(10, 0, 4, 4), block(12, 0, 4, 4)]): "=1+1",
        block(0, 10, 2, 2): None,
        block(0, 26, 3, 9): "007",
        block(50, 50, 3, 3): "far",
        block(5.1, 5.1, 0.2, 0.2): "tiny",
        None: "shapeless",
    }
    frame(list(shapes), Farm=list(shapes.values())).to_file(tmp_path / "zones.gpkg")
    command = "tabulate", class_map, "--zones", tmp_path / "zones.gpkg", "--zone-field", "farm"
    outcome = cli(*command, "--out", tmp_path / "table.csv", "--json")
    rows = json.loads(outcome.out)
    assert counts(rows) == (
        expected("Blé", IDS[:6, :4])
        | expected("=1+1", IDS[10:16, :4])
        | expected("feature 4", IDS[:2, 10:12])
        | expected("007", IDS[:3, 26:])
    )
    assert "3 of the 7 zones (far, tiny, shapeless)" in outcome.err
    with (tmp_path / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        lines = list(csv.reader(file))
    assert lines[0] == ["zone", "class_id", "class", "pixels", "hectares", "share"]
    assert {"Blé", "'=1+1", "007"} < {line[0] for line in lines}
    assert lines[-3] == ["far", "", "", "0", "0.0", ""]

    assert cli(*command, "--out", tmp_path / "table.gpkg").status == 0
    layer = geopandas.read_file(tmp_path / "table.gpkg")
    assert counts(layer.to_dict("records")) == counts(rows)
    assert layer.class_id.isna().sum() == 3
    assert (layer.crs.to_epsg(), layer.area[0]) == (32633, 2400)


def test_a_zone_that_overhangs_the_map_is_named(tmp_path, caplog):
    path = write_raster(tmp_path / "map.tif", IDS + 1)
    bandwise.tabulate(path, zones=frame([block(0, 0, 20, 9), block(0, 26, 3, 9)], plot=["a", "b"]))
    assert "only part of 1 of the 2 zones (b)" in caplog.text


def test_zones_are_named_by_a_field_that_tells_them_apart(class_map):
    fields = {"name": ["a", "a"], "plot_area": [16, 9], "plot_ha": [0.2, 0.1], "code": ["x", "y"]}
    zones = frame([block(0, 0, 4, 4), block(9, 9, 3, 3)], **fields)
    assert {row["zone"] for row in bandwise.tabulate(class_map, zones=zones)} == {"x", "y"}
    unnamed = zones.drop(columns="code")
    assert {row["zone"] for row in bandwise.tabulate(class_map, zones=unnamed)} == {0, 1}


def test_hectares_in_degrees_are_those_of_the_ellipsoid(tmp_path):
    ids = np.repeat([1, 2], 10)[:, None] * np.ones((20, 30), np.uint8)
    path = write_raster(
        tmp_path / "map.tif", ids.astype(np.uint8), Affine(0.1, 0, 10, 0, -0.1, 61), 4326, **TILED
    )
    boxes = shapely.segmentize(shapely.box(10, [60, 59], 13, [61, 60]), 0.01)
    hectares = np.array([Geod(ellps="WGS84").geometry_area_perimeter(b)[0] for b in boxes]) / 1e4
    rows = bandwise.tabulate(path)
    assert [row["zone"] for row in rows] == ["all", "all"]
    np.testing.assert_allclose([row["hectares"] for row in rows], hectares, rtol=1e-5)
    np.testing.assert_allclose([row["share"] for row in rows], hectares / hectares.sum(), rtol=1e-5)


@pytest.mark.parametrize("min_pixels", [1, 4])
def test_objects_span_windows_and_equal_scipys(tmp_path, min_pixels):
    rng = np.random.default_rng(2)
    ids = (rng.integers(1, 4, (40, 50)) * (rng.random((40, 50)) < 0.36)).astype(np.uint8)
    path = write_raster(tmp_path / "map.tif", ids, None, **TILED)
    rows = bandwise.tabulate(path, tmp_path / "out.gpkg", objects=True, min_pixels=min_pixels)
    regions, count = ndimage.label(ids, np.ones((3, 3)))
    masks = [mask for i in range(count) if (mask := regions == i + 1).sum() >= min_pixels]
    truth = {}
    for number, mask in enumerate(masks, 1):
        truth |= expected(number, ids[mask])
    assert counts(rows) == truth
    layer = geopandas.read_file(tmp_path / "out.gpkg")
    for row, outline in zip(rows, layer.geometry, strict=True):
        mask = masks[row["zone"] - 1]
        assert row["verdict"] == f"class {np.bincount(ids[mask]).argmax()}"
        assert np.allclose((row["row"], row["column"]), ndimage.center_of_mass(mask), atol=0.501)
        assert (row["hectares"], outline.area) == (None, mask.sum())


def test_rejected_ground_is_a_class_and_no_data_is_none(tmp_path):
    legend = Legend.of([0, 5], {0: "soil", 5: "wheat"})
    ids = np.array([[0, 5, 5, legend.nodata, legend.unknown]], np.uint8)
    tags = map_tags(legend, [], Grid(1, 5, UTM, CRS(32633).to_wkt()), "")
    path = write_raster(tmp_path / "map.tif", ids, tags=tags, nodata=legend.nodata)
    shares = {row["class"]: row["share"] for row in bandwise.tabulate(path)}
    assert shares == {"soil": 0.25, "wheat": 0.5, "unknown": 0.25}
    verdicts = [row["verdict"] for row in bandwise.tabulate(path, objects=True)]
    assert verdicts == ["wheat", "wheat", "unknown"]


def test_a_map_with_no_large_object_gives_an_empty_table(class_map, tmp_path):
    for name in "none.csv", "none.gpkg":
        assert bandwise.tabulate(class_map, tmp_path / name, objects=True, min_pixels=9999) == []
    assert (tmp_path / "none.csv").read_text().startswith("zone,class_id")


def test_mistakes_are_refused_and_lose_nothing(class_map, cli, tmp_path):
    zones = tmp_path / "zones.gpkg"
    frame([block(0, 0, 4, 4)], name=["a"]).to_file(zones)
    frame([block(90, 90, 4, 4)]).to_file(tmp_path / "far.gpkg")
    for options, message in [
        (("--out", tmp_path / "table.xlsx"), ".csv or .gpkg"),
        (("--zones", zones, "--objects"), "not both"),
        (("--zone-field", "name"), "Add --zones"),
        (("--zones", zones, "--zone-field", "nme"), "Did you mean 'name'"),
        (("--zones", zones, "--out", zones, "--overwrite"), "one of the inputs"),
        (("--zones", class_map), "is a raster"),
        (("--zones", tmp_path / "far.gpkg"), "Nothing in"),
    ]:
        assert message in cli("tabulate", class_map, *options).err
    assert list(geopandas.read_file(zones).name) == ["a"]
