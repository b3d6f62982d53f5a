"""Labels from any source, laid on a cube's grid and audited."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.data import coordinates
from bandwise.data.cube import Cube
from bandwise.data.grid import Grid
from bandwise.data.labelled_borders import labelled_borders, with_every_border, with_ground
from bandwise.data.labels import Labels
from bandwise.data.matching import listed, recoded
from bandwise.data.screening import screen
from bandwise.errors import BandwiseError, OffImageError
from bandwise.io.labels.features import Features
from bandwise.io.labels.id_raster import IdRaster
from bandwise.io.labels.merging import merged
from bandwise.io.labels.raster_labels import raster_labels
from bandwise.io.labels.several import Several, in_parts, with_class
from bandwise.io.labels.sources import open_source
from bandwise.io.labels.valid_data import on_valid_data
from bandwise.io.read_library import is_library

Opened = Labels | IdRaster | Features | Several


def read_labels(
    source: Any,
    cube: Any,
    *,
    label_field: str | None = None,
    group_field: str | None = None,
    layer: str | None = None,
    unlabelled: str | float | None = None,
    room: float = math.inf,
) -> Labels:
    """Read labels onto the grid of `cube`, leaving out those on its no-data pixels.

    `source` is a file, a folder, a list of files, an array of ids, a DataArray, a GeoDataFrame, a
    dict of masks by class, `Labels` or a data set's name. `cube` is
    a `Cube`, a `Grid`, or anything that `open_cube` takes. `label_field` and `group_field` name
    the attributes that hold the class and the group, `layer` the layer, array or band to read, and
    `unlabelled` the values that are no class: one, several with commas between, or "none".
    Labels that would take more than `room` bytes to read raise `LabelMemoryError` instead.
    """
    if not isinstance(cube, Cube | Grid):
        from bandwise.io.open_cube import open_cube

        cube = open_cube(cube)
    (labels,) = read_labels_over(source, [cube], label_field, group_field, layer, unlabelled, room)
    assert labels is not None
    return labels


def read_labels_over(
    source: Any,
    images: Sequence[Cube | Grid],
    label_field: str | None = None,
    group_field: str | None = None,
    layer: str | None = None,
    unlabelled: str | float | None = None,
    room: float = math.inf,
) -> list[Labels | None]:
    """One source's labels on each image, or None. A group has one number in all of them."""
    grid = images[0] if isinstance(images[0], Grid) else images[0].grid
    source = labels_of_dataset(source, images[0]) or source
    blanks = None if unlabelled is None else [text.strip() for text in str(unlabelled).split(",")]
    if blanks is not None and [text.lower() for text in blanks] == ["none"]:
        blanks = []
    opened = open_labels(source, grid, layer)
    arguments = label_field, group_field, blanks, room
    if any(isinstance(image, Cube) and screen(image.source).rule.borders for image in images):
        # A border that holds a class is data, which only the labels can tell.
        bare = [with_every_border(image) if isinstance(image, Cube) else image for image in images]
        images = [
            with_ground(image, labelled_borders(image, own.rows, own.columns, own.ids))
            if own and isinstance(image, Cube)
            else image
            for image, own in zip(images, _laid_over(opened, bare, *arguments), strict=True)
        ]
    return _laid_over(opened, images, *arguments)


def open_labels(source: Any, grid: Grid, layer: str | None) -> Opened:
    if isinstance(source, Labels):
        return source
    if is_library(source):
        raise BandwiseError(
            f"{source} is a spectral library, which labels no pixel. It can only train a model: "
            "give it as the one source of labels to classify or fit."
        )
    if (several := in_parts(source, grid, layer)) is None:
        return open_source(source, grid, layer)
    parts = tuple((name, open_labels(part, grid, layer)) for name, part in several.parts)
    return replace(several, parts=parts)


def _parts_laid_over(
    several: Several, images: Sequence[Cube | Grid], label_field: str | None, *arguments: Any
) -> list[Labels | None]:
    parts, misses = [], {}
    for name, part in several.parts:
        if isinstance(part, IdRaster) and part.grid.transform is None and len(images) > 1:
            raise BandwiseError(
                f"{part.name} has no georeference, so it cannot be told which cube it labels. "
                "Give each cube its own labels in a manifest."
            )
        try:
            if isinstance(part, Features) and label_field is None:
                part = with_class(part, name, always=several.named)
            parts.append((name, _laid_over(part, images, label_field, *arguments)))
        except OffImageError as error:
            misses[name] = error
    if not parts:
        raise next(iter(misses.values()), BandwiseError("There are no labels. Give some."))
    rasters = all(isinstance(part, IdRaster) for _, part in several.parts)
    note = [f"No label on the image comes from: {listed(misses)}."]
    return [
        replace(own, audit=own.audit.plus(*note))
        if own and misses and not several.one_file
        else own
        for own in merged(several, parts, rasters=rasters)
    ]


def _laid_over(
    opened: Opened,
    images: Sequence[Cube | Grid],
    label_field: str | None,
    group_field: str | None,
    blanks: list[str] | None,
    room: float,
) -> list[Labels | None]:
    grids = [image if isinstance(image, Grid) else image.grid for image in images]
    if isinstance(opened, Several):
        return _parts_laid_over(opened, images, label_field, group_field, blanks, room)
    if isinstance(opened, Features):
        from bandwise.io.labels.feature_labels import feature_labels

        return feature_labels(opened, images, label_field, group_field, blanks or [], room)
    if group_field is not None and isinstance(opened, IdRaster):
        raise BandwiseError(
            f"{opened.name} is a raster, which has no fields. Leave out --group-field."
        )
    if opened.grid.transform is None and len({grid.transform for grid in grids}) > 1:
        raise BandwiseError(
            f"{opened.name} has no georeference, and the cubes lie in different places. "
            "Georeference it, or give each cube its own labels in a manifest."
        )

    found: list[Labels | None] = []
    misses, taken = [], 0
    for image, grid in zip(images, grids, strict=True):
        try:
            if isinstance(opened, Labels):
                labels = _on_own_grid(opened, grid)
            else:
                labels = raster_labels(opened, grid, blanks, room)
            if grid != grids[0]:
                labels = replace(labels, groups=labels.groups + np.int32(taken))
            taken = max(taken, int(labels.groups.max(initial=0)) + 1)
            found.append(_without_nodata(labels, image))
        except OffImageError as error:
            found.append(None)
            misses.append(error)
    if len(misses) == len(images):
        raise misses[0]
    return found


def _on_own_grid(labels: Labels, grid: Grid) -> Labels:
    if labels.grid.shape != grid.shape or coordinates.offset(labels.grid, grid) != (0, 0):
        raise BandwiseError(
            f"{labels.name} was read for another grid. Read the file again for this image."
        )
    return replace(labels, grid=grid)


def labels_of_dataset(source: Any, cube: Cube | Grid) -> Labels | None:
    """The labels that come with a data set, if `source` is the name of one and not of a file."""
    if not isinstance(source, str) or Path(source).is_file():
        return None
    from bandwise.io.datasets import find_dataset

    dataset = find_dataset(source)
    return None if dataset is None else dataset.labels(cube)


def pair_labels(train: Labels, test: Labels) -> tuple[Labels, Labels]:
    """Give training and test labels one legend, and take shared pixels out of the test set."""
    test = recoded(test, train.legend, train.name)
    shared = np.isin(test.flat, train.flat, assume_unique=True)
    if shared.all():
        raise BandwiseError(
            f"Every pixel of {test.name} is also in {train.name}, so none is left to test on. "
            "Give other test labels, or let --split hold some out."
        )
    count = int(shared.sum())
    notes = [f"Left out {count:,} test pixels that are also training pixels."] if count else []
    audit = test.audit.plus(*notes, pixels_shared_with_training=count)
    return replace(train, legend=test.legend), replace(test.take(~shared), audit=audit)


def _without_nodata(labels: Labels, image: Cube | Grid) -> Labels:
    if not len(labels):
        raise OffImageError(f"{labels.name} labels no pixel of the image. {labels.audit.notes[0]}")
    if (valid := on_valid_data(image, labels.rows, labels.columns)).all():
        return labels
    if not valid.any():
        raise OffImageError(
            f"Every label in {labels.name} lies where the image has no data. "
            "Check that the two belong together, and any --mask."
        )
    kept = labels.take(valid)
    lost = len(labels) - len(kept)
    notes = [f"Left out {lost:,} labelled pixels where the image has no data."]
    legend = labels.legend.only(kept.ids)
    if emptied := [entry.name for entry in labels.legend if entry not in legend.classes]:
        notes.append(f"No usable pixel is left of: {listed(emptied)}.")
    return replace(kept, legend=legend, audit=labels.audit.plus(*notes, pixels_on_nodata=lost))
