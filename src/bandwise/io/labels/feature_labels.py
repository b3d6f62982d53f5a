"""Labels from vector features, with an account of every feature that was not used."""

from collections.abc import Callable

import numpy as np

from bandwise.arrays import Integers, Mask
from bandwise.data.grid import Grid
from bandwise.data.labels import Audit, Labels
from bandwise.data.legend import MAX_LABELLED_PIXELS
from bandwise.data.matching import listed
from bandwise.data.regions import connected_regions, ranges
from bandwise.errors import BandwiseError
from bandwise.io.labels.burning import burn
from bandwise.io.labels.class_field import Column, read_classes
from bandwise.io.labels.features import Features

_NAMED_IN_JSON = 1_000


def feature_labels(
    features: Features,
    grid: Grid,
    valid_at: Callable[[Integers, Integers], Mask] | None,
    field: str | None,
    group_field: str | None,
    unlabelled: list[str],
) -> Labels:
    burnt = burn(features, grid)
    group_field = group_field and features.field_named(group_field)
    classes = read_classes(features, field, group_field, unlabelled)
    total = len(features.geometries)

    def holds(owners: Integers) -> Mask:
        return np.bincount(owners, minlength=total) > 0

    # Sorting runs instead of pixels leaves the pixels in order, unless runs overlap.
    wanted = np.flatnonzero(classes.labelled[burnt.owners])
    starts = burnt.rows[wanted] * grid.columns + burnt.starts[wanted]
    order = np.argsort(starts, kind="stable")
    starts, lengths, run_owners = (
        starts[order],
        burnt.lengths[wanted[order]],
        burnt.owners[wanted[order]],
    )
    if lengths.sum() > MAX_LABELLED_PIXELS:
        raise BandwiseError(
            f"{features.name} covers {lengths.sum():,} pixels, past the limit of "
            f"{MAX_LABELLED_PIXELS:,}. Label a sample of the scene."
        )
    flat, owners = ranges(starts, lengths), np.repeat(run_owners, lengths)
    undisputed = holds(run_owners)
    disputing, disputed = np.zeros(total, bool), 0
    kept: Mask | None = None
    if ((starts + lengths)[:-1] > starts[1:]).any():
        order = np.argsort(flat, kind="stable")
        flat, owners = flat[order], owners[order]
        kept = np.append(True, flat[1:] != flat[:-1])
        pixel, ids = np.cumsum(kept) - 1, classes.ids[owners]
        clash = np.zeros(pixel[-1] + 1, bool)
        clash[pixel[1:][~kept[1:] & (ids[1:] != ids[:-1])]] = True
        disputed, agreed = int(clash.sum()), ~clash[pixel]
        disputing = holds(owners[~agreed])
        flat, owners, kept = flat[agreed], owners[agreed], kept[agreed]
        undisputed = holds(owners)
    rows, columns = np.divmod(flat, grid.columns)
    valid = (
        np.ones(len(flat), bool) if valid_at is None or not len(flat) else valid_at(rows, columns)
    )
    used = undisputed if valid.all() else holds(owners[valid])
    on_nodata = int((~valid if kept is None else kept & ~valid).sum())
    if not (kept := valid if kept is None else kept & valid).all():
        rows, columns, owners = rows[kept], columns[kept], owners[kept]

    audit = Audit((*features.notes, *classes.notes, *burnt.notes)).plus(
        f"Used {used.sum():,} of {total:,} {'pixels' if features.by_region else 'features'}"
        + ("." if used.all() else f"; {(~used).sum():,} are unusable."),
        field=classes.field,
        unlabelled=unlabelled,
        features=total,
        features_used=int(used.sum()),
        features_unusable=int((~used).sum()),
        pixels_in_conflict=disputed,
        pixels_on_nodata=on_nodata,
    )
    named: dict[str, list[str]] = {}

    def tell(key: str, which: Mask, sentence: str) -> Audit:
        numbers = features.numbers[which]
        if not len(numbers):
            return audit.plus(**{key: 0})
        named[key] = [str(number) for number in numbers[:_NAMED_IN_JSON]]
        note = f"{sentence}: {len(numbers):,} ({features.noun} {listed(numbers, 8)})."
        return audit.plus(note, **{key: len(numbers)})

    left = ~used
    for key, cause, sentence in (
        ("features_without_geometry", burnt.shapeless, "No position"),
        ("features_without_class", ~classes.labelled, "No class"),
        ("features_off_image", ~burnt.on_image, "Off the image"),
        ("features_under_one_pixel", ~holds(burnt.owners), "Too small to hold a pixel's centre"),
        ("features_lost_to_conflict", ~undisputed, "Wholly under another class"),
        ("features_on_nodata", left, "On no-data"),
    ):
        audit, left = tell(key, left & cause, sentence), left & ~cause
    audit = tell("features_repaired", burnt.repaired, "Invalid rings, repaired")
    audit = tell(
        "features_in_conflict",
        disputing,
        f"Overlapping another class, which leaves {disputed:,} pixels unlabelled",
    )
    if not used.any():
        raise BandwiseError(f"No feature of {features.name} can be used. {' '.join(audit.notes)}")
    legend = classes.legend.only(classes.ids[used])
    if emptied := sorted(set(classes.legend.names) - set(legend.names)):
        audit = audit.plus(f"No usable pixel is left of: {listed(emptied)}.")

    ids = classes.ids[owners]
    groups = connected_regions(rows, columns, ids) if features.by_region else owners
    if group_field:
        column = Column.of(features.attributes[group_field])
        codes = column.codes[owners]
        groups = np.where(codes < 0, len(column.values) + groups, codes)
        audit = audit.plus(f"Groups come from the field {group_field!r}.", group_field=group_field)
        audit = tell(
            "features_without_group", used & (column.codes < 0), "No group, so each is its own"
        )
    audit = audit.plus(named=named)
    return Labels(rows, columns, ids, groups, legend, grid, features.name, features.files, audit)
