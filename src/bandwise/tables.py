"""Writing tables as CSV that a spreadsheet opens as it was meant."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from bandwise.files import atomic

_FORMULA = ("=", "+", "-", "@")
"""A spreadsheet runs text that begins with one of these, unless an apostrophe comes first."""


def cell(value: Any) -> Any:
    """A value as the `csv` module should write it. Text stays text, and NaN is empty."""
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(_FORMULA) else value
    if isinstance(value, dict | bool):
        return json.dumps(value)
    return None if value != value else value


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Each row holds a value for each column, or None. Any file at `path` is replaced."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(cell, columns))
    writer.writerows(map(cell, row) for row in rows)
    text = buffer.getvalue()
    # Excel needs a byte order mark to read accents. Plain ASCII has none, for scripts' sake.
    with atomic(path) as scratch:
        scratch.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig", "replace"))
