"""Class names and colours, from where GDAL, ArcGIS and QGIS keep them."""

import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from bandwise.data.legend import Colour
from bandwise.errors import BandwiseError

MAX_XML_BYTES = 256 * 2**20
_NAME_COLUMNS = ("class_name", "class_names", "classname", "class", "name", "label", "category")


def parse_xml(text: str | bytes, name: object) -> Element:
    try:
        root: Element = ElementTree.fromstring(text)
    except DefusedXmlException as error:
        raise BandwiseError(
            f"{name} declares XML entities, which are not read. Remove them."
        ) from error
    except (ParseError, LookupError, ValueError) as error:
        raise BandwiseError(f"{name} is not well-formed XML ({error}). Export it again.") from error
    return root


def read_bounded(path: Path, limit: int) -> bytes:
    if (size := path.stat().st_size) > limit:
        raise BandwiseError(
            f"{path} has {size:,} bytes, past the limit of {limit:,} for its format. "
            "Save the labels as a raster or a GeoPackage."
        )
    return path.read_bytes()


def parse_colour(text: str) -> Colour | None:
    """From `#rrggbb`, or from a list such as `{255, 0, 0}` or `255,0,0,255`."""
    text = text.strip("{} \t")
    with suppress(ValueError):
        red, green, blue = (
            bytes.fromhex(text[1:7])
            if text.startswith("#")
            else bytes(map(int, text.split(",")[:3]))
        )
        return red, green, blue
    return None


def raster_style(dataset: Any, band: int, path: Path) -> tuple[dict[int, str], dict[int, Colour]]:
    """Names and colours by id."""
    from rasterio import MemoryFile, shutil

    # rasterio gives neither category names nor attribute tables, but a VRT copy lists both.
    with MemoryFile(ext=".vrt") as memory:
        shutil.copy(dataset, memory.name, driver="VRT")
        described = parse_xml(memory.read().decode(errors="replace"), path).findall(
            "VRTRasterBand"
        )[band - 1]
    names = {
        value: entry.text or ""
        for value, entry in enumerate(described.iterfind("CategoryNames/Category"))
    }
    colours = {
        value: parse_colour(",".join(entry.get(part, "") for part in ("c1", "c2", "c3")))
        for value, entry in enumerate(described.iterfind("ColorTable/Entry"))
    }
    rows = _attribute_rows(described, Path(dataset.name))
    worded = {
        key
        for row in rows
        for key, cell in row.items()
        if re.search(r"[^\W\d_]{2}", cell.removesuffix("nan"))
    }
    # Failing the usual names, the only column of words.
    keys = [*_NAME_COLUMNS, *(worded if len(worded) == 1 else ())]
    for cells in rows:
        with suppress(ValueError, OverflowError):
            value = int(float(cells.get("value", "")))
            if name := next(filter(None, map(cells.get, keys)), None):
                names[value] = name
            colours[value] = colours.get(value) or _table_colour(cells)
    for entry in _qgis_style(path).iter("paletteEntry"):
        with suppress(ValueError):
            value = int(float(entry.get("value", "")))
            names[value] = entry.get("label", "")
            colours[value] = parse_colour(entry.get("color", ""))
    return (
        {
            value: name.strip()
            for value, name in names.items()
            if name.strip() not in ("", str(value))
        },
        {value: colour for value, colour in colours.items() if colour is not None},
    )


def category_field(path: Path, layer: str) -> str | None:
    """The field by whose categories QGIS draws a layer."""
    renderer = _qgis_style(path, layer).find("renderer-v2[categories]")
    return None if renderer is None else renderer.get("attr", "").strip('"')


def _attribute_rows(described: Element, path: Path) -> list[dict[str, str]]:
    """GDAL's attribute table, and the one that ArcGIS keeps in a .vat.dbf."""
    columns = [(name.text or "").lower() for name in described.iterfind("*/FieldDefn/Name")]
    rows = [
        {"value": str(position)} | dict(zip(columns, (c.text or "" for c in row), strict=False))
        for position, row in enumerate(described.iterfind("GDALRasterAttributeTable/Row"))
    ]
    beside = (Path(f"{name}.vat.dbf") for name in (path, path.with_suffix("")))
    if table := next(filter(Path.is_file, beside), None):
        from pyogrio import raw
        from pyogrio.errors import DataLayerError, DataSourceError

        try:
            meta, _, _, cells = raw.read(table, read_geometry=False)
        except (DataSourceError, DataLayerError, UnicodeError) as error:
            raise BandwiseError(f"Cannot read {table}. Copy it again, or remove it.") from error
        columns = [name.lower() for name in meta["fields"]]
        texts = (["" if cell is None else str(cell) for cell in column] for column in cells)
        rows += [dict(zip(columns, row, strict=True)) for row in zip(*texts, strict=True)]
    return rows


def _table_colour(cells: dict[str, str]) -> Colour | None:
    """ArcGIS writes some tables' colours as fractions."""
    parts = [float(cells.get(part, "nan") or "nan") for part in ("red", "green", "blue")]
    factor = 255 if max(parts) <= 1 and "." in cells.get("red", "") else 1
    return parse_colour(",".join(f"{part * factor:.0f}" for part in parts))


def category_style(path: Path, layer: str, field: str) -> dict[str, tuple[str, Colour | None]]:
    """The label and colour that QGIS shows for each value of a field."""
    renderer = _qgis_style(path, layer).find("renderer-v2")
    if renderer is None or renderer.get("attr", "").strip('"') != field:
        return {}
    colours = {}
    for symbol in renderer.iterfind("symbols/symbol"):
        # QGIS 3.18 moved a symbol's properties from <prop k v> to <Option name value>.
        for entry in symbol.findall("layer/prop[@k='color']") + symbol.findall(
            "layer/Option/Option[@name='color']"
        ):
            colours[symbol.get("name")] = parse_colour(entry.get("value") or entry.get("v", ""))
    return {
        entry.get("value", ""): (entry.get("label", ""), colours.get(entry.get("symbol")))
        for entry in renderer.iterfind("categories/category")
    }


def _qgis_style(path: Path, layer: str = "") -> Element:
    """A GeoPackage's default style, or else the one beside the file, or else any other inside.

    A damaged one costs only its colours.
    """
    stored = None
    if path.suffix.lower() == ".gpkg":
        address = f"{path.absolute().as_uri()}?immutable=1"
        with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
            stored = database.execute(
                "SELECT styleQML, useAsDefault FROM layer_styles WHERE f_table_name = ? "
                "AND length(styleQML) < ? ORDER BY useAsDefault DESC",
                (layer, MAX_XML_BYTES),
            ).fetchone()
    with suppress(BandwiseError):
        if (beside := path.with_suffix(".qml")).is_file() and not (stored and stored[1]):
            return parse_xml(read_bounded(beside, MAX_XML_BYTES), beside)
        if stored:
            return parse_xml(stored[0], path)
    return Element("qgis")
