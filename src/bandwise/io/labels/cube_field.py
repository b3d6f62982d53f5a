"""The `cube` field, by which one vector file labels several cubes that have no grid."""

from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from bandwise.arrays import Mask
from bandwise.data.cube import Cube
from bandwise.data.grid import Grid
from bandwise.data.matching import listed
from bandwise.errors import BandwiseError
from bandwise.io.labels.features import Features


def features_of_each(
    features: Features, images: Sequence[Cube | Grid]
) -> tuple[list[Mask | None], list[str]]:
    """Each image's features, or None where position alone decides; and notes.

    On a georeferenced cube, a feature that names no cube counts too.
    """
    field = next((name for name in features.attributes if name.strip().lower() == "cube"), None)
    cubes = [image for image in images if isinstance(image, Cube)]
    unplaced = [features.in_pixels or cube.grid.ground.transform is None for cube in cubes]
    if field is None or not cubes:
        if len(cubes) > 1 and any(unplaced):
            raise BandwiseError(
                f"{features.name} gives positions in pixels, or the cubes have no georeference, "
                "so it cannot be told which cube a feature labels. Add a field 'cube' with each "
                "feature's file name, or give each cube its own labels in a manifest."
            )
        return [None] * len(images), []

    cells = [
        "" if cell is None or cell != cell else str(cell) for cell in features.attributes[field]
    ]
    names, codes = np.unique(cells, return_inverse=True)
    known: dict[str, set[int]] = {}
    for number, cube in enumerate(cubes):
        for name in _names(cube):
            known.setdefault(name, set()).add(number)
    owners, strangers = np.full(len(names), -1), []
    for position, name in enumerate(names.tolist()):
        endings = _endings(name)
        numbers = next((known[ending] for ending in endings if ending in known), set())
        if len(numbers) > 1:
            raise BandwiseError(
                f"In the field {field!r} of {features.name}, {name!r} fits several cubes: "
                f"{listed((cubes[n].name for n in sorted(numbers)), 3)}. Add the folder to it."
            )
        if numbers:
            (owners[position],) = numbers
        elif endings:
            strangers.append(name)
    if owners.max() < 0:
        if len(cubes) == 1 or not any(unplaced):
            return [None] * len(images), []
        raise BandwiseError(
            f"The field {field!r} of {features.name} names none of the cubes. It holds "
            f"{listed(strangers, 3) or 'nothing'}; write names such as {cubes[0].name}."
        )
    nameless = np.array([not _endings(name) for name in names.tolist()])
    chosen: list[Mask | None] = [
        ((owners == number) | (nameless & (len(cubes) == 1 or not unplaced[number])))[codes]
        for number in range(len(cubes))
    ]
    notes = [f"The field {field!r} names cubes that are not here: {listed(strangers, 8)}."]
    return chosen, notes if strangers else []


def _endings(path: str) -> list[str]:
    """A path, and ever shorter ends of it, in lower case."""
    parts = PurePosixPath(path.strip().replace("\\", "/").casefold()).parts
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _names(cube: Cube) -> set[str]:
    """Every way to name a cube: by any of its own files, with or without ending and folders."""
    main = PurePosixPath(cube.name.replace("\\", "/"))
    own = [file.as_posix() for file in cube.files if file.stem.startswith(main.stem)]
    paths = [PurePosixPath(path) for path in (str(main), *own) if PurePosixPath(path).name]
    return {
        end
        for path in paths
        for form in (path, path.with_suffix(""))
        for end in _endings(str(form))
    }
