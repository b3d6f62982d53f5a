"""Cubes and their labels, from whatever names them."""

from typing import Any

from bandwise.data.cube import Cube
from bandwise.data.labels import Labels
from bandwise.data.training_set import TrainingSet
from bandwise.errors import BandwiseError
from bandwise.io.datasets import Dataset, find_dataset
from bandwise.io.labels.memory import LabelMemoryError
from bandwise.io.open_cube import open_cube
from bandwise.io.read_labels import read_labels
from bandwise.progress import log


def dataset_of(cube: Cube) -> Dataset | None:
    return find_dataset((cube.origin or {}).get("source"))


def labels_for(cube: Cube, source: Any, **options: Any) -> Labels:
    """With no source, the labels that come with the cube's data set."""
    if source is None:
        if not (dataset := dataset_of(cube)):
            raise BandwiseError(f"{cube.name} has no labels of its own. Name them: --labels FILE.")
        source = dataset.name
    return read_labels(source, cube, **options)


def _is_several(source: Any) -> bool:
    """A list of cubes or of label sources, and not one array written as nested lists."""
    return isinstance(source, list | tuple) and not any(isinstance(item, list) for item in source)


def read_training_set(cubes: Any, labels: Any, **options: Any) -> TrainingSet:
    """From one cube or a list, with one source of labels for all or a list with one for each.

    `options` are those of `read_labels`. A cube in which the one source labels nothing is left out.
    """
    opened = [open_cube(cube) for cube in (cubes if _is_several(cubes) else [cubes])]
    if _is_several(labels):
        if len(labels) != len(opened):
            raise BandwiseError(
                f"There are {len(opened)} cubes and {len(labels)} sources of labels. "
                "Give one source for all the cubes, or one for each."
            )
        pairs = zip(opened, labels, strict=True)
        return TrainingSet.of(opened, [labels_for(cube, own, **options) for cube, own in pairs])
    found, errors = {}, {}
    for cube in opened:
        try:
            found[cube] = labels_for(cube, labels, **options)
        except LabelMemoryError:
            raise
        except BandwiseError as error:
            errors[cube] = error
    for cube, cause in errors.items():
        if not found:
            raise cause
        log.warning(f"{cube.name} does not train the model. {cause}")
    return TrainingSet.of(list(found), list(found.values()))
