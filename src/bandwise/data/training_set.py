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
from bandwise.data.labels import Audit, Labels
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

    @classmethod
    def of(cls, cubes: Sequence[Cube], labels: Sequence[Labels]) -> "TrainingSet":
        """From each cube's own labels. Classes are matched by name."""
        scene = Scene.of(
            [
                with_ground(cube, labelled_borders(cube, own.rows, own.columns, own.ids))
                for cube, own in zip(cubes, labels, strict=True)
            ]
        )
        return cls(scene, labels[0] if len(labels) == 1 else _stacked(scene, labels))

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


def _stacked(scene: Scene, parts: Sequence[Labels]) -> Labels:
    first = parts[0]
    legend, ids, groups, next_group = first.legend, [], [], 0
    # A named group may lie in several cubes, and one file numbers it alike in all of them.
    one_file = all(part.named_groups and part.files == first.files for part in parts)
    for part in parts:
        own = recoded(part, legend, first.name, may_differ=True)
        legend = own.legend
        ids.append(own.ids)
        groups.append(part.groups if one_file else part.groups + np.int64(next_group))
        next_group += int(part.groups.max()) + 1
    notes = (
        f"{cube.name}: {note}"
        for cube, part in zip(scene.cubes, parts, strict=True)
        for note in part.audit.notes
    )
    stacked = Labels(
        np.concatenate([part.rows + top for part, top in zip(parts, scene.tops, strict=True)]),
        np.concatenate([part.columns for part in parts]),
        np.concatenate(ids),
        np.concatenate(groups),
        legend,
        scene.grid,
        first.name,
        tuple(dict.fromkeys(file for part in parts for file in part.files)),
        Audit(tuple(notes)),
        named_groups=all(part.named_groups for part in parts),
    )
    return replace(stacked, groups=TrainingSet(scene, stacked).joined_across_cubes(stacked.groups))
