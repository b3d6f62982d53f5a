"""The ids, names and colours that follow from the attribute that holds the class."""

import re
from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Integers, Mask
from bandwise.data.legend import MAX_CLASSES, Legend
from bandwise.data.matching import NUMBERED, listed, name_key
from bandwise.errors import BandwiseError
from bandwise.io.labels.columns import Column as Column
from bandwise.io.labels.columns import clean
from bandwise.io.labels.features import Features
from bandwise.io.labels.field_choice import CODES, LIKELY, NEVER_CLASS, NO_REGRESSION, choose_field
from bandwise.io.labels.field_choice import DESIGN_FIELDS as DESIGN_FIELDS


@dataclass(frozen=True, eq=False)
class Classes:
    ids: Integers
    """One per feature; it has a meaning only where `labelled`."""
    labelled: Mask
    legend: Legend
    field: str
    notes: tuple[str, ...]
    numeric: bool
    """Whether the field holds ids, and not names."""
    twin: str | None
    """The field that holds the other of the two."""


def read_classes(
    features: Features, field: str | None, group_field: str | None, unlabelled: list[str]
) -> Classes:
    field = choose_field(features, group_field) if field is None else features.field_named(field)
    column = Column.of(features.attributes[field])
    if column.measured or not 0 < len(column.values) <= MAX_CLASSES:
        found = listed(column.values, 4) if column.values else "no value"
        raise BandwiseError(
            f"The field {field!r} of {features.name} holds {found}, and classes are names or whole "
            f"numbers, {MAX_CLASSES:,} at most. Fill it in, or choose another with --label-field."
            + f" {NO_REGRESSION}"
            * bool(column.values and column.measured)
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

    blanks = {name_key(str(clean(text))) for text in unlabelled}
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
    return Classes(
        np.array(ids)[column.codes], labelled, legend, field, tuple(notes), column.numeric, twin
    )


def _natural(text: str) -> list[str | int]:
    """A sort key that puts "plot 2" before "plot 10"."""
    parts = re.split(r"(\d{1,18})", name_key(text))
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]


def _twin(
    features: Features, field: str, column: Column
) -> tuple[str | None, list[int | float | str]]:
    """The field that gives names to ids or ids to names, and its value for each of the column's."""
    for name in sorted(features.attributes, key=lambda name: not LIKELY.search(name_key(name))):
        key = name_key(name)
        # With one feature a class, any serial number would match.
        telling = (
            LIKELY.search(key)
            or CODES.search(key)
            or key == "name"
            or (column.repeats and key == "id")
        )
        if name == field or name.lower() in NEVER_CLASS or not telling:
            continue
        other = Column.of(features.attributes[name])
        if other.numeric != column.numeric and not other.measured and other.twin_of(column):
            partner = np.zeros(len(column.values) + 1, np.int64)
            partner[column.codes] = other.codes
            return name, [other.values[code] for code in partner[:-1]]
    return None, []
