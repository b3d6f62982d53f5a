"""ENVI spectral libraries, with the table of attributes that the EnMAP-Box writes beside them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bandwise.arrays import Array
from bandwise.data.matching import listed, name_key
from bandwise.errors import BandwiseError
from bandwise.io.cubes.band_fields import with_band_fields
from bandwise.io.cubes.envi import check_size, layout
from bandwise.io.cubes.envi_header import Header, find_data
from bandwise.io.labels.point_tables import read_text
from bandwise.io.libraries.spectra import NAME, Spectra
from bandwise.io.libraries.tables import DELIMITERS, attributes_of, read_rows

_MOST_VALUES = 1 << 27


def envi_spectra(header: Header, given: Path) -> Spectra:
    """`given` is the header or the data file."""
    raw, path = layout(header), Path(header.name)
    count, channels = header.whole("lines"), header.whole("samples")
    if header.whole("bands") != 1:
        raise header.refusal("bands", "1, with a spectrum in each line")
    if count * channels > _MOST_VALUES:
        raise BandwiseError(
            f"{given} has {count * channels:,} values, past the limit of {_MOST_VALUES:,} for a "
            "library. Keep the spectra of the materials that the scene may hold."
        )
    data = find_data(path, raw.end) if given == path else given
    check_size(str(data), raw, data.stat().st_size)
    values = np.fromfile(data, raw.dtype, count * channels, offset=raw.offset).astype(float)
    values = values.reshape(count, channels)

    # Its header describes the channels as that of a cube of one row would its bands.
    row = replace(raw, stored_shape=(1, count, channels), order=(0, 1, 2)).source(str(given))
    row = with_band_fields(row, header)
    if row.nodata is not None:
        values[np.isclose(values, row.nodata, 1e-6, 0)] = np.nan
    values[:, row.bad_bands] = np.nan
    values = np.where(values < -999, np.nan, values * row.scales + row.offsets)

    attributes, files = {}, [path, data]
    if "spectra names" in header.fields:
        names = [name.strip() for name in header.fields["spectra names"].split(",")]
        if len(names) != count:
            raise header.refusal("spectra names", f"{count} names (it has {len(names)})")
        attributes[NAME] = np.array(names, object)
    beside = (
        data.with_name(stem + end) for stem in (data.stem, data.name) for end in (".csv", ".CSV")
    )
    if table := next(filter(Path.is_file, beside), None):
        attributes = _table(table, attributes.get(NAME), count) | attributes
        files.append(table)
    return Spectra(values, attributes, row.wavelengths_nm, row.widths_nm, tuple(files))


def _table(path: Path, names: Array | None, count: int) -> dict[str, Array]:
    """A row for each spectrum: by name, since a spreadsheet may have sorted them."""
    lines = read_text(path).splitlines(keepends=True)
    start, delimiter = _header_line(lines)
    header, *rows = read_rows(path, lines[start:] or [NAME], delimiter)
    rows = [row for row in rows if len(row) == 1 or any(row[1:]) or len(rows) == count]
    table = attributes_of(header, rows)
    if names is None or NAME not in table:
        if len(rows) != count:
            raise BandwiseError(
                f"{path} has {len(rows)} rows below its header, and the library has {count} "
                "spectra. Give each spectrum a row, in the library's order."
            )
        return table
    # ENVI's list cannot hold a comma, so writers put another mark in its place.
    marks, places = str.maketrans(",-;", "   "), dict[str, list[int]]()
    for at, name in enumerate(table[NAME]):
        places.setdefault(name_key((name or "").translate(marks)), []).append(at)
    own = [places.get(name_key(name.translate(marks)), []) for name in names]
    if lacking := [name for name, found in zip(names, own, strict=True) if not found]:
        raise BandwiseError(
            f"{path} has no row for the spectra {listed(lacking, 5)}. Add them; a row with an "
            "empty class leaves its spectrum out."
        )
    order = [found.pop(0) if len(found) > 1 else found[0] for found in own]
    return {heading: cells[order] for heading, cells in table.items()}


def _header_line(lines: list[str]) -> tuple[int, str]:
    """Past any titles: the first line with two cells, and what parts them."""
    delimiter = max(DELIMITERS, key=lambda own: sum(own in line for line in lines))
    cells = (sum(bool(cell.strip()) for cell in line.split(delimiter)) for line in lines)
    wide = (at for at, count in enumerate(cells) if count > 1 and not lines[at].startswith("#"))
    return next(wide, 0), delimiter
