"""The grid on which an ENVI region's pixels were drawn, and those pixels on another."""

import math
import re
from pathlib import Path

import numpy as np

from bandwise.arrays import Array, Floats
from bandwise.data import coordinates
from bandwise.data.grid import Grid
from bandwise.errors import BandwiseError
from bandwise.io.cubes.envi import place

_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
_COARSER = 1.5
"""A drawn pixel of over this many of the image's labels all that it covers, and not only one."""


def stated_grid(text: str) -> Grid | None:
    """From a `SpatialRef`. Raises ValueError if it is damaged."""

    def numbers(key: str) -> list[float]:
        found = re.search(rf"\b{key} ?= ?[\[{{(]?([-+.,\de ]*[\d.])", text, re.IGNORECASE)
        values = [float(item) for item in found[1].replace(",", " ").split()] if found else []
        if not np.isfinite(values).all():
            raise ValueError(f"its {key} is not finite")
        return values

    text = " ".join(text.split())
    size, tie, steps = map(numbers, ("dims", "tiePoint", "pixelSize"))
    if not size and not tie:
        return None
    columns, rows = map(int, size[:2] or (0, 0))
    system = text.partition("coordSys={")[2].partition("}")[0].strip()
    if not tie or not steps or "[" not in system:
        return Grid(rows, columns)
    # A header's tie point is the pixel (1, 1), and ENVI's programming interface counts from 0.
    first = 0 if tie[:2] == [1, 1] else 1
    (x, y, east, north), (across, down) = tie, steps
    fields = "Arbitrary", x + first, y + first, east, north, across, down
    turn = "".join(f", rotation={angle}" for angle in numbers("rotation")[:1] if angle)
    transform = place({"map info": ", ".join(map(str, fields)) + turn})[0]
    if transform is None or not math.isfinite(sum(transform)):
        raise ValueError("its SpatialRef does not place the pixels")
    return Grid(rows, columns, transform, system)


def pixel_shapes(
    pixels: Floats, drawn_on: Grid | None, image: Grid, path: Path
) -> tuple[Array, str]:
    """Shapes for (column, row) pairs, and their coordinate system: none, if they are in pixels."""
    import shapely

    if drawn_on is None or drawn_on.transform is None or image.ground.transform is None:
        if drawn_on is not None and drawn_on.shape not in (image.shape, (0, 0)):
            raise BandwiseError(
                f"{path} was drawn on an image of {drawn_on.rows} x {drawn_on.columns} pixels "
                f"(rows x columns), and this one has {image.rows} x {image.columns}. Without a "
                "georeference on both, give the image that it was drawn on."
            )
        return shapely.points(pixels + 0.5), ""

    def placed(positions: Floats) -> Floats:
        return np.stack(
            coordinates.apply(drawn_on.transform, positions[..., 0], positions[..., 1]), -1
        )

    x, y = placed(_CORNERS).T
    one = np.column_stack(coordinates.to_pixels(x, y, drawn_on.crs, image.ground))
    coarse = np.isfinite(one).all() and shapely.Polygon(one).area > _COARSER
    if coarse:
        return shapely.polygons(placed(pixels[:, None] + _CORNERS)), drawn_on.crs or ""
    return shapely.points(placed(pixels + 0.5)), drawn_on.crs or ""
