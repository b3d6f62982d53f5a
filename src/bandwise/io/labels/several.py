"""Labels in several parts: files, a folder, a mask for each class, or the pages of a TIFF."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import open_memmap

from bandwise.data.grid import Grid
from bandwise.data.matching import name_key
from bandwise.errors import BandwiseError
from bandwise.io.labels.arrays import array_planes
from bandwise.io.labels.features import Features
from bandwise.io.labels.field_choice import LIKELY, NoClassFieldError, choose_field
from bandwise.io.labels.sources import is_gdal_raster

_IN_A_FOLDER = (
    ".png .tif .tiff .bmp .gif .jpg .jpeg .hdr .npy .mat .shp .gpkg .geojson .json .kml .kmz .csv"
)


@dataclass(frozen=True, eq=False)
class Several:
    name: str
    parts: tuple[tuple[str, Any], ...]
    """Each source, with the name that its class takes if it marks one and does not name it."""
    named: bool = False
    """Whether the user gave those names, so that they hold whatever the parts say."""
    one_file: bool = False

    @classmethod
    def of_files(cls, files: Sequence[str | os.PathLike[str]]) -> "Several":
        paths = list(dict.fromkeys(map(Path, files)))
        names = _distinctive([path.stem for path in paths])
        return cls(
            " + ".join(map(str, paths[:3])) + " + ..." * (len(paths) > 3),
            tuple(zip(names, paths, strict=True)),
        )


def _distinctive(stems: list[str]) -> list[str]:
    """Without the words that all begin or end with: mask_fat and mask_meat are fat and meat."""
    words = [re.split(r"(?<=[_. -])", stem + "_") for stem in stems]
    for end in (0, -1):
        while min(map(len, words)) > 1 and len({each[end] for each in words}) == 1:
            words = [each[1:] if end == 0 else each[:-1] for each in words]
    return ["".join(own).strip("_. -") or stem for own, stem in zip(words, stems, strict=True)]


def in_parts(source: Any, grid: Grid, layer: str | None) -> Several | None:
    """None for a source of one part."""
    if isinstance(source, Several):
        return source
    if isinstance(source, Mapping):
        return Several("the masks", tuple((str(key), own) for key, own in source.items()), True)
    if (
        isinstance(source, list | tuple)
        and source
        and all(isinstance(s, str | os.PathLike) for s in source)
    ):
        return Several.of_files(source)
    planes = {}
    if isinstance(source, np.ndarray):
        planes = array_planes(source, grid, "the label array")
    elif isinstance(source, str | os.PathLike):
        if files := _files_named(Path(source)):
            return Several(str(source), Several.of_files(files).parts)
        if Path(source).suffix.lower() == ".npy":
            # What is wrong with a file is said when it is opened as one array.
            with suppress(ValueError, OSError, EOFError):
                planes = array_planes(open_memmap(source, mode="r"), grid, str(source))
                planes = {key: replace(own, files=(Path(source),)) for key, own in planes.items()}
        elif layer is None and is_gdal_raster(Path(source)):
            from bandwise.io.labels.rasters import raster_planes

            planes = raster_planes(Path(source))
    name = next((plane.name for plane in planes.values()), None)
    return Several(name, tuple(planes.items()), one_file=True) if name else None


def with_class(features: Features, name: str, *, always: bool) -> Features:
    """Features that have no class of their own take the name of their part."""
    # A field that looks like the class and is unusable is refused, as it is in a lone file.
    likely = [field for field in features.attributes if LIKELY.search(name_key(field))]
    if not always and (likely or _has_class_field(features)):
        return features
    attributes = {key: cells for key, cells in features.attributes.items() if key not in likely}
    attributes["class"] = np.full(len(features.numbers), name, object)
    return replace(features, attributes=attributes, styled_field=lambda: None)


def _has_class_field(features: Features) -> bool:
    try:
        choose_field(features, None)
    except BandwiseError as error:
        return not isinstance(error, NoClassFieldError)
    return True


def _files_named(path: Path) -> list[Path]:
    """Those of a folder or of a wildcard."""
    if path.is_dir() and path.suffix.lower() != ".gdb" and not (path / "hdr.adf").exists():
        found = list(path.iterdir())
    elif not path.exists() and re.search(r"[*?]", str(path)):
        found = list(map(Path, glob.glob(str(path))))  # noqa: PTH207
    else:
        return []
    files = [p for p in found if p.suffix.lower() in _IN_A_FOLDER.split() and p.name[0] != "."]
    # A header beside a picture describes that picture.
    stems = {p.with_suffix("") for p in files if p.suffix.lower() != ".hdr"} | {*files}
    files = [p for p in files if p.suffix.lower() != ".hdr" or p.with_suffix("") not in stems]
    if not files:
        raise BandwiseError(f"{path} holds or matches no label file. Check the path.")
    return sorted(files)
