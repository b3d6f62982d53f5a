import struct
import tracemalloc

import h5py
import numpy as np
import pytest
import rasterio
import scipy.io
from affine import Affine
from PIL import Image
from pyproj import CRS, Transformer
from rasterio.transform import rowcol

from bandwise import BandwiseError, read_labels
from bandwise.data.grid import Grid
from tests.label_files import GRID, UTM, write_raster

PLAIN = Grid(20, 30)


@pytest.fixture
def ids():
    values = np.zeros(GRID.shape, np.uint8)
    values[:4, :5], values[8:12, 10:20], values[19, 29] = 1, 2, 3
    return values


def assert_same(labels, expected):
    np.testing.assert_array_equal(labels.to_array(), expected)


def test_arrays_in_any_container_give_the_same_labels(tmp_path, ids):
    np.save(tmp_path / "a.npy", np.asfortranarray(ids.astype(">i2")))
    np.savez(tmp_path / "a.npz", gt=ids, wavelengths=np.arange(5))
    scipy.io.savemat(
        tmp_path / "5.mat", {"cube": np.ones((20, 30, 4)), "gt": ids * 1.0, "w": np.arange(4)}
    )
    with h5py.File(tmp_path / "73.mat", "w", userblock_size=512) as file:
        file["gt"] = ids.T
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["masks/gt"] = ids
    masked = np.ma.masked_equal(np.where(ids, ids, 9), 9)
    for source in (*tmp_path.iterdir(), ids, ids[..., None], ids.tolist(), masked):
        assert_same(read_labels(source, PLAIN), ids)


def test_several_arrays_need_layer(tmp_path, ids):
    scipy.io.savemat(tmp_path / "a.mat", {"TR": ids, "TE": ids[::-1]})
    with pytest.raises(BandwiseError, match=r"--layer.*TR.*TE"):
        read_labels(tmp_path / "a.mat", PLAIN)
    assert_same(read_labels(tmp_path / "a.mat", PLAIN, layer="TE"), ids[::-1])


@pytest.mark.parametrize(
    ("dtype", "background", "nodata"),
    [
        ("uint16", 255, 255),
        ("float32", -9999, -9999),
        ("float32", np.nan, None),
        ("int16", -1, None),
    ],
)
def test_zero_is_a_class_where_another_value_is_the_background(
    tmp_path, ids, dtype, background, nodata
):
    values = np.array([background, 0, 3, 300], dtype)[ids]
    labels = read_labels(write_raster(tmp_path / "a.tif", values, nodata=nodata), GRID)
    assert labels.legend.ids.tolist() == [0, 3, 300]
    assert len(labels) == np.count_nonzero(ids)
    assert "0 is a class" in labels.audit.notes[0]


@pytest.mark.parametrize("border", [slice(0), slice(13, 15), slice(None)])
def test_a_zero_background_stays_unlabelled_beside_nodata(tmp_path, ids, border):
    values = ids.astype(np.float32)
    values[border][ids[border] == 0] = -9999
    values[5:8] = 0
    assert_same(read_labels(write_raster(tmp_path / "a.tif", values, nodata=-9999), GRID), ids)


def test_unlabelled_can_be_changed(ids):
    defects = np.where(ids == 2, 255, 0).astype(np.uint8)
    usual = read_labels(defects, PLAIN)
    assert usual.legend.ids.tolist() == [255]
    assert "Taken as unlabelled: 0." in usual.audit.notes[0]
    assert read_labels(defects, PLAIN, unlabelled="none").legend.ids.tolist() == [0, 255]
    assert read_labels(defects, PLAIN, unlabelled=255).legend.ids.tolist() == [0]
    assert read_labels(ids, PLAIN, unlabelled="0, 3").legend.ids.tolist() == [1, 2]


def write_envi(folder, ids, extra=""):
    (folder / "map.hdr").write_text(
        "ENVI\nsamples = 30\nlines = 20\nbands = 1\ndata type = 1\ninterleave = bsq\n"
        "file type = ENVI Classification\nclasses = 4\n"
        "class names = {Unclassified, Prés,\n Azurite a=b, Water}\n"
        "class lookup = {0,0,0, 0,200,0, 1,2,3, 0,0,255}\n" + extra,
        encoding="utf-8",
    )
    ids.tofile(folder / "map.img")


@pytest.mark.parametrize("name", ["map.hdr", "map.img"])
def test_envi_classification_keeps_names_and_colours(tmp_path, ids, name):
    write_envi(tmp_path, ids)
    labels = read_labels(tmp_path / name, PLAIN)
    assert_same(labels, ids)
    assert labels.legend.names == ["Prés", "Azurite a=b", "Water"]
    assert labels.legend.classes[1].colour == (1, 2, 3)
    assert {file.name for file in labels.files} == {"map.hdr", "map.img"}


@pytest.mark.parametrize(("values", "size"), [(lambda a: a[:15], "450"), (np.uint16, "1,?200")])
def test_envi_data_of_the_wrong_size_is_refused(tmp_path, ids, values, size):
    write_envi(tmp_path, values(ids))
    with pytest.raises(BandwiseError, match=f"{size} bytes.*600"):
        read_labels(tmp_path / "map.hdr", PLAIN)


def test_erdas_gis(tmp_path, ids):
    header = struct.pack("<6shh6xii", b"HEAD74", 0, 1, 30, 20).ljust(128, b"\0")
    (tmp_path / "a.GIS").write_bytes(header + ids.tobytes())
    assert_same(read_labels(tmp_path / "a.GIS", GRID), ids)
    (tmp_path / "a.GIS").write_bytes(header + ids.tobytes()[:400])
    with pytest.raises(BandwiseError, match="whole"):
        read_labels(tmp_path / "a.GIS", GRID)


def test_paletted_and_grey_pictures_give_their_ids(tmp_path, ids):
    picture = Image.fromarray(ids)
    picture.convert("RGB").save(tmp_path / "grey.png")
    picture.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0, 9, 9, 200])
    picture.save(tmp_path / "palette.png")
    assert_same(read_labels(tmp_path / "grey.png", PLAIN), ids)
    labels = read_labels(tmp_path / "palette.png", PLAIN)
    assert_same(labels, ids)
    assert labels.legend.classes[2].colour == (9, 9, 200)


@pytest.mark.parametrize("background", [(0, 0, 0, 255), (255, 255, 255, 255), (7, 7, 90, 0)])
def test_colour_pictures_give_a_class_for_each_colour(tmp_path, ids, background):
    colours = np.array([background, (0, 0, 255, 255), (0, 128, 0, 255), (255, 0, 0, 255)], np.uint8)
    Image.fromarray(colours[ids][..., : 3 if background[3] else 4]).save(tmp_path / "a.png")
    labels = read_labels(tmp_path / "a.png", PLAIN)
    assert_same(labels, ids)
    assert labels.legend.names == ["#0000ff", "#008000", "#ff0000"]
    assert labels.legend.classes[1].colour == (0, 128, 0)


def test_names_come_from_an_attribute_table_or_a_qgis_style(tmp_path, ids):
    path = write_raster(tmp_path / "a.tif", ids)
    fields = "".join(
        f'<FieldDefn index="{i}"><Name>{name}</Name><Type>{kind}</Type><Usage>0</Usage></FieldDefn>'
        for i, (name, kind) in enumerate([("Value", 0), ("Class_Name", 2)])
    )
    (tmp_path / "a.tif.aux.xml").write_text(
        f'<PAMDataset><PAMRasterBand band="1"><GDALRasterAttributeTable>{fields}<Row index="0">'
        "<F>2</F><F>oak</F></Row></GDALRasterAttributeTable></PAMRasterBand></PAMDataset>"
    )
    (tmp_path / "a.qml").write_text(
        '<qgis><paletteEntry value="3" label="ash" color="#010203"/></qgis>'
    )
    legend = read_labels(path, GRID).legend
    assert legend.names == ["class 1", "oak", "ash"]
    assert legend.classes[2].colour == (1, 2, 3)


def test_a_wider_raster_is_cropped_and_the_rest_counted(tmp_path, ids):
    wider = np.pad(ids, ((3, 1), (7, 2))).astype(np.float32)
    wider[0, :4] = 1
    path = write_raster(tmp_path / "a.tif", wider, UTM @ Affine.translation(-7, -3))
    labels = read_labels(path, GRID)
    assert_same(labels, ids)
    assert labels.audit.counts["pixels_off_image"] == 4


@pytest.mark.parametrize(
    ("transform", "crs"),
    [
        (UTM @ Affine.scale(0.37), 32633),
        (UTM @ Affine.translation(-1.3, 2.2) @ Affine.scale(2.9), 32633),
        (UTM @ Affine.translation(0, 20) @ Affine.scale(1, -1), 32633),
        (UTM @ Affine.rotation(25), 32633),
        (Affine(1e-4, 0, 14.9995, 0, -5e-5, 52.3505), 4326),
    ],
)
def test_other_grids_align_by_nearest_neighbour(tmp_path, transform, crs):
    values = np.random.default_rng(0).integers(0, 4, (40, 50), np.uint8)
    labels = read_labels(write_raster(tmp_path / "a.tif", values, transform, crs), GRID)
    rows, columns = np.indices(GRID.shape).reshape(2, -1) + 0.5
    x, y = Transformer.from_crs(32633, crs, always_xy=True).transform(*UTM @ (columns, rows))
    down, across = np.array(rowcol(transform, x, y))
    inside = (down >= 0) & (down < 40) & (across >= 0) & (across < 50)
    expected = np.where(inside, values[down % 40, across % 50], 0)
    assert np.count_nonzero(expected) > 100
    assert_same(labels, expected.reshape(GRID.shape))


def test_one_system_in_two_spellings_needs_no_resampling(tmp_path, ids):
    grid = Grid(20, 30, UTM, CRS(32633).to_wkt("WKT1_ESRI"))
    labels = read_labels(write_raster(tmp_path / "a.tif", ids), grid)
    assert_same(labels, ids)
    assert "resampled" not in labels.audit.counts


def test_what_cannot_be_labels_is_refused(tmp_path, ids):
    far = write_raster(tmp_path / "far.tif", ids, UTM @ Affine.translation(900, 0))
    cube = write_raster(tmp_path / "cube.tif", np.ones((5, 20, 30), np.int16))
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    huge = tmp_path / "huge.vrt"
    huge.write_text(
        '<VRTDataset rasterXSize="2000000" rasterYSize="2000000"><VRTRasterBand/></VRTDataset>'
    )
    for source, message in [
        (ids.T, "30 x 20.*20 x 30.*transposed"),
        (ids[1:], "19 x 30.*20 x 30"),
        (ids * 0.3, "0.3.*whole numbers"),
        (ids * 0, "labels no pixel"),
        (far, "509000.*500000"),
        (cube, "5 bands"),
        (huge, "2,000,000 x 2,000,000"),
        (tmp_path / "objects.npy", "array of numbers"),
        (tmp_path / "absent.tif", "absent.tif does not exist"),
    ]:
        with pytest.raises(BandwiseError, match=message):
            read_labels(source, GRID)


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.npy", "a.npz", "a.mat"])
def test_a_truncated_file_is_refused(tmp_path, name):
    path, values = tmp_path / name, np.random.default_rng(0).integers(0, 9, (20, 30), np.uint8)
    writers = {
        ".npy": np.save,
        ".npz": np.savez,
        ".mat": lambda p, v: scipy.io.savemat(p, {"v": v}),
    }
    writers.get(path.suffix, write_raster)(path, values)
    whole = path.read_bytes()
    for size in (0, 20, 140, len(whole) * 3 // 4):
        path.write_bytes(whole[:size])
        with pytest.raises(BandwiseError, match=name):
            read_labels(path, GRID)


def test_memory_follows_the_labelling_and_not_the_scene(tmp_path):
    side = 12_000
    profile = {"count": 1, "dtype": "uint8", "tiled": True, "sparse_ok": True, "transform": UTM}
    with rasterio.open(tmp_path / "a.tif", "w", height=side, width=side, **profile) as dataset:
        dataset.write(np.full((1, 40, 40), 7, np.uint8), window=((8170, 8210), (8170, 8210)))
    read_labels(np.ones((2, 2)), Grid(2, 2))
    tracemalloc.start()
    labels = read_labels(tmp_path / "a.tif", Grid(side, side, UTM))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(labels), labels.rows[0], set(labels.groups)) == (1600, 8170, {0})
    assert peak < side**2 / 2
