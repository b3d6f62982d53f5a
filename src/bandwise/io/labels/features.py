"""Vector features with their attributes, from any OGR format or a GeoDataFrame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.arrays import Array
from bandwise.data.legend import Colour
from bandwise.errors import BandwiseError, unknown_name
from bandwise.io.labels.styles import category_field, category_style
from bandwise.quiet import ignoring_warnings

MAX_FEATURES = 5_000_000

Style = dict[str, tuple[str, Colour | None]]


@dataclass(frozen=True, eq=False)
class Features:
    name: str
    geometries: Array
    """Shapely geometries, or None."""
    attributes: dict[str, Array]
    numbers: Array
    """What the user's software calls each feature: its id, or its line."""
    crs: str | None = None
    in_pixels: bool = False
    """Whether x and y are known to be column and row, with the first pixel spanning 0 to 1."""
    in_degrees: bool = False
    """Whether they are known to be longitude and latitude, which a coordinate system may not be."""
    shape: tuple[int, int] | None = None
    """The rows and columns of the image that the features were drawn on, where the file says."""
    by_region: bool = False
    """Whether features are single pixels of larger regions."""
    noun: str = "feature"
    style: Callable[[str], Style] = lambda field: {}
    """For a field, each value's label and colour."""
    styled_field: Callable[[], str | None] = lambda: None
    """The field by whose categories the file's style draws the features."""
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()

    def field_named(self, name: str) -> str:
        if name in self.attributes:
            return name
        for field in self.attributes:
            if field.casefold() == name.strip().casefold():
                return field
        raise unknown_name(f"field of {self.name}:", name, self.attributes)


def frame_features(frame: Any) -> Features:
    attributes = {
        str(name): column.astype(object).where(column.notna(), None).to_numpy()
        for name, column in frame.items()
        if column.dtype.name != "geometry"
    }
    crs = None if frame.crs is None else frame.crs.to_wkt()
    geometries = np.asarray(frame.geometry.array)
    return Features(
        "the GeoDataFrame", geometries, attributes, frame.index.to_numpy(), crs, noun="row"
    )


def vector_features(path: Path, layer: str | None, content: bytes | None = None) -> Features:
    """`content` is read in the file's place."""
    import pyogrio
    import shapely
    from pyogrio.errors import DataLayerError, DataSourceError

    if path.suffix.lower() == ".shp":
        _check_length(path)
    try:
        # Open rings and the like are counted in the audit.
        with ignoring_warnings():
            layer = choose_layer(path, layer)
            meta, numbers, shapes, columns = pyogrio.raw.read(
                content or path,
                layer=layer,
                force_2d=True,
                return_fids=True,
                datetime_as_string=True,
            )
    except (DataSourceError, DataLayerError, UnicodeError) as error:
        raise BandwiseError(
            f"Cannot read {path} as vector features: {str(error).split('; It might help')[0]} "
            "Check that it is whole (a Shapefile needs its .shx and .dbf), or export it again."
        ) from error
    if shapes is None:
        raise BandwiseError(f"{path} holds a table with no geometry. Give points or polygons.")
    parts = [path.with_suffix(end) for end in (".shx", ".dbf", ".prj", ".cpg")]
    with np.errstate(invalid="ignore"):
        geometries = shapely.from_wkb(shapes, on_invalid="fix")
    return Features(
        name=str(path),
        geometries=geometries,
        attributes=dict(zip(meta["fields"], columns, strict=True)),
        numbers=numbers,
        # A GeoPackage must name a system, so it has placeholders for none.
        crs=None if '["Undefined' in (meta["crs"] or "") else meta["crs"],
        in_degrees=path.suffix.lower() in (".kml", ".kmz"),
        style=partial(category_style, path, layer or path.stem),
        styled_field=partial(category_field, path, layer or path.stem),
        files=(path, *(part for part in parts if path.suffix.lower() == ".shp" and part.exists())),
    )


def joined(parts: Sequence[Features]) -> Features:
    """Layers of one file as one. A field that a layer lacks is empty there."""
    attributes = {
        name: np.concatenate(
            [part.attributes.get(name, np.full(len(part.numbers), None)) for part in parts],
            dtype=object,
        )
        for name in dict.fromkeys(name for part in parts for name in part.attributes)
    }
    geometries = np.concatenate([part.geometries for part in parts])
    numbers = np.arange(1, len(geometries) + 1)
    return replace(parts[0], geometries=geometries, attributes=attributes, numbers=numbers)


def _check_length(path: Path) -> None:
    """GDAL gives the features that a truncated Shapefile has lost as features with no shape."""
    with path.open("rb") as file:
        expected = 2 * int.from_bytes(file.read(28)[24:], "big")
    if (found := path.stat().st_size) < expected:
        raise BandwiseError(
            f"{path} has {found:,} bytes, and its header describes {expected:,}. Copy it again."
        )


def choose_layer(path: Path, layer: str | None) -> str | None:
    import pyogrio

    if path.suffix.lower() in (".geojson", ".json"):
        return None  # It has one layer, and listing it would parse the file once more.
    # Tables without geometry, such as QGIS's layer_styles, hold no labels.
    names: list[str] = [name for name, kind in pyogrio.list_layers(path) if kind is not None]
    if layer is None and len(names) != 1:
        raise BandwiseError(
            f"{path} has {len(names)} layers of features. Choose one with --layer. "
            f"Layers: {', '.join(names) or 'none'}."
        )
    if layer is not None and layer not in names:
        raise unknown_name(f"layer of {path}:", layer, names)
    layer = layer or names[0]
    if (count := pyogrio.read_info(path, layer=layer)["features"]) > MAX_FEATURES:
        raise BandwiseError(
            f"{path} has {count:,} features, past the limit of {MAX_FEATURES:,}. "
            "Export those that lie on the image."
        )
    return layer
