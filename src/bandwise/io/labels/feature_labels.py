"""Labels from vector features, with an account of every feature that was not used."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from bandwise.arrays import Integers, Mask
from bandwise.data.cube import Cube
from bandwise.data.grid import Grid
from bandwise.data.labels import Audit, Labels
from bandwise.data.legend import MAX_LABELLED_PIXELS
from bandwise.data.matching import listed
from bandwise.data.regions import connected_regions, ranges, run_starts
from bandwise.errors import BandwiseError, OffImageError
from bandwise.io.labels.burning import Burnt, burn
from bandwise.io.labels.class_field import Classes, Column, read_classes
from bandwise.io.labels.cube_field import features_of_each
from bandwise.io.labels.features import Features
from bandwise.io.labels.memory import reading_memory, require_room
from bandwise.io.labels.valid_data import on_valid_data

_NAMED_IN_JSON = 1_000


class _Laid(NamedTuple):
    """The features on one image."""

    rows: Integers
    columns: Integers
    owners: Integers
    """The feature of each pixel."""
    fates: dict[str, Mask]
    """What became of each feature here."""
    disputed: int
    on_nodata: int
    notes: tuple[str, ...]


def feature_labels(
    features: Features,
    images: Sequence[Cube | Grid],
    field: str | None,
    group_field: str | None,
    unlabelled: list[str],
    room: float,
) -> list[Labels | None]:
    """The labels of each image that has any. They share a legend, an audit and group numbers."""
    group_field = group_field and features.field_named(group_field)
    chosen, remarks = features_of_each(features, images)
    burnt = _burn_each(features, images, chosen, room)
    first = next(burnt)  # Features that miss every image are refused before their fields are.
    classes = read_classes(features, field, group_field, unlabelled)
    laid = {
        number: _lay(features, own, classes, images[number], room)
        for number, own in chain([first], burnt)
    }
    named = Column.of(features.attributes[group_field]) if group_field else None
    audit, used = _audit(features, classes, list(laid.values()), unlabelled, group_field, named)
    legend = classes.legend.only(classes.ids[used])
    audit = audit.plus(*remarks)
    if emptied := sorted(set(classes.legend.names) - set(legend.names)):
        audit = audit.plus(f"No usable pixel is left of: {listed(emptied)}.")

    found: list[Labels | None] = [None] * len(images)
    names, regions = tuple(map(str, named.values)) if named else (), 0
    for number, (rows, columns, groups, *_) in laid.items():
        if not len(rows):
            continue
        ids, owners = classes.ids.astype(legend.dtype)[groups], groups
        if features.by_region:
            groups = connected_regions(rows, columns, ids) + np.int32(regions)
            regions = int(groups.max()) + 1
        if named:
            codes = named.codes.astype(np.int32)[owners]
            groups = np.where(codes >= 0, codes, groups + np.int32(len(names)))
        table, file = (rows, columns, ids, groups), (features.name, features.files)
        grid = _grid(images[number])
        found[number] = Labels(*table, legend, grid, *file, audit, bool(named), names)
    return found


def _grid(image: Cube | Grid) -> Grid:
    return image if isinstance(image, Grid) else image.grid


def _burn_each(
    features: Features, images: Sequence[Cube | Grid], chosen: Sequence[Mask | None], room: float
) -> Iterator[tuple[int, Burnt]]:
    """With each image's number. It is a mistake only if the features miss every one."""
    misses = []
    for number, (image, own) in enumerate(zip(images, chosen, strict=True)):
        try:
            yield number, burn(features, _grid(image), room, own)
        except OffImageError as error:
            misses.append(error)
    if len(misses) == len(images):
        raise misses[0]


def _lay(
    features: Features, burnt: Burnt, classes: Classes, image: Cube | Grid, room: float
) -> _Laid:
    grid = _grid(image)

    def holds(owners: Integers) -> Mask:
        return np.bincount(owners, minlength=len(features.geometries)) > 0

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
    fates = {
        "used": holds(owners[has_data[runs]]),
        "drawn": ~burnt.shapeless,
        "on_image": burnt.on_image,
        "has_pixels": holds(burnt.owners),
        "undisputed": undisputed,
        "disputing": disputing,
        "repaired": burnt.repaired,
    }
    per_pixel = np.repeat(owner[kept].astype(np.int32), counts)
    return _Laid(rows, columns, per_pixel, fates, disputed, on_nodata, burnt.notes)


def _audit(
    features: Features,
    classes: Classes,
    laid: Sequence[_Laid],
    unlabelled: list[str],
    group_field: str | None,
    groups: Column | None,
) -> tuple[Audit, Mask]:
    """What became of the features over all the images, and which of them are used."""
    fates = {key: np.any([own.fates[key] for own in laid], axis=0) for key in laid[0].fates}
    used, total = fates["used"], len(features.geometries)
    disputed = sum(own.disputed for own in laid)
    assumed = dict.fromkeys(note for own in laid for note in own.notes)
    audit = Audit((*features.notes, *classes.notes, *assumed)).plus(
        f"Used {used.sum():,} of {total:,} {'pixels' if features.by_region else 'features'}"
        + ("." if used.all() else f"; {(~used).sum():,} are unusable."),
        field=classes.field,
        unlabelled=unlabelled,
        features=total,
        features_used=int(used.sum()),
        features_unusable=int((~used).sum()),
        pixels_in_conflict=disputed,
        pixels_on_nodata=sum(own.on_nodata for own in laid),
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
        ("features_without_geometry", ~fates["drawn"], "No position"),
        ("features_without_class", ~classes.labelled, "No class"),
        ("features_off_image", ~fates["on_image"], "Off the image"),
        ("features_under_one_pixel", ~fates["has_pixels"], "Too small to hold a pixel's centre"),
        ("features_lost_to_conflict", ~fates["undisputed"], "Wholly under another class"),
        ("features_on_nodata", left, "On no-data"),
    ):
        audit, left = tell(key, left & cause, sentence), left & ~cause
    audit = tell("features_repaired", fates["repaired"], "Invalid rings, repaired")
    audit = tell(
        "features_in_conflict",
        fates["disputing"],
        f"Overlapping another class, which leaves {disputed:,} pixels unlabelled",
    )
    if not used.any():
        raise BandwiseError(f"No feature of {features.name} can be used. {' '.join(audit.notes)}")
    if groups:
        audit = audit.plus(f"Groups come from the field {group_field!r}.", group_field=group_field)
        audit = tell(
            "features_without_group", used & (groups.codes < 0), "No group, so each is its own"
        )
    return audit.plus(named=named), used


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
