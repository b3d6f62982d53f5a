import numpy as np
import rasterio

import bandwise
from tests.cube_files import write_envi
from tests.scenes import fields

ROTATED = "{UTM, 1, 1, 5000, 9000, 2, 2, 33, North, WGS-84, rotation=30}"


def test_a_rotated_cube_with_bad_bands_and_gaps_maps_the_same_in_another_band_order(tmp_path, cli):
    values, ids = fields()
    values[:3], values[..., 4] = 0, np.nan
    centres, good = np.arange(400, 880, 20), np.arange(24) != 9
    np.save(tmp_path / "ids.npy", ids)
    first, second = (
        write_envi(
            tmp_path / name,
            values[..., order],
            wavelength=centres[order],
            bbl=good[order] * 1,
            map_info=ROTATED,
        )
        for name, order in (("first", np.s_[:]), ("second", np.s_[::-1]))
    )
    options = ["--model", "svm", "--set", "C=10", "--set", "gamma=0.05", "--out", tmp_path / "out"]
    assert cli("classify", first, "--labels", tmp_path / "ids.npy", *options).status == 0
    model = tmp_path / "out" / "model.safetensors"
    assert cli("predict", model, second, "--out", tmp_path / "again.tif").status == 0
    with rasterio.open(tmp_path / "out/map.tif") as a, rasterio.open(tmp_path / "again.tif") as b:
        assert a.transform == b.transform == bandwise.open_cube(first).grid.transform
        mapped = a.read(1)
        assert np.array_equal(mapped, b.read(1))
    assert not mapped[:3].any()
    assert mapped[3:].all()


def test_fewer_bands_than_components_and_a_scene_smaller_than_the_patch():
    values, ids = fields(rows=8, columns=8, bands=16, classes=2, side=4)
    model = bandwise.fit(values, ids, model="hybridsn", components=30, patch=11, epochs=1)
    assert set(np.unique(model.predict(values))) <= {1, 2}
