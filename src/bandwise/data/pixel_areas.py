"""The area of ground under each pixel of a grid."""

from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Array, Floats, Integers
from bandwise.data import coordinates
from bandwise.data.grid import Grid, Window

DISTORTION = 0.01
"""Within this share of the truth, a projection's own pixel size is used, as in any GIS."""

HECTARE = 10_000
"""Square metres."""

_NODES = 257


@dataclass(frozen=True, eq=False)
class PixelAreas:
    """Square metres, at evenly spaced pixels from the grid's first to its last."""

    grid: Grid
    nodes: Floats
    basis: str
    """A sentence that says how they were found."""

    @property
    def uniform(self) -> float | None:
        return float(self.nodes[0, 0]) if self.nodes.size == 1 else None

    def over(self, window: Window) -> Floats:
        rows, columns = (np.arange(span.start, span.stop) for span in window.slices)
        return self._weights(rows, 0) @ self.nodes @ self._weights(columns, 1).T

    def at(self, rows: Integers, columns: Integers) -> Floats:
        areas: Floats = (self._weights(rows, 0) @ self.nodes * self._weights(columns, 1)).sum(1)
        return areas

    def _weights(self, pixels: Integers, axis: int) -> Floats:
        """Linear interpolation along one axis, as a matrix of (pixels, nodes)."""
        count = self.nodes.shape[axis]
        places = pixels * (count - 1) / max(self.grid.shape[axis] - 1, 1)
        weights: Floats = np.maximum(1 - np.abs(places[:, None] - np.arange(count)), 0)
        return weights


def pixel_areas(grid: Grid) -> PixelAreas | None:
    """None for a grid that is not on the ground, or whose unit is unknown."""
    if grid.transform is None or grid.crs is None:
        return None
    from pyproj import CRS

    crs = CRS(grid.crs)
    if not crs.is_geographic:
        if crs.is_engineering and crs.name.lower() in ("arbitrary", "unknown", "unnamed"):
            return None
        nominal = abs(grid.transform.determinant) * crs.axis_info[0].unit_conversion_factor ** 2
        true = nominal if crs.geodetic_crs is None else _true_areas(grid, 9, 9)
        if not (np.abs(true / nominal - 1) > DISTORTION).any():
            basis = f"Areas count each pixel as {nominal:.6g} square metres."
            return PixelAreas(grid, np.full((1, 1), nominal), basis)
    upright = crs.is_geographic and grid.transform.d == 0
    nodes = _true_areas(grid, _NODES * 4, 2) if upright else _true_areas(grid, _NODES, 33)
    reason = "the grid is in degrees" if crs.is_geographic else "the projection distorts area"
    basis = f"Areas are measured on the ellipsoid, pixel by pixel, because {reason}."
    return PixelAreas(grid, np.nan_to_num(nodes), basis)


def _true_areas(grid: Grid, down: int, across: int) -> Floats:
    """Half the cross product of a pixel's diagonals in space, which holds at poles and seams."""
    from pyproj import CRS

    geodetic = CRS(grid.crs).geodetic_crs
    assert geodetic is not None
    assert geodetic.ellipsoid is not None
    major, minor = geodetic.ellipsoid.semi_major_metre, geodetic.ellipsoid.semi_minor_metre
    columns, rows = np.meshgrid(
        np.linspace(0, grid.columns - 1, min(across, grid.columns)),
        np.linspace(0, grid.rows - 1, min(down, grid.rows)),
    )

    def corner(right: int, below: int) -> Array:
        x, y = coordinates.apply(grid.transform, columns + right, rows + below)
        angles = np.array(coordinates.reproject(x, y, grid.crs, geodetic.to_wkt()))
        angles[~np.isfinite(angles)] = np.nan
        longitude, latitude = angles * geodetic.axis_info[0].unit_conversion_factor
        outward, upward = major**2 * np.cos(latitude), minor**2 * np.sin(latitude)
        place = np.stack([outward * np.cos(longitude), outward * np.sin(longitude), upward])
        return np.asarray(place / np.hypot(major * np.cos(latitude), minor * np.sin(latitude)))

    normals = np.cross(corner(1, 1) - corner(0, 0), corner(1, 0) - corner(0, 1), axis=0)
    areas: Floats = np.linalg.norm(normals, axis=0) / 2
    return areas
