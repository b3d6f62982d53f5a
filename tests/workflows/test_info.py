import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tests.cube_files import write_envi
from tests.scenes import fields


@pytest.fixture
def scene(tmp_path):
    values, ids = fields()
    values[:12], values[..., 4] = np.nan, np.nan
    np.save(tmp_path / "ids.npy", ids)
    place = "{UTM, 1, 1, 5000, 9000, 2, 2, 33, North, WGS-84}"
    header = write_envi(tmp_path / "x.img", values, wavelength=range(400, 880, 20), map_info=place)
    return header, "--labels", tmp_path / "ids.npy"


def test_facts_and_audit(cli, scene):
    facts = json.loads(cli("info", *scene, "--exclude", "1", "--json").out)
    assert (facts["rows"], facts["columns"], facts["bands"]) == (48, 60, 24)
    assert (len(facts["wavelengths_nm"]), facts["dropped_bands"]) == (24, [1, 5])
    assert facts["nodata_share"] == 0.25
    assert sum(each["groups"] for each in facts["labels"]["classes"]) == 15
    assert sum(each["pixels"] for each in facts["labels"]["classes"]) == 15 * 81
    text = cli("info", *scene).out
    for expected in ("EPSG:32633", "400.0 to 860.0 nm", "25.0 %", "Groups", "405"):
        assert expected in text


def test_preview(cli, scene, tmp_path):
    picture = tmp_path / "look.png"
    assert cli("info", *scene, "--preview", picture).status == 0
    with Image.open(picture) as image:
        assert (np.asarray(image)[..., :3] == (0xE6, 0x19, 0x4B)).all(axis=2).any()
    assert "--overwrite" in cli("info", *scene, "--preview", picture).err


def test_no_heavy_import(scene):
    script = (
        "import sys, atexit; from bandwise.cli.app import main; "
        "atexit.register(lambda: print({'torch', 'sklearn', 'matplotlib'} & set(sys.modules))); "
        "main(sys.argv[1:])"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, "info", *scene], encoding="utf-8"
    )
    assert output.endswith("set()\n")
