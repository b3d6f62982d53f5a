import hashlib
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from bandwise import BandwiseError, fit, open_cube, read_labels
from bandwise.data.statistics import statistics
from bandwise.io import datasets
from bandwise.io.datasets import find_dataset
from bandwise.io.datasets.download import Download
from tests.cube_files import noise, serve, write_gdal, write_matlab5

VALUES = noise()
IDS = (np.arange(99).reshape(9, 11) // 33 + 1).astype("u1")


@pytest.fixture
def shrink(tmp_path, monkeypatch):
    """Give a scene a small size and a local server, and keep its real file names."""
    monkeypatch.setenv("BANDWISE_DATA", str(tmp_path / "cache"))
    with serve(tmp_path) as (address, _):

        def local(download):
            digest = hashlib.sha256((tmp_path / download.name).read_bytes()).hexdigest()
            places = (f"{address}/gone/{download.name}", f"{address}/{download.name}")
            return Download(places, digest, download.members)

        def install(name):
            real = find_dataset(name)
            small = replace(real, shape=VALUES.shape, downloads=tuple(map(local, real.downloads)))
            monkeypatch.setattr(datasets, "DATASETS", (small,))
            return small

        yield install


def test_indian_pines():
    cube = open_cube("indian-pines")
    labels = read_labels("indian-pines", cube)
    assert (cube.shape, len(labels), labels.legend.names[8]) == ((145, 145, 200), 10_249, "Oats")
    assert cube.read()[0, 0, :3].tolist() == [3172, 4142, 4506]
    centres, mean = np.array(cube.wavelengths_nm), statistics(cube).mean
    # Absorptions by oxygen and carbon dioxide, in each stretch between the water gaps.
    for line in (762, 1572, 2008, 2060):
        near = np.abs(centres - line) < 16
        assert abs(centres[near][mean[near].argmin()] - line) < 6


def test_a_data_set_keeps_its_labels_under_a_mask_that_is_an_array():
    mask = np.zeros((145, 145), bool)
    mask[:30] = True
    inside = np.count_nonzero(read_labels("indian-pines", open_cube("indian-pines")).rows < 30)
    assert fit("indian-pines", model="sam", mask=mask).fitted.training_count == inside


def test_listing(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("BANDWISE_DATA", str(tmp_path))
    listed = json.loads(cli("datasets", "--json").out)
    assert [len(each["classes"]) for each in listed] == [16, 16, 9, 15, 14, 9, 22, 10, 6, 18]
    assert [each["name"] for each in listed if each["available"]] == ["indian-pines"]
    assert "not been tried" in cli("datasets").out
    assert "academic use" in cli("datasets", "WHU-Hi-LongKou").out
    assert "Did you mean 'salinas'" in cli("datasets", "salina").err


def test_download_from_the_second_source(tmp_path, shrink, cli):
    write_matlab5(tmp_path / "Salinas_corrected.mat", salinas_corrected=VALUES)
    write_matlab5(tmp_path / "Salinas_gt.mat", salinas_gt=IDS)
    salinas = shrink("salinas")
    assert "as published has 54,129" in cli("datasets", "salinas", "--fetch").out
    (tmp_path / "Salinas_corrected.mat").unlink()
    assert salinas.available
    assert np.array_equal(open_cube("salinas").read(), VALUES)
    assert read_labels("salinas", open_cube("salinas")).legend.names[2] == "Fallow"


def test_a_wrong_hash_leaves_no_file(tmp_path, shrink):
    for name in ("PaviaU.mat", "PaviaU_gt.mat"):
        write_matlab5(tmp_path / name, paviaU=VALUES)
    pavia = shrink("pavia-university")
    (tmp_path / "PaviaU.mat").write_bytes(b"<html>Forbidden</html>")
    with pytest.raises(BandwiseError, match=r"404.*wrong hash.*put it in"):
        open_cube("pavia-university")
    assert not list(pavia.folder.iterdir())


def roi_text(row):
    heads = "".join(
        f";\n; ROI name: {name}\n; ROI rgb value: {{0, 205, 0}}\n; ROI npts: 1\n" for name in "ba"
    )
    return (
        "; ENVI Output of ROIs (4.8)\n; Number of ROIs: 2\n; File Dimension: 11 x 9\n"
        f"{heads};   ID   X   Y\n 1 2 {row}\n\n 1 9 {row}\n"
    )


def test_houston_archive_and_official_masks(tmp_path, shrink):
    stem = "2013_IEEE_GRSS_DF_Contest"
    with zipfile.ZipFile(tmp_path / "inner.zip", "w") as inner:
        inner.writestr(f"{stem}_Samples_VA.txt", roi_text(7))
    with zipfile.ZipFile(tmp_path / "2013_DFTC.zip", "w") as archive:
        archive.write(write_gdal(tmp_path / "x.tif", VALUES), f"2013_DFTC/{stem}_CASI.tif")
        archive.writestr(f"2013_DFTC/{stem}_Samples_TR.txt", roi_text(1))
        archive.write(tmp_path / "inner.zip", f"2013_DFTC/{stem}_Samples_VA.zip")
    houston, cube = shrink("houston-2013"), open_cube("houston-2013")
    train, test = houston.official_split(cube)
    assert (train.rows.tolist(), test.rows.tolist(), test.ids.tolist()) == ([0, 0], [6, 6], [1, 2])
    assert houston.labels(cube).legend.names == ["Healthy grass", "Stressed grass"]


def test_a_scene_that_is_fetched_by_hand(shrink):
    pingan = shrink("quh-pingan")
    with pytest.raises(BandwiseError, match=r"zenodo.*QUH-Pingan\.mat, Pingan_train\.mat"):
        open_cube("pingan")
    pingan.folder.mkdir(parents=True)
    write_matlab5(pingan.folder / "QUH-Pingan.mat", Haigang=VALUES[1:])
    with pytest.raises(BandwiseError, match="8 x 11 x 6, but QUH Pingan has 9 x 11 x 6"):
        open_cube("pingan")
    write_matlab5(pingan.folder / "QUH-Pingan.mat", Haigang=VALUES)
    first = np.arange(11) < 2
    write_matlab5(pingan.folder / "Pingan_train.mat", Pingan_train=IDS * first)
    write_matlab5(pingan.folder / "Pingan_test.mat", Pingan_test=IDS * ~first)
    cube = open_cube("pingan")
    assert np.array_equal(pingan.labels(cube).to_array(), IDS)
    assert [len(part) for part in pingan.official_split(cube)] == [18, 81]
