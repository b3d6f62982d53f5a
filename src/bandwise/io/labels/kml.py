"""KML as Google Earth saves it, with a folder for each class."""

import re
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from bandwise.data.matching import name_key
from bandwise.errors import BandwiseError
from bandwise.io.labels.features import Features, joined, vector_features
from bandwise.io.labels.field_choice import LIKELY
from bandwise.io.labels.styles import MAX_XML_BYTES, parse_xml, read_bounded
from bandwise.quiet import ignoring_warnings

_SPLIT = re.compile(r"train|test|valid")


def _folder_names(path: Path) -> set[str]:
    text = read_bounded(path, MAX_XML_BYTES)
    if zipfile.is_zipfile(path):
        try:
            with zipfile.ZipFile(path) as archive:
                first = next(name for name in archive.namelist() if name.lower().endswith(".kml"))
                text = archive.open(first).read(MAX_XML_BYTES)
        except (zipfile.BadZipFile, StopIteration) as error:
            raise BandwiseError(f"{path} holds no readable KML. Save it again.") from error
    folders = parse_xml(text, path).iterfind(".//{*}Folder")
    return {folder.findtext("{*}name", "").strip() for folder in folders}


def kml_features(path: Path, layer: str | None) -> Features:
    import pyogrio

    folders = set() if layer else _folder_names(path)
    if len(folders) < 2:
        return vector_features(path, layer)
    try:
        with ignoring_warnings():
            layers = [name for name, _ in pyogrio.list_layers(path)]
    except pyogrio.errors.DataSourceError:
        return vector_features(path, layer)
    parts = {name: part for name in layers if len((part := vector_features(path, name)).numbers)}
    if len(parts) == 1:
        return next(iter(parts.values()))
    if not parts or any(_SPLIT.search(name.lower()) for name in parts.keys() & folders):
        return vector_features(path, layer)
    features = joined(list(parts.values()))
    # GDAL numbers a second folder of one name, and makes a layer of what lies in no folder.
    names = [re.sub(r" \(#\d+\)$", "", name).strip() for name in parts]
    cells = np.repeat(
        np.array([name if name in folders else None for name in names], object),
        [len(part.numbers) for part in parts.values()],
    )
    if any(LIKELY.search(name_key(field)) for field in features.attributes):
        return replace(features, attributes=features.attributes | {"folder": cells})
    titles = features.attributes.get("Name", np.full(len(cells), None))
    pairs = {(title, folder) for title, folder in zip(titles, cells, strict=True) if title}
    words = [title for title, _ in pairs if not re.search(r"(?i)\d|untitled|^.$", title)]
    # Names that come again in other folders may be the classes, and the folders sites.
    if len({title for title in words if words.count(title) > 1}) > 1:
        return replace(features, attributes={"Name": titles, "folder": cells})
    return replace(
        features,
        attributes=features.attributes | {"folder": cells},
        styled_field=lambda: "folder",
    )
