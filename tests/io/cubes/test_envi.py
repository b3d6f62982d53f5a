import contextlib
import gzip
import os
from pathlib import Path

import numpy as np
import pytest
import rasterio

from bandwise import BandwiseError, open_cube
from tests.cube_files import ENVI_TYPES, noise, write_envi, write_gdal

VALUES = noise()
CENTRES = (700.0, 400.0, 550.5, 900.0, 1600.0, 2200.0)
UTM = "{UTM, 1, 1, 736600, 4078126, 2.7, 2.7, 12, North, WGS-84, units=Meters, rotation=-66}"


@pytest.mark.parametrize(
    ("data", "header"),
    [
        ("x.bip", "x.hdr"),
        ("x.bip", "x.bip.hdr"),
        ("x", "x.hdr"),
        ("x.cube", "x.hdr"),
        ("X.IMG", "X.HDR"),
        ("my flight [1.2].dat", "my flight [1.2].hdr"),
    ],
)
def test_header_or_data_under_any_name(tmp_path, data, header):
    write_envi(tmp_path / data, VALUES, header=tmp_path / header)
    (tmp_path / header).with_suffix(".png").write_bytes(b"preview")
    for name in (data, header):
        cube = open_cube(tmp_path / name)
        assert np.array_equal(cube.read(), VALUES)
        assert {file.name for file in cube.files} == {data, header}


@pytest.mark.parametrize("dtype", ENVI_TYPES)
def test_every_type_interleave_and_byte_order(tmp_path, dtype):
    values = noise(dtype=dtype)
    for interleave in ("bsq", "bil", "bip"):
        for big in (False, True):
            cube = open_cube(write_envi(tmp_path / "x", values, interleave, big=big, offset=7))
            assert cube.read().dtype == values.dtype
            assert np.array_equal(cube.spectra(cube.grid.window)[0], values)


def test_header_as_people_save_it(tmp_path):
    header = write_envi(tmp_path / "x.img", VALUES)
    header.write_bytes(
        b"\xef\xbb\xbfENVI\r\n; lines = 3\r\nDescription = {\r\n bands = 2, 20 \xb0C}\r\n"
        b"sensor type =\r\nSAMPLES=11\r\n Lines   = 9 ; rows\r\nbands\t= 6\r\nData  Type = 12\r\n"
        b"Interleave = BIL\r\nbyte order = 0\r\ndata ignore value =\r\nfwhm = {}\r\n"
        b"wavelength units = \xb5m\r\nWavelength =\r\n{0.7, .4,\r\n"
        b"; a remark\r\n0.5505,0.9,1.6,2.2,}"
        b"\r\nbbl = {1.0, 1.000e+00, 0.000e+00, 1, 1, 1}"
    )
    cube = open_cube(header)
    assert np.array_equal(cube.read(), VALUES)
    assert (cube.wavelengths_nm, cube.bands.used) == (CENTRES, (0, 1, 3, 4, 5))


def test_missing_byte_order_is_said_once(tmp_path, cli):
    header = write_envi(tmp_path / "x.raw", VALUES, byte_order=None)
    assert np.array_equal(open_cube(header).read(), VALUES)
    outcome = cli("info", header)
    assert (outcome.out + outcome.err).count("little-endian") == 1


def test_missing_data_lists_the_names_tried(tmp_path):
    header = write_envi(tmp_path / "x.img", VALUES)
    (tmp_path / "x.img").unlink()
    with pytest.raises(BandwiseError, match=r"Tried x, x\.img, x\.dat"):
        open_cube(header)


@pytest.mark.parametrize("size", [1187, 2376, 1188 + 9 * 11 * 2, 0])
def test_wrong_size_is_refused_with_both_sizes(tmp_path, size):
    header = write_envi(tmp_path / "x.img", VALUES)
    os.truncate(tmp_path / "x.img", size)
    with pytest.raises(BandwiseError, match=f"{size} bytes.*1188"):
        open_cube(header)


def test_a_little_padding_is_noted(tmp_path):
    header = write_envi(tmp_path / "x.img", VALUES)
    os.truncate(tmp_path / "x.img", 1200)
    assert "12 bytes" in open_cube(header).notes[0]


def test_band_fields_are_applied(tmp_path):
    values = VALUES.astype("i2")
    values[2, 3] = -1
    fields = {"bbl": [1, 0, 1, 1, 1, 1], "data_ignore_value": -1, "reflectance_scale_factor": 1e4}
    cube = open_cube(write_envi(tmp_path / "x.img", values, **fields))
    spectra, valid = cube.spectra(cube.grid.window)
    assert np.array_equal(cube.read(), values)
    assert np.argwhere(~valid).tolist() == [[2, 3]]
    np.testing.assert_allclose(spectra[valid], np.delete(values, 1, 2)[valid] / 1e4, rtol=1e-6)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"wavelength": CENTRES}, CENTRES),
        ({"wavelength": np.divide(CENTRES, 1000), "wavelength_units": "Micrometers"}, CENTRES),
        ({"wavelength": np.divide(1e7, CENTRES), "wavelength_units": "Wavenumber"}, CENTRES),
        ({"band_names": [f"Band {n} ({c} nm)" for n, c in enumerate(CENTRES)]}, CENTRES),
        ({"band_names": [f"Band {n}" for n in range(6)]}, None),
        ({"wavelength": range(1, 7), "wavelength_units": "Unknown"}, None),
        ({"wavelength": CENTRES[:4]}, None),
    ],
)
def test_wavelengths(tmp_path, fields, expected):
    assert open_cube(write_envi(tmp_path / "x", VALUES, **fields)).wavelengths_nm == expected


def test_rotated_grid_is_the_one_that_gdal_reads(tmp_path):
    grid = open_cube(write_envi(tmp_path / "x.img", VALUES, map_info=UTM)).grid
    with rasterio.open(tmp_path / "x.img") as dataset:
        assert grid.transform == dataset.transform
    assert grid.transform.b != 0
    assert rasterio.CRS.from_wkt(grid.crs).to_epsg() == 32612


def test_gzip_and_tiff_data(tmp_path):
    data = tmp_path / "x.img"
    header = write_envi(data, VALUES, file_compression=1)
    data.write_bytes(gzip.compress(data.read_bytes()))
    assert np.array_equal(open_cube(header).read(), VALUES)
    os.truncate(data, 600)
    with pytest.raises(BandwiseError, match="does not unpack"):
        open_cube(header)
    write_envi(tmp_path / "y.tif", VALUES, file_type="TIFF", wavelength=CENTRES)
    cube = open_cube(write_gdal(tmp_path / "z.tif", VALUES).replace(tmp_path / "y.tif"))
    assert np.array_equal(cube.read(), VALUES)
    assert cube.wavelengths_nm == CENTRES


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"lines": 10**9}, "limits"),
        ({"bands": 10**5}, "limits"),
        ({"description": "x" * 5_000_000}, "limit"),
        ({"data_type": 6}, "real type"),
        ({"data_type": None}, "lacks 'data type'"),
        ({"samples": "many"}, "samples = many"),
        ({"data_gain_values": [1, 1]}, "6 numbers"),
        ({"wavelength": "{400, 500"}, "never closes"),
    ],
)
def test_refusals(tmp_path, fields, message):
    with pytest.raises(BandwiseError, match=message):
        open_cube(write_envi(tmp_path / "x.img", VALUES, **fields))


def test_a_damaged_header_is_read_or_refused(tmp_path):
    fields = {"wavelength": CENTRES, "bbl": [1] * 6, "map_info": UTM, "data_ignore_value": 7}
    header = write_envi(tmp_path / "x.img", VALUES, reflectance_scale_factor=100, **fields)
    whole, rng, read = header.read_bytes(), np.random.default_rng(0), 0
    scraps = [b"", b"{", b"}", b"=", b"\n", b"-", b"nan", b"e999", b"9" * 30, b"\0\xff", b",", b"0"]
    for _ in range(300):
        at = rng.integers(len(whole))
        scrap = scraps[rng.integers(len(scraps))]
        header.unlink()
        header.write_bytes(whole[:at] + scrap + whole[at + rng.choice([0, 1, 3, 20, 999]) :])
        with contextlib.suppress(BandwiseError):
            read += bool(open_cube(header).describe())
    assert 30 < read < 270


@pytest.mark.skipif("BANDWISE_SAMPLES" not in os.environ, reason="BANDWISE_SAMPLES is not set")
@pytest.mark.filterwarnings("ignore")
def test_real_samples_agree_with_gdal():
    headers = sorted(Path(os.environ["BANDWISE_SAMPLES"], "formats").glob("*.hdr"))
    assert headers
    for header in headers:
        cube = open_cube(header)
        with rasterio.open(cube.files[1]) as dataset:
            assert np.array_equal(cube.read(), dataset.read().transpose(1, 2, 0))
            assert cube.grid.transform in (None, dataset.transform)
