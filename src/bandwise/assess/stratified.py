"""Stratified random samples of a map's pixels, and the record of their design."""

import math
from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Array, Integers
from bandwise.assess.area import MappedAreas
from bandwise.io.class_map import ClassMap
from bandwise.io.labels.class_field import DESIGN_FIELDS, Column
from bandwise.io.labels.features import Features
from bandwise.parallel import thread_map


@dataclass(frozen=True, eq=False)
class Design:
    """One entry per point. Every point carries its whole design as plain attributes, which
    survive editing, deleting other points, reprojecting, and saving in another format."""

    strata: Integers
    """The map's class id."""
    pixels: Integers
    """The size of that stratum."""
    drawn: Integers
    """The points drawn in it."""
    rows: Integers
    columns: Integers

    def attributes(self) -> dict[str, Array]:
        values = (self.strata, self.pixels, self.drawn, self.rows, self.columns)
        return dict(zip(DESIGN_FIELDS, values, strict=True))

    @classmethod
    def recorded_in(cls, features: Features) -> "Design | None":
        """The design of the features that have one, if any do."""
        attributes = {name.lower(): cells for name, cells in features.attributes.items()}
        if not set(DESIGN_FIELDS) <= set(attributes):
            return None
        columns = [Column.of(attributes[name]) for name in DESIGN_FIELDS]
        table = np.array(
            [
                np.array([*(v if isinstance(v, int) else np.nan for v in column.values), np.nan])[
                    column.codes
                ]
                for column in columns
            ]
        )
        table = table[:, (np.abs(table) < 2**53).all(axis=0)].astype(np.int64)
        return cls(*table) if table.size else None

    def drawn_from(self, class_map: ClassMap, areas: MappedAreas) -> bool:
        """Whether the map has the recorded stratum sizes, and each point's class at its pixel."""
        sizes = dict(zip(areas.legend.ids.tolist(), areas.pixels.tolist(), strict=True))
        inside = (self.rows >= 0) & (self.rows < class_map.grid.rows)
        inside &= (self.columns >= 0) & (self.columns < class_map.grid.columns)
        return bool(
            inside.all()
            and [sizes.get(stratum) for stratum in self.strata.tolist()] == self.pixels.tolist()
            and (class_map.raster.at(self.rows, self.columns) == self.strata).all()
        )


def sample_size(standard_error: float, expected_accuracy: float) -> int:
    """Equation 13 of Olofsson et al. (2014), with one expected accuracy for every class."""
    return math.ceil(round(expected_accuracy * (1 - expected_accuracy) / standard_error**2, 6))


def allocate(areas: MappedAreas, total: int, minimum: int, *, exact: bool) -> Integers:
    """Points per class: in proportion to area, with a floor for rare classes.

    With `exact`, the floor comes out of the total. Otherwise it is added, so that the large
    classes keep the points that the target standard error needs.
    """
    pixels = areas.pixels
    extent = pixels if areas.hectares is None else areas.hectares
    shares = extent / extent.sum()
    if not exact:
        return np.asarray(np.clip(np.ceil(total * shares), minimum, pixels), np.int64)
    total = min(total, int(pixels.sum()))
    floor = np.minimum(min(minimum, total // int((pixels > 0).sum())), pixels)
    low, high = 0.0, 2.0 * total / shares[shares > 0].min()
    for _ in range(100):
        middle = (low + high) / 2
        ideal = np.clip(middle * shares, floor, pixels)
        low, high = (middle, high) if ideal.sum() < total else (low, middle)
    counts: Integers = np.floor(ideal + 1e-6).astype(np.int64)
    counts[np.argsort(counts - ideal, kind="stable")[: total - counts.sum()]] += 1
    return counts


def draw(class_map: ClassMap, areas: MappedAreas, counts: Integers, seed: int) -> Design:
    """Draw each class's pixels with equal chances and without replacement, in random order."""
    rng = np.random.default_rng(seed)
    classes = np.repeat(np.arange(len(counts)), counts)
    ranks = np.concatenate(
        [
            rng.choice(size, count, replace=False)
            for size, count in zip(areas.pixels, counts, strict=True)
        ]
    )
    # Counting the pixels class by class, then window by window, gives each rank its window.
    ends = np.cumsum(areas.window_pixels.T)
    ranks += (np.cumsum(areas.pixels) - areas.pixels)[classes]
    slots = np.searchsorted(ends, ranks, side="right")
    ranks -= (ends - areas.window_pixels.T.ravel())[slots]
    windows = class_map.windows
    homes = slots % len(windows)
    shown = np.searchsorted(class_map.shown.ids, areas.legend.ids)
    rows, columns = np.empty((2, len(ranks)), np.int64)

    def place(home: int) -> None:
        window, here = windows[home], np.flatnonzero(homes == home)
        lengths, positions = class_map.runs(window)
        run_ends = np.cumsum(lengths)
        for position in np.unique(classes[here]):
            points, runs = (
                here[classes[here] == position],
                np.flatnonzero(positions == shown[position]),
            )
            seen = np.cumsum(lengths[runs])
            run = np.searchsorted(seen, ranks[points], side="right")
            down, across = np.divmod(
                run_ends[runs[run]] - seen[run] + ranks[points], window.columns
            )
            rows[points], columns[points] = window.row + down, window.column + across

    thread_map(place, np.unique(homes).tolist())
    # In random order, a campaign that stops early has still visited a random sample.
    order = rng.permutation(len(ranks))
    classes = classes[order]
    return Design(
        areas.legend.ids[classes],
        areas.pixels[classes],
        counts[classes],
        rows[order],
        columns[order],
    )
