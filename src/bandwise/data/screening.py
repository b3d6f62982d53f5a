"""A first look at a cube's values, which finds its dead bands."""

from dataclasses import dataclass, replace

import numpy as np

from bandwise.arrays import Array, Integers, Mask
from bandwise.data.sampling import gather, lattices
from bandwise.data.source import Source
from bandwise.data.validity import HUGE, filled, missing, plausible_size, valid_pixels
from bandwise.errors import BandwiseError

_EXACT_VALUES = 1 << 23
_SAMPLE_VALUES = 1 << 21
_MOST_SEARCHED_VALUES = 1 << 34
_MOST_PIXELS = 1 << 16
_ENOUGH_PIXELS = 1024
_RARE = 0.002


@dataclass(frozen=True, eq=False)
class Survey:
    pixels: Array
    """Stored values (pixels, bands) of the valid pixels that were seen."""
    valid_share: float
    exact: bool
    """Whether every pixel was seen."""
    empty: tuple[int, ...]
    """Bands without data in all or much of the scene."""
    constant: tuple[int, ...]
    zero_is_data: bool = False
    """Whether a pixel of zeros is dark ground: they are rare, and the file fills gaps otherwise."""
    size: float = HUGE
    """A pixel with a value beyond this, of either sign, is no-data."""
    spikes: int = 0
    """How many such pixels were seen."""

    def valid(self, values: Array, nodata: float | None) -> Mask:
        return valid_pixels(values, nodata, zero_is_data=self.zero_is_data, size=self.size)


def _look(source: Source, pixels: float, bands: Integers) -> tuple[Array, int, Array, int | None]:
    """The sampled pixels that hold anything, how many were sampled, and one of the others.

    Last comes the count of pixels of zeros, if the file marks gaps with a value that it declares.
    """
    zeros, marks_gaps = 0, False
    found, seen = [np.empty((0, source.shape[2]), source.dtype)], 0
    blank, room = found[0], 2 * _EXACT_VALUES // source.shape[2]
    for rows, columns in lattices(source, pixels):
        seen += len(rows) * len(columns)
        for _, _, values, inside in gather(source, rows, columns):
            candidates = values if len(bands) == source.shape[2] else values[:, :, bands]
            empty = filled(candidates)
            if (gaps := missing(candidates, source.nodata)) is not None:
                empty |= (gaps | (candidates == 0)).all(axis=2)
                marks_gaps = marks_gaps or bool(source.nodata and gaps.any())
            if source.nodata:
                zeros += int((candidates[empty & inside] == 0).any(axis=1).sum())
            if not len(blank) and empty.any():
                blank = candidates[empty][0]
            if room > 0:
                found.append(values[inside & ~empty])
                room -= len(found[-1])
    return np.concatenate(found), seen, blank, zeros if marks_gaps else None


def _empty_bands(values: Array, nodata: float | None) -> Integers:
    """The bands with the most gaps: as many as must go for half the pixels to be complete."""
    gaps = missing(values, nodata)
    if gaps is None:
        return np.empty(0, int)
    counts = gaps.sum(axis=0)
    for limit in np.unique(counts)[::-1]:
        if gaps[:, counts <= limit].any(axis=1).mean() <= 0.5:
            return np.flatnonzero(counts > limit)
    return np.flatnonzero(counts == len(values))


def _assess(source: Source, values: Array, seen: int, bands: Integers) -> Survey:
    def of(chosen: Integers) -> Array:
        return values if len(chosen) == source.shape[2] else values.take(chosen, axis=1)

    empty = bands[_empty_bands(of(bands), source.nodata)]
    live = bands = np.setdiff1d(bands, empty)
    # A dead band can hide a zero border, and that border can hide another dead band.
    for _ in range(2):
        valid = valid_pixels(of(live), source.nodata)
        values = values if valid.all() else values[valid]
        if not len(values):
            break
        varying = bands[(values.min(axis=0) != values.max(axis=0))[bands]]
        if len(varying) in (0, len(live)):
            break
        live = varying
    constant = bands[~(values != values[:1]).any(axis=0)[bands]]
    exact = seen == source.window.pixels
    return Survey(values, len(values) / seen, exact, (*empty.tolist(),), (*constant.tolist(),))


def _without_spikes(result: Survey, bands: Integers) -> Survey:
    live = np.setdiff1d(bands, [*result.empty, *result.constant])
    if not len(live):
        return result
    values = result.pixels if len(live) == result.pixels.shape[1] else result.pixels[:, live]
    size = plausible_size(values)
    if (beyond := missing(values, None, size)) is None:
        return replace(result, size=size)
    kept = ~beyond.any(axis=1)
    if kept.mean() < 0.5:
        return result
    share, spikes = result.valid_share * float(kept.mean()), int((~kept).sum())
    return replace(result, pixels=result.pixels[kept], valid_share=share, size=size, spikes=spikes)


def survey(source: Source, bands: Integers) -> Survey:
    """Look at these bands in all of a small cube, and in a sample of a large one.

    The sample grows until it has met enough data, so a mosaic may be nearly all no-data.
    """
    pixels = source.window.pixels
    if pixels * source.shape[2] > _EXACT_VALUES:
        pixels = min(max(_SAMPLE_VALUES // source.shape[2], _ENOUGH_PIXELS), _MOST_PIXELS)
    while True:
        values, seen, blank, zeros = _look(source, pixels, bands)
        result = _assess(source, values, seen, bands)
        pixels *= 8
        searched = result.exact or seen * source.shape[2] * 8 > _MOST_SEARCHED_VALUES
        if searched or len(result.pixels) >= _ENOUGH_PIXELS // 2:
            break
    kept = len(result.pixels)
    if zeros is not None and zeros + len(values) - kept < _RARE * kept:
        result = replace(result, valid_share=(kept + zeros) / seen, zero_is_data=True)
    if kept:
        first = result.pixels[0, bands]
        if len(result.constant) < len(bands) or (first != first[0]).any():
            return _without_spikes(result, bands)
        blank = first
    where = " inside the mask" if source.areas else ""
    found = f"has no valid pixel{where}"
    if len(blank) and (len(result.pixels) or not len(values)):
        found = f"holds one constant value ({blank[0]:g}){where}"
    raise BandwiseError(
        f"{source.name} {found}, so there is nothing to classify. "
        "Check that it was cut from ground that the sensor covered."
    )
