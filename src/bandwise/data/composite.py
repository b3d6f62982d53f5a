"""A colour picture of a cube."""

from collections.abc import Sequence

import numpy as np

from bandwise.arrays import Array, Floats
from bandwise.data.cube import Cube
from bandwise.data.sampling import READ_VALUES, gather
from bandwise.data.screening import screen

_RED_GREEN_BLUE_NM = (640.0, 550.0, 470.0)
_NEAR_NM = 40.0
# Bands read besides the three shown, which tell dark ground from fill.
_WITNESSES = 3


def red_green_blue(wavelengths_nm: Sequence[float] | None, count: int) -> list[int]:
    """Which of some bands to show as red, green and blue: true colour if they cover it."""
    order = np.arange(count)
    if wavelengths_nm:
        distances = np.abs(np.subtract.outer(wavelengths_nm, _RED_GREEN_BLUE_NM))
        if distances.min(axis=0).max() <= _NEAR_NM:
            return [int(band) for band in distances.argmin(axis=0)]
        order = np.argsort(wavelengths_nm)
    return [int(order[round(share * (count - 1))]) for share in (0.75, 0.35, 0.1)]


def composite_bands(cube: Cube) -> list[int]:
    """The stored bands to show as red, green and blue."""
    bands = screen(cube.source).live_bands.tolist()
    centres = cube.wavelengths_nm and [cube.wavelengths_nm[band] for band in bands]
    return [bands[position] for position in red_green_blue(centres, len(bands))]


def composite(cube: Cube, longest_side: int) -> tuple[Array, int]:
    """Every step-th pixel as uint8 (rows, columns, RGBA), clear where no data is, and the step."""
    step = -(-max(cube.grid.shape) // longest_side)
    return stretched([composite_values(cube, step)])[0], step


def composite_values(cube: Cube, step: int) -> Floats:
    """Every step-th pixel's red, green and blue, after any references; NaN for no data."""
    rows, columns = (np.arange(0, length, step) for length in cube.grid.shape)
    shown, checked = composite_bands(cube), screen(cube.source).live_bands
    if cube.grid.window.pixels * cube.shape[2] > READ_VALUES:
        witnesses = checked[np.linspace(0, len(checked) - 1, _WITNESSES).astype(int)]
        checked = np.union1d(shown, witnesses)
    colours = np.full((len(rows), len(columns), 3), np.nan, np.float32)
    for down, across, stored, inside in gather(cube.source, rows, columns, checked.tolist()):
        top, left = down[0] // step, across[0] // step
        valid = inside & screen(cube.source).rule.on(checked)(stored)
        part = colours[top : top + len(down), left : left + len(across)]
        part[valid] = stored[..., np.searchsorted(checked, shown)][valid]
    if cube.source.references:
        cube.source.references.apply(colours, columns, np.array(shown))
    return colours


def stretched(images: Sequence[Floats]) -> list[Array]:
    """As uint8 RGBA, with one contrast for all, so that they can be compared."""
    valid = [~np.isnan(image[..., 0]) for image in images]
    pixels = np.concatenate([image[own] for image, own in zip(images, valid, strict=True)])
    ends = np.percentile(pixels, [2, 98], axis=0) if len(pixels) else np.arange(2)
    low, high = ends.astype(np.float32)
    pictures = [np.zeros((*own.shape, 4), np.uint8) for own in valid]
    for picture, image, own in zip(pictures, images, valid, strict=True):
        shares = np.clip((image[own] - low) / np.where(high > low, high - low, 1), 0, 1)
        picture[own, :3], picture[own, 3] = np.rint(255 * shares), 255
    return pictures
