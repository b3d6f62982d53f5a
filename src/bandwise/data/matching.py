"""Matching the classes of two files."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from itertools import count, islice

import numpy as np

from bandwise.data.labels import Audit, Labels
from bandwise.data.legend import LabelClass, Legend, default_colour
from bandwise.errors import BandwiseError

NUMBERED = "The file gives no ids, so classes are numbered by name"
_NO_DATA = r"no ?data|background|masked( pixels)?"
_NO_CLASS = rf"{_NO_DATA}|un(classified|labell?ed|defined|known|assigned)|none|class 0"


def name_key(name: str) -> str:
    """What two typings of one name have in common: `Bare_soil ` is `bare soil`."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip(" .").casefold()


def means_no_class(name: str) -> bool:
    return re.fullmatch(_NO_CLASS, name_key(name)) is not None


def means_no_data(name: str) -> bool:
    return re.fullmatch(_NO_DATA, name_key(name)) is not None


def listed(items: Iterable[object], most: int = 12) -> str:
    shown = [str(item) for item in islice(items, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def match_classes(
    known: Legend, known_name: str, other: Legend, other_name: str, *, ids_agreed: bool
) -> tuple[Legend, list[int], list[str]]:
    """The known legend grown by the other's classes, each of those classes' id in it, and notes.

    Classes match by name. Where either has none they match by id, unless that id was made up for
    a name. `ids_agreed` says that the other's numbers were copied from the known legend.
    """
    by_name = {name_key(entry.name): entry for entry in reversed(known.classes) if entry.named}
    by_id = {entry.id: entry for entry in known}
    spare = (i for i in count(max([0, *by_id, *other.ids.tolist()]) + 1))
    added: list[LabelClass] = []
    ids, by_number = [], []
    for entry in other:
        # A column of names may hold a typed number too.
        typed = int(entry.name) if re.fullmatch(r"-?\d{1,10}", entry.name) else None
        twin = by_id.get(entry.id)
        comparable = entry.own_id and (ids_agreed or twin is None or twin.own_id)
        if twin is not None and name_key(twin.name) == name_key(entry.name):
            match = twin
        elif entry.named and name_key(entry.name) in by_name:
            match = by_name[name_key(entry.name)]
        elif typed in by_id:
            match = by_id[typed]
        elif twin is not None and comparable and not (entry.named and twin.named):
            match = twin
            by_number.append(f"{entry.id} = {entry.name if entry.named else twin.name}")
        else:
            new = entry.id if entry.own_id and twin is None else next(spare)
            colour = entry.colour
            if any(colour == taken.colour for taken in known):
                colour = default_colour(len(known) + len(added))
            match = replace(entry, id=new, colour=colour, own_id=entry.own_id and new == entry.id)
            added.append(match)
        ids.append(match.id)
    notes = []
    if by_number:
        notes.append(f"Only one file names its classes, so they match by id: {listed(by_number)}.")
    if added:
        missing = listed(entry.name for entry in added)
        notes.append(f"{other_name} has classes that {known_name} lacks: {missing}.")
    return Legend(tuple(sorted([*known, *added], key=lambda entry: entry.id))), ids, notes


def recoded(
    labels: Labels, legend: Legend, name: str, *, ids_agreed: bool = False, may_differ: bool = False
) -> Labels:
    """The labels with another file's ids, and with its legend grown by the classes it lacks.

    Unless they `may_differ` wholly, the two must have a class in common.
    """
    grown, ids, notes = match_classes(
        legend, name, labels.legend, labels.name, ids_agreed=ids_agreed
    )
    if len(grown) == len(legend) + len(labels.legend) and not may_differ:
        raise BandwiseError(
            f"{labels.name} and {name} have no class in common. The first has "
            f"{listed(labels.legend.names)}; the second has {listed(legend.names)}. Use the same "
            "names or the same numbers in both, or choose another --label-field."
        )
    kept = (note for note in labels.audit.notes if not note.startswith(NUMBERED))
    audit = Audit((*kept, *notes), labels.audit.counts)
    return replace(labels, ids=np.array(ids)[labels.targets], legend=grown, audit=audit)
