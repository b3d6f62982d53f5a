"""Rasters that are too large to hold, written block by block as cloud-optimised GeoTIFFs."""

import errno
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError

from bandwise.arrays import Array
from bandwise.data.coordinates import offset
from bandwise.data.grid import Grid, Window
from bandwise.data.legend import LabelClass
from bandwise.io.gdal_settings import cache_limit, gdal_options
from bandwise.mapping.overviews import commonest, mean
from bandwise.parallel import thread_count
from bandwise.quiet import ignoring_warnings

_STRIP_PIXELS = 1 << 20
_CACHE = 1 << 24
_CLASSIC_TIFF_BYTES = 3_900_000_000


@dataclass(frozen=True)
class Raster:
    grid: Grid
    dtype: np.dtype[Any]
    nodata: float | None
    read: Callable[[Window], Array]
    """Gives (rows, columns) or (rows, columns, bands)."""
    descriptions: tuple[str, ...]
    """One per band."""
    classes: tuple[LabelClass, ...] = ()
    """What the values mean, if they are classes."""
    tags: dict[str, str] = field(default_factory=dict)

    @property
    def block(self) -> int:
        bands = len(self.descriptions)
        return 512 if bands <= 4 else 256 if bands <= 16 else 128

    def bands(self, window: Window) -> Array:
        return np.moveaxis(np.atleast_3d(self.read(window)), 2, 0)

    def blocks(self) -> Iterator[Window]:
        return self.grid.window.tiles(self.block, self.block)

    def strips(self) -> Iterator[Window]:
        columns = self.grid.columns
        return self.grid.window.tiles(max(_STRIP_PIXELS // columns, 1), columns)


def ranges(window: Window) -> tuple[tuple[int, int], ...]:
    """A window as rasterio takes it."""
    return tuple((part.start, part.stop) for part in window.slices)


def sidecar(path: Path) -> Path:
    return path.with_name(f"{path.name}.aux.xml")


def _incomplete(cause: object) -> OSError:
    return OSError(errno.ENOSPC, f"the disk seems to be full ({cause})")


@contextmanager
def drafts(beside: Path, size: int) -> Iterator[Path]:
    """A folder with room for `size` bytes of intermediate files, and GDAL set up to write."""
    free = shutil.disk_usage(beside.parent).free
    if free < size:
        raise _incomplete(f"{size / 1e6:,.0f} MB are needed and {free / 1e6:,.0f} MB are free")
    with (
        TemporaryDirectory(prefix="draft-", dir=beside.parent) as folder,
        cache_limit(_CACHE),
        gdal_options(GDAL_PAM_ENABLED=True, GDAL_DISABLE_READDIR_ON_OPEN=True),
        ignoring_warnings(NotGeoreferencedWarning),
    ):
        try:
            yield Path(folder)
        except (CPLE_BaseError, RasterioIOError) as error:
            raise _incomplete(error.__cause__ or error) from error


def _tiling(raster: Raster) -> dict[str, Any]:
    options = {"tiled": True, "blockxsize": raster.block, "blockysize": raster.block}
    # Three or four bands of bytes would otherwise be declared as colours.
    several = {"interleave": "band", "photometric": "minisblack"}
    return options | (several if len(raster.descriptions) > 1 else {})


def write_plain(path: Path, raster: Raster, *, driver: str = "GTiff", tiled: bool = False) -> None:
    """Write an uncompressed raster, in strips for the readers that go line by line."""
    grid, count = raster.grid, len(raster.descriptions)
    with rasterio.open(
        path,
        "w",
        driver=driver,
        height=grid.rows,
        width=grid.columns,
        count=count,
        dtype=raster.dtype,
        nodata=raster.nodata,
        crs=grid.crs,
        transform=grid.transform,
        **(_tiling(raster) if tiled else {}),
    ) as file:
        file.descriptions = tuple(map(printable, raster.descriptions))
        file.update_tags(**raster.tags)
        if raster.classes and count == 1 and driver == "GTiff" and raster.dtype.itemsize <= 2:
            colours = {entry.id: (*entry.colour, 255) for entry in raster.classes}
            file.write_colormap(1, {int(raster.nodata or 0): (0, 0, 0, 0)} | colours)
        for window in raster.blocks() if tiled else raster.strips():
            file.write(raster.bands(window), window=ranges(window))


def same_place(grid: Grid, transform: Affine | None) -> bool:
    """Whether a transform puts the grid's pixels where its own does."""
    if grid.transform is None:
        return True
    return transform is not None and offset(replace(grid, transform=transform), grid) == (0, 0)


def verify(path: Path, raster: Raster, windows: Iterator[Window]) -> None:
    """GDAL can close a file that it failed to finish without a word, so read it back."""
    with rasterio.open(path) as file:
        if not same_place(raster.grid, file.transform):
            raise _incomplete("the file's grid did not read back as written")
        for window in windows:
            if file.read(window=ranges(window)).tobytes() != raster.bands(window).tobytes():
                raise _incomplete("the file did not read back as written")


def _halved(raster: Raster, file: Any) -> Raster:
    """The next overview of a raster, read from the open file that holds it."""

    def read(window: Window) -> Array:
        halved = np.empty((len(raster.descriptions), window.rows, window.columns), raster.dtype)
        for part in window.tiles(raster.block // 2, raster.block // 2):
            source = Window(*(2 * size for size in astuple(part))).clipped(raster.grid.window)
            values = file.read(window=ranges(source))
            place = (slice(None), *part.within(window).slices)
            halved[place] = commonest(values, raster.nodata) if raster.classes else mean(values)
        return halved.transpose(1, 2, 0)

    grid = Grid(-(-raster.grid.rows // 2), -(-raster.grid.columns // 2))
    return replace(raster, grid=grid, read=read, tags={})


def write_cog(path: Path, raster: Raster) -> None:
    # Overviews add a third.
    size = raster.grid.window.pixels * raster.dtype.itemsize * len(raster.descriptions) * 4 // 3
    with drafts(path, size) as folder:
        plain, level = folder / "plain.tif", raster
        write_plain(plain, raster, tiled=True)
        finer = plain
        while max(level.grid.shape) > raster.block:
            # GDAL takes x.ovr as the overview of x, and x.ovr.ovr as the next.
            with rasterio.open(finer) as file:
                finer, level = Path(f"{finer}.ovr"), _halved(level, file)
                write_plain(finer, level, tiled=True)
        rasterio.shutil.copy(
            plain,
            path,
            driver="COG",
            blocksize=raster.block,
            compress="DEFLATE",
            level=1,
            predictor="NO" if raster.classes else "YES",
            bigtiff="YES" if size > _CLASSIC_TIFF_BYTES else "NO",
            # Each thread holds a block of every band.
            num_threads=min(thread_count(), 4) if len(raster.descriptions) == 1 else 1,
        )
        verify(path, raster, raster.blocks())
    if raster.classes:
        write_class_names(path, raster)


def printable(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return re.sub("[\x00-\x1f\ufffe\uffff]", " ", text)


def write_class_names(path: Path, raster: Raster) -> None:
    """Add names and colours to the sidecar, where GDAL, QGIS and ArcGIS look for them."""
    add = ElementTree.SubElement
    file = sidecar(path)
    try:
        root = ElementTree.fromstring(file.read_bytes() if file.exists() else "<PAMDataset/>")
    except ElementTree.ParseError as error:
        raise _incomplete(f"{file.name} was cut short") from error
    # GDAL's codes for each column's type and usage.
    fields = [("Value", 0, 5), ("Class", 2, 2), ("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8)]
    for number in range(1, len(raster.descriptions) + 1):
        band = root.find(f"PAMRasterBand[@band='{number}']")
        if band is None:
            band = add(root, "PAMRasterBand", band=str(number))
        names = {entry.id: printable(entry.name) for entry in raster.classes}
        if raster.dtype.itemsize <= 2:
            categories = add(band, "CategoryNames")
            for value in range(max(names) + 1):
                add(categories, "Category").text = names.get(value, "")
        table = add(band, "GDALRasterAttributeTable", tableType="thematic")
        for index, definition in enumerate(fields):
            column = add(table, "FieldDefn", index=str(index))
            for tag, text in zip(("Name", "Type", "Usage"), definition, strict=True):
                add(column, tag).text = str(text)
        for index, entry in enumerate(raster.classes):
            row = add(table, "Row", index=str(index))
            for cell in (entry.id, names[entry.id], *entry.colour):
                add(row, "F").text = str(cell)
    ElementTree.indent(root)
    file.write_text(ElementTree.tostring(root, encoding="unicode"), encoding="utf-8")
