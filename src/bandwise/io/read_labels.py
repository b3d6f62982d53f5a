"""Labels from any source, laid on a cube's grid and audited."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.data import coordinates
from bandwise.data.cube import Cube
from bandwise.data.grid import Grid
from bandwise.data.labels import Labels
from bandwise.data.matching import listed, recoded
from bandwise.errors import BandwiseError
from bandwise.io.labels.id_raster import IdRaster
from bandwise.io.labels.raster_labels import raster_labels
from bandwise.io.labels.sources import open_source
from bandwise.io.labels.valid_data import on_valid_data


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

    `source` is a file, an array of ids, a GeoDataFrame, `Labels` or a data set's name. `cube` is
    a `Cube`, a `Grid`, or anything that `open_cube` takes. `label_field` and `group_field` name
    the attributes that hold the class and the group, `layer` the layer, array or band to read, and
    `unlabelled` the values that are no class: one, several with commas between, or "none".
    Labels that would take more than `room` bytes to read raise `LabelMemoryError` instead.
    """
    if not isinstance(cube, Cube | Grid):
        from bandwise.io.open_cube import open_cube

        cube = open_cube(cube)
    grid = cube if isinstance(cube, Grid) else cube.grid
    source = labels_of_dataset(source, cube) or source
    if isinstance(source, Labels):
        if source.grid.shape != grid.shape or coordinates.offset(source.grid, grid) != (0, 0):
            raise BandwiseError(
                f"{source.name} was read for another grid. Read the file again for this image."
            )
        return _without_nodata(replace(source, grid=grid), cube)

    blanks = None if unlabelled is None else [text.strip() for text in str(unlabelled).split(",")]
    if blanks is not None and [text.lower() for text in blanks] == ["none"]:
        blanks = []
    opened = open_source(source, grid, layer)
    if isinstance(opened, IdRaster):
        if group_field is not None:
            raise BandwiseError(
                f"{opened.name} is a raster, which has no fields. Leave out --group-field."
            )
        return _without_nodata(raster_labels(opened, grid, blanks, room), cube)
    from bandwise.io.labels.feature_labels import feature_labels

    return feature_labels(opened, cube, label_field, group_field, blanks or [], room)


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
        raise BandwiseError(f"{labels.name} labels no pixel of the image. {labels.audit.notes[0]}")
    if (valid := on_valid_data(image, labels.rows, labels.columns)).all():
        return labels
    if not valid.any():
        raise BandwiseError(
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
