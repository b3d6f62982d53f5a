"""Cubes with their labels: all that fitting may see."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bandwise.arrays import Integers
from bandwise.data import coordinates
from bandwise.data.cube import Cube
from bandwise.data.footprints import meeting_pairs
from bandwise.data.grid import Grid
from bandwise.data.groups import joined_groups
from bandwise.data.labelled_borders import labelled_borders, with_ground
from bandwise.data.labels import Labels
from bandwise.data.library import Library
from bandwise.data.matching import recoded
from bandwise.data.scene import Scene


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """One legend, one set of bands, and groups that can span cubes."""

    scene: Scene
    labels: Labels
    """On the scene's grid."""
    validation: Labels | None = None
    """Pixels that the user set aside for choosing an epoch, with the same legend."""
    library: Library | None = None
    """On the scene's bands, if the scene is no image but random mixtures of these spectra."""
    home: Scene | None = None
    """With a library, the real cubes that the model is fitted for."""

    @property
    def ground(self) -> Scene:
        """The real cubes, with a library or without."""
        return self.home or self.scene

    @classmethod
    def of(cls, cubes: Sequence[Cube], labels: Sequence[Labels]) -> "TrainingSet":
        """From each cube's own labels, whose groups are joined where they show the same ground."""
        scene = Scene.of([as_labelled(*pair) for pair in zip(cubes, labels, strict=True)])
        if len(cubes) == 1:
            return cls(scene, labels[0])
        firsts = np.cumsum([0, *(int(own.groups.max()) + 1 for own in labels)])
        parts = [
            replace(own, groups=own.groups + at) for own, at in zip(labels, firsts, strict=False)
        ]
        return cls(scene, stacked(scene, parts)).with_ground_joined()

    def with_ground_joined(self) -> "TrainingSet":
        groups = self.joined_across_cubes(self.labels.groups)
        return replace(self, labels=replace(self.labels, groups=groups))

    @property
    def seen(self) -> Labels:
        """Every label that a fit may use, to train or to validate."""
        return self.labels if self.validation is None else self.labels.plus(self.validation)

    def by_cube(self, labels: Labels) -> Iterator[tuple[Cube, Labels, Integers]]:
        """Each cube's share of some labels, on its own grid, and which of them those are."""
        for cube, top, members in self.scene.by_cube(labels.rows):
            own = labels.take(members)
            yield cube, replace(own, rows=own.rows - top, grid=cube.grid), members

    def joined_across_cubes(self, groups: Integers) -> Integers:
        """The groups of `labels`, with those that hold the same ground in two cubes made one."""
        pairs = self.same_ground(self.labels)
        return joined_groups(groups, *pairs) if pairs.size else groups

    def same_ground(self, labels: Labels) -> Integers:
        """Pairs (2, n) of these pixels, enough to link all that show one place in several cubes."""
        by_grid: dict[Grid, list[Integers]] = {}
        if len(self.scene.cubes) > 1:
            for cube, own, members in self.by_cube(labels):
                if cube.grid.transform is not None:
                    by_grid.setdefault(cube.grid, []).append(np.stack([own.flat, members]))
        grids, places, links = list(by_grid), [], [np.empty((2, 0), np.int64)]
        for parts in by_grid.values():
            flat, members = np.hstack(parts)
            flat, first, twins = np.unique(flat, return_index=True, return_inverse=True)
            places.append((flat, members[first]))
            if len(parts) > 1:
                links.append(np.stack([members, members[first][twins]]))
        for one, other in meeting_pairs(grids):
            (ours, own), (theirs, members) = places[one], places[other]
            down, across = np.divmod(ours, grids[one].columns)
            rows, columns, inside = coordinates.carry(down, across, grids[one], grids[other])
            flat = rows * grids[other].columns + columns
            found = np.searchsorted(theirs, flat) % len(theirs)
            same = theirs[found] == flat
            links.append(np.stack([own[inside][same], members[found[same]]]))
        return np.hstack(links)


def as_labelled(cube: Cube, labels: Labels | None) -> Cube:
    """A repeated spectrum along the edge is ground, and no fill, if it holds labels."""
    if labels is None:
        return cube
    return with_ground(cube, labelled_borders(cube, labels.rows, labels.columns, labels.ids))


def stacked(scene: Scene, labels: Sequence[Labels | None]) -> Labels:
    """Each cube's labels as one table. Classes are matched by name, and groups by number."""
    placed = [(own, top) for own, top in zip(labels, scene.tops, strict=True) if own is not None]
    parts = [own for own, _ in placed]
    first, ids = parts[0], []
    legend = first.legend
    for part in parts:
        own = part if part.legend is legend else recoded(part, legend, first.name, may_differ=True)
        legend = own.legend
        ids.append(own.ids)
    others = len({part.name for part in parts}) - 1
    return Labels(
        np.concatenate([part.rows + top for part, top in placed]),
        np.concatenate([part.columns for part in parts]),
        np.concatenate(ids).astype(legend.dtype),
        np.concatenate([part.groups for part in parts]),
        legend,
        scene.grid,
        first.name + f" and {others:,} more" * bool(others),
        tuple(dict.fromkeys(file for part in parts for file in part.files)),
        named_groups=all(part.named_groups for part in parts),
    )
