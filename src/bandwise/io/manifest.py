"""A manifest: a spreadsheet with a row for each cube."""

import csv
import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bandwise.data.matching import listed, name_key
from bandwise.errors import BandwiseError
from bandwise.files import expanded
from bandwise.io.cubes.formats import is_address
from bandwise.io.labels.point_tables import read_text
from bandwise.progress import log

MAX_CUBES = 100_000
COLUMNS = ("cube", "labels", "class", "group", "mask", "white", "dark")

_KEYWORDS = {"mask": ("auto", "none"), "white": ("none",), "dark": ("none",)}
_TEXT = ("class", "group")
_NOTHING = ("", "-", "n/a", "#n/a")
_HEADER_LINES = 50


@dataclass(frozen=True, eq=False)
class Entry:
    """One cube, and what the user says of it. Nothing is opened yet."""

    cube: Any
    title: str
    """What the user called it."""
    labels: Any = None
    class_name: str | None = None
    group: str | None = None
    mask: Any = None
    white: Any = None
    dark: Any = None


def is_manifest(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    if (suffix := Path(source).suffix.lower()) in (".xlsx", ".xls", ".ods"):
        raise BandwiseError(f"{source} is a workbook. Save the manifest's sheet as 'CSV UTF-8'.")
    return suffix in (".csv", ".tsv")


def read_manifest(path: Path) -> list[Entry]:
    if not path.is_file():
        raise BandwiseError(f"The manifest {path} does not exist. Check the path.")
    entries = []
    for line, row in _rows(path):
        if "cube" not in row:
            raise BandwiseError(
                f"Line {line} of {path} names no cube. Fill in its file, or delete the row."
            )
        cells = {key: _cell(key, text, path.parent) for key, text in row.items()}
        entries.append(Entry(title=row["cube"], class_name=cells.pop("class", None), **cells))
        if len(entries) > MAX_CUBES:
            raise BandwiseError(f"{path} lists more than the limit of {MAX_CUBES:,} cubes.")
    if not entries:
        raise BandwiseError(f"{path} lists no cube. Add a row for each below the header.")
    return entries


def _rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    """Each row's line, and its cells that hold something, by column."""
    stream, rows = io.StringIO(read_text(path)), []
    try:
        start, delimiter, header = _header(path, stream)
        reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
        for raw in reader:
            cells, line = [cell.strip() for cell in raw], start + reader.line_num
            remark = "".join(cells[:1]).startswith("#") and not any(cells[1:])
            if remark or list(map(name_key, cells)) == header:
                continue
            if any(cells[len(header) :]):
                raise BandwiseError(
                    f"Line {line} of {path} has more cells than the header's {len(header)}. "
                    f"Put quotes around values that hold {delimiter!r}."
                )
            pairs = zip(header, cells, strict=False)
            if row := {key: cell for key, cell in pairs if key in COLUMNS and _is_said(key, cell)}:
                rows.append((line, row))
    except csv.Error as error:
        raise BandwiseError(f"Cannot read {path} as CSV: {error}. Check its quotes.") from error
    return rows


def _is_said(key: str, cell: str) -> bool:
    """A dash is a class where the other is a plus."""
    return cell.lower() not in _NOTHING or (key, cell) == ("class", "-")


def _header(path: Path, stream: io.StringIO) -> tuple[int, str, list[str]]:
    """Read past any titles, to the line that has the column `cube`."""
    for number in range(1, _HEADER_LINES + 1):
        line = stream.readline(2**17)
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if "cube" in (header := [name_key(cell) for cell in cells]):
                _check_header(path, header)
                return number, delimiter, header
    raise BandwiseError(
        f"{path} has no column 'cube', so it is no manifest. Its columns may be "
        f"{', '.join(COLUMNS)}. If it holds labels, give it to --labels."
    )


def _check_header(path: Path, header: list[str]) -> None:
    for column in COLUMNS:
        if header.count(column) > 1:
            raise BandwiseError(f"{path} has two columns called {column!r}. Rename one.")
    others = [name for name in header if name and name not in COLUMNS]
    for name in others:
        # A column that is passed over for its spelling would lose the labels, or leak a specimen.
        for column in {f"{name}s", name.removesuffix("s"), name.removesuffix("es")}:
            if column in COLUMNS and column not in header:
                raise BandwiseError(
                    f"{path} has a column {name!r}. Call it {column!r} if that is what it holds: "
                    "'labels' is a file, and 'class' the class of a whole cube."
                )
    if others:
        log.info(f"Passed over these columns of {path}: {listed(others)}.")


def _cell(key: str, text: str, folder: Path) -> str:
    """Text, a keyword, or a path as this computer spells it."""
    if key in _TEXT or is_address(text):
        return text
    if text.lower() in _KEYWORDS.get(key, ()):
        return text.lower()
    path = folder / expanded(text.strip('"').replace("\\", "/"))
    if not path.exists():
        # On Windows and macOS, where it may have been typed, letter case is no matter.
        typed, path = path, Path(path.anchor)
        for part in typed.parts[bool(typed.anchor) :]:
            if not os.path.lexists(path / part) and path.is_dir():
                alike = [own.name for own in path.iterdir() if name_key(own.name) == name_key(part)]
                part = alike[0] if len(alike) == 1 else part
            path /= part
    return str(path)
