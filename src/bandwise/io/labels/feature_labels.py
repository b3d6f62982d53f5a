"""Labels from vector features, with an account of every feature that was not used."""

import numpy as np

from bandwise.arrays import Integers, Mask
from bandwise.data.cube import Cube
from bandwise.data.grid import Grid
from bandwise.data.labels import Audit, Labels
from bandwise.data.legend import MAX_LABELLED_PIXELS
from bandwise.data.matching import listed
from bandwise.data.regions import connected_regions, ranges, run_starts
from bandwise.errors import BandwiseError
from bandwise.io.labels.burning import burn
from bandwise.io.labels.class_field import Column, read_classes
from bandwise.io.labels.features import Features
from bandwise.io.labels.memory import reading_memory, require_room
from bandwise.io.labels.valid_data import on_valid_data

_NAMED_IN_JSON = 1_000


def feature_labels(
    features: Features,
    image: Cube | Grid,
    field: str | None,
    group_field: str | None,
    unlabelled: list[str],
    room: float,
) -> Labels:
    grid = image if isinstance(image, Grid) else image.grid
    burnt = burn(features, grid, room)
    group_field = group_field and features.field_named(group_field)
    classes = read_classes(features, field, group_field, unlabelled)
    total = len(features.geometries)

    def holds(owners: Integers) -> Mask:
        return np.bincount(owners, minlength=total) > 0

    # All the work is done on runs of pixels, which are far fewer than the pixels.
    wanted = np.flatnonzero(classes.labelled[burnt.owners])
    starts = burnt.rows[wanted] * grid.columns + burnt.starts[wanted]
    order = np.argsort(starts, kind="stable")
    starts, wanted = starts[order], wanted[order]
    lengths, owners = burnt.lengths[wanted], burnt.owners[wanted]
    if lengths.sum() > MAX_LABELLED_PIXELS:
        raise BandwiseError(
            f"{features.name} covers {lengths.sum():,} pixels, past the limit of "
            f"{MAX_LABELLED_PIXELS:,}. Label a sample of the scene."
        )
    # Cut each run wherever another begins or ends, so that any two coincide or share no pixel.
    cuts = np.sort(np.concatenate([starts, starts + lengths]), kind="stable")
    cuts = cuts[run_starts(cuts)]
    first_cut = np.searchsorted(cuts, starts)
    parts = np.searchsorted(cuts, starts + lengths) - first_cut
    pixels = min(int(lengths.sum()), grid.window.pixels)
    require_room(features.name, reading_memory(grid, pixels, int(parts.sum())), room)
    # From here on a run is a position in `cuts`, listed once for each feature that covers it.
    runs, owners = ranges(first_cut, parts), np.repeat(owners, parts)
    starts, lengths = cuts[:-1], np.diff(cuts)

    # Of several features that cover a run, the leftmost owns it, unless their classes differ.
    covered, first_listed = np.unique(runs, return_index=True)
    owner = np.zeros(len(starts), np.int64)
    owner[covered] = owners[first_listed]
    clash = np.zeros(len(starts), bool)
    clash[runs[classes.ids[owners] != classes.ids[owner[runs]]]] = True
    disputed = int(lengths[clash].sum())
    disputing, undisputed = holds(owners[clash[runs]]), holds(owners[~clash[runs]])

    kept = covered[~clash[covered]]
    rows, columns, counts = _valid_pixels(image, grid, starts[kept], lengths[kept])
    on_nodata = int(lengths[kept].sum()) - len(rows)
    has_data = np.zeros(len(starts), bool)
    has_data[kept] = counts > 0
    used = holds(owners[has_data[runs]])

    def per_pixel(per_feature: Integers) -> Integers:
        return np.repeat(per_feature[owner[kept]], counts)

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

    ids = per_pixel(classes.ids.astype(legend.dtype))
    if features.by_region:
        groups = connected_regions(rows, columns, ids)
    else:
        groups = per_pixel(np.arange(total, dtype=np.int32))
    if group_field:
        column = Column.of(features.attributes[group_field])
        codes = per_pixel(column.codes.astype(np.int32))
        groups += len(column.values)
        np.copyto(groups, codes, where=codes >= 0)
        audit = audit.plus(f"Groups come from the field {group_field!r}.", group_field=group_field)
        audit = tell(
            "features_without_group", used & (column.codes < 0), "No group, so each is its own"
        )
    audit = audit.plus(named=named)
    return Labels(
        rows,
        columns,
        ids,
        groups,
        legend,
        grid,
        features.name,
        features.files,
        audit,
        bool(group_field),
    )


def _valid_pixels(
    image: Cube | Grid, grid: Grid, starts: Integers, lengths: Integers
) -> tuple[Integers, Integers, Integers]:
    """The rows and columns of the runs' pixels that have data, and how many each run has."""
    down, across = (part.astype(np.int32) for part in np.divmod(starts, grid.columns))
    rows, columns = np.repeat(down, lengths), ranges(across, lengths)
    if (valid := on_valid_data(image, rows, columns)).all():
        return rows, columns, lengths
    counts = np.add.reduceat(valid, np.cumsum(lengths) - lengths, dtype=np.int32)
    return rows[valid], columns[valid], counts
