"""The record of which pixels trained a model. It travels in the model file and in its maps."""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bandwise.arrays import Integers, Mask
from bandwise.data import coordinates
from bandwise.data.footprints import may_overlap
from bandwise.data.grid import Grid, Lookup
from bandwise.data.labels import Labels


@dataclass(frozen=True, eq=False)
class TrainingPixels:
    grid: Grid
    """The grid of the cube that trained the model."""
    flat: Integers
    """Ascending row-major indices on that grid."""
    fingerprint: str
    """That cube's `fingerprint`, which recognises it when it has no georeference."""
    ids: Integers | None = None
    """Each pixel's class, from which the position-only control is made."""

    def holds(self, labels: Labels) -> Mask:
        """Which labelled pixels, on any grid, lie on ground that trained the model."""
        rows, columns, inside = coordinates.carry(
            labels.rows, labels.columns, labels.grid, self.grid
        )
        held = np.zeros(len(labels), bool)
        held[inside] = np.isin(rows * self.grid.columns + columns, self.flat)
        if coordinates.offset(labels.grid, self.grid) is None:
            # A coarser pixel may hold a training pixel away from its centre.
            down, across = np.divmod(self.flat, self.grid.columns)
            rows, columns, _ = coordinates.carry(down, across, self.grid, labels.grid)
            held |= np.isin(labels.flat, rows * labels.grid.columns + columns)
        return held

    def on_ground(self, lookup: Lookup) -> "TrainingPixels":
        """A swath's record, for its map: every pixel that shows a training pixel."""
        flats, sources = [], []
        for strip in lookup.strips():
            rows, columns = lookup.read(strip)
            shown = (rows.astype(np.int64) * self.grid.columns + columns).ravel()
            (trained,) = np.nonzero(np.isin(shown, self.flat))
            flats.append(trained + strip.row * strip.columns)
            sources.append(np.searchsorted(self.flat, shown[trained]))
        ids = None if self.ids is None else self.ids[np.concatenate(sources)]
        return TrainingPixels(lookup.grid, np.concatenate(flats), self.fingerprint, ids)

    def to_json(self) -> dict[str, Any]:
        return {
            "grid": self.grid.to_json(),
            "fingerprint": self.fingerprint,
            "count": len(self.flat),
            "steps": _pack(self.flat),
            "ids": None if self.ids is None else _pack(self.ids),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "TrainingPixels":
        grid, count = Grid.from_json(stored["grid"]), stored["count"]
        ids = None if stored["ids"] is None else _unpack(stored["ids"], count)
        return cls(grid, _unpack(stored["steps"], count), stored["fingerprint"], ids)


def pixels_under(
    records: Sequence[TrainingPixels], grid: Grid, fingerprint: str
) -> TrainingPixels | None:
    """The training pixels that a map of the cube with this grid and fingerprint must carry."""

    def concerns(record: TrainingPixels) -> bool:
        if None not in (record.grid.transform, grid.transform):
            return True
        # Without a georeference, only the values say whether this is the ground that trained it.
        return record.grid.shape == grid.shape and record.fingerprint == fingerprint

    records = list(filter(concerns, records))
    if len(records) > 1 and grid.transform is not None:
        records = [record for record in records if may_overlap(record.grid, grid)]
    if len(records) < 2:
        return next(iter(records), None)
    flats, ids = [], []
    for record in records:
        down, across = np.divmod(record.flat, record.grid.columns)
        rows, columns, inside = coordinates.carry(down, across, record.grid, grid)
        assert record.ids is not None
        flats.append(rows * grid.columns + columns)
        ids.append(record.ids[inside])
    flat, first = np.unique(np.concatenate(flats), return_index=True)
    return (
        TrainingPixels(grid, flat, fingerprint, np.concatenate(ids)[first]) if len(flat) else None
    )


def _pack(values: Integers) -> str:
    # Labelled pixels come in runs, so their steps compress a thousandfold. Scattered ones leave
    # the high bytes zero, so each byte plane is stored whole.
    steps = np.diff(values.astype(np.int64), prepend=0).astype("<i8")
    planes = steps.view(np.uint8).reshape(-1, 8).T
    return base64.b64encode(zlib.compress(planes.tobytes(), 3)).decode()


def _unpack(text: str, count: int) -> Integers:
    planes = zlib.decompressobj().decompress(base64.b64decode(text), max(8 * count, 1))
    steps = np.frombuffer(planes, np.uint8).reshape(8, count).T.copy().view("<i8")
    return np.cumsum(steps, dtype=np.int64)
