"""Spectra as text: a CSV with one in each row or in each column, or ENVI's ASCII plot file."""

import csv
import re
from collections.abc import Iterable
from itertools import groupby, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bandwise.arrays import Array, Floats
from bandwise.data.matching import name_key
from bandwise.errors import BandwiseError
from bandwise.io.cubes.wavelengths import in_nanometres, names_wavelengths, widths_in_nanometres
from bandwise.io.labels.point_tables import names_coordinates
from bandwise.io.libraries.spectra import NAME, NAME_HEADING, Spectra

DELIMITERS = "\t;|,"
"""The comma is last, since it may be the decimal mark."""
_HEADER_LINES = 50
_FEWEST_BANDS = 3
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*(?:e[-+]?\d+)?", re.IGNORECASE)
_SPACED = re.compile(r"-?\d{1,3}([\s'\u2019]\d{3})+([.,]\d*)?")
_INDEX = re.compile(r"(band|channel|index|no|nr|id)? ?(number|no|nr|index)?")
_BAND_AXIS = re.compile(r"(nm|[uµμ]m|nanomet\w+|micro\w+|bands?|wavenumbers?)( ?[(\[].*)?")
_UNIT = re.compile(r"wavenumber|cm-1|angstrom")
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "-"}
_DECIMAL_COMMA = re.compile(r"^[-+]?0?,|,(\d{1,2}|\d{4,})(e|$)|,\d+e|\.\d{3},")

Rows = list[list[str]]


class Layout(NamedTuple):
    start: int
    """The header's line, from 0."""
    delimiter: str
    axis: int | None
    """The column of wavelengths, if each spectrum is a column."""


def is_envi_plot(text: str) -> bool:
    return text[:200].upper().split()[:3] == ["ENVI", "ASCII", "PLOT"]


def _tidy(cell: str) -> str:
    return re.sub(r"[\s'\u2019]", "", cell) if _SPACED.fullmatch(cell) else cell


def split(lines: Iterable[str], delimiter: str) -> Rows:
    """Trimmed cells, without empty rows and comments."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = ([_tidy(cell.strip()) for cell in cells] for cells in reader)
    return [row for row in rows if any(row[1:]) or (row and row[0][:1] not in ("", "#"))]


def find_layout(text: str) -> Layout | None:
    """None unless it is a table of spectra. One that names coordinates is a table of points."""
    lines = text.splitlines()
    for start, line in enumerate(lines[:_HEADER_LINES]):
        for delimiter in (own for own in f"{DELIMITERS} " if own in line.strip(" ")):
            try:
                header, *rows = split(lines[start : start + _HEADER_LINES], delimiter)
            except (csv.Error, ValueError):
                continue
            if names_coordinates(header):
                return None
            if not split([line], delimiter) or sum(map(bool, header)) < 2:
                continue
            # A title is narrower than the rows below it, or its words are.
            rows = [row for row in rows if len(row) > 1]
            if not rows or len(header) < len(rows[0]) - rows[0].count(""):
                continue
            if delimiter == " " and sum(map(bool, header)) != sum(map(bool, rows[0])):
                continue
            if (axis := _band_axis(header, rows)) is not None:
                return Layout(start, delimiter, axis)
            bands = _band_columns(header)
            if _in_order([header[at] for at in bands]) and any(
                map(_NUMBER.search, rows[0][bands[0] :])
            ):
                return Layout(start, delimiter, None)
    return None


def _in_order(headings: list[str]) -> bool:
    """Whether their numbers mostly rise or mostly fall, as those of a row of data would not."""
    try:
        steps = np.diff(_heading_numbers(Path(), headings))
    except BandwiseError:
        return False
    return len(headings) >= _FEWEST_BANDS and bool(abs(np.sign(steps).mean()) > 0.6)


def _heading_numbers(path: Path, headings: list[str]) -> Floats:
    texts = [_NUMBER.findall(heading)[-1] for heading in headings]
    numbers: Floats = _numbers(path, [texts], ["the wavelengths"])[0]
    return numbers


def _band_axis(header: list[str], rows: Rows) -> int | None:
    keys = [name_key(cell) for cell in header]
    named = [at for at, key in enumerate(keys) if names_wavelengths(key)]
    named += [at for at, key in enumerate(keys) if _BAND_AXIS.fullmatch(key)]
    for at in named or [0] * (not header[0] and len(_band_columns(header)) < _FEWEST_BANDS):
        cells = [row[at] for row in rows if len(row) > at]
        if len(_band_columns(cells)) >= max(_FEWEST_BANDS, len(cells) / 2):
            return at
    return None


def _band_columns(header: list[str]) -> list[int]:
    """The longest run of headings that differ only in a number: 450, 460 or b1, b2."""
    forms = [_NUMBER.subn("#", name_key(cell)) for cell in header]
    runs = [[*run] for form, run in groupby(range(len(forms)), forms.__getitem__) if form[1]]
    return max(runs, key=len, default=[])


def table_spectra(path: Path, text: str, layout: Layout) -> Spectra:
    lines = text.splitlines(keepends=True)[layout.start :]
    header, *rows = read_rows(path, lines, layout.delimiter)
    if layout.axis is None:
        return _from_rows(path, header, rows, "")
    # Notes below the table have one cell.
    rows = [row for row in rows if any(row[1:]) or _NUMBER.fullmatch(row[0])]
    columns = [list(own) for own in zip(header, *rows, strict=True)]
    unit, *headings = columns.pop(layout.axis)
    # An unheaded column counts the rows if it comes first, and is a spectrum if it does not.
    columns = [
        own
        for at, own in enumerate(columns)
        if any(own) and not ((own[0] or at < layout.axis) and _INDEX.fullmatch(name_key(own[0])))
    ]
    return _from_rows(path, [NAME, *headings], columns, unit)


def read_rows(path: Path, lines: list[str], delimiter: str) -> Rows:
    """The header, and each row at its length."""
    try:
        header, *rows = split(lines, delimiter)
    except csv.Error as error:
        raise BandwiseError(f"Cannot read {path} as CSV: {error}. Check its quotes.") from error
    for row in rows:
        if any(row[len(header) :]):
            raise BandwiseError(
                f"The row of {path} that begins {row[0][:40]!r} has more cells than the header's "
                f"{len(header)}. Put quotes around values that hold {delimiter!r}."
            )
    return [header, *((row + [""] * len(header))[: len(header)] for row in rows if row != header)]


def plot_spectra(path: Path, text: str) -> Spectra:
    """ENVI ends each name with a colour or a number, after two tildes."""
    names = re.findall(r"(?mi)^[ \t]*Column\s\d+:(.*)", text)
    header = [name.partition("~~")[0].strip() for name in names]
    rows = [line.split() for line in text.splitlines() if re.match(r"\s*[-+.,]?\d", line)]
    if len(header) < 2 or not rows or {*map(len, rows)} != {len(header)}:
        raise BandwiseError(
            f"{path} names {len(header)} columns, and not every row has as many values, or it "
            "holds no spectrum. Export it from ENVI again."
        )
    (unit, *headings), *columns = map(list, zip(header, *rows, strict=True))
    return _from_rows(path, [NAME, *headings], columns, unit)


def attributes_of(header: list[str], rows: Rows) -> dict[str, Array]:
    """Columns by heading, with the first that holds the spectra's names under `NAME`."""
    found: dict[str, Array] = {}
    for at, (heading, *cells) in enumerate(zip_longest(header, *rows, fillvalue=""), 1):
        unheaded = at == 1 and not heading and not all(map(str.isdigit, cells))
        if NAME not in found and (unheaded or NAME_HEADING.fullmatch(name_key(heading))):
            heading = NAME
        elif not heading or heading in found:
            heading = f"column {at}"
        found[heading] = np.array([None if c.lower() in _BLANKS else c for c in cells], object)
    return found


def _from_rows(path: Path, header: list[str], rows: Rows, unit: str) -> Spectra:
    bands = _band_columns(header)
    if len(bands) < _FEWEST_BANDS or not rows:
        raise BandwiseError(f"{path} holds no spectrum of {_FEWEST_BANDS} bands or more.")
    first, last = bands[0], bands[-1] + 1
    form = _NUMBER.sub("#", name_key(header[first]))
    others = header[:first] + header[last:]
    if any(_NUMBER.sub("#", name_key(cell)) == form for cell in others):
        odd = header[last if last < len(header) else first - 1]
        raise BandwiseError(f"{path} has {odd[:40]!r} amid its wavelengths. Correct or remove it.")
    numbers = _heading_numbers(path, header[first:last])
    if len(np.unique(numbers)) <= len(numbers) / 2:
        raise BandwiseError(
            f"{path} repeats its wavelengths. Give each spectrum a row or a column of its own."
        )
    counts_bands = numbers.max() < 300 and not (numbers % 1).any()
    if not counts_bands and numbers.max() > 200 * numbers[numbers > 0].min():
        raise BandwiseError(
            f"The wavelengths of {path} run from {numbers.min():g} to {numbers.max():g}. Write "
            "them all in one unit, with no mark between thousands."
        )
    stated = _UNIT.search(unit.lower())
    centres = None if counts_bands else in_nanometres(numbers, stated and stated[0])

    rows = [row for row in rows if any(row[first:last]) or sum(map(bool, row)) > 1]
    values = _numbers(path, [row[first:last] for row in rows], [row[0] for row in rows])
    is_width = np.array([name_key(row[0]).startswith("fwhm") for row in rows], bool)
    widths = widths_in_nanometres(values[is_width][0], centres) if is_width.any() else None
    cells = [row[:first] + row[last:] for row, skip in zip(rows, is_width, strict=True) if not skip]
    return Spectra(values[~is_width], attributes_of(others, cells), centres, widths, (path,))


def _numbers(path: Path, rows: Rows, names: list[str]) -> Floats:
    """One decimal mark holds for them all. The other may only part thousands."""
    tidy = str.maketrans({"\N{MINUS SIGN}": "-"} | dict.fromkeys(" %\xa0"))
    rows = [[cell.translate(tidy).lower() for cell in row] for row in rows]
    filled = [cell for row in rows for cell in row if cell not in _BLANKS]
    commas = [cell for cell in filled if "," in cell]
    decimal_comma = len(commas) == len(filled) and not any("." in cell for cell in commas)
    decimal_comma = decimal_comma or any(map(_DECIMAL_COMMA.search, commas))
    mark, other = ",." if decimal_comma else ".,"
    thousands = re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}]\d{{3}})+([{mark}]\d*)?")

    def number(cell: str, name: str) -> float:
        try:
            if other not in cell or thousands.fullmatch(cell):
                return (
                    np.nan if cell in _BLANKS else float(cell.replace(other, "").replace(mark, "."))
                )
        except ValueError:
            pass
        raise BandwiseError(
            f"{path} has the value {cell[:40]!r} in {name[:60]!r}. Write it as a number with "
            f"{mark!r} for decimals, as the others are, or leave it empty."
        )

    values = [[number(cell, name) for cell in row] for row, name in zip(rows, names, strict=True)]
    return np.array(values, float).reshape(len(rows), -1 if rows else 0)
