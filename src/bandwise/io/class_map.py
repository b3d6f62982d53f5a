"""How a class map records its legend and training pixels, and reading any tool's map."""

import base64
import json
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.arrays import Array, Integers
from bandwise.data.grid import Grid, Window
from bandwise.data.legend import MAX_CLASSES, Legend
from bandwise.data.matching import means_no_class, means_no_data, name_key
from bandwise.data.regions import run_starts
from bandwise.data.training_pixels import TrainingPixels, pixels_under
from bandwise.errors import BandwiseError
from bandwise.io.cubes.xarray_objects import is_xarray
from bandwise.io.labels.arrays import array_raster, xarray_raster
from bandwise.io.labels.id_raster import IdRaster
from bandwise.io.labels.sources import ARRAYS, open_raster
from bandwise.parallel import thread_map

_KEY = "bandwise_map_{}"
_VERSION = 1
_TAG_LENGTH = 8_000  # GDAL stops reading an ENVI header at a line of 10,000 characters.
_MAX_RECORD_BYTES = 2**30
_KEPT_RUNS = 2**24
_SMALL = (np.uint8, np.uint16)


def map_tags(
    legend: Legend, records: Sequence[TrainingPixels], grid: Grid, fingerprint: str
) -> dict[str, str]:
    """Tags for the map of a cube with this grid and fingerprint, fit for any format of map."""
    trained = pixels_under(records, grid, fingerprint)
    if grid.lookup:
        trained = (trained and trained.on_ground(grid.lookup)) or pixels_under(
            [record for record in records if record.grid.transform], grid.ground, fingerprint
        )
    record = {
        "version": _VERSION,
        "legend": legend.to_json(),
        "trained": None if trained is None else trained.to_json(),
    }
    # GDAL drops an ENVI value that holds "=".
    text = base64.b64encode(zlib.compress(json.dumps(record).encode())).decode().rstrip("=")
    return {
        _KEY.format(part): text[start : start + _TAG_LENGTH]
        for part, start in enumerate(range(0, len(text), _TAG_LENGTH))
    }


@dataclass(frozen=True, eq=False)
class ClassMap:
    """A map, read by window."""

    raster: IdRaster
    recorded: Legend | None = None
    """The model's legend, in a map that Bandwise made."""
    training_pixels: TrainingPixels | None = None
    _kept: dict[Window, tuple[Integers, Array]] = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        return self.raster.name

    @property
    def grid(self) -> Grid:
        return self.raster.grid

    @property
    def windows(self) -> list[Window]:
        return list(self.grid.window.tiles(*self.raster.tile_shape))

    @cached_property
    def legend(self) -> Legend:
        """The recorded classes, or else those that the raster holds."""
        if self.recorded is not None:
            return self.recorded
        found: set[int] = set()

        def count(window: Window) -> None:
            values = self._runs(window)[1]
            present = (
                np.flatnonzero(np.bincount(values)) if values.dtype in _SMALL else np.unique(values)
            )
            found.update(self.raster.whole_numbers(present[self.raster.has_data(present)]).tolist())
            if len(found) > MAX_CLASSES:
                raise BandwiseError(
                    f"{self.name} holds more than {MAX_CLASSES:,} values. Give a map of classes."
                )

        thread_map(count, self.windows)
        if means_no_data(self.raster.names.get(0, "")):
            found.discard(0)
        if not found:
            raise BandwiseError(f"{self.name} holds only no-data. Give a map of classes.")
        return Legend.of(found, self.raster.names, self.raster.colours)

    @cached_property
    def shown(self) -> Legend:
        """Every value that is ground: the classes, and what a Bandwise model rejected."""
        return self.legend if self.recorded is None else self.recorded.with_unknown

    @property
    def zero_may_be_background(self) -> bool:
        """Whether another tool's map holds an unnamed 0, and declares no value as no-data."""
        undeclared = self.recorded is None and self.raster.nodata is None
        return undeclared and 0 in self.legend.ids and 0 not in self.raster.names

    @cached_property
    def unclassified(self) -> list[int]:
        """The values of another tool's map that stand for no class."""
        raster, ids = self.raster, self.legend.ids.tolist()
        if self.recorded is not None:
            return []
        named = [
            value
            for value, name in raster.names.items()
            if value in ids and means_no_class(name)
            if value == 0 or name_key(name) not in ("background", "unknown", "none")
        ]
        # An array cannot declare no-data. `Model.predict` marks it with 0, and others with -1.
        array = all(file.suffix.lower() in ARRAYS for file in raster.files)
        if array and raster.nodata is None and ids[0] <= 0 and ids[0] not in raster.names:
            return [*named, ids[0]]
        return named

    def positions(self, values: Array) -> Integers:
        """Each value's position in `shown`; no-data is one past the last."""
        found = self._table[values] if values.dtype in _SMALL else self._find(values)
        if found.min(initial=0) < 0:
            raise BandwiseError(
                f"{self.name} holds the value {values[found < 0][0]}, which is not in its recorded "
                "legend. If you edited the map, save it again without its metadata."
            )
        return found

    def _find(self, values: Array) -> Integers:
        ids = self.shown.ids
        found = np.minimum(np.searchsorted(ids, values), len(ids) - 1)
        blank = ~self.raster.has_data(values)
        blank |= values == (0 if self.recorded is None else self.recorded.nodata)
        return np.where(ids[found] == values, found, np.where(blank, len(ids), -1))

    @cached_property
    def _table(self) -> Integers:
        return self._find(np.arange(2**16))

    def runs(self, window: Window) -> tuple[Integers, Integers]:
        """A window in row-major order, as the length of each run and its position in `shown`."""
        lengths, values = self._runs(window)
        return lengths, self.positions(values)

    def _runs(self, window: Window) -> tuple[Integers, Array]:
        """A map's runs are far fewer than its pixels: few enough, mostly, to decode it once."""
        if window in self._kept:
            return self._kept[window]
        values = self.raster.read(window).ravel()
        starts = run_starts(values)
        runs = np.diff(starts, append=len(values)).astype(np.int32), values[starts]
        if len(starts) <= _KEPT_RUNS * window.pixels / self.grid.window.pixels:
            self._kept[window] = runs
        return runs


def _raster_of(source: Any) -> IdRaster:
    if is_xarray(source):
        return xarray_raster(source, "the map array")
    if isinstance(source, np.ndarray):
        return array_raster(source, "the map array")
    if hasattr(source, "folder") and hasattr(source, "metrics"):
        if not (source.folder / "map.tif").exists() and (source.folder / "maps").is_dir():
            raise BandwiseError(
                f"This result has a map for each cube and no mosaic. Give one of the files in "
                f"{source.folder / 'maps'}."
            )
        source = source.folder / "map.tif"
    if not isinstance(source, str | os.PathLike):
        raise BandwiseError(
            f"Cannot open a {type(source).__name__} as a map. Give a path, an array of class ids, "
            "a DataArray, or the Result of `classify`."
        )
    if not Path(source).exists():
        raise BandwiseError(f"The map {source} does not exist. Check the path.")
    raster = open_raster(Path(source))
    if raster.coloured:
        raise BandwiseError(f"{source} is a colour picture. Give the map as one band of class ids.")
    return raster


def open_map(source: Any) -> ClassMap:
    """From a path, an array, a DataArray or the `Result` of `classify`."""
    raster = _raster_of(source)
    parts = (raster.tags.get(_KEY.format(part), "") for part in count())
    if not (text := "".join(takewhile(bool, parts))):
        return ClassMap(raster)
    try:
        packed = base64.b64decode(text + "==")
        record = json.loads(zlib.decompressobj().decompress(packed, _MAX_RECORD_BYTES))
        if record["version"] != _VERSION:
            raise ValueError(f"it has version {record['version']}; upgrade Bandwise")
        trained = record["trained"] and TrainingPixels.from_json(record["trained"])
        return ClassMap(raster, Legend.from_json(record["legend"]), trained)
    except (ValueError, KeyError, TypeError, zlib.error) as error:
        raise BandwiseError(
            f"Cannot read the record of classes and training pixels in {raster.name} ({error}). "
            "Make the map again."
        ) from error
