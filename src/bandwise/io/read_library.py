"""Telling a spectral library from other labels, and reading it."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bandwise.data.library import Library
from bandwise.errors import BandwiseError
from bandwise.io.cubes.envi_header import MAX_HEADER_BYTES, find_header, read_header
from bandwise.io.labels.envi_roi import is_roi_text
from bandwise.io.labels.point_tables import read_text
from bandwise.io.libraries.envi import envi_spectra
from bandwise.io.libraries.spectra import Spectra, with_classes
from bandwise.io.libraries.tables import find_layout, is_envi_plot, plot_spectra, table_spectra

_TEXT = (".csv", ".tsv", ".txt", ".asc")
_OTHER_LABELS = (".gpkg", ".shp", ".geojson", ".json", ".xml", ".tif", ".tiff")
"""Such a file may share its stem with a library."""
_STATED = re.compile(rb"file[ _]+type\s*=.*spectral library", re.IGNORECASE)
_HEAD_CHARACTERS = 1 << 20


def _reader(source: Any) -> Callable[[], Spectra] | None:
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(source):  # noqa: PTH113
        return None
    path = Path(source)
    if (suffix := path.suffix.lower()) in _TEXT:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            head = file.read(_HEAD_CHARACTERS)
        if is_envi_plot(head):
            return lambda: plot_spectra(path, read_text(path))
        if is_roi_text(head) or (layout := find_layout(head)) is None:
            return None
        return lambda: table_spectra(path, read_text(path), layout)
    if (found := path if suffix == ".hdr" else find_header(path)) is None:
        if suffix == ".sli":
            raise BandwiseError(
                f"{path} has no header beside it. Copy {path.stem}.hdr into the same folder."
            )
        return None
    if suffix != ".sli":
        with found.open("rb") as header:
            if suffix in _OTHER_LABELS or not _STATED.search(header.read(MAX_HEADER_BYTES)):
                return None
    return lambda: envi_spectra(read_header(found), path)


def is_library(source: Any) -> bool:
    return _reader(source) is not None


def read_library(
    source: Any, label_field: str | None = None, unlabelled: str | float | None = None
) -> Library:
    """Of a source that `is_library`. The keywords are those of `read_labels`."""
    reader = _reader(source)
    assert reader is not None
    blanks = [] if unlabelled in (None, "none") else str(unlabelled).split(",")
    return with_classes(reader(), os.fspath(source), label_field, blanks)
