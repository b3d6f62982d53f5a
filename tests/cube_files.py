"""Cubes written in each format, and a local server for them."""

import re
import threading
import warnings
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import h5py
import numpy as np
import rasterio
from PIL import Image
from scipy import io

ENVI_TYPES = {"u1": 1, "i2": 2, "i4": 3, "f4": 4, "f8": 5, "u2": 12, "u4": 13, "i8": 14, "u8": 15}
STORED_AXES = {"bip": (0, 1, 2), "bil": (0, 2, 1), "bsq": (2, 0, 1)}


def noise(shape=(9, 11, 6), dtype="u2", seed=0):
    return np.random.default_rng(seed).integers(1, 250, shape, np.uint8).astype(dtype)


def write_envi(path, values, interleave="bil", *, big=False, offset=0, header=None, **fields):
    """Write the data to `path` and return the header's path. A field of None is left out."""
    stored = values.transpose(STORED_AXES[interleave])
    stored = stored.astype(values.dtype.newbyteorder(">" if big else "<"), order="C", copy=False)
    with path.open("wb") as file:
        file.write(bytes(offset))
        stored.tofile(file)
    fields = {
        **dict(zip(("lines", "samples", "bands"), values.shape, strict=True)),
        "header_offset": offset,
        "data_type": ENVI_TYPES[values.dtype.str[1:]],
        "interleave": interleave,
        "byte_order": int(big),
        **fields,
    }
    lines = [
        f"{key.replace('_', ' ')} = "
        + (f"{{{', '.join(map(str, value))}}}" if np.ndim(value) else str(value))
        for key, value in fields.items()
        if value is not None
    ]
    header = header or path.with_suffix(".hdr")
    header.write_text("\n".join(["ENVI", *lines, ""]), encoding="utf-8")
    return header


def write_gdal(path, values, edit=None, driver="GTiff", **profile):
    rows, columns, bands = values.shape
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(
            path, "w", driver, columns, rows, bands, dtype=values.dtype, **profile
        ) as out,
    ):
        out.write(values.transpose(2, 0, 1))
        if edit:
            edit(out)
    return path


def write_pages(path, values):
    first, *rest = (Image.fromarray(band.copy()) for band in values.transpose(2, 0, 1))
    first.save(path, save_all=True, append_images=rest)
    return path


def write_npy(path, values):
    np.save(path, values)
    return path


def write_npz(path, **arrays):
    np.savez_compressed(path, **arrays)
    return path


def write_matlab5(path, compress=True, **arrays):
    io.savemat(path, arrays, do_compression=compress)
    return path


def write_matlab73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in arrays.items():
            file[name] = np.atleast_2d(values).T
            file[name].attrs["MATLAB_class"] = np.bytes_(file[name].dtype.name)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return path


def write_hdf5(
    path, values, dimensions=("y", "x", "band"), others=None, attributes=None, **storage
):
    with h5py.File(path, "w") as file:
        cube = file.create_dataset("scene/reflectance", data=values, **storage)
        cube.attrs.update(attributes or {})
        for axis, label in zip(cube.dims, dimensions, strict=False):
            axis.label = label
        for name, other in (others or {}).items():
            file[name] = other
    return path


def write_netcdf3(path, values, dimensions=("y", "x", "band"), **coordinates):
    with io.netcdf_file(path, "w") as file:
        for name, length in zip(dimensions, values.shape, strict=True):
            file.createDimension(name, length)
        for name, centres in coordinates.items():
            file.createVariable(name, "d", (name,))[:] = centres
        file.createVariable("reflectance", values.dtype, dimensions)[:] = values
    return path


_TILES = {"tiled": True, "blockxsize": 16, "blockysize": 16}
LAYOUTS = {
    "envi-bsq": lambda to, values: write_envi(to / "bsq.img", values, "bsq"),
    "envi-bil": lambda to, values: write_envi(to / "bil.img", values, "bil", big=True),
    "envi-bip": lambda to, values: write_envi(to / "bip.img", values, "bip", offset=13),
    "npy": lambda to, values: write_npy(to / "c.npy", values),
    "npy-fortran": lambda to, values: write_npy(to / "f.npy", np.asfortranarray(values)),
    "npz": lambda to, values: write_npz(to / "c.npz", cube=values),
    "tiff-pixel": lambda to, values: write_gdal(to / "p.tif", values, interleave="pixel"),
    "tiff-band": lambda to, values: write_gdal(to / "b.tif", values, interleave="band"),
    "tiff-tiled": lambda to, values: write_gdal(to / "t.tif", values, **_TILES),
    "tiff-deflate": lambda to, values: write_gdal(
        to / "d.tif", values, compress="deflate", **_TILES
    ),
    "erdas": lambda to, values: write_gdal(to / "e.img", values, driver="HFA"),
    "matlab5": lambda to, values: write_matlab5(to / "5.mat", False, gt=values[..., 0], a=values),
    "matlab7": lambda to, values: write_matlab5(to / "7.mat", title="x", long_name=values),
    "matlab73": lambda to, values: write_matlab73(to / "73.mat", cube=values),
    "hdf5": lambda to, values: write_hdf5(to / "c.h5", values),
    "hdf5-chunked": lambda to, values: write_hdf5(
        to / "z.h5", values.transpose(2, 1, 0), ("band", "x", "y"), compression="gzip"
    ),
    "netcdf3": lambda to, values: write_netcdf3(to / "c.nc", values.astype("f4")),
}


@contextmanager
def serve(folder):
    """Yield the folder's address, and a list of the sizes sent. Ranges are supported."""
    sent = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = folder / self.path.partition("?")[0].lstrip("/")
            if not path.is_file():
                self.send_error(503 if path.stem == "busy" else 404)
                return
            data = path.read_bytes()
            asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
            self.send_response(206 if asked else 200)
            if asked:
                first, last = int(asked[1]), min(int(asked[2]), len(data) - 1)
                self.send_header("Content-Range", f"bytes {first}-{last}/{len(data)}")
                data = data[first : last + 1]
            self.send_header("Accept-Ranges", "bytes")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            if self.command == "GET":
                sent.append(len(data))
                self.wfile.write(data)

        def do_HEAD(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", sent
        finally:
            server.shutdown()
