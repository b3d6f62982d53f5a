"""Finding which points and small polygons lie in one field.

Two of a class do if nothing lies on the straight line between them: no edge in the image, and no
label of another class. Distance does not count.
"""

from itertools import combinations

import numpy as np
from scipy.spatial import Delaunay

from bandwise.arrays import Floats, Integers, Mask
from bandwise.assess.ground import ground_of, tree_of
from bandwise.assess.texture import RUN, Texture, contrast
from bandwise.data.groups import joined_groups
from bandwise.data.regions import ranges
from bandwise.data.training_set import TrainingSet

MOST_GROUPS = 50_000
"""More groups than this are a dense sample of the ground, in which no fields are sought."""

_EDGE = 20.0
"""A contrast of this many times the usual is an edge."""
_CORRIDOR = 0.35
"""Another class's label blocks a line if it lies within this share of the line's length."""
_SAMPLE = 25
"""A group of more pixels than this may be a field's outline, and not a sample of it."""
_MOST_PIXELS = 500_000
"""The shortest lines are read, up to this many pixels. The rest are taken to cross no edge."""


def central_pixels(groups: Integers, places: Floats) -> Integers:
    """For groups numbered from 0, the pixel of each that is nearest to its centre."""
    sizes = np.bincount(groups)
    off = sum(np.square(axis - (np.bincount(groups, axis) / sizes)[groups]) for axis in places.T)
    least = np.full(len(sizes), np.inf)
    np.minimum.at(least, groups, off)
    nearest = np.flatnonzero(off == least[groups])
    return nearest[np.unique(groups[nearest], return_index=True)[1]]


def find_fields(data: TrainingSet, texture: Texture) -> Integers:
    """Each label's field, numbered from 0. No group is divided."""
    labels, ground = data.labels, ground_of(data.scene)
    groups = np.unique(labels.groups, return_inverse=True)[1]
    if groups.max() >= MOST_GROUPS or texture.reach == 1:  # Or even neighbours are unrelated.
        return groups
    places, targets = ground.places(labels.rows, labels.columns), labels.targets
    centres = central_pixels(groups, places)
    links = centres[_neighbours(places[centres], targets[centres])]
    blocked, labelled = _labels_between(places, targets, links)
    # Whoever outlined two areas with only a seam between them saw two fields.
    cubes = ground.owners(labels.rows[links])
    outlined = (np.bincount(groups)[groups[links]] > _SAMPLE).all(axis=1)
    links = links[~blocked & ~(outlined & labelled & (cubes[:, 0] == cubes[:, 1]))]

    lengths = np.abs(places[links[:, 0]] - places[links[:, 1]]).max(axis=1)
    order = np.argsort(lengths, kind="stable")
    read = order[np.cumsum(lengths[order] + 2 * RUN) <= _MOST_PIXELS]
    if len(read):
        clear = _greatest_contrast(data, texture, places, links[read]) < _EDGE
        links = np.delete(links, read[~clear], axis=0)
    return joined_groups(groups, *links.T)


def _neighbours(places: Floats, targets: Integers) -> Integers:
    """(links, 2): the natural neighbours within each class, which link all of it."""
    links, rng = [np.empty((0, 2), np.int64)], np.random.default_rng(0)
    for target in np.unique(targets):
        own = np.flatnonzero(targets == target)
        if len(own) < 5:
            links.append(np.array(list(combinations(own, 2)), np.int64).reshape(-1, 2))
            continue
        # The jitter parts points that coincide or lie on one line.
        points = places[own] - places[own].mean(axis=0) + rng.normal(0, 0.05, (len(own), 2))
        corners = own[Delaunay(points, qhull_options="QJ").simplices]
        links += [corners[:, pair] for pair in combinations(range(3), 2)]
    return np.unique(np.sort(np.concatenate(links), axis=1), axis=0)


def _labels_between(places: Floats, targets: Integers, links: Integers) -> tuple[Mask, Mask]:
    """Whether each line passes a label of another class, and whether it is mostly labelled."""
    shares = np.linspace(0.2, 0.8, 5)[:, None, None]
    start, step = places[links[:, 0]], places[links[:, 1]] - places[links[:, 0]]
    apart, nearest = tree_of(places).query(start + shares * step)
    close = apart <= _CORRIDOR * np.hypot(*step.T)
    rival = targets[nearest] != targets[links[:, 0]]
    return (close & rival).any(axis=0), (apart < 1).mean(axis=0) > 0.5


def _greatest_contrast(
    data: TrainingSet, texture: Texture, places: Floats, links: Integers
) -> Floats:
    """On each line between two labels. It is NaN for a line that crosses no-data."""
    ground = ground_of(data.scene)
    start, step = places[links[:, 0]], places[links[:, 1]] - places[links[:, 0]]
    lengths = np.maximum(np.rint(np.abs(step).max(axis=1)), 1).astype(np.int64)
    # Each end is repeated, so that an edge beside it is seen.
    counts = lengths + 2 * RUN
    line = np.repeat(np.arange(len(links)), counts)
    along = ((ranges(0 * counts, counts) - RUN + 1) / lengths[line]).clip(0, 1)
    points = start[line] + along[:, None] * step[line]

    ends = ground.owners(data.labels.rows[links])[line].T
    seen = np.empty((2, len(line), texture.guide.features), np.float32)
    for owner in np.unique(ends).tolist():
        end, which = np.nonzero(ends == owner)
        pixels = ground.pixels(owner, points[which])
        seen[end, which] = texture.at(data.scene.cubes[owner], *pixels)
    # Where one cube ends, the other's light may differ. Their seams lie in different places.
    changes = np.fmin(*(contrast(np.where(np.isnan(a), b, a)) for a, b in (seen, seen[::-1])))
    changes = np.where(line[: len(changes)] == line[2 * RUN :], changes, 0)
    greatest: Floats = np.maximum.reduceat(changes, np.cumsum(counts) - counts)
    return greatest
