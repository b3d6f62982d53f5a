"""The part of a report that shows many cubes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bandwise.arrays import Array
from bandwise.data.colours import Colour
from bandwise.data.composite import composite_values, stretched
from bandwise.data.cube import Cube
from bandwise.data.legend import Legend
from bandwise.report.figures import image_uri, paint
from bandwise.report.plots import Plot, histogram
from bandwise.report.previews import reduced
from bandwise.report.words import percent

Row = dict[str, Any]

_MOST_THUMBNAILS = 48
_THUMBNAIL_SIDE = 128
_MOST_DECODED_VALUES = 1 << 30
"""Past this, a campaign's page does without colour composites."""
_UNFAMILIAR = 0.5
_FEWEST_TEST_PIXELS = 10
_MARGIN = 0.15
"""A cube stands out by a figure that is an outlier, and at least this far from the median."""


class Thumbnail(NamedTuple):
    row: Row
    classes: str
    image: str | None


@dataclass(frozen=True)
class Campaign:
    mapped: list[Row]
    skipped: list[Row]
    standing_out: list[tuple[Row, str]]
    """Each with its gravest reason, and those with the gravest first."""
    thumbnails: list[Thumbnail]
    accuracies: Plot | None
    colours: dict[str, Colour]
    """By the name of the class."""

    @property
    def in_order(self) -> list[Row]:
        """Those that stand out come first."""
        first = [row for row, _ in self.standing_out]
        return list({row["name"]: row for row in (*first, *self.mapped)}.values())

    @classmethod
    def of(
        cls, rows: list[Row], cubes: Mapping[str, Cube], maps: Path | None, legend: Legend
    ) -> "Campaign":
        """`maps` is the folder from which to make a contact sheet, if one is wanted."""
        mapped = [row for row in rows if row["error"] is None]
        odd = _standing_out(mapped)
        shown = _chosen(mapped, [row for row, _ in odd]) if maps else []
        tested = [row["accuracy"] for row in mapped if row["accuracy"] is not None]
        return cls(
            mapped,
            [row for row in rows if row["error"] is not None],
            odd,
            _thumbnails(shown, cubes, maps, legend) if maps else [],
            histogram("Accuracy by cube", "Held-out accuracy (%)", "Cubes", tested)
            if tested
            else None,
            {entry.name: entry.colour for entry in legend},
        )


def composites(cubes: list[Cube], steps: list[int]) -> list[Array] | None:
    """Each cube's picture at its step, with one contrast; None if that would take much reading."""
    decoded = sum(
        np.prod(cube.shape) * min(cube.source.block_shape[0] / step, 1)
        for cube, step in zip(cubes, steps, strict=True)
    )
    if len(cubes) > 1 and decoded > _MOST_DECODED_VALUES:
        return None
    return stretched([composite_values(*pair) for pair in zip(cubes, steps, strict=True)])


def _outliers(rows: list[Row], key: str, sign: int) -> list[Row]:
    """Those beyond the whisker on the side of the sign, the furthest first."""
    rows = [row for row in rows if row[key] is not None]
    if len(rows) < 3:
        return []
    values = np.array([sign * row[key] for row in rows])
    median = np.median(values)
    limit = median + max(4 * np.median(np.abs(values - median)), _MARGIN)
    return [rows[position] for position in np.argsort(-values) if values[position] > limit]


def _standing_out(rows: list[Row]) -> list[tuple[Row, str]]:
    found: dict[str, tuple[Row, str]] = {}

    def note(row: Row, reason: str) -> None:
        found.setdefault(row["name"], (row, reason))

    for row in rows:
        verdict = row["held_out_verdict"] or row["verdict"]
        if row["reference"] is not None and verdict not in (None, row["reference"]):
            note(row, f"Labelled {row['reference']}, but taken for {verdict}.")
    for row in rows:
        if row["familiar_share"] is not None and row["familiar_share"] < _UNFAMILIAR:
            note(row, f"Only {percent(row['familiar_share'])} of it is familiar to the model.")
    tested = [row for row in rows if (row["test_pixels"] or 0) >= _FEWEST_TEST_PIXELS]
    for row in _outliers(tested, "accuracy", -1):
        note(row, f"Its held-out accuracy is {percent(row['accuracy'])}.")
    for row in _outliers(rows, "disagreement", 1):
        note(row, f"Other cubes disagree on {percent(row['disagreement'])} of its overlap.")
    for row in _outliers([row for row in rows if row["disagreement"] is None], "confidence", -1):
        note(row, f"Its confidence is {percent(row['confidence'])}.")
    return list(found.values())


def _chosen(rows: list[Row], first: list[Row]) -> list[Row]:
    """All the cubes or, of many, some that stand out and an even sample of the rest."""
    if len(rows) <= _MOST_THUMBNAILS:
        return rows
    first = first[: _MOST_THUMBNAILS // 4]
    names = {row["name"] for row in first}
    rest = [row for row in rows if row["name"] not in names]
    spread = np.linspace(0, len(rest) - 1, _MOST_THUMBNAILS - len(first)).astype(int)
    return [*first, *(rest[position] for position in spread)]


def _thumbnails(
    rows: list[Row], cubes: Mapping[str, Cube], maps: Path, legend: Legend
) -> list[Thumbnail]:
    own = [cubes[row["name"]] for row in rows]
    steps = [-(-max(cube.grid.shape) // _THUMBNAIL_SIDE) for cube in own]
    images = composites(own, steps)

    def thumbnail(position: int) -> Thumbnail:
        row = rows[position]
        shape = tuple(-(-side // steps[position]) for side in own[position].grid.ground.shape)
        classes = image_uri(paint(reduced(maps / f"{row['name']}.tif", shape), legend))
        return Thumbnail(
            row, classes, image_uri(images[position], photograph=True) if images else None
        )

    return list(map(thumbnail, range(len(rows))))
