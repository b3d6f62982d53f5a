"""Labels that were read in parts, as one table for each image."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bandwise.data.labels import Audit, Labels
from bandwise.data.legend import Legend
from bandwise.data.matching import NUMBERED, listed, match_classes, name_key
from bandwise.data.regions import connected_regions, run_starts
from bandwise.errors import BandwiseError
from bandwise.io.labels.several import Several

Part = tuple[str, Sequence[Labels | None]]
"""A part's name, and its labels on each image."""


def merged(several: Several, parts: Sequence[Part], *, rasters: bool) -> list[Labels | None]:
    """Classes match as those of any two files do. Where parts disagree, a pixel is unlabelled."""
    pieces = [(name, at, own) for name, found in parts for at, own in enumerate(found) if own]
    audit = _audit([next(filter(None, found)) for _, found in parts])
    pieces, notes = _named_by_part(several, pieces)
    names = {name_key(name): name for _, _, own in pieces for name in own.group_names}
    numbers = {key: number for number, key in enumerate(names)}
    legend, first_group, taken = pieces[0][2].legend, {}, len(names)
    for position, (_, found) in enumerate(parts):
        first_group[position] = taken
        taken += max(int(own.groups.max()) + 1 for own in filter(None, found))
    positions = [n for n, (_, found) in enumerate(parts) for own in found if own]
    on_images: list[list[Labels]] = [[] for _ in parts[0][1]]
    for position, (_, at, own) in zip(positions, pieces, strict=True):
        legend, ids, _ = match_classes(legend, "", own.legend, "", ids_agreed=False)
        named = np.array([*(numbers[name_key(name)] for name in own.group_names), 0], np.int32)
        groups = own.groups + np.int32(first_group[position])
        groups = np.where(own.groups < len(named) - 1, named.take(own.groups, mode="clip"), groups)
        on_images[at].append(replace(own, ids=np.array(ids, np.int32)[own.targets], groups=groups))

    results: list[Labels | None] = []
    taken = 0
    for laid in on_images:
        labels = _overlaid(laid, legend, audit.plus(*notes)) if laid else None
        if labels and rasters:
            regions = connected_regions(labels.rows, labels.columns, labels.ids) + np.int32(taken)
            labels, taken = replace(labels, groups=regions), int(regions.max()) + 1
        results.append(
            replace(labels, name=several.name, group_names=(*names.values(),)) if labels else None
        )
    if not any(results):
        raise BandwiseError(f"The parts of {several.name} disagree at every pixel. Give only one.")
    return results


def _is_mask(labels: Labels) -> bool:
    """Whether it has one class, which only a number or a colour names."""
    first, *others = labels.legend
    return not others and (not first.named or bool(re.fullmatch("#[0-9a-f]{6}", first.name)))


def _named_by_part(
    several: Several, pieces: list[tuple[str, int, Labels]]
) -> tuple[list[tuple[str, int, Labels]], list[str]]:
    """Where each part is a mask, whose one value says nothing, its name is the class."""
    masks = all(_is_mask(own) for _, _, own in pieces)
    values = {name: int(own.ids[0]) for name, _, own in pieces}
    told_apart = len({*values.values()}) == len(values)
    # Pages that repeat some ids and differ in others hold ids, and are no masks.
    by_id = several.one_file and len({own.legend.names[0] for _, _, own in pieces}) > 1
    if not several.named and (not masks or by_id or len(values) < 2):
        return pieces, []
    own_ids = masks and told_apart and 255 not in values.values()
    if not own_ids:
        values = {name: number for number, name in enumerate(values, 1)}
    legend = Legend.of(values.values(), {i: name for name, i in values.items()}, own_ids=own_ids)
    classes = listed(f"{entry.id} {entry.name}" for entry in legend)
    return [
        (name, at, replace(own, ids=np.full(len(own), values[name]), legend=legend))
        for name, at, own in pieces
    ], [f"Each part of {several.name} marks one class: {classes}."]


def _audit(parts: Sequence[Labels]) -> Audit:
    notes = [note for own in parts for note in own.audit.notes if not note.startswith(NUMBERED)]
    shared = {note for note, count in Counter(notes).items() if count == len(parts)}
    said = (
        note if note in shared else f"{own.name}: {note}"
        for own in parts
        for note in own.audit.notes
        if not note.startswith(NUMBERED)
    )
    counts: Counter[str] = Counter()
    for own in parts:
        counts.update({key: n for key, n in own.audit.counts.items() if type(n) is int})
    return Audit(tuple(dict.fromkeys(said)), parts[0].audit.counts | dict(counts))


def _overlaid(parts: Sequence[Labels], legend: Legend, audit: Audit) -> Labels:
    flat = np.concatenate([own.flat for own in parts])
    order = np.argsort(flat, kind="stable")
    rows, columns, ids, groups = (
        np.concatenate([getattr(own, key) for own in parts])[order]
        for key in ("rows", "columns", "ids", "groups")
    )
    starts = run_starts(flat[order])
    agreed = np.minimum.reduceat(ids, starts) == np.maximum.reduceat(ids, starts)
    if disputed := int((~agreed).sum()):
        audit = audit.plus(
            f"The parts disagree at {disputed:,} pixels, which are left unlabelled.",
            pixels_in_conflict=audit.counts.get("pixels_in_conflict", 0) + disputed,
        )
    kept = starts[agreed]
    used = legend.only(ids[kept]) if len(kept) else legend
    if emptied := sorted({*legend.only(ids).names} - {*used.names}):
        audit = audit.plus(f"No usable pixel is left of: {listed(emptied)}.")
    return replace(
        parts[0],
        rows=rows[kept],
        columns=columns[kept],
        ids=ids[kept].astype(used.dtype),
        groups=groups[kept],
        legend=used,
        files=tuple(dict.fromkeys(file for own in parts for file in own.files)),
        audit=audit,
    )
