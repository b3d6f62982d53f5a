"""Labels that were once misplaced, lost or invented, and those from annotation tools."""

import base64
import io
import json

import geopandas
import numpy as np
import pytest
import xarray
from PIL import Image, ImageFilter
from pyproj import CRS

import bandwise
from bandwise import BandwiseError, read_labels
from bandwise.data.grid import Grid
from tests.cube_files import noise, write_envi, write_pages
from tests.label_files import GRID, UTM, block, centre, frame, named_pixels, write_raster

PLAIN = Grid(20, 30)
IDS = np.zeros((20, 30), np.uint8)
IDS[2:6, 3:9], IDS[11:18, 14:22] = 1, 2
BLOCKS = [block(2, 3, 4, 6), block(11, 14, 7, 8)]
PLOTS = [centre(*divmod(n, 30)) for n in range(60)]
NUMBERS = np.arange(60)


def assert_classes(labels, names, ids=IDS):
    expected = {(r, c): names[ids[r, c] - 1] for r, c in np.argwhere(ids).tolist()}
    assert named_pixels(labels) == expected


@pytest.mark.parametrize(
    "attributes",
    [
        {"indvdID": [f"SITE{min(n, 58):05}" for n in NUMBERS]},
        {"tree": [f"T{n % 33}" for n in NUMBERS]},
        {"cover_pct": NUMBERS % 9 * 10, "habitat": ["fen", "bog"] * 30},
        {"cover": NUMBERS % 33 * 3},
        {"cropHeight": NUMBERS % 5},
        {"nitrogen": NUMBERS % 33},
        {"crop": [f"{n / 7:.2f}" for n in NUMBERS]},
        {"plot": NUMBERS % 6},
    ],
)
def test_identifiers_and_measurements_are_not_taken_for_classes(attributes):
    with pytest.raises(BandwiseError, match=r"--label-field.*Continuous targets"):
        read_labels(frame(PLOTS, **attributes), GRID)


def test_the_class_field_beside_measurements_or_by_the_style(tmp_path):
    plots = frame(PLOTS, cover_pct=NUMBERS, species=["oak", "ash"] * 30, lai=NUMBERS / 7)
    assert read_labels(plots, GRID).legend.names == ["ash", "oak"]
    with pytest.raises(BandwiseError, match="Continuous targets"):
        read_labels(plots, GRID, label_field="lai")
    frame(BLOCKS, owner=["x", "y"], habitat=["fen", "bog"]).to_file(tmp_path / "a.shp")
    style = '<qgis><renderer-v2 attr="habitat"><categories/></renderer-v2></qgis>'
    (tmp_path / "a.qml").write_text(style)
    assert_classes(read_labels(tmp_path / "a.shp", GRID), ["fen", "bog"])


@pytest.mark.parametrize(
    ("field", "values"),
    [("hybrid", "ab"), ("taxonID", "ab"), ("sample", "ab"), ("clc", (111, 512))],
)
def test_a_lone_field_of_few_values_is_the_class(field, values):
    labels = read_labels(frame(PLOTS, **{field: [*values] * 30}, treeID=NUMBERS), GRID)
    assert labels.audit.counts["field"] == field


def test_degrees_are_not_pixels(tmp_path):
    (path := tmp_path / "a.csv").write_text("longitude,latitude,class\n3.5,4.5,a\n12.1,15.2,b\n")
    with pytest.raises(BandwiseError, match="no georeference"):
        read_labels(path, PLAIN)


def placed(values):
    places = {"y": UTM.f - 5 - 10 * np.arange(20), "x": UTM.c + 5 + 10 * np.arange(30)}
    system = {"spatial_ref": ((), 0, {"crs_wkt": GRID.crs})}
    return xarray.DataArray(values, places | system, ("y", "x"))


def test_a_data_array_keeps_its_place():
    array = placed(IDS)
    for labels in (array.sortby("y"), array.T, array[1:19, 2:25].expand_dims("band")):
        assert np.array_equal(read_labels(labels, GRID).to_array(), IDS)
    assert (
        bandwise.evaluate(array.sortby("y"), frame(BLOCKS, label=[1, 2]))["overall_accuracy"] == 1
    )


def test_roi_pixels_lie_on_the_grid_that_they_were_drawn_on(tmp_path):
    def read(tie, size, grid=GRID):
        drawn = f"coordSys={{{CRS(32633).to_wkt('WKT1_ESRI')}}} tiePoint={tie} pixelSize={size}"
        (path := tmp_path / "a.xml").write_text(
            f'<RegionsOfInterest><Region name="a"><PixelDef><SpatialRef>{drawn} dims=8,5 rotation=0'
            "</SpatialRef><Coordinates>2 1</Coordinates></PixelDef></Region></RegionsOfInterest>"
        )
        return sorted(named_pixels(read_labels(path, grid)))

    assert read("0,0,500050,5799970", "10,10") == read("1,1,500050,5799970", "10,10") == [(4, 7)]
    assert read("0,0,500000,5800000", "20,20") == [(2, 4), (2, 5), (3, 4), (3, 5)]
    assert read("0,0,500050,5799970", "10,10", Grid(5, 8)) == [(1, 2)]
    with pytest.raises(BandwiseError, match="5 x 8"):
        read("0,0,500050,5799970", "10,10", PLAIN)


def test_every_page_of_a_tiff(tmp_path):
    pages = np.dstack([IDS * (IDS == 1), 0 * IDS, IDS * (IDS == 2)])
    path = write_pages(tmp_path / "a.tif", pages)
    assert_classes(read_labels(path, PLAIN), ["class 1", "class 2"])
    assert len(read_labels(path, PLAIN, layer="3")) == 56
    masks = write_pages(tmp_path / "b.tif", (pages > 0).astype(np.uint8))
    assert_classes(read_labels(masks, PLAIN), ["page 1", "page 3"])


def test_a_mask_for_each_class(tmp_path):
    masks = {"fat": IDS == 1, "lean meat": IDS == 2}
    paths = [tmp_path / f"day1_{name}_mask.png" for name in masks]
    for path, mask in zip(paths, masks.values(), strict=True):
        Image.fromarray(mask.astype(np.uint8) * 255).save(path)
    for source in (paths, tmp_path, tmp_path / "*.png", masks):
        assert_classes(read_labels(source, PLAIN), list(masks))
    one_hot = np.stack(list(masks.values())).astype(np.uint8)
    np.save(tmp_path / "a.npy", np.moveaxis(one_hot, 0, 2))
    for source in (one_hot, tmp_path / "a.npy"):
        assert np.array_equal(read_labels(source, PLAIN).to_array(), IDS)
    for path, mask in zip(paths, masks.values(), strict=True):
        Image.fromarray(mask[..., None] * np.array([255, 0, 0, 255], np.uint8)).save(path)
    assert_classes(read_labels(paths, PLAIN), list(masks))
    assert np.array_equal(
        read_labels(write_raster(tmp_path / "a.tif", one_hot), GRID).to_array(), IDS
    )


def test_several_files_match_by_name_and_lose_only_their_conflicts(tmp_path):
    frame(BLOCKS, crop=["rye", "oat"], farm=["a", "b"]).to_file(tmp_path / "a.gpkg")
    more = [centre(2, 3), centre(0, 0), centre(0, 5)]
    frame(more, crop=["oat", "Rye", "hop"], farm=["c", "c", "A"]).to_file(tmp_path / "b.gpkg")
    labels = read_labels(sorted(tmp_path.iterdir()), GRID, group_field="farm")
    found = named_pixels(labels)
    assert (len(found), found[0, 0], found[0, 5], found[2, 4]) == (81, "rye", "hop", "rye")
    assert labels.audit.counts["pixels_in_conflict"] == 1
    assert sorted(np.unique(labels.groups, return_counts=True)[1]) == [1, 24, 56]


@pytest.mark.parametrize(("dtype", "top"), [("u1", 255), ("i4", 255), ("u2", 65535)])
def test_a_background_at_the_top_of_the_range(dtype, top):
    for values in ([top, 1, 2], [top, 0, 1]):
        labels = read_labels(np.array(values, dtype)[IDS], PLAIN)
        assert (len(labels), labels.legend.ids.tolist()) == (80, values[1:])


def test_blurred_masks_are_refused(tmp_path):
    picture = Image.fromarray(IDS.repeat(3, 0).repeat(3, 1) * 120)
    picture.save(tmp_path / "a.jpg")
    picture.filter(ImageFilter.GaussianBlur(0.7)).save(tmp_path / "a.png")
    for path in tmp_path.iterdir():
        with pytest.raises(BandwiseError, match="JPEG"):
            read_labels(path, Grid(60, 90))


def test_long_lists_of_class_names(tmp_path):
    names = ["Unclassified", *(f"Mineral {n} " + "x" * 60 for n in range(1, 250))]
    fields = {"class_names": names, "map_info": "{UTM,1,1,500010,5800000,10,10,33,North,WGS-84}"}
    labels = read_labels(write_envi(tmp_path / "a.img", IDS[..., None], **fields), GRID)
    assert_classes(labels, names[1:], np.roll(IDS, 1, axis=1))


def test_names_in_a_value_attribute_table(tmp_path):
    table = {"Value": [2, 1], "Count": [56.0, 24], "Habitat": ["bog", "fen"], "Red": [1.0, 0.2]}
    frame(BLOCKS, **table, Green=0.0, Blue=0.0).to_file(tmp_path / "table.shp")
    (tmp_path / "table.dbf").rename(tmp_path / "a.tif.vat.dbf")
    labels = read_labels(write_raster(tmp_path / "a.tif", IDS), GRID)
    assert_classes(labels, ["fen", "bog"])
    assert labels.legend.classes[1].colour == (255, 0, 0)


def test_no_geojson_feature_vanishes(tmp_path):
    document = json.loads(frame(BLOCKS, label=["fen", "bog"]).to_json())
    del document["features"][0]["type"]
    document["features"] += [None, {"type": "Feature", "id": "1", "properties": {"label": "fen"}}]
    (path := tmp_path / "a.geojson").write_text(json.dumps(document))
    labels = read_labels(path, GRID)
    assert_classes(labels, ["fen", "bog"])
    assert (labels.audit.counts["features"], labels.audit.counts["features_unusable"]) == (4, 2)


def test_labelme(tmp_path):
    Image.fromarray(np.eye(2, dtype=bool)).save(picture := io.BytesIO(), "PNG")
    mask = base64.b64encode(picture.getvalue()).decode()
    shapes = [
        {"label": "apple", "shape_type": "rectangle", "points": [[22, 18], [14, 11]]},
        {"label": "bruise", "shape_type": "circle", "points": [[17, 14], [18, 14]]},
        {"label": "leaf", "shape_type": "polygon", "points": [[3, 2], [9, 2], [9, 6], [3, 6]]},
        {"label": None, "shape_type": "point", "points": [[25, 5]]},
        {"label": "leaf", "shape_type": "point", "points": [[28.7, 0.2]]},
        {"label": "leaf", "shape_type": "mask", "points": [[0, 18], [1, 19]], "mask": mask},
    ]
    (path := tmp_path / "a.json").write_text(
        json.dumps({"shapes": shapes, "imageHeight": 20, "imageWidth": 30, "imagePath": "a.png"})
    )
    ids = IDS.copy()
    ids[13:15, 16:18], ids[[0, 18, 19], [28, 0, 1]] = 3, 1
    assert_classes(read_labels(path, GRID), ["leaf", "apple", "bruise"], ids)
    with pytest.raises(BandwiseError, match="20 x 30"):
        read_labels(path, Grid(40, 60))


def test_napari(tmp_path):
    (points := tmp_path / "points.csv").write_text(
        "index,axis-0,axis-1,axis-2,label\n0,7.0,2.6,4.4,fen\n1,7.0,-0.3,20,bog\n"
    )
    assert named_pixels(read_labels(points, GRID)) == {(3, 4): "fen", (0, 20): "bog"}
    (tmp_path / "fen.csv").write_text("index,axis-0,axis-1\n0,1,2\n")
    corners = enumerate(["4.5,4.5", "4.5,6.5", "5.5,6.5", "5.5,4.5"])
    (tmp_path / "bog.csv").write_text(
        "index,shape-type,vertex-index,axis-0,axis-1\n"
        + "".join(f"0,rectangle,{n},{corner}\n" for n, corner in corners)
    )
    layers = read_labels([tmp_path / "fen.csv", tmp_path / "bog.csv"], PLAIN)
    assert named_pixels(layers) == {(1, 2): "fen", (5, 5): "bog", (5, 6): "bog"}


def test_kml_with_a_folder_for_each_class(tmp_path):
    def folder(name, shape):
        ring = " ".join(f"{x},{y}" for x, y in shape.exterior.coords)
        return (
            f"<Folder><name>{name}</name><Placemark><name>Untitled Polygon</name><Polygon>"
            f"<outerBoundaryIs><LinearRing><coordinates>{ring}</coordinates></LinearRing>"
            "</outerBoundaryIs></Polygon></Placemark></Folder>"
        )

    folders = "".join(map(folder, ["fen", "wet bog"], frame(BLOCKS).to_crs(4326).geometry))
    (path := tmp_path / "a.kml").write_text(
        '<kml xmlns="http://www.opengis.net/kml/2.2"><Document><name>Survey</name>'
        f"<Folder><name>Training</name>{folders}</Folder></Document></kml>"
    )
    assert_classes(read_labels(path, GRID), ["fen", "wet bog"])


def test_unclassified_ground_is_no_stratum_and_still_an_error(tmp_path):
    names = {"class_names": ["Unclassified", "a", "b"], "file_type": "ENVI Classification"}
    header = write_envi(tmp_path / "map.img", IDS[..., None], **names)
    for source in (header, IDS, IDS.astype(int) - 1 + (IDS > 0), placed(IDS)):
        result = bandwise.sample(source, tmp_path / "p.gpkg", points=20, overwrite=True)
        assert set(geopandas.read_file(tmp_path / "p.gpkg").stratum) == {1, 2}
        assert result["unclassified_share"] == pytest.approx(520 / 600)
    reference = IDS.copy()
    reference[0, :20] = 1
    assert bandwise.evaluate(header, reference)["overall_accuracy"] == 0.8


def test_every_one_of_several_label_options_counts(tmp_path, cli):
    cube = write_raster(tmp_path / "cube.tif", noise((6, 20, 30)))
    options = []
    for name, shape in zip(("fen", "bog"), BLOCKS, strict=True):
        frame([shape], id=[0]).to_file(tmp_path / f"{name}.gpkg")
        options += ["--labels", tmp_path / f"{name}.gpkg"]
    classes = json.loads(cli("info", cube, *options, "--json").out)["labels"]["classes"]
    assert {entry["name"]: entry["pixels"] for entry in classes} == {"fen": 24, "bog": 56}
    assert bandwise.info(cube, options[1::2])["labels"]["pixels"] == 80


def test_a_map_as_a_data_array(tmp_path):
    values = noise((6, 20, 30)) + 500 * IDS.astype("u2")
    path = write_raster(tmp_path / "cube.tif", values)
    fields = frame(BLOCKS, label=["fen", "wet bog"])
    model = bandwise.fit(
        path, frame([block(2, 3, 2, 6), block(11, 14, 2, 8)], label=fields.label), "svm"
    )
    mapped = model.predict(path, xarray=True)
    assert np.array_equal(mapped, model.predict(path))
    xarray.testing.assert_equal(mapped, placed(mapped.values))
    assert CRS(mapped.spatial_ref.crs_wkt).to_epsg() == 32633
    checked = bandwise.evaluate(mapped.sortby("y"), fields)
    assert (checked["training_pixels_left_out"], checked["overall_accuracy"]) == (28, 1)
    assert {row["class"] for row in bandwise.tabulate(mapped)} == {"fen", "wet bog"}
    named = xarray.DataArray(values, {"lat": np.arange(20) ** 2}, ("band", "lat", "lon"))
    assert model.predict(named, xarray=True).lat.equals(named.lat)
    result = bandwise.Result(model, {}, tmp_path)
    bandwise.predict(model, path, tmp_path / "map.tif")
    assert bandwise.tabulate(result) == bandwise.tabulate(mapped)


@pytest.mark.parametrize("row", ["a.tif,a\0.npy,", "a\0.tif,,", "a.tif,,/", "~a.tif,,"])
def test_cells_of_a_manifest_that_name_no_file(tmp_path, row):
    write_raster(tmp_path / "a.tif", noise((6, 20, 30)))
    (path := tmp_path / "cubes.csv").write_text(f"cube,labels,mask\n{row}\n")
    with pytest.raises(BandwiseError):
        bandwise.info(path)
