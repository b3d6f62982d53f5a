"""Headers beside files that are not raw, and metadata wherever tools put it."""

import subprocess
import sys

import h5py
import numpy as np
import pytest
import rasterio
import xarray
from affine import Affine
from rasterio.control import GroundControlPoint

from bandwise import BandwiseError, open_cube
from tests import cube_files as files
from tests.cube_files import noise, write_envi, write_gdal

VALUES = noise()
CENTRES = (450.0, 550.5, 650.0, 750.0, 1600.0, 2200.0)
PLACE = {"transform": Affine(2, 0, 5000, 0, -2, 9000), "crs": "EPSG:32633"}
MAP_INFO = "{UTM, 1, 1, 100, 900, 3, 3, 33, North, WGS-84}"


def spectra(cube):
    return cube.spectra(cube.grid.window)[0]


def header_only(path, values=VALUES, **fields):
    write_envi(path.with_name("scratch"), values, header=path, **fields)
    path.with_name("scratch").unlink()
    return path


def scaled(out):
    out.scales = [0.01] * 6


@pytest.mark.parametrize(
    "fields",
    [
        {"file_type": "ENVI Standard", "reflectance_scale_factor": 100},
        {"file_type": "TIFF", "data_type": None, "byte_order": None},
        {"data_gain_values": [0.5] * 6},
    ],
)
@pytest.mark.parametrize("name", ["x.hdr", "x.tif.hdr"])
def test_the_tiff_gives_pixels_grid_and_scale_and_its_header_the_rest(tmp_path, name, fields):
    tiff = write_gdal(tmp_path / "x.tif", VALUES, scaled, **PLACE)
    bands = {"wavelength": CENTRES, "bbl": [1, 1, 1, 1, 1, 0], "map_info": MAP_INFO}
    header = header_only(tmp_path / name, **bands, **fields)
    header.write_text(header.read_text().replace("= bil", "= tif"))
    for cube in map(open_cube, (tiff, header)):
        assert (cube.wavelengths_nm, cube.grid.transform) == (CENTRES, PLACE["transform"])
        np.testing.assert_allclose(spectra(cube), VALUES[..., :5] / 100, rtol=1e-6)
        assert {*cube.files} == {tiff, header}


@pytest.mark.parametrize(
    "write",
    [
        lambda to: write_gdal(to / "x.tif", VALUES),
        lambda to: write_gdal(to / "x.img", VALUES, driver="HFA"),
        lambda to: files.write_npy(to / "x.npy", VALUES.transpose(0, 2, 1)),
        lambda to: files.write_hdf5(to / "x.h5", VALUES),
        lambda to: files.write_matlab5(to / "x.mat", cube=VALUES),
    ],
)
def test_a_header_adds_what_any_container_lacks(tmp_path, write):
    data = write(tmp_path)
    fields = {"wavelength": CENTRES, "reflectance_scale_factor": 100, "map_info": MAP_INFO}
    for cube in map(open_cube, (header_only(tmp_path / "x.hdr", **fields), data)):
        assert (cube.wavelengths_nm, cube.grid.transform.c) == (CENTRES, 100)
        np.testing.assert_allclose(spectra(cube), VALUES / 100, rtol=1e-6)


def test_a_header_that_describes_another_file_is_not_applied(tmp_path):
    header = write_envi(tmp_path / "x.img", VALUES, reflectance_scale_factor=100)
    assert open_cube(write_gdal(tmp_path / "x.tif", VALUES)).bands.scale == 1
    (tmp_path / "x.img").unlink()
    assert open_cube(write_gdal(tmp_path / "x.tif", VALUES / 100)).bands.scale == 1
    assert "Ignored" in open_cube(write_gdal(tmp_path / "x.tif", VALUES[..., :3])).notes[0]
    with pytest.raises(BandwiseError, match="no data file"):
        open_cube(header)


def test_esri_header(tmp_path):
    VALUES.transpose(0, 2, 1).tofile(data := tmp_path / "x.bil")
    lines = ["BYTEORDER I", "LAYOUT BIL", "NROWS 9", "NCOLS 11", "NBANDS 6", "NBITS 16"]
    lines += ["WAVELENGTHS", *map(str, CENTRES), "WAVELENGTHS_END"]
    (tmp_path / "x.hdr").write_text("\n".join(lines))
    for cube in map(open_cube, (data, tmp_path / "x.hdr")):
        assert np.array_equal(cube.read(), VALUES)
        assert cube.wavelengths_nm == CENTRES
    data.write_bytes(data.read_bytes()[:1000])
    with pytest.raises(BandwiseError, match=r"1000 bytes.*1188"):
        open_cube(data)


def test_a_spectral_library_is_no_cube(tmp_path):
    header = write_envi(tmp_path / "x.sli", VALUES[..., :1], file_type="ENVI Spectral Library")
    with pytest.raises(BandwiseError, match=r"spectral library.*bandwise\.fit"):
        open_cube(header)


@pytest.mark.parametrize(
    "fields",
    [
        {"wavelengths": CENTRES},
        {"band_centers": [f"{nm} nm" for nm in CENTRES]},
        {"center_wavelength": np.multiply(CENTRES, 10), "wavelength_unit": "Angstroms"},
        {"wavelength": str(list(CENTRES))},
        {"wavelength": np.divide(CENTRES, 1e9)},
        {
            "band_names": [
                f"Resize (Band {n}:x.bsq) ({nm / 1000:f})" for n, nm in enumerate(CENTRES)
            ]
        },
        {"band_names": [f"Band {n}: {nm}" for n, nm in enumerate(CENTRES)]},
        {"band_names": [f"Rrs_{nm:g}" for nm in CENTRES]},
        {"band_names": [f"B{n:03}_{nm}" for n, nm in enumerate(CENTRES)]},
    ],
)
def test_wavelengths_in_other_words(tmp_path, fields):
    assert open_cube(write_envi(tmp_path / "x", VALUES, **fields)).wavelengths_nm == CENTRES


@pytest.mark.parametrize("name", ["ndvi_{}", "day {}", "Band {}: 450", "tile_500nm_{}"])
def test_other_numbers_are_no_wavelengths(tmp_path, name):
    names = [name.format(2000 + 5 * n) for n in range(6)]
    assert open_cube(write_envi(tmp_path / "x", VALUES, band_names=names)).wavelengths_nm is None


@pytest.mark.parametrize(
    "label",
    [
        lambda out, n, nm: out.update_tags(n, ns="ENVI", wavelength=nm),
        lambda out, n, nm: out.update_tags(n, center_wavelength=f"{nm / 1000} um"),
        lambda out, n, nm: out.update_tags(n, NETCDF_DIM_wavelength=nm),
        lambda out, n, nm: out.update_tags(**{f"Band_{n}": f"{nm} Nanometers"}),
        lambda out, n, nm: out.update_tags(ns="sensor", Wavelengths=" ".join(map(str, CENTRES))),
        lambda out, n, nm: out.update_tags(TIFFTAG_IMAGEDESCRIPTION=f'{{"wl": {list(CENTRES)}}}'),
        lambda out, n, nm: out.set_band_description(n, f"wavelength={nm}"),
    ],
)
def test_wavelengths_in_other_tags(tmp_path, label):
    def edit(out):
        out.update_tags(3, bbl=0)
        for number, centre in enumerate(CENTRES, 1):
            label(out, number, centre)

    cube = open_cube(write_gdal(tmp_path / "x.tif", VALUES, edit))
    assert (cube.wavelengths_nm, cube.bands.used) == (CENTRES, (0, 1, 3, 4, 5))


def test_wavelengths_as_text_or_on_a_group_of_hdf5(tmp_path):
    texts = {"wavelength": np.array(CENTRES).astype("S")}
    with h5py.File(files.write_hdf5(tmp_path / "b.h5", VALUES), "r+") as file:
        file["scene"].attrs["wavelengths"] = CENTRES
    for path in (files.write_hdf5(tmp_path / "a.h5", VALUES, others=texts), tmp_path / "b.h5"):
        assert open_cube(path).wavelengths_nm == CENTRES


def test_bad_band_lists_and_reflectance_gains(tmp_path):
    fields = {"bbl": [True] * 5 + [False], "data_reflectance_gain_values": np.arange(1, 7) / 100}
    cube = open_cube(write_envi(tmp_path / "x", VALUES, **fields))
    np.testing.assert_allclose(spectra(cube), VALUES[..., :5] * np.arange(1, 6) / 100, rtol=1e-6)
    for useless in ([1, 0], list("abcdef")):
        cube = open_cube(write_envi(tmp_path / "x", VALUES, bbl=useless))
        assert (len(cube.bands.used), "bbl" in cube.notes[0]) == (6, True)


def test_control_points_get_a_hint(tmp_path):
    points = [GroundControlPoint(r, c, c + 10, 50 - r) for r, c in ((0, 0), (0, 9), (9, 0))]
    tiff = write_gdal(tmp_path / "x.tif", VALUES, gcps=points, crs=rasterio.CRS.from_epsg(4326))
    header = write_envi(tmp_path / "y", VALUES, geo_points=[1, 1, 50, 10])
    assert all("gdalwarp" in open_cube(path).notes[0] for path in (tiff, header))


def test_unsigned_and_valid_range(tmp_path):
    values = VALUES.astype("u1")
    values[1, 1], values[2, 2, 3] = 255, 251
    limits = {"_Unsigned": "true", "_FillValue": np.int8(-1), "valid_max": np.int8(-6)}
    cube = open_cube(files.write_hdf5(tmp_path / "x.nc", values.view("i1"), attributes=limits))
    assert np.array_equal(cube.read(), values)
    assert np.argwhere(~cube.spectra(cube.grid.window)[1]).tolist() == [[1, 1], [2, 2]]
    packed = {"scale_factor": 0.002, "valid_range": np.array([0, 250], "u1")}
    array = xarray.DataArray(values, dims=("y", "x", "band"), attrs=packed)
    fractions = array.assign_attrs(valid_range=[0.0, 0.5])
    for source in (array, fractions, xarray.decode_cf(array.to_dataset(name="r")).r):
        assert (~open_cube(source).spectra(cube.grid.window)[1]).sum() == 2


def test_rioxarray_cubes_keep_their_wavelengths(tmp_path):
    def edit(out):
        for number, centre in enumerate(CENTRES, 1):
            out.update_tags(number, wavelength=centre)

    array = xarray.DataArray(VALUES, {"band": np.arange(1, 7)}, ("y", "x", "band"))
    named = array.assign_attrs(long_name=tuple(f"{nm} nm" for nm in CENTRES))
    listed = array.assign_attrs(wavelength="{" + ", ".join(map(str, CENTRES)) + "}")
    assert open_cube(named).wavelengths_nm == open_cube(listed).wavelengths_nm == CENTRES
    array.attrs["wavelength"] = CENTRES[0]
    array.encoding["source"] = str(write_gdal(tmp_path / "x.tif", VALUES, edit))
    assert open_cube(array.isel(band=[4, 1])).wavelengths_nm == (CENTRES[4], CENTRES[1])


@pytest.mark.parametrize("write", [files.write_matlab5, files.write_matlab73])
def test_a_matrix_of_bands_by_pixels(tmp_path, write):
    matrix, truth = VALUES.reshape(-1, 6, order="F").T, noise((9, 11, 3))
    for number, arrays in enumerate(
        [
            {"Y": matrix, "nRow": 9, "nCol": 11, "A": matrix[:3]},
            {"Y": matrix.T, "S_GT": truth},
            {"cube": VALUES, "X": matrix, "gt": truth},
        ]
    ):
        cube = open_cube(write(tmp_path / f"{number}.mat", **arrays))
        assert np.array_equal(cube.read(), VALUES)
        assert np.array_equal(cube.spectra_at(np.array([7]), np.array([3]))[0], VALUES[7:8, 3])
    unordered = files.write_npz(tmp_path / "x.npz", Y=matrix, S=truth)
    with pytest.raises(BandwiseError, match="--variable S"):
        open_cube(unordered)


def test_hundreds_of_open_cubes_hold_few_files(tmp_path):
    pytest.importorskip("resource")
    write_gdal(tmp_path / "x.tif", VALUES, compress="deflate")
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("cube", data=VALUES, compression="gzip")
    script = """if True:
        import resource, shutil, bandwise
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        names = [shutil.copy(f"x.{end}", f"{n}.{end}") for n in range(70) for end in ("tif", "h5")]
        cubes = [bandwise.open_cube(name, axes="bip") for name in names]
        print(sum(int(cube.read().sum()) for cube in cubes))
    """
    total = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, timeout=100)
    assert int(total) == 140 * VALUES.sum()


def test_a_failing_server_is_not_called_a_damaged_file(tmp_path):
    # GDAL holds the interpreter lock while it opens, which would stall a server in this process.
    script = "import sys, bandwise; bandwise.open_cube(sys.argv[1] + '/busy.tif')"
    with files.serve(tmp_path) as (address, _):
        command = [
            sys.executable,
            "-c",
            "import os; os.environ['GDAL_HTTP_MAX_RETRY'] = '0';" + script,
        ]
        said = subprocess.run(
            [*command, address], capture_output=True, text=True, timeout=100
        ).stderr
    assert "503" in said.splitlines()[-1]
    assert "try again later" in said.splitlines()[-1]
