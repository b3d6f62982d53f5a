import contextlib
import json
import os
import subprocess
import sys

import h5py
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import xarray
from affine import Affine

from bandwise import BandwiseError, open_cube
from bandwise.data.fingerprint import fingerprint
from bandwise.data.grid import Window
from bandwise.io.cubes import packed, raw
from tests import cube_files as files
from tests.cube_files import LAYOUTS, noise

VALUES = noise()
CENTRES = (700.0, 400.0, 550.5, 900.0, 1600.0, 2200.0)
PLACE = {"transform": Affine(2, 0, 5000, 0, -2, 9000), "crs": "EPSG:32633"}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_cube_in_any_layout_reads_back(tmp_path, monkeypatch, layout):
    rng = np.random.default_rng(list(layout.encode()))
    for trial, dtype in enumerate(("u1", "i2", "u2", "f4", "f8")):
        monkeypatch.setattr(raw, "_MAPPED_BYTES", int(rng.choice([64, 2000, 1 << 24])))
        monkeypatch.setattr(raw, "_LONG_RUN", int(rng.choice([1, 1024])))
        monkeypatch.setattr(packed, "_IN_MEMORY_BYTES", trial % 2 << 26)
        values = noise(rng.integers(2, 40, 3), dtype, trial)
        (folder := tmp_path / dtype).mkdir()
        cube = open_cube(LAYOUTS[layout](folder, values))
        assert np.array_equal(cube.read(), values)
        assert fingerprint(cube.source) == fingerprint(open_cube(values).source)
        assert np.array_equal(cube.source.read(cube.grid.window, [1, 0]), values[..., [1, 0]])
        for _ in range(4):
            corner = rng.integers(values.shape[:2])
            size = rng.integers(values.shape[:2] - corner) + 1
            window = Window(*corner.tolist(), *size.tolist())
            assert np.array_equal(cube.spectra(window)[0], values[window.slices])
        assert np.array_equal(open_cube(**json.loads(json.dumps(cube.origin))).read(), values)


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "erdas"])
@pytest.mark.parametrize("lost", [20, 5000])
def test_a_file_cut_short_is_refused(tmp_path, layout, lost):
    path = LAYOUTS[layout](tmp_path, noise((48, 48, 6)))
    data = open_cube(path).files[-1]
    os.truncate(data, data.stat().st_size - lost)
    with pytest.raises(BandwiseError, match=data.name):
        open_cube(path).read()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", ["npy", "npz", "matlab5", "matlab7", "netcdf3", "tiff-pixel"])
def test_a_damaged_header_is_read_or_refused(tmp_path, layout):
    path = LAYOUTS[layout](tmp_path, VALUES)
    whole, rng, read = path.read_bytes(), np.random.default_rng(1), 0
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[rng.integers(360)] = rng.integers(256)
        path.unlink()
        path.write_bytes(damaged)
        with contextlib.suppress(BandwiseError):
            read += bool(open_cube(path).describe())
    assert read < 60


def test_geotiff_scale_offset_mask_and_south_up_grid(tmp_path):
    def edit(out):
        out.scales, out.offsets = np.arange(1, 7) / 100, [-1.0] * 6
        out.write_mask(np.arange(99).reshape(9, 11) != 13)

    south_up = Affine(2, 0, 5000, 0, 2, 9000)
    cube = open_cube(files.write_gdal(tmp_path / "x.tif", VALUES, edit, transform=south_up))
    spectra, valid = cube.spectra(cube.grid.window)
    assert cube.grid.transform == south_up
    assert np.flatnonzero(~valid).tolist() == [13]
    np.testing.assert_allclose(spectra[valid], VALUES[valid] * np.arange(1, 7) / 100 - 1, atol=1e-5)


@pytest.mark.parametrize(
    "label",
    [
        lambda out, n, nm: out.update_tags(n, wavelength=nm, wavelength_units="Nanometers"),
        lambda out, n, nm: out.update_tags(n, WAVELENGTH=nm / 1000),
        lambda out, n, nm: out.update_tags(n, ns="IMAGERY", CENTRAL_WAVELENGTH_UM=nm / 1000),
        lambda out, n, nm: out.set_band_description(n, f"band {n} ({nm} Nanometers)"),
        lambda out, n, nm: out.set_band_description(n, f"{nm / 1000}µm"),
        lambda out, n, nm: out.set_band_description(n, str(nm)),
    ],
)
def test_geotiff_wavelengths(tmp_path, label):
    def edit(out):
        for number, centre in enumerate(CENTRES, 1):
            label(out, number, centre)

    assert open_cube(files.write_gdal(tmp_path / "x.tif", VALUES, edit)).wavelengths_nm == CENTRES


def test_tiff_with_a_page_per_band(tmp_path):
    cube = open_cube(files.write_pages(tmp_path / "x.tif", VALUES))
    assert np.array_equal(cube.read(Window(2, 3, 4, 5)), VALUES[2:6, 3:8])
    by_row = files.write_pages(tmp_path / "y.tif", VALUES.transpose(1, 2, 0))
    assert np.array_equal(open_cube(by_row, axes="row,column,band").read(), VALUES)


@pytest.mark.parametrize(
    ("write", "name"),
    [(files.write_matlab5, "x.mat"), (files.write_matlab73, "x.mat"), (files.write_npz, "x.npz")],
)
def test_choosing_a_variable(tmp_path, cli, write, name):
    path = write(tmp_path / name, gt=VALUES[..., 0], cube=VALUES, wavelengths=np.array(CENTRES))
    assert open_cube(path).wavelengths_nm == CENTRES
    path = write(tmp_path / f"2{name}", day=VALUES, night=VALUES[:5])
    with pytest.raises(BandwiseError, match=r"day \(9 x 11 x 6\), night.*--variable"):
        open_cube(path)
    with pytest.raises(BandwiseError, match="Did you mean 'night'"):
        open_cube(path, variable="nihgt")
    assert json.loads(cli("info", path, "--variable", "night", "--json").out)["rows"] == 5


def test_hdf5_axes(tmp_path, cli):
    stored = VALUES.transpose(0, 2, 1)
    clues = [
        {"dimensions": ("along_track", "band", "cross_track")},
        {"dimensions": (), "others": {"sensor/wavelength": CENTRES}},
        {"dimensions": (), "others": {"latitude": np.zeros((9, 11))}},
    ]
    for number, clue in enumerate(clues):
        path = files.write_hdf5(tmp_path / f"{number}.h5", stored, **clue)
        assert np.array_equal(open_cube(path).read(), VALUES)
    unclear = files.write_hdf5(tmp_path / "unclear.h5", stored, ())
    assert "--axes" in cli("info", unclear).err
    assert json.loads(cli("info", unclear, "--axes", "row,band,column", "--json").out)["bands"] == 6
    assert "once each" in cli("info", unclear, "--axes", "row,row,band").err


def test_prisma_layout(tmp_path):
    with h5py.File(tmp_path / "x.he5", "w") as file:
        fields = file.create_group("HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields")
        fields["VNIR_Cube"], fields["SWIR_Cube"] = VALUES.transpose(0, 2, 1), noise((9, 8, 11))
        file.attrs.update(List_Cw_Vnir=[0, *CENTRES[1:]], List_Cw_Swir=np.linspace(2400, 950, 8))
    cube = open_cube(tmp_path / "x.he5", variable="VNIR_Cube")
    assert np.array_equal(cube.read(), VALUES)
    assert cube.bands.used_wavelengths_nm == CENTRES[1:]


def test_emit_layout(tmp_path):
    values = VALUES.astype("f4")
    values[0, 0] = -9999
    with h5py.File(tmp_path / "x.nc", "w") as file:
        file["reflectance"] = values
        file["reflectance"].attrs["_FillValue"] = np.array([-9999], "f4")
        for axis, name in zip(
            file["reflectance"].dims, ("downtrack", "crosstrack", "bands"), strict=True
        ):
            file[name] = np.zeros(values.shape[len(file) - 1], "f4")
            file[name].make_scale()
            axis.attach_scale(file[name])
        file["sensor_band_parameters/wavelengths"] = CENTRES
        file["sensor_band_parameters/good_wavelengths"] = [1, 1, 1, 1, 0, 1]
        file.attrs["geotransform"] = [10.0, 0.1, 0, 50, 0, -0.1]
    facts = open_cube(tmp_path / "x.nc").describe()
    assert (facts["rows"], facts["dropped_bands"], facts["transform"]) == (9, [5], None)
    assert (facts["wavelengths_nm"], facts["nodata"]) == (list(CENTRES), -9999)


def test_neon_layout(tmp_path):
    others = {
        "Metadata/Wavelength": CENTRES,
        "Metadata/Map_Info": "UTM,1,1,5000,9000,2,2,33,North,WGS-84",
    }
    path = files.write_hdf5(tmp_path / "x.h5", VALUES, (), others, {"Scale_Factor": 10000.0})
    cube = open_cube(path)
    assert (cube.grid.transform, cube.bands.scale) == (PLACE["transform"], 1e-4)


@pytest.mark.parametrize("kind", ["NC", "NC4"])
def test_netcdf_as_gdal_writes_it(tmp_path, kind):
    tiff = files.write_gdal(tmp_path / "x.tif", VALUES.astype("i2"), **PLACE)
    rasterio.shutil.copy(tiff, tmp_path / "x.nc", driver="netCDF", FORMAT=kind)
    cube = open_cube(tmp_path / "x.nc")
    assert np.array_equal(cube.read()[::-1], VALUES)
    assert cube.grid.transform == Affine(2, 0, 5000, 0, 2, 8982)
    assert rasterio.CRS.from_wkt(cube.grid.crs).to_epsg() == 32633


def test_xarray():
    coordinates = {
        "wavelength": ("band", list(CENTRES)),
        "y": 8999.0 - 2 * np.arange(9),
        "x": 5001.0 + 2 * np.arange(11),
        "spatial_ref": ((), 0, {"crs_wkt": rasterio.CRS.from_epsg(32633).to_wkt()}),
    }
    array = xarray.DataArray(VALUES, coordinates, ("y", "x", "band")).transpose("band", "x", "y")
    for source in (array, array.expand_dims("time"), array.to_dataset(name="radiance")):
        cube = open_cube(source)
        assert np.array_equal(cube.read(), VALUES)
        assert (cube.wavelengths_nm, cube.grid.transform) == (CENTRES, PLACE["transform"])
        assert "32633" in cube.grid.crs
    assert np.array_equal(open_cube(xarray.DataArray(VALUES)).read(), VALUES)


def test_mosaic_of_flight_lines(tmp_path):
    fields = {"wavelength": CENTRES, "bbl": [1, 1, 0, 1, 1, 1], "reflectance_scale_factor": 100}
    for name in "ab":
        files.write_envi(tmp_path / f"{name}.img", VALUES, **fields)
    sources = "".join(
        f'<SimpleSource><SourceFilename relativeToVRT="1">{name}.img</SourceFilename>'
        '<SourceBand>{0}</SourceBand><SrcRect xOff="0" yOff="0" xSize="11" ySize="9"/>'
        f'<DstRect xOff="{left}" yOff="0" xSize="11" ySize="9"/></SimpleSource>'
        for name, left in (("a", 0), ("b", 14))
    )
    band = f'<VRTRasterBand dataType="UInt16" band="{{0}}">{sources}</VRTRasterBand>'
    bands = "".join(map(band.format, range(1, 7)))
    mosaic = tmp_path / "x.vrt"
    mosaic.write_text(f'<VRTDataset rasterXSize="25" rasterYSize="9">{bands}</VRTDataset>', "utf-8")
    cube = open_cube(mosaic)
    spectra, valid = cube.spectra(cube.grid.window)
    assert cube.wavelengths_nm == CENTRES
    assert np.flatnonzero(~valid.any(axis=0)).tolist() == [11, 12, 13]
    np.testing.assert_allclose(spectra[:, 14:], np.delete(VALUES, 2, 2) / 100, rtol=1e-6)
    files.write_envi(tmp_path / "b.img", VALUES)
    with pytest.raises(BandwiseError, match="different scale factors"):
        open_cube(mosaic)
    os.truncate(tmp_path / "b.img", 100)
    with pytest.raises(BandwiseError, match=r"b\.img has 100 bytes"):
        open_cube(mosaic)


def test_urls_are_read_in_parts(tmp_path):
    values = noise((512, 512, 6))
    files.write_gdal(tmp_path / "x.tif", values, tiled=True, blockxsize=64, blockysize=64)
    for name in ("whole", "short"):
        files.write_envi(tmp_path / f"{name}.img", VALUES, reflectance_scale_factor=100)
    os.truncate(tmp_path / "short.img", 1000)
    # GDAL holds the interpreter lock while it opens, which would stall a server in this process.
    script = """if True:
        import sys, bandwise
        from bandwise.data.grid import Window
        cube = bandwise.open_cube(sys.argv[1] + "/x.tif?signature=secret")
        print(cube.name, cube.read(Window(300, 200, 9, 9)).sum())
        for name in ("whole.img", "short.img", "absent.tif"):
            try:
                print(bandwise.open_cube(f"{sys.argv[1]}/{name}").bands.scale)
            except bandwise.BandwiseError as error:
                print(error)
    """
    with files.serve(tmp_path) as (address, sent):
        command = [sys.executable, "-c", script, address]
        lines = subprocess.check_output(command, encoding="utf-8", timeout=100).splitlines()
    assert lines[:2] == [f"{address}/x.tif {values[300:309, 200:209].sum()}", "0.01"]
    assert "1000 bytes" in lines[2]
    assert "404" in lines[3]
    assert sum(sent) < values.nbytes / 8


def test_what_is_no_cube(tmp_path):
    (tmp_path / "notes.txt").write_text("hello", "utf-8")
    np.save(tmp_path / "objects.npy", np.empty((2, 2, 2), object))
    cases = {
        "Did you mean notes.txt": tmp_path / "note.txt",
        "Cannot open": tmp_path / "notes.txt",
        "real numbers": tmp_path / "objects.npy",
        "rows x columns x bands": VALUES[0],
        "three axes": files.write_matlab5(tmp_path / "gt.mat", gt=VALUES[0]),
        "Cannot open a dict": {},
    }
    for message, source in cases.items():
        with pytest.raises(BandwiseError, match=message):
            open_cube(source)
