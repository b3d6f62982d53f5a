"""A class map in the format that its path's ending asks for."""

import re
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio.shutil

from bandwise.arrays import Array
from bandwise.data.grid import Grid, Window
from bandwise.data.legend import Legend
from bandwise.errors import BandwiseError
from bandwise.io.cubes.envi import place
from bandwise.io.cubes.envi_header import read_header
from bandwise.io.gdal_settings import gdal_options
from bandwise.mapping.geotiff import (
    Raster,
    drafts,
    printable,
    same_place,
    sidecar,
    verify,
    write_class_names,
    write_cog,
    write_plain,
)
from bandwise.quiet import ignoring_warnings

GEOTIFF = (".tif", ".tiff")
ENDINGS = (*GEOTIFF, ".hdr", ".png", ".gpkg")


def files_of(path: Path) -> list[Path]:
    """An output, the files that go with it, and those that a GIS derives from it."""
    match path.suffix.lower():
        case ".hdr":
            return [path, _envi_data(path), sidecar(_envi_data(path))]
        case ".png":
            return [path, sidecar(path), path.with_suffix(".pgw")]
        case ".gpkg":
            return [path, Path(f"{path}-wal"), Path(f"{path}-shm")]
    return [path, sidecar(path), Path(f"{path}.ovr")]


def is_derived(file: Path) -> bool:
    """Such a file means nothing without its output, so a leftover one blocks no run."""
    return file.name.endswith((".aux.xml", ".ovr", ".pgw", "-wal", "-shm"))


def check_format(path: Path, legend: Legend) -> None:
    if path.suffix.lower() not in ENDINGS:
        raise BandwiseError(
            f"Cannot tell the format of {path} from its name. End it with .tif (GeoTIFF), "
            ".hdr (ENVI classification), .png (a picture) or .gpkg (polygons)."
        )
    if path.suffix.lower() == ".hdr" and legend.dtype.itemsize > 2:
        raise BandwiseError(
            f"Cannot write {path}: ENVI classes are numbered from 0 to 65535, and this model's "
            f"run from {legend.ids[0]} to {legend.ids[-1]}. Write a .tif instead."
        )


def check_grid(path: Path, grid: Grid) -> None:
    """Refuse a grid that the format would put in another place, as a small trial shows."""
    if path.suffix.lower() != ".hdr" or grid.transform is None:
        return
    profile = {"width": 2, "height": 2, "count": 1, "dtype": "uint8", "crs": grid.crs}
    with TemporaryDirectory() as folder, ignoring_warnings():
        trial = Path(folder, "trial.img")
        rasterio.open(trial, "w", "ENVI", transform=grid.transform, **profile).close()
        written = place(read_header(trial.with_suffix(".hdr")).fields)[0]
    if not same_place(grid, written):
        raise BandwiseError(
            f"Cannot write {path.name}: an ENVI header cannot hold this cube's grid, which is "
            "sheared, mirrored, turned half round, or rotated with pixels that are not square. "
            "Write a .tif instead."
        )


def write_map(path: Path, raster: Raster, room: int) -> list[str]:
    """Write a raster of classes within `room` bytes, and return any notes."""
    match path.suffix.lower():
        case ".hdr":
            _write_envi(path, raster)
        case ".png":
            _write_png(path, raster)
        case ".gpkg":
            from bandwise.mapping.polygons import write_polygons

            return write_polygons(path, raster, room)
        case _:
            write_cog(path, raster)
    return []


def _envi_data(header: Path) -> Path:
    return header.with_suffix(".img")


def _write_envi(path: Path, raster: Raster) -> None:
    check_grid(path, raster.grid)
    data = _envi_data(path)
    with drafts(path, raster.grid.window.pixels * raster.dtype.itemsize):
        write_plain(data, replace(raster, tags={}), driver="ENVI")
        verify(data, raster, raster.strips())
    # ENVI lists a name for every value up to the largest, and its lists have no escapes.
    values = range(max(entry.id for entry in raster.classes) + 1)
    plain = str.maketrans(",{}", ";()")
    names = {entry.id: printable(entry.name).translate(plain) for entry in raster.classes}
    colours = {entry.id: entry.colour for entry in raster.classes}
    lists = {
        "class names": [
            names.get(value, "Unused" if value else "Unclassified") for value in values
        ],
        "class lookup": [", ".join(map(str, colours.get(value, (0, 0, 0)))) for value in values],
    }
    written = path.with_suffix(".hdr")
    header = written.read_text(encoding="utf-8").replace("ENVI Standard", "ENVI Classification")
    header = re.sub(r"(?s)description = \{.*?\}\n", "description = {Class map}\n", header, count=1)
    header += f"classes = {len(values)}\n"
    for key, items in lists.items():
        header += f"{key} = {{\n" + ",\n".join(items) + "}\n"
    header += "".join(f"{key} = {value}\n" for key, value in raster.tags.items())
    written.replace(path).write_text(header, encoding="utf-8")


def _write_png(path: Path, raster: Raster) -> None:
    """The ids with a palette where they fit one, and otherwise the colours alone."""
    picture = raster
    if raster.dtype != np.uint8:
        ids = np.array([entry.id for entry in raster.classes])
        colours = np.array([(*entry.colour, 255) for entry in raster.classes], np.uint8)

        def read(window: Window) -> Array:
            values = raster.read(window)
            painted: Array = colours[np.searchsorted(ids, values).clip(max=len(ids) - 1)]
            painted[values == raster.nodata] = 0
            return painted

        names = ("red", "green", "blue", "alpha")
        picture = Raster(raster.grid, np.dtype(np.uint8), None, read, names)
    with drafts(path, raster.grid.window.pixels * len(picture.descriptions)) as folder:
        write_plain(folder / "plain.tif", picture)
        world_file = raster.grid.transform is not None
        rasterio.shutil.copy(
            folder / "plain.tif",
            path,
            driver="PNG",
            worldfile=world_file,
            write_metadata_as_text=True,
        )
        if world_file and path.with_suffix(".wld").exists():
            path.with_suffix(".wld").replace(path.with_suffix(".pgw"))
        # The quicker way to decode a PNG holds all of it.
        with gdal_options(GDAL_PNG_WHOLE_IMAGE_OPTIM=False):
            verify(path, picture, picture.strips())
    if picture.classes:
        write_class_names(path, picture)
