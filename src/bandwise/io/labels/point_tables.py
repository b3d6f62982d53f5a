"""Points in a CSV file, as spreadsheets and field loggers save it."""

import csv
import io
import re
from pathlib import Path

import numpy as np

from bandwise.arrays import Array
from bandwise.errors import BandwiseError
from bandwise.io.labels.features import MAX_FEATURES, Features

MAX_TEXT_BYTES = 2**30
_HEADER_LINES = 50
_DEGREES = ("lon|long|longitude|lng", "lat|latitude")
_MAP = (
    "x|east(ing)?|utm ?[xe]|(map|point|pos) ?x|x ?coord(inate)?",
    "y|north(ing)?|utm ?[yn]|(map|point|pos) ?y|y ?coord(inate)?",
)
_PIXELS = ("col|column|pixel ?x", "row|pixel ?y")
_WKT = ("wkt|geometry|geom",)
# napari numbers an array's axes, and shows the last two.
_NAPARI = [(f"axis {last}", f"axis {last - 1}") for last in (4, 3, 2, 1)]
_NAPARI_COLUMNS = re.compile(r"index|shape-type|vertex-index|axis.\d", re.IGNORECASE)
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "-"}


def read_text(path: Path) -> str:
    if (size := path.stat().st_size) > MAX_TEXT_BYTES:
        raise BandwiseError(
            f"{path} has {size:,} bytes, past the limit of {MAX_TEXT_BYTES:,} for text. "
            "Export it without band values, or as a GeoPackage."
        )
    try:
        if "\0" in (text := path.read_text(encoding="utf-8-sig")):
            raise UnicodeError("it holds a zero byte")
        return text
    except UnicodeError as error:
        raise BandwiseError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel, as 'CSV UTF-8')."
        ) from error


def table_features(path: Path, text: str, georeferenced: bool) -> Features:
    import shapely

    kinds = [_DEGREES, _MAP, _WKT, _PIXELS] if georeferenced else [_PIXELS, _MAP, _WKT, _DEGREES]
    kinds += _NAPARI
    stream = io.StringIO(text)
    try:
        start, delimiter, header, kind, axes = _find_header(path, stream, kinds)
        reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
        lines, records = [], []
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if (
                not any(cells)
                or cells == header
                or (cells[0].startswith("#") and not any(cells[1:]))
            ):
                continue
            if any(cells[len(header) :]):
                raise BandwiseError(
                    f"Line {start + reader.line_num} of {path} has more cells than the header's "
                    f"{len(header)}. Put quotes around values that hold {delimiter!r}."
                )
            lines.append(start + reader.line_num)
            records.append((cells + [""] * len(header))[: len(header)])
            if len(records) > MAX_FEATURES:
                raise BandwiseError(f"{path} has more than the limit of {MAX_FEATURES:,} points.")
    except csv.Error as error:
        raise BandwiseError(f"Cannot read {path} as CSV: {error}. Check its quotes.") from error
    columns = np.array(records, object).reshape(-1, len(header)).T
    if kind is _WKT:
        geometries = shapely.from_wkt(columns[axes[0]], on_invalid="ignore")
    else:
        x, y = (
            np.array(
                [_number(cell, line, path) for cell, line in zip(columns[axis], lines, strict=True)]
            )
            for axis in axes
        )
        centre = 0.5 if kind in (_PIXELS, *_NAPARI) else 0
        placed = np.isfinite(x + y)
        geometries = np.full(len(x), None)
        geometries[placed] = shapely.points(x[placed] + centre, y[placed] + centre)
    positions = {i for other in kinds for i in _columns(header, other)}
    if kind in _NAPARI:
        positions |= {i for i, name in enumerate(header) if _NAPARI_COLUMNS.fullmatch(name)}
        if [name.lower() for name in header[:2]] == ["index", "shape-type"]:
            first = np.unique(columns[0].astype(str), return_index=True)[1]
            geometries = np.array(
                [
                    _napari_shape(columns[1][at], geometries[columns[0] == columns[0][at]])
                    for at in first
                ],
                object,
            )
            columns, lines = columns[:, first], [lines[at] for at in first]
    attributes = {}
    for position, name in enumerate(header):
        if position not in positions:
            name = name or f"column {position + 1}"
            values = [None if cell.lower() in _BLANKS else cell for cell in columns[position]]
            attributes[f"{name} {position + 1}" if name in attributes else name] = np.array(
                values, object
            )
    return Features(
        name=str(path),
        geometries=geometries,
        attributes=attributes,
        numbers=np.array(lines),
        crs="EPSG:4326" if kind is _DEGREES else None,
        in_pixels=kind in (_PIXELS, *_NAPARI),
        in_degrees=kind is _DEGREES,
        noun="line",
        notes=("Rows and columns count from 0.",) if kind is _PIXELS else (),
        files=(path,),
    )


def _napari_shape(kind: str, vertices: Array) -> object:
    import shapely

    points = shapely.get_coordinates(vertices)
    if len(points) < 2:
        return None
    if kind == "ellipse" and len(points) == 4:
        # It is given by the corners of its box.
        angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)[:, None]
        first, second = (points[1] - points[0]) / 2, (points[3] - points[0]) / 2
        points = points.mean(axis=0) + np.cos(angles) * first + np.sin(angles) * second
    closed = kind not in ("line", "path") and len(points) > 2
    return shapely.Polygon(points) if closed else shapely.LineString(points)


def _find_header(
    path: Path, stream: io.StringIO, kinds: list[tuple[str, ...]]
) -> tuple[int, str, list[str], tuple[str, ...], list[int]]:
    """Read past any titles, to the first line that names the coordinates."""
    for number in range(1, _HEADER_LINES + 1):
        line = stream.readline(2**17)
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [cell.strip() for cell in cells]
            for kind in kinds:
                if len(header) > 1 and (axes := _columns(header, kind)):
                    return number, delimiter, header, kind, axes
    raise BandwiseError(
        f"{path} has no header that names its coordinates. Call those columns x and y, "
        "longitude and latitude, or row and column, with commas or semicolons between. A table "
        "of spectra needs a first column called wavelength, or wavelengths as its headings."
    )


def names_coordinates(header: list[str]) -> bool:
    kinds = (_DEGREES, _MAP, _WKT, _PIXELS, ("axis 1", "axis 0"))
    return any(_columns(header, kind) for kind in kinds)


def _columns(header: list[str], patterns: tuple[str, ...]) -> list[int]:
    # Units are dropped: "Easting (m)", "lat_deg".
    names = [
        re.sub(r"[(\[].*| (m|deg|dd|wgs ?84)$", "", re.sub(r"[\s_.#-]+", " ", name.lower())).strip()
        for name in header
    ]
    found = [
        [i for i, name in enumerate(names) if re.fullmatch(pattern, name)] for pattern in patterns
    ]
    return [matches[0] for matches in found] if all(found) else []


def _number(cell: str, line: int, path: Path) -> float:
    if cell.lower() in _BLANKS:
        return np.nan
    text = "".join(cell.split()).replace("\N{MINUS SIGN}", "-").replace("'", "").rstrip("°")
    # The last mark is the decimal one, unless it is repeated.
    mark = "," if text.rfind(",") > text.rfind(".") else "."
    text = text.replace("." if mark == "," else ",", "")
    try:
        return float(text.replace(mark, "." if text.count(mark) == 1 else ""))
    except ValueError:
        raise BandwiseError(
            f"Line {line} of {path} has the coordinate {cell[:40]!r}. Write it as a decimal number."
        ) from None
