"""A campaign's labels, drawn or given as a class per cube, with groups that can span cubes."""

import os
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.arrays import Integers
from bandwise.data.cube import Cube
from bandwise.data.fingerprint import fingerprint
from bandwise.data.groups import joined_groups
from bandwise.data.labels import Audit, Labels
from bandwise.data.legend import LabelClass, Legend
from bandwise.data.matching import listed, name_key
from bandwise.data.scene import Scene
from bandwise.data.training_set import TrainingSet, stacked
from bandwise.errors import BandwiseError
from bandwise.io.campaign import Campaign, Member
from bandwise.io.datasets import Dataset, find_dataset
from bandwise.io.labels.class_field import Column, read_classes
from bandwise.io.labels.features import Features
from bandwise.io.read_labels import read_labels_over

_SQUARE = 64
"""A large cube of one class is labelled in squares of this side."""
_MOST_NOTES = 12

Parts = dict[Member, Labels]


def dataset_of(cube: Cube) -> Dataset | None:
    return find_dataset(cube.source.dataset)


def drawn_labels(campaign: Campaign, sources: Mapping[Member, Any], room: float) -> Parts:
    """Each source is read once, for all the cubes that share it. A group has one number in all."""
    sharing: dict[Hashable, list[Member]] = {}
    for member, source in sources.items():
        key: Hashable = (
            Path(source).resolve() if isinstance(source, str | os.PathLike) else id(source)
        )
        sharing.setdefault(key, []).append(member)
    parts: Parts = {}
    numbers: dict[Hashable, int] = {}
    for key, members in sharing.items():
        cubes, options = [member.cube for member in members], campaign.reading.label_options
        try:
            found = read_labels_over(sources[members[0]], cubes, room=room, **options)
        except (BandwiseError, OSError) as error:
            if len(members) > 1 or len(sharing) == 1:
                raise
            campaign.skip(members[0], error)
            continue
        for member, labels in zip(members, found, strict=True):
            if labels is not None and campaign.several:
                labels = _renumbered(labels, key, numbers)
                # What lies off one cube lies on another.
                labels = _without_count_off_image(labels) if len(members) > 1 else labels
            if labels is not None:
                parts[member] = labels
    return parts


def _renumbered(labels: Labels, source: Hashable, numbers: dict[Hashable, int]) -> Labels:
    """A named group is the same in any file, and another only in its own."""
    own, positions = np.unique(labels.groups, return_inverse=True)
    names = labels.group_names
    keys = (name_key(names[g]) if g < len(names) else (source, g) for g in own.tolist())
    new = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int32)
    return replace(labels, groups=new[positions], group_names=())


def _without_count_off_image(labels: Labels) -> Labels:
    if "pixels_off_image" not in (counts := labels.audit.counts):
        return labels
    notes = tuple(note for note in labels.audit.notes if not note.endswith("off the image."))
    return replace(labels, audit=Audit(notes, counts | {"pixels_off_image": 0}))


def given_classes(campaign: Campaign) -> dict[Member, LabelClass]:
    """The manifest's classes, named and numbered as those of a vector file's field would be."""
    members = [member for member in campaign.members if member.entry.class_name]
    if not members:
        return {}
    cells = np.array([member.entry.class_name for member in members], object)
    name, lines = str(campaign.manifests[0]), np.arange(len(cells))
    table = Features(name, np.full(len(cells), None), {"class": cells}, lines)
    unlabelled = campaign.reading.unlabelled
    blanks = [] if unlabelled in (None, "none") else str(unlabelled).split(",")
    classes = read_classes(table, "class", None, blanks)
    by_id = {entry.id: entry for entry in classes.legend}
    rows = zip(members, classes.ids.tolist(), classes.labelled.tolist(), strict=True)
    return {member: by_id[own] for member, own, labelled in rows if labelled}


def whole_cube_labels(cube: Cube, own: LabelClass, legend: Legend, most: int, name: str) -> Labels:
    """Every valid pixel or, of more than `most`, those in random squares."""
    squares = list(cube.grid.window.tiles(_SQUARE, _SQUARE))
    found, count = [np.empty(0, np.int64)], 0
    for turn in np.random.default_rng(0).permutation(len(squares)):
        if count >= most:
            break
        square = squares[turn]
        rows, columns = np.nonzero(cube.source.inside(square))
        rows, columns = rows + square.row, columns + square.column
        found.append((rows * cube.grid.columns + columns)[cube.valid_at(rows, columns)])
        count += len(found[-1])
    rows, columns = np.divmod(np.sort(np.concatenate(found)), cube.grid.columns)
    table = rows.astype(np.int32), columns.astype(np.int32), np.full(count, own.id, legend.dtype)
    note = f"Each cube that has a class in {name} is labelled as a whole."
    audit = Audit((note,), {"cubes_labelled_whole": 1})
    return Labels(*table, np.full(count, -1, np.int32), legend, cube.grid, name, audit=audit)


def training_set(scene: Scene, members: Sequence[Member], parts: Parts) -> TrainingSet:
    """The members are those of the scene's cubes."""
    if len(members) == 1:
        return TrainingSet(scene, parts[members[0]])
    labels = stacked(scene, [parts.get(member) for member in members])
    labels = replace(labels, audit=_audit(parts))
    if by_specimen := any(member.entry.group or member.entry.class_name for member in members):
        labels = replace(labels, groups=_by_specimen(scene, members, labels), named_groups=True)
    data = TrainingSet(scene, labels).with_ground_joined()
    if not by_specimen:
        return data
    firsts = np.unique(data.labels.groups, return_index=True)[1]
    owners = (members[number] for number in scene.cube_numbers(labels.rows[firsts]))
    names = tuple(member.entry.group or member.name for member in owners)
    return replace(data, labels=replace(data.labels, group_names=names))


def _by_specimen(scene: Scene, members: Sequence[Member], labels: Labels) -> Integers:
    """One group for each cube, and for cubes that share a group or are copies of one file."""
    cubes = scene.cube_numbers(labels.rows)
    # A drawn group may reach into another cube too.
    drawn = np.flatnonzero(labels.groups >= 0)
    _, first, same = np.unique(labels.groups[drawn], return_index=True, return_inverse=True)
    links = [np.stack([drawn, drawn[first][same]])]
    present, starts = np.unique(cubes, return_index=True)
    named = Column.of(np.array([member.entry.group for member in members], object)).codes.tolist()
    seen: dict[Hashable, int] = {}
    for number, start in zip(present.tolist(), starts.tolist(), strict=True):
        for key in (named[number], fingerprint(scene.cubes[number].source)):
            if key != -1:
                links.append(np.array([[start], [seen.setdefault(key, start)]]))
    return joined_groups(cubes, *np.hstack(links))


def _audit(parts: Parts) -> Audit:
    """Each note once, with the cubes that it is true of."""
    audits = list({id(labels.audit): labels.audit for labels in parts.values()}.values())
    if len(audits) == 1:
        return audits[0]
    cubes: dict[str, list[str]] = {}
    for member, labels in parts.items():
        for note in labels.audit.notes:
            cubes.setdefault(note, []).append(member.name)
    notes = [
        note if len(names) == len(parts) else f"{listed(names, 3)}: {note}"
        for note, names in sorted(cubes.items(), key=lambda item: -len(item[1]))
    ]
    if len(notes) > _MOST_NOTES:
        more = len(notes) - _MOST_NOTES
        notes[_MOST_NOTES:] = [f"`bandwise info --json` has {more:,} more notes, cube by cube."]
    counts: Counter[str] = Counter()
    for audit in audits:
        counts.update({key: n for key, n in audit.counts.items() if type(n) is int})
    return Audit(tuple(notes), dict(counts))
