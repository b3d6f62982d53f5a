"""Small files in the layouts in which products are delivered."""

import shutil

import h5py
import numpy as np
import pytest
import rasterio
from affine import Affine
from pyproj import CRS

import bandwise
from bandwise import open_cube, read_labels
from bandwise.data.grid import Grid
from tests.cube_files import noise, write_envi, write_gdal
from tests.label_files import block, frame, write_raster

VALUES = noise()
CENTRES = np.array([450.0, 650, 950, 1400, 1850, 2200])
UTM = Affine(30, 0, 500_000, 0, -30, 5_800_000)


def spectra(cube):
    return cube.spectra(cube.grid.window)[0]


def epsg(cube):
    return CRS(cube.grid.ground.crs).to_epsg()


def write_enmap(folder, values):
    folder.mkdir()
    image = folder / "ENMAP01-L2A-SPECTRAL_IMAGE.TIF"
    write_gdal(image, values.astype("i2"), transform=UTM, crs="EPSG:32633", nodata=-32768)
    bands = "".join(
        f"<bandID><wavelengthCenterOfBand>{nm}</wavelengthCenterOfBand>"
        f"<GainOfBand>{n}e-4</GainOfBand><OffsetOfBand>0.01</OffsetOfBand></bandID>"
        for n, nm in enumerate(CENTRES, 1)
    )
    metadata = folder / "ENMAP01-L2A-METADATA.XML"
    metadata.write_text(
        f"<level_X><specific><bandCharacterisation>{bands}</bandCharacterisation></specific></level_X>"
    )
    return image, metadata


def test_enmap_by_its_image_xml_folder_or_zip(tmp_path):
    image, metadata = write_enmap(tmp_path / "product", VALUES)
    archive = shutil.make_archive(tmp_path / "order", "zip", tmp_path, "product")
    for cube in map(open_cube, (image, metadata, image.parent, archive)):
        assert np.array_equal(cube.read(), VALUES)
        assert (cube.wavelengths_nm, cube.grid.transform) == ((*CENTRES,), UTM)
        np.testing.assert_allclose(spectra(cube), VALUES * np.arange(1, 7) / 1e4 + 0.01, rtol=1e-5)


def test_desis(tmp_path):
    name = tmp_path / "DESIS-HSI-L2A-SPECTRAL_IMAGE.TIF"
    header = write_envi(name, VALUES, wavelength=CENTRES, data_gain_values=[1e-4] * 6)
    name.unlink()
    write_gdal(tmp_path / "x.tif", VALUES, transform=UTM, crs="EPSG:32633").replace(name)
    (metadata := tmp_path / "DESIS-HSI-L2A-METADATA.xml").write_text("<hsi_doc/>")
    for cube in map(open_cube, (name, header, metadata)):
        assert (cube.wavelengths_nm, cube.grid.transform) == ((*CENTRES,), UTM)
        np.testing.assert_allclose(spectra(cube), VALUES / 1e4, rtol=1e-6)


def test_prisma(tmp_path):
    with h5py.File(path := tmp_path / "PRS_L2D_STD.he5", "w") as file:
        fields = file.create_group("HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields")
        for name, bands in (("VNIR", [0, 3, 1, 0]), ("SWIR", [5, 4, 2, 0])):
            fields[f"{name}_Cube"] = VALUES[..., bands].transpose(0, 2, 1)
            fields[f"{name}_PIXEL_L2_ERR_MATRIX"] = np.zeros((9, 4, 11), "u1")
        file.attrs.update(
            List_Cw_Vnir=[0, *CENTRES[[3, 1, 0]]],
            List_Cw_Swir=[*CENTRES[[5, 4, 2]], 0],
            L2ScaleVnirMin=0.0,
            L2ScaleVnirMax=1.0,
            L2ScaleSwirMin=0.1,
            L2ScaleSwirMax=0.6,
            Epsg_Code=32633,
            Product_ULcorner_easting=500_015.0,
            Product_ULcorner_northing=5_799_985.0,
        )
    cube, swir = open_cube(path), np.array([0, 0, 1, 0, 1, 1])
    assert (cube.wavelengths_nm, cube.grid.transform, epsg(cube)) == ((*CENTRES,), UTM, 32633)
    np.testing.assert_allclose(
        spectra(cube), VALUES * (1 - swir / 2) / 65535 + swir / 10, rtol=1e-5
    )
    assert np.array_equal(open_cube(path, variable="SWIR_Cube").read(), VALUES[..., [5, 4, 2, 0]])


@pytest.mark.parametrize(("stated", "code"), [({"epsg_code": 32633}, 32633), ({}, 32733)])
def test_tanager(tmp_path, stated, code):
    with h5py.File(path := tmp_path / "x_ortho_sr_hdf5.h5", "w") as file:
        fields = file.create_group("HDFEOS/GRIDS/HYP/Data Fields")
        for name in ("surface_reflectance", "surface_reflectance_uncertainty"):
            fields[name] = VALUES.transpose(2, 0, 1).astype("f4")
        fields["surface_reflectance"].attrs.update(
            wavelengths=CENTRES, good_wavelengths=[1, 1, 1, 0, 0, 1]
        )
        fields["nodata_pixels"] = np.eye(9, 11, dtype="u1")
        fields.parent.attrs.update(stated)
        file["HDFEOS INFORMATION/StructMetadata.0"] = (
            'GridName="HYP"\n\tXDim=11\n\tYDim=9\n\tUpperLeftPointMtrs=(500000.0,5800000.0)\n\t'
            "LowerRightMtrs=(500330.0,5799730.0)\n\tProjection=HE5_GCTP_UTM\n\tZoneCode=-33\n"
        )
    cube = open_cube(path)
    assert (cube.bands.used, cube.grid.transform, epsg(cube)) == ((0, 1, 2, 5), UTM, code)
    assert np.array_equal(cube.spectra(cube.grid.window)[1], np.eye(9, 11) == 0)


def write_neon(path, values, windows):
    with h5py.File(path, "w") as file:
        group = file.create_group("OSBS/Reflectance")
        group["Reflectance_Data"] = values
        group["Reflectance_Data"].attrs.update(Scale_Factor=1e4, Data_Ignore_Value=-9999.0)
        group["Metadata/Spectral_Data/Wavelength"] = CENTRES
        group["Metadata/Ancillary_Imagery/Weather_Quality_Indicator"] = values[..., :3]
        group["Metadata/Coordinate_System/Map_Info"] = (
            "UTM,1,1,500000,5800000,30,30,33,North,WGS-84"
        )
        group["Metadata/Coordinate_System/EPSG Code"] = "32633"
        if windows:
            group.attrs["Band_Window_1_Nanometers"] = 1340, 1445
            group.attrs["Band_Window_2_Nanometers"] = 1790, 1955
    return path


def test_neon(tmp_path):
    cube = open_cube(write_neon(tmp_path / "x.h5", VALUES, windows=True))
    assert (cube.grid.transform, epsg(cube)) == (UTM, 32633)
    np.testing.assert_allclose(spectra(cube), VALUES[..., [0, 1, 2, 5]] / 1e4, rtol=1e-6)


def test_a_model_maps_its_own_cube_as_it_was_fitted(tmp_path):
    ids = 1 + (VALUES[..., 3] > 125)
    image, metadata = write_enmap(tmp_path / "product", VALUES)
    metadata.rename(aside := tmp_path / "aside.xml")
    neon = write_neon(tmp_path / "x.h5", VALUES, windows=False)
    models = {path: bandwise.fit(path, ids, "random-forest", trees=5) for path in (image, neon)}
    before = [model.predict_proba(path) for path, model in models.items()]
    aside.rename(metadata)
    write_neon(neon, VALUES, windows=True)
    for (path, model), expected in zip(models.items(), before, strict=True):
        assert np.array_equal(model.predict_proba(path), expected)


GROUND = Grid(13, 11, Affine(0.001, 0, 13, 0, -0.001, 52), CRS(4326).to_wkt())


def table():
    """The swath lies on its side, with a margin, and its last column is shown twice."""
    rows, columns = np.zeros((2, *GROUND.shape), "i4")
    rows[1:, 1:10], columns[1:, 1:10] = np.meshgrid(np.arange(9, 0, -1), [*range(1, 12), 11])
    return rows, columns


def write_emit(path, values):
    with h5py.File(path, "w") as file:
        file["reflectance"] = values.astype("f4")
        file["sensor_band_parameters/wavelengths"] = CENTRES
        file["location/glt_y"], file["location/glt_x"] = table()
        file.attrs.update(geotransform=GROUND.transform.to_gdal(), spatial_ref=GROUND.crs)
    return path


def write_aviris(path, values):
    with h5py.File(path, "w") as file:
        file["radiance/radiance"] = values.transpose(2, 0, 1).astype("f4")
        file["radiance/wavelength"] = CENTRES
        for name, entries in zip(("line", "sample"), table(), strict=True):
            entries[-1] *= -1
            file[f"geolocation_lookup_table/{name}"] = entries
        stated = " ".join(map(str, GROUND.transform.to_gdal()))
        file["transverse_mercator"] = 0
        file["transverse_mercator"].attrs.update(GeoTransform=stated, spatial_ref=GROUND.crs)
    return path


@pytest.mark.parametrize("write", [write_emit, write_aviris])
def test_gis_labels_and_written_maps_go_through_the_lookup_table(tmp_path, write):
    truth = np.tile(1 + (np.arange(9)[:, None] > 3), 11).astype("u1")
    values = VALUES + 1000 * truth[..., None].astype("u2")
    rows, columns = table()
    on_ground = np.where(rows > 0, truth[rows - 1, columns - 1], 0)
    cube = open_cube(path := write(tmp_path / "x.nc", values))
    assert np.array_equal(cube.read(), values)
    assert cube.grid.transform is None
    fields = frame([block(0, 0, 13, 6), block(0, 6, 13, 5)], GROUND, label=[2, 1]).to_crs(32633)
    raster = write_raster(tmp_path / "labels.tif", on_ground, GROUND.transform, 4326)
    for labels in (fields, raster, truth):
        assert np.array_equal(read_labels(labels, cube).to_array(), truth)

    model = bandwise.fit(cube, truth * (np.arange(11) < 4), "svm")
    assert np.array_equal(model.predict(cube), truth)
    bandwise.predict(model, path, tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as written:
        assert (written.transform, written.crs.to_epsg()) == (GROUND.transform, 4326)
        assert np.array_equal(written.read(1), on_ground)
    checked = bandwise.evaluate(tmp_path / "map.tif", raster)
    assert (checked["training_pixels_left_out"], checked["overall_accuracy"]) == (9 * 4, 1)


def test_emit_without_flags_or_cut_from_its_swath(tmp_path):
    assert open_cube(write_emit(tmp_path / "x.nc", VALUES)).bands.used == (0, 1, 2, 5)
    cut = open_cube(write_emit(tmp_path / "y.nc", VALUES[3:]))
    assert cut.grid.lookup is None
    assert "larger swath" in cut.notes[0]


def test_rectified_aviris(tmp_path):
    with h5py.File(path := tmp_path / "AV3_RFL_ORT.nc", "w") as file:
        file["reflectance/reflectance"] = VALUES.transpose(2, 0, 1).astype("f4")
        file["reflectance/wavelength"] = CENTRES
        file["easting"], file["northing"] = (
            500_015 + 30 * np.arange(11),
            5_799_985 - 30 * np.arange(9),
        )
        file["projection"] = 0
        stated = " ".join(map(str, UTM.to_gdal()))
        file["projection"].attrs.update(GeoTransform=stated, spatial_ref=CRS(32611).to_wkt())
    cube = open_cube(path)
    assert np.array_equal(cube.read(), VALUES)
    assert (cube.grid.transform, epsg(cube)) == (UTM, 32611)
