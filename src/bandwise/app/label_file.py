"""The user's GeoPackage of labels. Every change is saved at once, and can be undone."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from bandwise.app.categories import Categories
from bandwise.app.layer import Edit, Layer, Row, back_up, editing
from bandwise.app.snapshot import Snapshot
from bandwise.arrays import Array
from bandwise.data.colours import Colour
from bandwise.data.cube import Cube
from bandwise.errors import BandwiseError
from bandwise.files import atomic, check_outputs
from bandwise.io.labels.features import Features, choose_layer, vector_features
from bandwise.io.labels.field_choice import choose_field

_SLIVER = 0.05
"""What a cut leaves of a feature goes too, if it is smaller than this share of a pixel."""
_HAIR = 1e-4
"""In pixels."""
_MOST_POINTS = 5_000
"""That one stroke may add to a layer of points."""

_Work = Callable[[Layer, Snapshot], tuple[list[Edit], Categories]]


class _Change(NamedTuple):
    edits: list[Edit]
    before: Categories
    after: Categories


class LabelFile:
    """Threads and pages share one. Another program may change the file at any time."""

    def __init__(
        self, path: Path, cubes: Sequence[Cube], layer: str | None = None, field: str | None = None
    ) -> None:
        if path.suffix.lower() != ".gpkg":
            raise BandwiseError(
                f"The page keeps labels in a GeoPackage, so end the name {path} with .gpkg. "
                "QGIS saves any other layer as one."
            )
        check_outputs([path], [file for cube in cubes for file in cube.files], overwrite=True)
        self.path, self._cubes, self._lock = path, cubes, threading.RLock()
        self.layer = (choose_layer(path, layer) if path.exists() else layer) or "labels"
        self.field = field or "class"
        self.backup: Path | None = None
        self._needs_backup = path.exists()
        self.undone: list[_Change] = []
        self.done: list[_Change] = []
        nothing, crs = np.empty(0, object), next((c.grid.crs for c in cubes if c.grid.crs), None)
        features = Features(str(path), nothing, {}, nothing, crs)
        self._stamp = self._file_stamp()
        if path.exists():
            features = vector_features(path, self.layer)
            if len(features.numbers):
                self.field = features.field_named(field or choose_field(features, None))
        self.snapshot = Snapshot(features, *Categories.read(features, self.field), cubes)
        self.snapshot.shapes_on(0)  # A file that cannot lie on these cubes is refused here.

    def _file_stamp(self) -> list[tuple[int, int, bytes]]:
        """A file's times are too coarse for quick changes, but SQLite counts them in its header."""
        stamp = []
        for file in filter(Path.exists, (self.path, Path(f"{self.path}-wal"))):
            with file.open("rb") as opened:
                stamp.append((file.stat().st_mtime_ns, file.stat().st_size, opened.read(32)))
        return stamp

    def refresh(self) -> Snapshot:
        """Read the file again if it has changed. One that has vanished changes nothing."""
        with self._lock:
            if (stamp := self._file_stamp()) != self._stamp and self.path.exists():
                features = vector_features(self.path, self.layer)
                categories, owners = Categories.read(features, self.field)
                self.snapshot = Snapshot(features, categories, owners, self._cubes)
                self._stamp = stamp
            return self.snapshot

    def paint(self, cube: int, shape: shapely.Geometry, name: str | None) -> None:
        """Give ground, in (column, row), to a class. With no class, erase it."""

        def work(layer: Layer, now: Snapshot) -> tuple[list[Edit], Categories]:
            own = -1 if name is None else now.categories.position(name)
            ground = now.to_file(shape, cube)
            least = _SLIVER * ground.area / shape.area
            # In another coordinate system, edges that were one part by a hair.
            knife = ground.buffer(_HAIR * np.sqrt(ground.area / shape.area), join_style="mitre")
            near = now.of_cube(cube)
            near = near[shapely.intersects(shapely.envelope(now.features.geometries[near]), ground)]
            edits: list[Edit] = []
            for other in near[now.owners[near] != own].tolist():
                drawn, fid = now.features.geometries[other], int(now.features.numbers[other])
                edits += _cut(layer, fid, shapely.make_valid(drawn), knife, least)
            if name is not None:
                cells: Row = now.categories.cells(now.categories.entries[own])
                if self._cubes[cube].grid.transform is None:
                    cells["cube"] = self._cubes[cube].name
                for field in cells:
                    layer.require_field(field)
                drawn = now.to_file(_centres(shape), cube) if "POINT" in layer.kind else ground
                edits += (layer.add(cells | row) for row in _rows(layer, shapely.get_parts(drawn)))
            return edits, now.categories

        if not shape.is_empty:
            self._record(work)

    def add_class(self, name: str) -> str:
        return self._record(lambda _, now: ([], now.categories.plus(name))).entries[-1].name

    def restyle(
        self, name: str, *, new_name: str | None = None, colour: Colour | None = None
    ) -> str:
        def work(layer: Layer, now: Snapshot) -> tuple[list[Edit], Categories]:
            nonlocal name
            table, position = now.categories, now.categories.position(name)
            old = table.entries[position]
            name = name if new_name is None else table.checked_name(new_name, old)
            new = replace(old, name=name, colour=colour or old.colour)
            fids = now.features.numbers[now.owners == position] if name != old.name else []
            edits = [layer.change(int(fid), table.cells(new)) for fid in fids]
            return edits, table.replacing(position, new)

        self._record(work)
        return name

    def delete_class(self, name: str) -> None:
        def work(layer: Layer, now: Snapshot) -> tuple[list[Edit], Categories]:
            position = now.categories.position(name)
            fids = now.features.numbers[now.owners == position]
            return [layer.change(int(fid), None) for fid in fids], now.categories.replacing(
                position
            )

        self._record(work)

    def undo(self) -> None:
        self._take_back(self.done, self.undone)

    def redo(self) -> None:
        self._take_back(self.undone, self.done)

    def _take_back(self, source: list[_Change], target: list[_Change]) -> None:
        def work(layer: Layer, now: Snapshot) -> tuple[list[Edit], Categories]:
            edits, before, after = source[-1]
            made = [layer.repeat(edit.reversed) for edit in reversed(edits)]
            return list(filter(None, made)), before if before != after else now.categories

        with self._lock:
            if source:
                target.append(self._save(work))
                source.pop()

    def _record(self, work: _Work) -> Categories:
        with self._lock:
            change = self._save(work)
            if change.edits or change.before != change.after:
                self.done.append(change)
                self.undone.clear()
            return change.after

    def _save(self, work: _Work) -> _Change:
        if not self.path.exists():
            self._create()
        elif self._needs_backup:
            copy = self.path.with_stem(f"{self.path.stem}-backup-{time.strftime('%Y%m%d-%H%M%S')}")
            with atomic(copy) as scratch:
                back_up(self.path, scratch)
            self.backup = copy
        self._needs_backup = False
        while True:
            # Closing any other handle on the file would drop this process's lock, so it is read
            # before the transaction, and then only checked for being the same.
            now, seen = self.refresh(), self._status()
            styled = now.features.style(now.categories.styled_field)
            with editing(self.path, self.layer) as layer:
                if self._status() != seen:
                    continue
                layer.require_field(self.field)
                edits, after = work(layer, now)
                if after != now.categories or not styled:
                    layer.set_style(after.style(points="POINT" in layer.kind))
            self.refresh()
            return _Change(edits, now.categories, after)

    def _status(self) -> list[tuple[int, int]]:
        files = filter(Path.exists, (self.path, Path(f"{self.path}-wal")))
        return [(own.st_mtime_ns, own.st_size) for own in map(Path.stat, files) if own.st_size]

    def _create(self) -> None:
        """If the file was deleted under the page, what it held is written again."""
        from bandwise.mapping.geopackage import append_features

        features, table = self.snapshot.features, self.snapshot.categories
        fields = features.attributes or {self.field: np.empty(0, object)}
        points = len(features.numbers) and not shapely.get_dimensions(features.geometries).any()
        kind = "MultiPoint" if points else "MultiPolygon"
        with atomic(self.path) as scratch:
            append_features(scratch, self.layer, kind, features.crs, features.geometries, fields)
            with editing(scratch, self.layer) as layer:
                layer.set_style(table.style(points=bool(points)))
        self.done.clear()


def _cut(
    layer: Layer, fid: int, drawn: shapely.Geometry, ground: shapely.Geometry, least: float
) -> Iterator[Edit]:
    """Take ground out of a feature. Its pieces keep its fields."""
    dimensions = shapely.get_dimensions(drawn)
    if not drawn.intersects(ground) or (
        dimensions == 2 and drawn.intersection(ground).area < 4 * least
    ):
        return
    parts = shapely.get_parts(shapely.get_parts(drawn.difference(ground)))
    parts = parts[(shapely.get_dimensions(parts) == dimensions) & ~shapely.is_empty(parts)]
    rows = _rows(layer, parts[(shapely.area(parts) >= least) | (dimensions < 2)])
    yield (edit := layer.change(fid, rows[0] if rows else None))
    yield from (layer.add((edit.before or {}) | row) for row in rows[1:])


def _rows(layer: Layer, parts: Array) -> list[Row]:
    """Polygons, lines or points, in as few features as the layer's type allows."""
    if "LINE" in layer.kind or "CURVE" in layer.kind:
        raise BandwiseError(
            "This layer holds lines. Choose one of polygons or points, or a new file."
        )
    if len(parts) and layer.kind not in ("POINT", "POLYGON"):
        join = (shapely.multipoints, shapely.multilinestrings, shapely.multipolygons)
        parts = np.array([join[shapely.get_dimensions(parts[0])](parts)])
    return [{layer.geometry: layer.blob(part)} for part in parts]


def _centres(shape: shapely.Geometry) -> shapely.MultiPoint:
    if shape.area > _MOST_POINTS:
        raise BandwiseError(
            f"This layer holds points, and one stroke may add {_MOST_POINTS:,}. Label a smaller "
            "area, or start a new file, which holds polygons."
        )
    west, north, east, south = shape.bounds
    x, y = np.mgrid[int(west) : east, int(north) : south].reshape(2, -1) + 0.5
    inside = shapely.contains_xy(shape, x, y)
    return shapely.MultiPoint(np.column_stack([x, y])[inside])
