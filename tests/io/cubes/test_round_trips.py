"""Any cube, written in any layout, reads back. The examples are the same on every run."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from bandwise import open_cube
from bandwise.data.grid import Window
from tests.cube_files import ENVI_TYPES, LAYOUTS, STORED_AXES, write_envi, write_gdal, write_hdf5

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=25)
SHAPES = arrays.array_shapes(min_dims=3, max_dims=3, max_side=20)


def cubes(types, shapes=SHAPES):
    return arrays.arrays(st.sampled_from(types).map(np.dtype), shapes)


def assert_reads_back(cube, values, data):
    np.testing.assert_array_equal(cube.read(), values)
    row, column = (data.draw(st.integers(0, length - 1)) for length in values.shape[:2])
    size = (
        data.draw(st.integers(1, n)) for n in np.subtract(values.shape[:2], (row, column)).tolist()
    )
    window = Window(row, column, *size)
    bands = data.draw(st.lists(st.integers(0, values.shape[2] - 1), min_size=1, unique=True))
    np.testing.assert_array_equal(
        cube.source.read(window, bands), values[window.slices][..., bands]
    )


@settings(SEEDED, max_examples=60)
@given(cubes(["u1", "i2", "u2", "i4", "f4", "f8"]), st.sampled_from(list(LAYOUTS)), st.data())
def test_any_layout(tmp_path_factory, values, layout, data):
    if layout == "netcdf3":
        with np.errstate(over="ignore"):
            values = values.astype("f4")
    cube = open_cube(LAYOUTS[layout](tmp_path_factory.mktemp(layout), values))
    assert_reads_back(cube, values, data)


@SEEDED
@given(cubes(list(ENVI_TYPES)), st.sampled_from(list(STORED_AXES)), st.booleans(), st.data())
def test_any_envi_cube_by_either_file(tmp_path_factory, values, interleave, tiff, data):
    path = tmp_path_factory.mktemp("envi") / data.draw(st.sampled_from(["x", "x.dat", "a b.tif"]))
    count = values.shape[2]
    centres = data.draw(st.lists(st.integers(350, 2500), min_size=count, max_size=count))
    good = data.draw(st.lists(st.booleans(), min_size=count, max_size=count))
    storage = {"big": data.draw(st.booleans()), "offset": data.draw(st.integers(0, 99))}
    header = write_envi(path, values, interleave, **storage, wavelength=centres, bbl=good)
    if tiff:
        write_gdal(path.with_name("other"), values, photometric="minisblack").replace(path)
    cube = open_cube(data.draw(st.sampled_from([path, header])))
    assert_reads_back(cube, values, data)
    assert cube.wavelengths_nm == tuple(centres)
    assert cube.source.bad_bands == tuple(np.flatnonzero(np.logical_not(good)))


@SEEDED
@given(cubes([">i2", "<u2", ">f4", "<f8"]), st.permutations(range(3)), st.booleans(), st.data())
def test_any_order_of_axes_in_hdf5(tmp_path_factory, values, order, compress, data):
    names = [("y", "x", "band")[axis] for axis in order]
    path, storage = (
        tmp_path_factory.mktemp("hdf5") / "x.h5",
        {"compression": "gzip"} if compress else {},
    )
    write_hdf5(path, values.transpose(order), names, **storage)
    assert_reads_back(open_cube(path), values, data)
