"""The area of each class: as mapped, and as estimated from a stratified random sample.

Olofsson et al. (2014), "Good practices for estimating area and assessing accuracy of land
change", doi:10.1016/j.rse.2014.02.015.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bandwise.arrays import Array, Floats, Integers
from bandwise.assess.metrics import or_none
from bandwise.data.grid import Window
from bandwise.data.legend import Legend
from bandwise.data.pixel_areas import HECTARE, PixelAreas, pixel_areas
from bandwise.io.class_map import ClassMap
from bandwise.parallel import thread_map
from bandwise.progress import progress

_Z_95 = 1.96
_SIDES = np.array([[-1], [1]])


@dataclass(frozen=True, eq=False)
class MappedAreas:
    """What the map shows, unadjusted for its errors."""

    legend: Legend
    """The map's classes, with "unknown" where the model rejected any pixel."""
    window_pixels: Integers
    """(windows of the map, classes)."""
    hectares: Floats | None
    nodata_pixels: int
    ground: PixelAreas | None

    @classmethod
    def summed(cls, parts: Sequence["MappedAreas"]) -> "MappedAreas":
        """Of one model's maps of separate ground. There are hectares if every map has them."""
        if len(parts) == 1:
            return parts[0]
        legend = max((part.legend for part in parts), key=len)
        pixels, hectares = np.zeros((len(parts), len(legend)), np.int64), np.zeros(len(legend))
        for row, part in zip(pixels, parts, strict=True):
            own = np.searchsorted(legend.ids, part.legend.ids)
            row[own] = part.pixels
            hectares[own] += 0 if part.hectares is None else part.hectares
        ground = parts[0].ground if all(part.ground for part in parts) else None
        nodata = sum(part.nodata_pixels for part in parts)
        return cls(legend, pixels, hectares if ground else None, nodata, ground)

    @property
    def pixels(self) -> Integers:
        totals: Integers = self.window_pixels.sum(axis=0)
        return totals

    @property
    def basis(self) -> str:
        if self.ground is None:
            return "The map has no coordinate system, so its areas are in pixels."
        return self.ground.basis

    def to_json(self) -> dict[str, Any]:
        sizes = self.pixels if self.hectares is None else self.hectares
        return {
            "basis": self.basis,
            "nodata_pixels": self.nodata_pixels,
            "classes": [
                {
                    "id": entry.id,
                    "name": entry.name,
                    "pixels": int(pixels),
                    "hectares": None if self.hectares is None else float(size),
                    "share": float(size / (sizes.sum() or 1)),
                }
                for entry, pixels, size in zip(self.legend, self.pixels, sizes, strict=True)
            ],
        }


def mapped_areas(class_map: ClassMap) -> MappedAreas:
    """Count a map of any size, one window at a time."""
    shown, ground = class_map.shown, pixel_areas(class_map.grid)

    def count(window: Window) -> Array:
        lengths, positions = class_map.runs(window)
        pixels = np.bincount(positions, lengths, len(shown) + 1)
        metres: Array = pixels
        if ground is not None and ground.uniform is not None:
            metres = pixels * ground.uniform
        elif ground is not None:
            per_run = np.add.reduceat(ground.over(window).ravel(), np.cumsum(lengths) - lengths)
            metres = np.bincount(positions, per_run, len(shown) + 1)
        advance(window.pixels)
        return np.stack([pixels, metres])

    with progress("Counting the map", class_map.grid.window.pixels, "pixels") as advance:
        counts = np.array(thread_map(count, class_map.windows))
    pixels, metres = counts[:, 0].astype(np.int64), counts[:, 1].sum(axis=0)
    kept = np.flatnonzero(np.isin(shown.ids, class_map.legend.ids) | pixels[:, :-1].any(axis=0))
    hectares = None if ground is None else metres[kept] / HECTARE
    nodata = int(pixels[:, -1].sum())
    return MappedAreas(shown.only(shown.ids[kept]), pixels[:, kept], hectares, nodata, ground)


def _wilson_ranges(shares: Floats, points: Floats) -> Floats:
    """From each share down to the lower end of Wilson's interval, and up to its upper end."""
    weight = _Z_95**2 / points
    centre = (shares + weight / 2) / (1 + weight)
    half = np.sqrt(weight * shares * (1 - shares) + weight**2 / 4) / (1 + weight)
    return np.stack([shares - centre + half, centre + half - shares]).clip(0)


def estimate_areas(
    areas: MappedAreas, legend: Legend, mapped: Integers, reference: Integers, weights: Floats
) -> dict[str, Any]:
    """Area-weighted accuracy and adjusted areas, each with its 95 % margin and interval.

    The points were drawn at random within each mapped class. `mapped` and `reference` are their
    ids, all in `legend`, and `weights` their pixels' areas. Where those are equal, these are the
    paper's equations 1 to 11; where not, each stratum's shares are ratio estimates.

    The paper's margins are symmetric, and fail for rare classes. The intervals combine Wilson's
    for each stratum (Zou and Donner, 2008), so they stay above zero and never shrink to a point.
    """
    size, strata = len(legend), np.searchsorted(legend.ids, areas.legend.ids)
    pixels, extent = np.zeros((2, size))
    pixels[strata] = areas.pixels
    extent[strata] = areas.pixels if areas.hectares is None else areas.hectares
    cells = np.searchsorted(legend.ids, mapped) * size + np.searchsorted(legend.ids, reference)
    counts, sums, squares = (
        np.bincount(cells, weights**power, size**2).reshape(size, size) for power in range(3)
    )
    points, total = counts.sum(axis=1, keepdims=True), sums.sum(axis=1, keepdims=True)
    unsampled = (extent > 0) & (points[:, 0] == 0)
    covered = extent[~unsampled].sum()

    with np.errstate(invalid="ignore", divide="ignore"):
        shares = np.nan_to_num(sums / total)
        scatter = squares * (1 - shares) ** 2 + (squares.sum(1)[:, None] - squares) * shares**2
        # One point gives no variance, and so NaN, unless it is all of its class.
        variances = np.where(points > 1, scatter / total**2 * points / (points - 1), np.nan)
        variances[(points[:, 0] == 0) | (points[:, 0] >= pixels)] = 0
        table, table_variances = extent[:, None] * shares, extent[:, None] ** 2 * variances
        estimated, estimated_variance = table.sum(axis=0), table_variances.sum(axis=0)
        # A class's own stratum holds most of it, so without that stratum nothing can be said.
        estimated[unsampled] = estimated_variance[unsampled] = np.nan
        hit_variance = table_variances.diagonal()
        producers = table.diagonal() / estimated
        missed_variance = np.maximum(estimated_variance - hit_variance, 0)
        producers_variance = (
            (1 - producers) ** 2 * hit_variance + producers**2 * missed_variance
        ) / estimated**2
    users = np.where(points[:, 0] > 0, shares.diagonal(), np.nan)

    # How far each share may lie below and above its estimate, and so each cell's area.
    known = (points == 0) | (points >= pixels[:, None])
    ranges = np.where(known, 0, _wilson_ranges(shares, points.clip(1)))
    cells_off = extent[:, None] * ranges
    hit_off = np.diagonal(cells_off, axis1=1, axis2=2)
    area_off = np.linalg.norm(cells_off, axis=1)
    missed_off = np.linalg.norm(cells_off * (1 - np.eye(size)), axis=1)
    hits = table.diagonal() + _SIDES * hit_off
    missed = (estimated - table.diagonal() - _SIDES * missed_off[::-1]).clip(0)
    producers_off = np.abs(hits / (hits + missed).clip(1e-300) - producers)

    def figure(key: str, value: float, variance: float, off: Floats) -> dict[str, Any]:
        if np.isnan(value + variance):
            return {key: or_none(value), f"{key}_margin": None, f"{key}_interval": None}
        # Points that all agree show no variance, which does not make the figure exact.
        margin = _Z_95 * np.sqrt(variance) if variance > 0 else off.max()
        ends = (value + _SIDES[:, 0] * off).clip(0, covered if key == "area" else 1)
        interval = [float(min(ends[0], value)), float(max(ends[1], value))]
        return {key: float(value), f"{key}_margin": float(margin), f"{key}_interval": interval}

    return {
        "unit": "pixels" if areas.hectares is None else "hectares",
        "basis": areas.basis,
        "points": len(mapped),
        "share_of_map_covered": float(covered / extent.sum()),
        **figure(
            "overall_accuracy",
            table.trace() / covered,
            hit_variance.sum() / covered**2,
            np.linalg.norm(hit_off, axis=1) / covered,
        ),
        "classes": [
            {
                "id": entry.id,
                "name": entry.name,
                "points": int(points[i, 0]),
                "mapped_area": float(extent[i]),
                **figure("area", estimated[i], estimated_variance[i], area_off[:, i]),
                **figure("users_accuracy", users[i], variances[i, i], ranges[:, i, i]),
                **figure(
                    "producers_accuracy", producers[i], producers_variance[i], producers_off[:, i]
                ),
            }
            for i, entry in enumerate(legend)
        ],
        "area_shares": {
            "rows": "reference",
            "columns": "mapped",
            "ids": legend.ids.tolist(),
            "shares": (table.T / covered).tolist(),
        },
    }
