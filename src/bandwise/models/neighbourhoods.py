"""A model's features around chosen pixels, read without touching the rest of the cube."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Floats, Integers, Mask
from bandwise.data.cube import Cube
from bandwise.data.grid import Window
from bandwise.models.contract import Padding

Project = Callable[[Floats], Floats]

_READ_VALUES = 1 << 23
_CELL = 256
# A read's fixed cost, in pixels that could have been read in the same time.
_READ_COST = 1024


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The arguments of `Classifier.score` for some of the chosen pixels."""

    window: Window
    features: Floats
    valid: Mask
    wanted: Mask
    members: Integers
    """Which of the chosen pixels `wanted` marks, in its row-major order."""


def project_window(cube: Cube, project: Project, window: Window) -> tuple[Floats, Mask]:
    """Features (rows, columns, features), zero where invalid, holding few spectra at a time."""
    step = max(_READ_VALUES // (window.columns * cube.shape[2]), 1)
    parts, masks = [], []
    for strip in window.tiles(step, window.columns):
        spectra, valid = cube.spectra(strip)
        features = project(spectra.reshape(strip.pixels, -1)).reshape(*valid.shape, -1)
        features[~valid] = 0
        parts.append(features)
        masks.append(valid)
    return (parts[0] if len(parts) == 1 else np.concatenate(parts)), np.concatenate(masks)


def pad_to(
    features: Floats, valid: Mask, inside: Window, outer: Window, padding: Padding
) -> tuple[Floats, Mask]:
    """Extend what was read `inside` the scene to `outer`, which reaches past its edge."""
    if inside == outer:
        return features, valid
    top, left = inside.row - outer.row, inside.column - outer.column
    widths = [(top, outer.rows - inside.rows - top), (left, outer.columns - inside.columns - left)]
    return np.pad(features, [*widths, (0, 0)], mode=padding), np.pad(valid, widths)


def _bounds(rows: Integers, columns: Integers) -> Window:
    top, left = int(rows.min()), int(columns.min())
    return Window(top, left, int(rows.max()) - top + 1, int(columns.max()) - left + 1)


def _clusters(
    rows: Integers, columns: Integers, members: Integers, halo: int
) -> tuple[int, list[Integers]]:
    """Halve a box of pixels for as long as reading the halves apart is cheaper."""
    box = _bounds(rows[members], columns[members])
    cost = box.grown(halo).pixels + _READ_COST
    least = len(members) + (2 * halo + 1) ** 2 + _READ_COST
    if cost <= 2 * least:
        return cost, [members]
    if box.rows >= box.columns:
        first = rows[members] < box.row + box.rows // 2
    else:
        first = columns[members] < box.column + box.columns // 2
    cost_a, parts_a = _clusters(rows, columns, members[first], halo)
    cost_b, parts_b = _clusters(rows, columns, members[~first], halo)
    return (cost_a + cost_b, parts_a + parts_b) if cost_a + cost_b < cost else (cost, [members])


def neighbourhoods(
    cube: Cube,
    project: Project,
    rows: Integers,
    columns: Integers,
    halo: int = 0,
    padding: Padding = "constant",
) -> Iterator[Neighbourhood]:
    """Cover distinct pixels with windows of bounded size, each with its halo."""
    if not len(rows):
        return
    side = max(_CELL, 4 * halo)
    cells = rows.astype(np.int64) // side * cube.grid.columns + columns // side
    order = np.lexsort((columns, rows, cells))
    for cell in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1):
        for members in _clusters(rows, columns, cell, halo)[1]:
            window = _bounds(rows[members], columns[members])
            outer = window.grown(halo)
            inside = outer.clipped(cube.grid.window)
            features, valid = pad_to(*project_window(cube, project, inside), inside, outer, padding)
            wanted = np.zeros((window.rows, window.columns), bool)
            wanted[rows[members] - window.row, columns[members] - window.column] = True
            yield Neighbourhood(window, features, valid, wanted, members)


def features_at(cube: Cube, project: Project, rows: Integers, columns: Integers) -> Floats:
    """(pixels, features) of at least one pixel, in the order given."""
    members, features = [], []
    for part in neighbourhoods(cube, project, rows, columns):
        members.append(part.members)
        features.append(part.features[part.wanted])
    return np.concatenate(features)[np.argsort(np.concatenate(members))]
