"""Spectra as a file holds them, and the classes that follow from their names or attributes."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bandwise.arrays import Array, Floats
from bandwise.data.legend import Legend
from bandwise.data.library import Library
from bandwise.data.matching import NUMBERED, listed, name_key
from bandwise.errors import BandwiseError
from bandwise.io.labels.class_field import read_classes
from bandwise.io.labels.columns import Column
from bandwise.io.labels.features import Features
from bandwise.io.labels.field_choice import NoClassFieldError, choose_field

NAME = "name"
"""The attribute that holds each spectrum's own name."""
NAME_HEADING = re.compile(r"((spectr(a|um)|sample|file) ?)?names?|spectr(a|um)|sample|material")
_MISSING_BELOW, _MISSING_ABOVE = -999, 1e30
"""Values past these mark deleted channels, as -9999 and -1.23e34 do."""


@dataclass(frozen=True, eq=False)
class Spectra:
    values: Floats
    """(spectra, channels)"""
    attributes: dict[str, Array]
    wavelengths_nm: tuple[float, ...] | None
    widths_nm: tuple[float, ...] | None
    files: tuple[Path, ...]


def with_classes(spectra: Spectra, name: str, field: str | None, unlabelled: list[str]) -> Library:
    """Classes with no ids are numbered in the order in which they come, as ENVI numbers them."""
    count = len(spectra.values)
    table = Features(name, np.full(count, None), spectra.attributes, np.arange(count))
    notes = []
    if (field := field or _class_field(table)) is None:
        names = spectra.attributes.get(NAME, np.full(count, None))
        table = replace(table, attributes={NAME: _stems(names)})
        notes.append("Classes come from the spectra's names.")
    classes = read_classes(table, field or NAME, None, unlabelled)
    notes += [note for note in classes.notes[not field :] if not note.startswith(NUMBERED)]

    values = spectra.values.astype(float)
    values[(values <= _MISSING_BELOW) | (values >= _MISSING_ABOVE)] = np.nan
    kept = classes.labelled & np.nan_to_num(values).any(axis=1)
    if not kept.all():
        lost = listed(np.flatnonzero(~kept) + 1)
        notes.append(f"Left out {(~kept).sum():,} spectra with no class or no values ({lost}).")
    ids = classes.ids[kept]
    legend = classes.legend.only(ids)
    if len(legend) < 2:
        raise BandwiseError(
            f"{name} has {'only one class' if len(legend) else 'no spectrum with a class'}, and "
            "classifying needs two. Add spectra of the other materials in the scene, or choose "
            "another --label-field."
        )
    if not legend.classes[0].own_id:
        numbers = {old: new for new, old in enumerate(dict.fromkeys(ids.tolist()), 1)}
        legend = Legend.of(numbers.values(), {numbers[entry.id]: entry.name for entry in legend})
        ids = np.array([numbers[old] for old in ids.tolist()])
        numbered = listed(f"{entry.id} {entry.name}" for entry in legend)
        notes.append(f"Classes are numbered in the library's order: {numbered}.")
    centres, widths = (
        np.array(own) if own else None for own in (spectra.wavelengths_nm, spectra.widths_nm)
    )
    return Library(name, values[kept], ids, legend, centres, widths, spectra.files, tuple(notes))


def _class_field(table: Features) -> str | None:
    """Of the levels of a hierarchy, the finest, from which the others follow."""
    others = {key: cells for key, cells in table.attributes.items() if key != NAME}
    try:
        return choose_field(replace(table, attributes=others), None)
    except NoClassFieldError:
        if NAME not in table.attributes and others:
            raise
        return None
    except BandwiseError:
        columns = {key: Column.of(cells) for key, cells in others.items()}
        levels = {key: own for key, own in columns.items() if own.repeats and not own.numeric}
        for key, own in levels.items():
            pairs = ({*zip(own.codes, other.codes, strict=True)} for other in levels.values())
            if len(levels) > 1 and all(len(each) == len({*own.codes}) for each in pairs):
                return key
        raise


def _stems(given: Array) -> Array:
    """Names less what tells the spectra of one class apart: "asphalt 2" is asphalt."""
    names = [str(name or f"spectrum {at}") for at, name in enumerate(given, 1)]
    quoted = [re.findall(r"(?<!\w)'([^']+)'", name) for name in names]
    if all(len(own) == 1 for own in quoted):
        names = [own[0] for own in quoted]
    stems = [re.sub(r"[\s_.#-]{0,3}(\d{1,9}|\(\d{1,9}\))$", "", name) or name for name in names]
    counts = Counter(map(name_key, stems))
    if len(counts) > 1:
        pairs = zip(stems, names, strict=True)
        names = [stem if counts[name_key(stem)] > 1 else name for stem, name in pairs]
    return np.array(names, object)
