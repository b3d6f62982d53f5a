import os
from pathlib import Path

import numpy as np
import pytest
from affine import Affine
from scipy import ndimage

from bandwise import BandwiseError, open_cube, read_labels
from bandwise.data.grid import Grid, Window
from bandwise.io.class_map import open_map
from bandwise.io.mask import read_mask
from bandwise.io.read_labels import pair_labels
from tests.label_files import GRID, UTM, block, centre, frame, named_pixels, write_raster
from tests.scenes import fields


@pytest.mark.parametrize("seed", range(6))
def test_groups_are_the_connected_regions_of_each_class(seed):
    ids = np.random.default_rng(seed).integers(0, 2 + seed, (25, 1 + 7 * seed))
    labels = read_labels(ids, Grid(*ids.shape))
    regions = sum(
        np.where(ids == i, ndimage.label(ids == i, np.ones((3, 3)))[0] + 1000 * i, 0)
        for i in labels.legend.ids
    )[ids > 0]
    assert (
        len(set(zip(regions, labels.groups, strict=True)))
        == len(set(regions))
        == len(set(labels.groups))
    )


def test_labels_on_nodata_are_left_out_and_counted():
    cube, ids = fields()
    cube[ids == 2] = np.nan
    labels = read_labels(ids, cube)
    assert labels.legend.ids.tolist() == [1, 3, 4]
    assert labels.audit.counts["pixels_on_nodata"] == (ids == 2).sum()
    assert "class 2" in labels.audit.notes[-1]


def test_a_data_set_brings_its_labels():
    labels = read_labels("indian-pines", "indian-pines")
    assert (len(labels), len(labels.legend), labels.legend.names[0]) == (10_249, 16, "Alfalfa")


def points(**attributes):
    count = len(attributes["label"])
    row = attributes.pop("row")
    return read_labels(frame([centre(row, column) for column in range(count)], **attributes), GRID)


def test_classes_of_two_files_match_by_name():
    train = points(row=0, label=["Bare soil", "oak", "water"], class_id=[1, 2, 3])
    test = points(row=1, label=["water", "bare_soil", "ash"], class_id=[1, 2, 3])
    train, test = pair_labels(train, test)
    assert train.legend == test.legend
    assert (train.ids.tolist(), test.ids.tolist()) == ([1, 2, 3], [3, 1, 4])
    assert "lacks: ash" in test.audit.notes[-1]


def test_numbers_match_only_ids_that_the_user_gave():
    numbers = points(row=1, label=[2, 1])
    named = points(row=0, label=["oak", "ash"], class_id=[1, 2])
    assert named_pixels(pair_labels(named, numbers)[1]) == {(1, 0): "ash", (1, 1): "oak"}
    with pytest.raises(BandwiseError, match="no class in common"):
        pair_labels(points(row=0, label=["oak", "ash"]), numbers)


def test_shared_pixels_leave_the_test_set():
    train = points(row=0, label=[1, 2])
    _, test = pair_labels(train, points(row=0, label=[1, 1, 2]))
    assert (test.flat.tolist(), test.audit.counts["pixels_shared_with_training"]) == ([2], 2)
    with pytest.raises(BandwiseError, match="none is left"):
        pair_labels(train, train)


def test_masks_from_polygons_rasters_and_arrays_agree(tmp_path):
    inside = np.zeros(GRID.shape, bool)
    inside[2:12, 4:20] = inside[8:, 15:25] = True
    inside[4:6, 6:9] = False
    polygons = frame([block(2, 4, 10, 16) - block(4, 6, 2, 3), block(8, 15, 40, 10)])
    polygons.to_crs(4326).to_file(tmp_path / "a.gpkg")
    fine = np.kron(inside, np.ones((3, 3), np.uint8))
    fine[:3] = 255
    write_raster(tmp_path / "a.tif", fine, UTM @ Affine.scale(1 / 3), nodata=255)
    for source in (inside, tmp_path / "a.gpkg", tmp_path / "a.tif"):
        mask = read_mask(source, GRID)
        for window in (GRID.window, Window(3, 7, 9, 11), Window(0, 26, 2, 4)):
            np.testing.assert_array_equal(mask(window), inside[window.slices])
    with pytest.raises(BandwiseError, match="leaves nothing"):
        read_mask(inside & False, GRID)


@pytest.fixture
def samples():
    if "BANDWISE_SAMPLES" not in os.environ:
        pytest.skip("BANDWISE_SAMPLES does not name a folder of real samples")
    return Path(os.environ["BANDWISE_SAMPLES"])


def test_houston_regions_equal_the_mask(samples):
    folder, grid = samples / "houston-2013", Grid(349, 1905)
    text = read_labels(folder / "2013_IEEE_GRSS_DF_Contest_Samples_VA.txt", grid)
    mask = read_labels(folder / "Houston_TestImage.mat", grid)
    np.testing.assert_array_equal(text.to_array(), mask.to_array())
    assert (len(text), text.legend.names[0]) == (12_197, "grass_healthy")


def test_potsdam(samples):
    folder = samples / "potsdam"
    cube = open_cube(folder / "cube.tif")
    with pytest.raises(BandwiseError, match=r"level_1.*level_2.*--label-field"):
        read_labels(folder / "points.gpkg", cube)
    counts = read_labels(folder / "points.gpkg", cube, label_field="level_2").audit.counts
    assert (counts["features"], counts["features_unusable"]) == (120, 63)
    same, wider = (
        read_labels(folder / name, cube) for name in ("labels.tif", "labels-wider-float.tif")
    )
    np.testing.assert_array_equal(same.to_array(), wider.to_array())


@pytest.mark.parametrize(
    ("pattern", "pixels", "classes"),
    [
        ("indian-pines/92AV3GT.GIS", 10_366, 16),
        ("indian-pines/Indian_pines_gt.mat", 10_249, 16),
        ("houston-2013/Houston_TrainImage.mat", 2_832, 15),
        ("formats/*_class.hdr", 40, 4),
    ],
)
def test_real_rasters(samples, pattern, pixels, classes):
    (path,) = samples.glob(pattern)
    labels = read_labels(path, open_map(path).grid)
    assert (len(labels), len(labels.legend)) == (pixels, classes)


def test_real_roi_xml(samples):
    labels = read_labels(samples / "formats" / "demo_1.xml", Grid(500, 500))
    assert np.bincount(labels.targets).tolist() == [49 * 27, 38 * 20, 25 * 38, 94 * 21, 52 * 26]
