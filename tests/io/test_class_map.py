import numpy as np
import pytest

from bandwise import BandwiseError, open_cube
from bandwise.data.fingerprint import fingerprint
from bandwise.data.grid import Grid
from bandwise.data.legend import Legend
from bandwise.data.training_pixels import TrainingPixels
from bandwise.io.class_map import map_tags, open_map
from tests.label_files import write_raster
from tests.scenes import fields

LEGEND = Legend.of([0, 3, 300], {0: "<script>", 3: "a, {b} = 50%_é"})


def test_a_million_scattered_training_pixels_fit_in_geotiff_and_envi(tmp_path):
    rng = np.random.default_rng(0)
    values = np.zeros((2000, 2000), np.uint16)
    cube = open_cube(write_raster(tmp_path / "cube.tif", np.ones((2, 2000, 2000), np.uint8)))
    flat = np.flatnonzero(rng.random(values.size) < 0.26)
    trained = TrainingPixels(cube.grid, flat, "", rng.choice(LEGEND.ids, len(flat)))
    tags = map_tags(LEGEND, [trained], cube.grid, fingerprint(cube.source))
    write_raster(tmp_path / "a.tif", values, tags=tags)
    write_raster(tmp_path / "b.img", values, driver="ENVI")
    with (tmp_path / "b.hdr").open("a") as header:
        header.writelines(f"{key} = {value}\n" for key, value in tags.items())
    for sidecar in tmp_path.glob("*.aux.xml"):
        sidecar.unlink()
    for name in ("a.tif", "b.hdr"):
        found = open_map(tmp_path / name)
        assert found.legend == LEGEND
        np.testing.assert_array_equal(found.training_pixels.flat, flat)
        np.testing.assert_array_equal(found.training_pixels.ids, trained.ids)


def test_without_a_georeference_only_the_training_cube_keeps_the_record(tmp_path):
    first, second = (open_cube(fields(seed=seed)[0]) for seed in (0, 1))
    trained = TrainingPixels(first.grid, np.arange(5), fingerprint(first.source))
    for cube in (first, second):
        tags = map_tags(LEGEND, [trained], cube.grid, fingerprint(cube.source))
        path = write_raster(
            tmp_path / "a.tif", np.zeros(cube.grid.shape, np.uint16), None, tags=tags
        )
        assert (open_map(path).training_pixels is not None) == (cube is first)


def test_a_damaged_record_is_refused(tmp_path):
    tags = {key: text[:-20] for key, text in map_tags(LEGEND, [], Grid(4, 4), "").items()}
    with pytest.raises(BandwiseError, match="record of classes"):
        open_map(write_raster(tmp_path / "a.tif", np.zeros((4, 4), np.uint8), tags=tags))
