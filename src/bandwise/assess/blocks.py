"""Square blocks, which are held out where labels lie wall to wall and fields would mislead."""

from dataclasses import replace

import numpy as np

from bandwise.arrays import Integers
from bandwise.assess.folds import Folds, runnable
from bandwise.assess.ground import beyond, ground_of
from bandwise.assess.groups import deal_folds, shared_border
from bandwise.data.grid import Window
from bandwise.data.labels import Labels
from bandwise.data.regions import distinct
from bandwise.data.training_set import TrainingSet

_WALL_TO_WALL = 0.8
"""The share of the cubes' pixels that such labels cover."""
_LEAST_BLOCK = 4
_GAPS_PER_BLOCK = 3
"""Around smaller blocks, a gap that cannot be narrowed would leave little to train on."""
_DENSE_SAMPLE = 30
"""A field of this many points that spans the labelled ground is the background of the others."""


def lie_wall_to_wall(data: TrainingSet) -> bool:
    """It counts every pixel of the cubes, so that a mask changes nothing."""
    labels, touching = data.labels, shared_border(data.labels)
    labelled = len(labels) + labels.audit.counts.get("pixels_not_sampled", 0)
    pixels = sum(cube.grid.window.pixels for cube in data.scene.cubes)
    # Holding out a district's roofs while training on its streets teaches a model that the
    # district is street, and it then scores far below what it does on new ground.
    return touching > 0.5 or (touching > 0 and labelled >= _WALL_TO_WALL * pixels)


def sample_a_background(labels: Labels, fields: Integers) -> bool:
    """Whether points sample a class that runs through all the ground, like meat around its fat."""
    largest = labels.take(fields == np.bincount(fields).argmax())
    spans = [Window.around(part.rows, part.columns).pixels for part in (largest, labels)]
    return bool(
        3 * len(largest) >= len(labels)
        and 2 * len(largest) > np.count_nonzero(labels.ids == largest.ids[0])
        and len(distinct(largest.groups)) >= _DENSE_SAMPLE
        and spans[0] >= 0.4 * spans[1]
    )


def block_folds(
    data: TrainingSet,
    folds: int,
    gaps: tuple[int, int],
    seed: int,
    reason: str = "The labels lie wall to wall",
) -> Folds:
    """The largest square blocks that still spread most classes over the folds.

    `gaps` are the narrowest that is allowed and the one that is wanted.
    """
    labels, (least, gap) = data.labels, gaps
    smallest = max(_LEAST_BLOCK, _GAPS_PER_BLOCK * least)
    placed = ground_of(data.scene).moved(labels)
    rows, columns = (at.astype(np.int64) - at.min() for at in (placed.rows, placed.columns))
    targets, sizes = labels.targets, np.bincount(labels.targets)
    boxes = (Window.around(own.rows, own.columns) for _, own, _ in data.by_cube(labels))
    area = min(sum(box.pixels for box in boxes), Window.around(rows, columns).pixels)
    side = max(int(np.sqrt(area / (3 * folds))), smallest)
    while True:
        squares = rows // side * (int(columns.max()) // side + 1) + columns // side
        blocks = np.unique(squares, return_inverse=True)[1]
        dealt = deal_folds(targets, blocks, folds, seed)
        held = [np.bincount(targets[dealt == f], minlength=len(sizes)) for f in range(-1, folds)]
        spread = (np.max(held, axis=0) <= sizes * 2 / 3).sum(where=sizes > 1)
        if spread >= 0.75 * (sizes > 1).sum() or side == smallest:
            break
        side = max(side * 2 // 3, smallest)

    margin, places = max(min(gap, side // 2), least), np.column_stack([rows, columns])
    tests = (dealt == fold for fold in range(folds))
    masks = runnable(labels, [(beyond(places, test, margin), test) for test in tests])
    description = (
        f"{reason}, so square blocks of {side} pixels are held out in turn, "
        f"and training pixels within {margin} of a test pixel are left out. Test blocks can share "
        "a field with training blocks, so accuracy on new ground is likely to be lower."
    )
    units = replace(labels, groups=blocks)
    return Folds("blocks", units, labels.groups, masks, margin, description)
