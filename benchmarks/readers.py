"""Windowed reads of each format against a plain memory map, Spectral Python and rasterio.

Run: python -m benchmarks.readers [ROWS COLUMNS [FORMAT...]]. Files are in the page cache.
"""

import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import rasterio
from spectral.io import envi

import bandwise
from benchmarks.common import best_times, large_cube, print_table
from tests import cube_files as files

SIDE = 256
TILES = {"tiled": True, "blockxsize": SIDE, "blockysize": SIDE}
WRITERS = {
    "bsq": lambda to, values: files.write_envi(to / "x.img", values, "bsq"),
    "bil": lambda to, values: files.write_envi(to / "x.img", values, "bil"),
    "bip": lambda to, values: files.write_envi(to / "x.img", values, "bip"),
    "npy": lambda to, values: files.write_npy(to / "x.npy", values),
    "tiff-striped": lambda to, values: files.write_gdal(to / "x.tif", values),
    "tiff-tiled": lambda to, values: files.write_gdal(to / "x.tif", values, **TILES),
    "tiff-zstd": lambda to, values: files.write_gdal(
        to / "x.tif", values, compress="zstd", zstd_level=1, **TILES
    ),
    "matlab5": lambda to, values: files.write_matlab5(to / "x.mat", False, cube=values),
    "matlab7.3": lambda to, values: files.write_matlab73(to / "x.mat", cube=values),
    "hdf5": lambda to, values: files.write_hdf5(to / "x.h5", values, chunks=(64, 64, 50)),
}


def peers(name, path, shape):
    """Each peer's function that opens the file and gives a reader of (rows, columns) slices."""

    def memmap():
        axes = files.STORED_AXES[name]
        stored = np.memmap(path.with_suffix(".img"), "u2", "r", shape=[shape[a] for a in axes])
        return lambda at: np.array(stored.transpose(np.argsort(axes))[at])

    def npy():
        stored = np.load(path, mmap_mode="r")
        return lambda at: np.array(stored[at])

    def spectral():
        image = envi.open(path)
        return lambda at: image.read_subregion(*((part.start, part.stop) for part in at))

    def gdal():
        dataset = rasterio.open(path.with_suffix(".img") if path.suffix == ".hdr" else path)
        return lambda at: dataset.read(window=tuple((part.start, part.stop) for part in at))

    def hdf5():
        file = h5py.File(path)
        if name == "hdf5":
            return lambda at: file["scene/reflectance"][at]
        return lambda at: file["cube"][:, at[1], at[0]]

    return {
        ".hdr": {"memmap": memmap, "spectral": spectral, "rasterio": gdal},
        ".npy": {"memmap": npy},
        ".tif": {"rasterio": gdal},
    }.get(path.suffix, {} if name == "matlab5" else {"h5py": hdf5})


def measure(name, values):
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = WRITERS[name](Path(folder), values)
        cube = bandwise.open_cube(path)
        windows = list(cube.grid.window.tiles(SIDE, SIDE))

        def ours(read):
            for window in windows:
                read(window)

        def theirs(opener):
            read = opener()
            for window in windows:
                read(window.slices)

        others = peers(name, path, values.shape)
        read, spectra, survey, *times = best_times(
            lambda: ours(bandwise.open_cube(path).read),
            lambda: ours(cube.spectra),
            lambda: bandwise.open_cube(path).bands,
            *(partial(theirs, opener) for opener in others.values()),
        )
    ratios = (f"{peer} {read / time:.2f}" for peer, time in zip(others, times, strict=True))
    rate = cube.grid.window.pixels / spectra / 1e6
    return (
        name,
        f"{values.nbytes / read / 1e9:.1f}",
        ", ".join(ratios),
        f"{rate:.1f}",
        f"{survey:.3f}",
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    values = np.ascontiguousarray(
        large_cube(*(map(int, sys.argv[1:3]) if sys.argv[1:] else (512, 1024)))
    )
    print_table(
        ["Format", "read, GB/s", "Our time / peer's", "spectra, M pixels/s", "Open and screen, s"],
        (measure(name, values) for name in sys.argv[3:] or WRITERS),
    )
