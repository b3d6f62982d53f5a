"""Which attribute holds the class, and the ids, names and colours that follow from it."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from bandwise.arrays import Array, Integers, Mask
from bandwise.data.legend import MAX_CLASSES, MAX_ID, Legend
from bandwise.data.matching import NUMBERED, listed, name_key
from bandwise.errors import BandwiseError
from bandwise.io.labels.features import Features

DESIGN_FIELDS = ("stratum", "n_pixels", "n_drawn", "pixel_row", "pixel_col")
"""The attributes in which a drawn sample records its design."""
_NEVER_CLASS = {*DESIGN_FIELDS, "point", "map_class", "cube"}
_LIKELY = re.compile(
    r"class|label|categor|cover|land ?use|lulc|crop|species|reference"
    r"|truth|observed|actual|klasse|clase|^(m?c (id|name)|cls|type|gt|ref|gridcode)$"
)
_UNLIKELY = re.compile(
    r"^(o?gc )?f?id$|object ?id|uuid|^shape |area|length|perimeter|note|comment|remark|descri"
    r"|date|time|colou?r|^column \d+$|^(z|elevation|altitude|height)$"
)
_CODES = re.compile(r"^(code|value|dn)$")


@dataclass(frozen=True, eq=False)
class Column:
    """An attribute as its distinct values, with the spellings of one value merged."""

    codes: Integers
    """Each feature's position in `values`, or -1 where it has none."""
    values: list[int | float | str]
    respelled: list[str]

    @classmethod
    def of(cls, cells: Array) -> "Column":
        if cells.dtype.kind in "iuf":
            numbers, codes = np.unique(cells, return_inverse=True)
            known = ~np.isnan(numbers)
            cleaned = [int(n) if float(n).is_integer() else n for n in numbers[known].tolist()]
            return cls(np.where(known[codes], codes, -1), cleaned, [])
        raw = cells.tolist()
        if not set(map(type, raw)) <= {str, int, float, type(None)}:
            raw = [cell if isinstance(cell, int | float | None) else str(cell) for cell in raw]
        positions: dict[object, int] = {}
        code_of: dict[Any, int] = {}
        values: list[int | float | str] = []
        respelled = []
        for cell, _ in Counter(raw).most_common():
            if (value := _clean(cell)) is None:
                code_of[cell] = -1
                continue
            key = name_key(value) if isinstance(value, str) else value
            code = code_of[cell] = positions.setdefault(key, len(values))
            if code == len(values):
                values.append(value)
            elif value != values[code]:
                respelled.append(f"{value!r} as {values[code]!r}")
        return cls(
            np.fromiter(map(code_of.__getitem__, raw), np.int64, len(raw)), values, respelled
        )

    @property
    def numeric(self) -> bool:
        return all(isinstance(value, int) and abs(value) <= MAX_ID for value in self.values)

    @property
    def measured(self) -> bool:
        """Whether these are quantities, which cannot be classes."""
        return not self.numeric and not any(isinstance(value, str) for value in self.values)

    @property
    def repeats(self) -> bool:
        return bool(len(self.values) < (self.codes >= 0).sum())

    @property
    def serial(self) -> bool:
        """Whether the values seem to tell features apart, and not classes."""
        return not self.repeats and (self.numeric or len(self.values) > 30)

    def twin_of(self, other: "Column") -> bool:
        """Whether the two say the same thing, as a class's id and its name do."""
        if len(self.values) != len(other.values) or ((self.codes < 0) != (other.codes < 0)).any():
            return False
        partner = np.full(len(self.values) + 1, -1)
        partner[self.codes] = other.codes
        return bool((partner[self.codes] == other.codes).all())


def _clean(cell: float | str | None) -> int | float | str | None:
    if isinstance(cell, str):
        text = re.sub(r"[\s\x00-\x1f]+", " ", unicodedata.normalize("NFC", cell)).strip()
        if re.fullmatch(r"[+-]?\d{1,18}([.,]0{0,2}|\.0{4,})?", text):
            return int(re.split("[.,]", text)[0])
        return text or None
    if cell is None or cell != cell:
        return None
    return int(cell) if float(cell).is_integer() else cell


@dataclass(frozen=True, eq=False)
class Classes:
    ids: Integers
    """One per feature; it has a meaning only where `labelled`."""
    labelled: Mask
    legend: Legend
    field: str
    notes: tuple[str, ...]


def read_classes(
    features: Features, field: str | None, group_field: str | None, unlabelled: list[str]
) -> Classes:
    field = _choose_field(features, group_field) if field is None else features.field_named(field)
    column = Column.of(features.attributes[field])
    if column.measured or not 0 < len(column.values) <= MAX_CLASSES:
        found = listed(column.values, 4) if column.values else "no value"
        raise BandwiseError(
            f"The field {field!r} of {features.name} holds {found}, and classes are names or whole "
            f"numbers, {MAX_CLASSES:,} at most. Fill it in, or choose another with --label-field."
        )
    texts = [str(value) for value in column.values]
    twin, partners = _twin(features, field, column)
    style = features.style(field)
    shown = [style.get(text, ("", None)) for text in texts]
    if twin is not None and not style:
        style = features.style(twin)
        shown = [style.get(str(partner), ("", None)) for partner in partners]

    if column.numeric:
        ids = [int(text) for text in texts]
        names = [str(partner) for partner in partners] or [label for label, _ in shown]
    elif twin is not None:
        ids, names = [int(partner) for partner in partners], texts
    else:
        order = {text: i for i, text in enumerate(sorted(texts, key=_natural), 1)}
        ids, names = [order[text] for text in texts], texts
    own_ids = column.numeric or twin is not None

    blanks = {name_key(str(_clean(text))) for text in unlabelled}
    kept = [
        name_key(name) not in blanks and not (own_ids and str(i) in blanks)
        for i, name in zip(ids, names, strict=True)
    ]
    legend = Legend.of(
        (i for i, keep in zip(ids, kept, strict=True) if keep),
        {
            i: name
            for i, name in zip(ids, names, strict=True)
            if name and not (column.numeric and name == str(i))
        },
        {i: colour for i, (_, colour) in zip(ids, shown, strict=True) if colour is not None},
        own_ids=own_ids,
    )
    partner = f", with {'names' if column.numeric else 'ids'} from {twin!r}" if twin else ""
    notes = [
        f"Classes come from the field {field!r}{partner}. "
        f"Taken as unlabelled: {', '.join(['an empty class', *unlabelled])}."
    ]
    if not own_ids:
        numbered = listed(f"{entry.id} {entry.name}" for entry in legend)
        notes.append(f"{NUMBERED}: {numbered}.")
    if column.respelled:
        notes.append(f"Read {listed(column.respelled)}.")
    labelled = np.array([*kept, False])[column.codes]
    return Classes(np.array(ids)[column.codes], labelled, legend, field, tuple(notes))


def _natural(text: str) -> list[str | int]:
    """A sort key that puts "plot 2" before "plot 10"."""
    parts = re.split(r"(\d{1,18})", name_key(text))
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]


def _twin(
    features: Features, field: str, column: Column
) -> tuple[str | None, list[int | float | str]]:
    """The field that gives names to ids or ids to names, and its value for each of the column's."""
    for name in sorted(features.attributes, key=lambda name: not _LIKELY.search(name_key(name))):
        key = name_key(name)
        # With one feature a class, any serial number would match.
        telling = (
            _LIKELY.search(key)
            or _CODES.search(key)
            or key == "name"
            or (column.repeats and key == "id")
        )
        if name == field or name.lower() in _NEVER_CLASS or not telling:
            continue
        other = Column.of(features.attributes[name])
        if other.numeric != column.numeric and not other.measured and other.twin_of(column):
            partner = np.zeros(len(column.values) + 1, np.int64)
            partner[column.codes] = other.codes
            return name, [other.values[code] for code in partner[:-1]]
    return None, []


def _choose_field(features: Features, group_field: str | None) -> str:
    names = [n for n in features.attributes if n != group_field and n.lower() not in _NEVER_CLASS]
    likely = [name for name in names if _LIKELY.search(name_key(name))]
    possible = [name for name in names if not _UNLIKELY.search(name_key(name))]
    # QGIS gives a new Shapefile one field, "id", and people type their classes into it.
    for tier in [likely] if likely else [possible, [n for n in names if n.lower() == "id"]]:
        columns = {name: Column.of(features.attributes[name]) for name in tier}
        usable = [
            name
            for name, column in columns.items()
            if column.values and not column.measured
            if likely or _CODES.search(name_key(name)) or not column.serial
        ]
        # A field that is the same everywhere is no rival to one that varies.
        usable = [name for name in usable if len(columns[name].values) > 1] or usable
        if usable and all(columns[name].twin_of(columns[usable[0]]) for name in usable):
            return next((name for name in usable if not columns[name].numeric), usable[0])
        if usable:
            examples = "; ".join(f"{n} ({listed(columns[n].values, 3)})" for n in usable[:12])
            raise BandwiseError(
                f"Several fields of {features.name} could hold the class: {examples}. "
                "Choose one with --label-field."
            )
        if likely and not columns[likely[0]].values:
            raise BandwiseError(
                f"The field {likely[0]!r} of {features.name} is empty. Fill in each feature's "
                "class, or name another field with --label-field."
            )
    raise BandwiseError(
        f"No field of {features.name} plainly holds classes. Add a field called 'class', or name "
        f"one with --label-field. Fields: {listed(features.attributes) or 'none'}."
    )
