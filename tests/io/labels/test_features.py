import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import shapely
from affine import Affine
from rasterio.features import rasterize

from bandwise import BandwiseError, open_cube, read_labels
from bandwise.data.grid import Grid
from tests.label_files import GRID, UTM, block, centre, frame, named_pixels, write_raster

SHAPES = [block(1, 1, 3, 4), block(1, 5, 3, 2), block(10, 10, 5, 5), centre(19, 29)]
NAMES = ["forêt", "forêt", "Água", "bare soil"]


def expected():
    ids = np.zeros(GRID.shape, np.uint8)
    ids[1:4, 1:7], ids[10:15, 10:15], ids[19, 29] = 2, 3, 1
    return ids


@pytest.mark.parametrize("crs", [32633, 4326, 3035])
@pytest.mark.parametrize("suffix", [None, ".gpkg", ".shp", ".geojson", ".fgb"])
def test_formats_and_systems_give_the_same_labels(tmp_path, suffix, crs):
    source = frame([*SHAPES[:3], block(19, 29, 1, 1)], crop=NAMES, notes="x").to_crs(crs)
    if suffix:
        source.to_file(source := tmp_path / f"my fields{suffix}")
    labels = read_labels(source, GRID)
    np.testing.assert_array_equal(labels.to_array(), expected())
    assert labels.legend.names == ["bare soil", "forêt", "Água"]
    assert sorted(np.bincount(labels.groups)) == [1, 6, 12, 25]


@pytest.mark.parametrize(
    "transform", [UTM @ Affine.rotation(-66), UTM @ Affine.scale(1, -1), UTM @ Affine.scale(0.003)]
)
def test_rotated_south_up_and_fine_grids(transform):
    grid = Grid(20, 30, transform, GRID.crs)
    labels = read_labels(frame(SHAPES, grid, label=NAMES).to_crs(4326), grid)
    np.testing.assert_array_equal(labels.to_array(), expected())


@pytest.mark.parametrize("seed", range(5))
def test_polygons_cover_the_pixels_that_gdal_burns(seed):
    rng = np.random.default_rng(seed)
    shapes = []
    for middle in rng.uniform(-3, 30, (12, 2)):
        blobs = shapely.buffer(
            shapely.points(middle + rng.normal(0, 3, (6, 2))), rng.uniform(0.7, 3, 6)
        )
        shapes.append(shapely.union_all(blobs[:4]) - shapely.union_all(blobs[4:]).buffer(-0.5))
    ids = rng.integers(1, 4, len(shapes))
    covers = np.array([rasterize([shape], GRID.shape) for shape in shapes]) * ids[:, None, None]
    agreed = ((covers == 0) | (covers == covers.max(axis=0))).all(axis=0)
    labels = read_labels(frame(shapes, label=ids), GRID)
    np.testing.assert_array_equal(labels.to_array(), covers.max(axis=0) * agreed)
    assert labels.audit.counts["pixels_in_conflict"] == (~agreed).sum()
    assert (np.diff(labels.flat) > 0).all()


def test_lines_and_collections():
    line = shapely.LineString([(-1e7, 2.5), (3.5, 2.5)])
    both = shapely.GeometryCollection([shapely.MultiPoint([centre(9, 9)]), block(5, 5, 1, 2)])
    labels = read_labels(frame([line, both], label=["a", "b"]), GRID)
    assert named_pixels(labels) == {(2, c): "a" for c in range(4)} | dict.fromkeys(
        [(5, 5), (5, 6), (9, 9)], "b"
    )


def test_the_audit_counts_and_names_every_unusable_feature(tmp_path):
    values = np.random.default_rng(0).uniform(1, 2, (6, 20, 30)).astype(np.float32)
    values[:, 16:, :10] = -9999
    cube = open_cube(write_raster(tmp_path / "cube.tif", values, nodata=-9999))
    bow_tie = shapely.Polygon([(20, 0), (28, 8), (28, 0), (20, 8)])
    features = [
        (block(0, 0, 4, 4), "a"),
        (block(2, 2, 4, 4), "b"),
        (block(50, 50, 2, 2), "lost"),
        (block(17, 2, 2, 2), "a"),
        (block(8, 8, 2, 2), None),
        (block(12.1, 12.1, 0.3, 0.3), "b"),
        (bow_tie, "b"),
        (None, "a"),
        (centre(0, 0), "b"),
    ]
    shapes, names = zip(*features, strict=True)
    frame(list(shapes), label=names).to_file(tmp_path / "a.gpkg")
    labels = read_labels(tmp_path / "a.gpkg", cube)
    counts = labels.audit.counts
    assert counts["named"] == {
        "features_off_image": ["3"],
        "features_on_nodata": ["4"],
        "features_without_class": ["5"],
        "features_under_one_pixel": ["6"],
        "features_repaired": ["7"],
        "features_without_geometry": ["8"],
        "features_lost_to_conflict": ["9"],
        "features_in_conflict": ["1", "2", "9"],
    }
    assert (counts["features_unusable"], counts["pixels_in_conflict"]) == (6, 5)
    pixels = named_pixels(labels)
    assert (3, 3) not in pixels
    assert pixels[4, 20] == pixels[4, 27] == "b"
    assert "No usable pixel is left of: lost." in labels.audit.notes
    summary = json.loads(json.dumps(labels.summary()))
    assert [(c["name"], c["groups"]) for c in summary["classes"]] == [("a", 1), ("b", 2)]


def test_an_open_ring_and_projected_geojson_without_a_system(tmp_path):
    ring = [UTM @ corner for corner in [(0, 0), (2, 0), (2, 2), (0, 2)]]
    feature = {"geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": {"class": 4}}
    (tmp_path / "a.geojson").write_text(json.dumps({"type": "Feature", **feature}))
    assert read_labels(tmp_path / "a.geojson", GRID).flat.tolist() == [0, 1, 30, 31]


def test_nothing_on_the_image_is_refused_with_both_extents():
    with pytest.raises(BandwiseError, match=r"x 501000 to 501020.*x 500000 to 500300"):
        read_labels(frame([block(0, 100, 2, 2)], label=["a"]), GRID)


@pytest.mark.parametrize("down", [1, -1])
def test_shapes_drawn_over_an_image_with_no_georeference(down):
    drawn = frame(SHAPES, Grid(20, 30, Affine.scale(1, down), "EPSG:4326"), label=NAMES)
    np.testing.assert_array_equal(read_labels(drawn, Grid(20, 30)).to_array(), expected())
    with pytest.raises(BandwiseError, match="no georeference"):
        read_labels(frame(SHAPES, label=NAMES).to_crs(4326), Grid(100, 100))


@pytest.mark.parametrize(
    ("attributes", "ids", "names"),
    [
        ({"class": ["3", "3.0", "300", " 0"]}, [0, 3, 300], ["class 0", "class 3", "class 300"]),
        ({"site": ["n"] * 4, "kind": list("aabb")}, [1, 2], ["a", "b"]),
        ({"id": [7, 7, 9, 9]}, [7, 9], ["class 7", "class 9"]),
        ({"kind": ["Oak", "oak. ", "Oak", "ash"], "area": [1.5, 2, 3, 4]}, [1, 2], ["ash", "Oak"]),
        ({"class_id": [5, 5, 2, 2], "class_name": list("aabb")}, [2, 5], ["b", "a"]),
        ({"class": [5.0, 5, 2, 2], "name": list("aabb"), "site": list("wxyz")}, [2, 5], ["b", "a"]),
        (
            {"id": [9, 8, 7, 6], "class": ["p10", "p2", "p3", "p4"]},
            [1, 2, 3, 4],
            ["p2", "p3", "p4", "p10"],
        ),
    ],
)
def test_the_class_field_is_found(attributes, ids, names):
    legend = read_labels(frame(SHAPES, **attributes), GRID).legend
    assert (legend.ids.tolist(), legend.names) == (ids, names)


def test_several_likely_fields_are_refused():
    source = frame(SHAPES, level_1=list("aabb"), level_2=list("abcd"))
    with pytest.raises(BandwiseError, match=r"level_1.*level_2.*--label-field"):
        read_labels(source, GRID)
    with pytest.raises(BandwiseError, match="Did you mean 'level_2'"):
        read_labels(source, GRID, label_field="level2")
    assert read_labels(source, GRID, label_field="LEVEL_2", unlabelled="C").legend.names == list(
        "abd"
    )


def test_a_named_group_may_span_classes():
    labels = read_labels(
        frame(SHAPES, crop=NAMES, farm=["n", None, "n", None]), GRID, group_field="farm"
    )
    assert sorted(np.unique(labels.groups, return_counts=True)[1]) == [1, 6, 37]


def test_layers_and_qgis_styles(tmp_path):
    path = tmp_path / "a.gpkg"
    frame(SHAPES, cover=[1, 1, 2, 2]).to_file(path, layer="train")
    style = """<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'><qgis>
        <renderer-v2 attr="cover"><categories><category value="2" label="reed" symbol="0"/>
        </categories><symbols><symbol name="0"><layer><Option><Option name="color"
        value="1,2,3,255,rgb:0,0,0,1"/></Option></layer></symbol></symbols></renderer-v2></qgis>"""
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE layer_styles (f_table_name, styleQML, useAsDefault)")
        database.execute("INSERT INTO layer_styles VALUES ('train', ?, 1)", [style])
    entry = read_labels(path, GRID).legend.classes[1]
    assert (entry.name, entry.colour) == ("reed", (1, 2, 3))

    frame(SHAPES[:1], cover=[5]).to_file(path, layer="test")
    with pytest.raises(BandwiseError, match=r"--layer.*train, test"):
        read_labels(path, GRID)
    assert read_labels(path, GRID, layer="test").legend.ids.tolist() == [5]


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.geojson"])
def test_a_damaged_file_is_refused(tmp_path, name):
    path = tmp_path / name
    frame(SHAPES[:3], label=NAMES[:3]).to_file(path)
    whole = path.read_bytes()
    for size in (0, 60, len(whole) // 2):
        path.write_bytes(whole[:size])
        with pytest.raises(BandwiseError, match=name):
            read_labels(path, GRID)


def test_a_polygon_past_the_limit_is_refused_before_any_pixel_is_listed():
    grid = Grid(100_000, 100_000, UTM, GRID.crs)
    assert len(read_labels(frame([block(90_000, 90_000, 9, 9)], label=[1]), grid)) == 81
    with pytest.raises(BandwiseError, match="10,000,000,000 pixels"):
        read_labels(frame([block(0, 0, 100_000, 100_000)], label=[1]), grid)


def test_a_pixel_under_two_features_of_one_class_joins_the_leftmost():
    labels = read_labels(frame([block(0, 2, 1, 3), block(0, 0, 1, 4)], label=["oak", "oak"]), GRID)
    assert labels.groups.tolist() == [1, 1, 1, 1, 0]
