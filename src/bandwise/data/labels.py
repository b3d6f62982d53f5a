"""Labels as a sparse table, whose size follows the labelling and not the scene."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.arrays import Integers, Mask
from bandwise.data.grid import Grid
from bandwise.data.legend import Legend
from bandwise.data.regions import distinct


@dataclass(frozen=True)
class Audit:
    """What reading the labels found."""

    notes: tuple[str, ...] = ()
    """Sentences for the user: what was taken as unlabelled, and what could not be used."""
    counts: dict[str, Any] = field(default_factory=dict)
    """The same facts for JSON."""

    def plus(self, *notes: str, **counts: Any) -> "Audit":
        return Audit((*self.notes, *notes), self.counts | counts)


@dataclass(frozen=True, eq=False)
class Labels:
    """One row per labelled pixel, in row-major order, each pixel once and on valid data."""

    rows: Integers
    columns: Integers
    ids: Integers
    groups: Integers
    """Pixels of one polygon, point or connected region share a number."""
    legend: Legend
    grid: Grid
    name: str = "the labels"
    files: tuple[Path, ...] = ()
    audit: Audit = field(default_factory=Audit)
    named_groups: bool = False
    """Whether the user named the groups, such as specimens or sites. Those are never divided."""
    group_names: tuple[str, ...] = ()
    """Of the groups numbered from 0. A name means the same group in another cube's labels."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def flat(self) -> Integers:
        """Each pixel's row-major index on the grid."""
        return self.rows.astype(np.int64) * self.grid.columns + self.columns

    @property
    def targets(self) -> Integers:
        """Each pixel's class, as a position in the legend."""
        return np.searchsorted(self.legend.ids, self.ids)

    def take(self, which: Integers | Mask | slice) -> "Labels":
        """The pixels chosen by a mask or by ascending indices. The legend stays whole."""
        return replace(
            self,
            rows=self.rows[which],
            columns=self.columns[which],
            ids=self.ids[which],
            groups=self.groups[which],
        )

    def plus(self, other: "Labels") -> "Labels":
        """With the pixels of labels that have the same legend and no pixel or group in common."""
        order = np.argsort(np.concatenate([self.flat, other.flat]))
        other_groups = other.groups + np.int64(self.groups.max() + 1)
        return replace(
            self,
            rows=np.concatenate([self.rows, other.rows])[order],
            columns=np.concatenate([self.columns, other.columns])[order],
            ids=np.concatenate([self.ids, other.ids])[order],
            groups=np.concatenate([self.groups, other_groups])[order],
        )

    def cells(self, side: int) -> Integers:
        """Each pixel's square of this side, counted row by row across the grid."""
        across = np.int64(-(-self.grid.columns // side))
        return self.rows // side * across + self.columns // side

    def to_array(self) -> Integers:
        """Ids as (rows, columns), with the legend's no-data value where there is no label."""
        ids = np.full(self.grid.shape, self.legend.nodata, self.legend.dtype)
        ids[self.rows, self.columns] = self.ids
        return ids

    @property
    def groups_per_class(self) -> Integers:
        """How many groups each class of the legend has."""
        size = len(self.legend)
        pairs = distinct(self.groups.astype(np.int64) * size + self.targets)
        return np.bincount(pairs % size, minlength=size)

    def summary(self) -> dict[str, Any]:
        """The audit, with the pixels and groups of each class, as JSON."""
        pixels = np.bincount(self.targets, minlength=len(self.legend))
        groups = self.groups_per_class
        return {
            "name": self.name,
            "pixels": len(self),
            "groups": len(distinct(self.groups)),
            "classes": [
                entry | {"pixels": int(pixels[position]), "groups": int(groups[position])}
                for position, entry in enumerate(self.legend.to_json())
            ],
            "audit": self.audit.counts,
            "notes": list(self.audit.notes),
        }
