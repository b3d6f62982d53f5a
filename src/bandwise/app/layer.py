"""Editing one layer of a GeoPackage in place, in SQLite transactions.

Writing a copy and moving it over the file would lose what QGIS saves in the meantime.
"""

import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import shapely

from bandwise.errors import BandwiseError

Row = dict[str, Any]

_BUSY_SECONDS = 10
_ENVELOPE_BYTES = (0, 32, 48, 48, 64)
_STYLE = "Bandwise"


class Edit(NamedTuple):
    """A feature's row before and after, where None is no row."""

    fid: int
    before: Row | None
    after: Row | None

    @property
    def reversed(self) -> "Edit":
        return Edit(self.fid, self.after, self.before)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _bound(position: int, blob: bytes) -> float:
    start = 8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7]
    return float(shapely.bounds(shapely.from_wkb(blob[start:], on_invalid="fix"))[position])


class Layer:
    """It lasts for one transaction."""

    def __init__(self, database: sqlite3.Connection, name: str) -> None:
        self._run, self._name, self._table = database.execute, name, _quoted(name)
        self.geometry, kind, self._system = self._run(
            "SELECT column_name, geometry_type_name, srs_id FROM gpkg_geometry_columns "
            "WHERE table_name = ?",
            (name,),
        ).fetchone()
        self.kind: str = kind.upper()
        columns = self._run(f"PRAGMA table_info({self._table})").fetchall()
        self._key: str = next(column["name"] for column in columns if column["pk"])
        self._fields = {column["name"].lower() for column in columns}

    def require_field(self, name: str) -> None:
        if name.lower() not in self._fields:
            self._run(f"ALTER TABLE {self._table} ADD COLUMN {_quoted(name)} TEXT")
            self._fields.add(name.lower())

    def blob(self, shape: shapely.Geometry) -> bytes:
        """With GeoPackage's header: little-endian, and an envelope in x and y."""
        west, south, east, north = shape.bounds
        header = struct.pack("<2sBBi4d", b"GP", 0, 0b11, self._system, west, east, south, north)
        return header + bytes(shapely.to_wkb(shape, byte_order=1))

    def row(self, fid: int) -> Row | None:
        query = f"SELECT * FROM {self._table} WHERE {_quoted(self._key)} = ?"
        found = self._run(query, (fid,)).fetchone()
        return found and {name: cell for name, cell in dict(found).items() if name != self._key}

    def add(self, row: Row, fid: int | None = None) -> Edit:
        cells = row | {self._key: fid}
        names, marks = ", ".join(map(_quoted, cells)), ", ".join("?" * len(cells))
        query = f"INSERT INTO {self._table} ({names}) VALUES ({marks})"
        fid = self._run(query, list(cells.values())).lastrowid
        assert fid is not None
        return Edit(fid, None, self.row(fid))

    def change(self, fid: int, cells: Row | None) -> Edit:
        """Set these cells or, with None, delete the feature."""
        before, where = self.row(fid), f"WHERE {_quoted(self._key)} = ?"
        if cells is None:
            self._run(f"DELETE FROM {self._table} {where}", (fid,))
        else:
            names = ", ".join(f"{_quoted(name)} = ?" for name in cells)
            self._run(f"UPDATE {self._table} SET {names} {where}", [*cells.values(), fid])
        return Edit(fid, before, self.row(fid))

    def repeat(self, edit: Edit) -> Edit | None:
        """Make an edit again, unless another program has changed that feature since."""
        now = self.row(edit.fid)
        if edit.before is None and edit.after is not None:
            return self.add(edit.after, edit.fid if now is None else None)
        expected = edit.before or {}
        # A field may have been added since, and is still empty.
        if now is None or any(cell != expected.get(name) for name, cell in now.items()):
            return None
        return self.change(edit.fid, edit.after)

    def set_style(self, text: str) -> None:
        """Make this QGIS's default for the layer. The user's own styles stay, to be chosen."""
        self._run(
            "CREATE TABLE IF NOT EXISTS layer_styles (id INTEGER PRIMARY KEY AUTOINCREMENT NOT "
            "NULL, f_table_catalog TEXT(256), f_table_schema TEXT(256), f_table_name TEXT(256), "
            "f_geometry_column TEXT(256), styleName TEXT(30), styleQML TEXT, styleSLD TEXT, "
            "useAsDefault BOOLEAN, description TEXT, owner TEXT(30), ui TEXT(30), "
            "update_time DATETIME)"
        )
        self._run(
            "INSERT OR IGNORE INTO gpkg_contents (table_name, data_type, identifier) "
            "VALUES ('layer_styles', 'attributes', 'layer_styles')"
        )
        ours = "WHERE f_table_name = ?"
        self._run(f"DELETE FROM layer_styles {ours} AND styleName = ?", (self._name, _STYLE))
        self._run(f"UPDATE layer_styles SET useAsDefault = 0 {ours}", (self._name,))
        self._run(
            "INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name, "
            "f_geometry_column, styleName, styleQML, useAsDefault) VALUES ('', '', ?, ?, ?, ?, 1)",
            (self._name, self.geometry, _STYLE, text),
        )

    def mark_changed(self) -> None:
        """With no stored extent, a reader works it out."""
        self._run(
            "UPDATE gpkg_contents SET last_change = strftime('%Y-%m-%dT%H:%M:%fZ', 'now'), "
            "min_x = NULL, min_y = NULL, max_x = NULL, max_y = NULL WHERE table_name = ?",
            (self._name,),
        )


def _connect(path: Path) -> sqlite3.Connection:
    address = f"{path.absolute().as_uri()}?mode=rw"
    return sqlite3.connect(address, _BUSY_SECONDS, isolation_level=None, uri=True)


@contextmanager
def editing(path: Path, name: str) -> Iterator[Layer]:
    """All that is done in the block is saved, or none of it. No other program writes meanwhile."""
    try:
        with closing(_connect(path)) as database:
            database.row_factory = sqlite3.Row
            # The spatial index's triggers call these.
            database.create_function("ST_IsEmpty", 1, lambda blob: blob and blob[3] >> 4 & 1)
            for position, bound in enumerate(("MinX", "MinY", "MaxX", "MaxY")):
                database.create_function(f"ST_{bound}", 1, partial(_bound, position))
            database.execute("BEGIN IMMEDIATE")
            yield (layer := Layer(database, name))
            layer.mark_changed()
            database.execute("COMMIT")
            database.execute("PRAGMA wal_checkpoint")
    except sqlite3.Error as error:
        raise BandwiseError(
            f"Cannot save to {path} ({error}), so this change was not made. If another program is "
            "editing the file, save there first."
        ) from error


def back_up(path: Path, copy: Path) -> None:
    """A whole copy, with whatever another program has saved but not yet merged into the file."""
    try:
        with closing(_connect(path)) as source, closing(sqlite3.connect(copy)) as target:
            source.backup(target)
    except sqlite3.Error as error:
        raise BandwiseError(f"Cannot back up {path} ({error}), so it was not changed.") from error
