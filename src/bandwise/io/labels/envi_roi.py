"""ENVI's regions of interest: the text export, and the XML of ENVI 5."""

import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from bandwise.arrays import Array, Floats
from bandwise.data.grid import Grid
from bandwise.data.legend import Colour
from bandwise.data.matching import name_key
from bandwise.errors import BandwiseError
from bandwise.io.labels.features import MAX_FEATURES, Features
from bandwise.io.labels.roi_grids import pixel_shapes, stated_grid
from bandwise.io.labels.styles import MAX_XML_BYTES, parse_colour, parse_xml, read_bounded


def is_roi_text(text: str) -> bool:
    return re.search(r";[ \t]*ROI name[ \t]*:", text[:10_000], re.IGNORECASE) is not None


def roi_text_features(path: Path, text: str) -> Features:
    """A header that counts each region's pixels, then one line a pixel, with x and y from 1."""
    import shapely

    def damaged(cause: str) -> BandwiseError:
        return BandwiseError(f"{path} is damaged: {cause}. Export the regions from ENVI again.")

    names: list[str] = []
    colours: dict[str, Colour | None] = {}
    sizes, lines, pixels = [], [], []
    shape, first = None, 1
    for number, line in enumerate(text.split("\n"), 1):
        if not (line := line.strip()):
            continue
        try:
            if not line.startswith(";"):
                cells = line[:200].replace(",", " ").split(None, first + 2)
                pixels.append((float(int(cells[first])), float(int(cells[first + 1]))))
                lines.append(number)
                continue
            key, colon, value = (part.strip() for part in line[1:].partition(":"))
            key = " ".join(key.lower().replace(",", " ").split())
            if key == "roi name":
                names.append(value)
            elif key == "roi rgb value":
                colours.setdefault(names[-1], parse_colour(value))
            elif key == "roi npts":
                sizes.append(int(value))
            elif key == "file dimension":
                across, down = map(int, value.lower().split("x")[:2])
                shape = down, across
            elif not colon and re.match(r"(id|x|file x|map x|lat|b1)\b", key):
                if not re.match(r"(id )?(file )?x (file )?y\b", key):
                    raise damaged("it has no X and Y columns, which hold the pixel locations")
                first = int(key.startswith("id"))
        except BandwiseError:
            raise
        except (ValueError, IndexError):
            raise damaged(f"line {number} reads {line[:60]!r}") from None
        if sum(sizes[-1:]) > MAX_FEATURES or len(pixels) > MAX_FEATURES:
            raise BandwiseError(
                f"{path} lists more than the limit of {MAX_FEATURES:,} pixels. "
                "Export the regions as a classification image."
            )
    if len(sizes) != len(names) or min(sizes, default=-1) < 0:
        raise damaged("each region needs a name and a count of its pixels")
    if sum(sizes) != len(pixels):
        raise damaged(f"its header counts {sum(sizes):,} pixels, and it lists {len(pixels):,}")
    return _features(
        path,
        shapely.points(np.array(pixels).reshape(-1, 2) - 0.5),
        names,
        sizes,
        colours,
        numbers=np.array(lines),
        noun="line",
        in_pixels=True,
        by_region=True,
        shape=shape,
    )


def roi_xml_features(path: Path, grid: Grid) -> Features:
    import shapely
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    root = parse_xml(read_bounded(path, MAX_XML_BYTES), path)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag != "RegionsOfInterest":
        raise BandwiseError(
            f"{path} is XML, but not ENVI's regions of interest. Give a label file."
        )
    names, sizes, geometries, systems = [], [], [], set()
    colours: dict[str, Colour | None] = {}
    by_region = False
    for region in root.iterfind("Region"):
        name, shapes = region.get("name", "").strip(), []
        try:
            for definition in region.iterfind("GeometryDef"):
                system = " ".join(definition.findtext("CoordSysStr", "").split())
                systems.add("" if system.lower() == "none" else system)
                shapes += _shapes(definition)
            # Beside a geometry, a list of pixels repeats it.
            for listed in [] if shapes else region.iterfind("PixelDef"):
                drawn_on = stated_grid(listed.findtext("SpatialRef", ""))
                placed, system = pixel_shapes(_coordinates(listed), drawn_on, grid, path)
                systems.add(system)
                shapes += list(placed)
                by_region = True
        except BandwiseError:
            raise
        except (ValueError, shapely.errors.ShapelyError) as error:
            raise BandwiseError(
                f"Region {name!r} of {path} has damaged coordinates ({str(error)[:80]}). "
                "Export the regions from ENVI again."
            ) from error
        names.append(name)
        colours.setdefault(name, parse_colour(region.get("color", "")))
        # A region with no shape, such as one made by a threshold, is named in the audit.
        geometries += shapes or [None]
        sizes.append(len(shapes) or 1)
    if len(systems) > 1:
        raise BandwiseError(
            f"The regions of {path} use {len(systems)} coordinate systems. "
            "Export them from ENVI as a Shapefile or a classification image."
        )
    try:
        crs = CRS(system).to_wkt() if (system := "".join(systems)) else None
    except CRSError as error:
        raise BandwiseError(
            f"Cannot read the coordinate system in {path}. Export the regions as a Shapefile."
        ) from error
    order = (
        "Listed pixels were read as column, then row, from 0; check with `bandwise info --preview`."
    )
    return _features(
        path,
        np.array(geometries, object),
        names,
        sizes,
        colours,
        numbers=np.repeat(np.array(names, object), sizes),
        noun="region",
        crs=crs,
        in_pixels=crs is None,
        by_region=by_region,
        notes=(order,) if by_region else (),
    )


def _shapes(definition: Element) -> list[Any]:
    import shapely

    shapes = [
        shapely.Polygon(
            _coordinates(polygon.find("Exterior")),
            [_coordinates(ring) for ring in polygon.iterfind("Interior/LinearRing")],
        )
        for polygon in definition.findall("Polygon") + definition.findall("*/Polygon")
    ]
    for element in definition.findall("*") + definition.findall("*/*"):
        if element.tag in ("LineString", "Polyline"):
            shapes.append(shapely.LineString(_coordinates(element)))
        elif element.tag in ("Point", "MultiPoint") and element.find("Coordinates") is not None:
            shapes += list(shapely.points(_coordinates(element)))
    return shapes


def _coordinates(element: Element | None) -> Floats:
    text = "" if element is None else element.findtext(".//Coordinates", "")
    values = np.array(text.split(), np.float64)
    if len(values) % 2 or not np.isfinite(values).all():
        raise ValueError("they are not pairs of numbers")
    if len(values) > 2 * MAX_FEATURES:
        raise ValueError(f"more than the limit of {MAX_FEATURES:,} positions")
    return values.reshape(-1, 2)


def _features(
    path: Path,
    geometries: Array,
    names: list[str],
    sizes: list[int],
    colours: dict[str, Colour | None],
    **details: Any,
) -> Features:
    """Regions are classes, numbered in the file's order as ENVI's own classifiers number them."""
    order: dict[str, int] = {}
    ids = [order.setdefault(name_key(name), len(order) + 1) for name in names]
    attributes = {
        "class": np.repeat(np.array(names, object), sizes),
        "class_id": np.repeat(np.array(ids, np.int64), sizes),
    }
    style = {name: (name, colour) for name, colour in colours.items()}
    return Features(
        str(path), geometries, attributes, style=lambda field: style, files=(path,), **details
    )
