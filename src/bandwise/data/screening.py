"""A first look at a cube's stored values, which finds its dead bands and its no-data."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bandwise.arrays import Array, Integers
from bandwise.data.bands import BandSet
from bandwise.data.borders import find_borders
from bandwise.data.gaps import find_outages, losses
from bandwise.data.sampling import gather, lattices
from bandwise.data.screened import ABSORBED, Screening
from bandwise.data.source import Source
from bandwise.data.validity import ValidityRule, equal_to, filled, missing, plausible_size
from bandwise.errors import BandwiseError
from bandwise.memo import once_each, once_each_within

_EXACT_VALUES = 1 << 23
_SAMPLE_VALUES = 1 << 21
_MOST_SEARCHED_VALUES = 1 << 34
_MOST_PIXELS = 1 << 16
_ENOUGH_PIXELS = 1024
_RARE = 0.002
_KEPT_BYTES = 1 << 28
"""Of the samples of all open cubes. Those past it are read again when they are needed."""


class _Sample(NamedTuple):
    values: Array
    """(pixels, bands) of the sampled pixels that hold anything."""
    places: Integers
    seen: int
    blank: Array
    """One of the other pixels, if there is one."""
    zeros: int | None
    """The count of pixels of zeros, if the file marks gaps with a value that it declares."""


def _look(source: Source, pixels: float, bands: Integers) -> _Sample:
    zeros, marks_gaps, rule = 0, False, ValidityRule(source.nodata, source.valid_range)
    found, seen = [np.empty((0, source.shape[2]), source.dtype)], 0
    places = [np.empty((0, 2), np.int64)]
    blank, room = found[0], 2 * _EXACT_VALUES // source.shape[2]
    for rows, columns in lattices(source, pixels):
        seen += len(rows) * len(columns)
        for down, across, values, inside in gather(source, rows, columns):
            candidates = values if len(bands) == source.shape[2] else values[:, :, bands]
            empty = filled(candidates)
            if (gaps := rule.gaps(candidates)) is not None:
                empty |= (gaps | (candidates == 0)).all(axis=2)
                marks_gaps = marks_gaps or bool(source.nodata and gaps.any())
            if source.nodata:
                zeros += int((candidates[empty & inside] == 0).any(axis=1).sum())
            if not len(blank) and empty.any():
                blank = candidates[empty][0]
            if room > 0:
                found.append(values[inside & ~empty])
                row, column = np.nonzero(inside & ~empty)
                places.append(np.column_stack([down[row], across[column]]))
                room -= len(found[-1])
    return _Sample(
        np.concatenate(found), np.concatenate(places), seen, blank, zeros if marks_gaps else None
    )


def _dead_bands(source: Source, sample: _Sample, bands: Integers) -> Screening:
    values, places = sample.values, sample.places
    rule = ValidityRule(source.nodata, source.valid_range)

    def of(chosen: Integers) -> Array:
        return values if len(chosen) == source.shape[2] else values.take(chosen, axis=1)

    if len(values):
        moving = np.fmin.reduce(values) < np.fmax.reduce(values)
        rule = replace(rule, outages=find_outages(values, bands[moving[bands]]))
    empty, patchy, bridges = losses(rule.on(bands).gaps(of(bands)))
    empty, patchy, rule = bands[empty], bands[patchy], replace(rule, bridges=bridges)
    live = bands = np.setdiff1d(bands, [*empty, *patchy])
    if bridges:
        values = values.copy()
        values[:, bands] = rule.on(bands).bridged(of(bands))
    # A dead band can hide a zero border, and that border can hide another dead band.
    for _ in range(2):
        valid = rule.on(live)(of(live)) if len(live) else np.zeros(len(values), bool)
        values, places = (values, places) if valid.all() else (values[valid], places[valid])
        if not len(values):
            break
        varying = bands[(values.min(axis=0) != values.max(axis=0))[bands]]
        if len(varying) in (0, len(live)):
            break
        live = varying
    constant = bands[~(values != values[:1]).any(axis=0)[bands]]
    marked = set(source.bad_bands) - set(source.excluded)
    absorbed = set(source.absorbed_bands) - set(source.excluded) - marked
    return Screening(
        values,
        places,
        valid_share=len(values) / sample.seen,
        exact=sample.seen == source.window.pixels,
        unwanted={
            "excluded": source.excluded,
            "marked bad": tuple(sorted(marked)),
            ABSORBED: tuple(sorted(absorbed)),
        },
        empty=tuple(empty.tolist()),
        patchy=tuple(patchy.tolist()),
        constant=tuple(constant.tolist()),
        rule=rule,
    )


def _without_borders(source: Source, sample: _Sample, bands: Integers) -> Screening:
    result = _dead_bands(source, sample, bands)
    live, whole = result.live_bands, result.exact and not source.areas
    found = find_borders(source, result.pixels, result.places if whole else None, live, result.rule)
    if not (borders := [each for each in found if each.tobytes() not in source.ground_spectra]):
        return result
    values = sample.values[:, live]
    kept = ~np.any([equal_to(values, spectrum[live]) for spectrum in borders], axis=0)
    sample = sample._replace(values=sample.values[kept], places=sample.places[kept])
    result = _dead_bands(source, sample, bands)
    pixels = round(np.count_nonzero(~kept) / sample.seen * source.window.pixels)
    return replace(result, rule=replace(result.rule, borders=tuple(borders)), border_pixels=pixels)


def _without_spikes(result: Screening, bands: Integers) -> Screening:
    live = np.setdiff1d(bands, [*result.empty, *result.patchy, *result.constant])
    if not len(live):
        return result
    values = result.pixels if len(live) == result.pixels.shape[1] else result.pixels[:, live]
    size = plausible_size(values)
    rule = replace(result.rule, size=size)
    if (beyond := missing(values, None, size)) is None:
        return replace(result, rule=rule)
    kept = ~beyond.any(axis=1)
    if kept.mean() < 0.5:
        return result
    return replace(
        result,
        pixels=result.pixels[kept],
        places=result.places[kept],
        valid_share=result.valid_share * float(kept.mean()),
        rule=rule,
        spikes=int((~kept).sum()),
    )


@once_each_within(_KEPT_BYTES, lambda found: found.pixels.nbytes + found.places.nbytes)
def screen(source: Source) -> Screening:
    """Look at all of a small cube, and at a sample of a large one.

    The sample grows until it has met enough data, so a mosaic may be nearly all no-data.
    """
    unwanted = [*source.bad_bands, *source.absorbed_bands, *source.excluded]
    bands = np.setdiff1d(np.arange(source.shape[2]), unwanted)
    if not len(bands):
        raise BandwiseError(
            f"Every band of {source.name} is marked bad or excluded. "
            "Check its bad band list (bbl) and --exclude."
        )
    pixels = source.window.pixels
    if pixels * source.shape[2] > _EXACT_VALUES:
        pixels = min(max(_SAMPLE_VALUES // source.shape[2], _ENOUGH_PIXELS), _MOST_PIXELS)
    while True:
        values, _, seen, blank, zeros = sample = _look(source, pixels, bands)
        result = _without_borders(source, sample, bands)
        pixels *= 8
        searched = result.exact or seen * source.shape[2] * 8 > _MOST_SEARCHED_VALUES
        if searched or len(result.pixels) >= _ENOUGH_PIXELS // 2:
            break
    kept, filling = len(result.pixels), result.border_pixels * seen / source.window.pixels
    if zeros is not None and zeros + len(values) - filling - kept < _RARE * kept:
        rule = replace(result.rule, zero_is_data=True)
        result = replace(result, valid_share=(kept + zeros) / seen, rule=rule)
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


def units(source: Source, bands: Integers) -> tuple[float, float]:
    """These bands' declared scale factor, and the typical size of a scaled value."""
    scales = np.broadcast_to(source.scales, source.shape[2])[bands]
    screening = screen(source)
    some = slice(None, None, len(screening.pixels) // 256 + 1)
    values = screening.pixels[some, bands] * scales
    if source.references:
        values = values + np.broadcast_to(source.offsets, source.shape[2])[bands]
        source.references.apply(values[None], screening.places[some, 1], bands)
        scales = np.ones(1)
    return float(np.median(scales)), float(np.median(np.abs(values)))


@once_each
def usable_bands(source: Source) -> BandSet:
    used = screen(source).live_bands
    if not len(used):
        raise BandwiseError(
            f"Every band of {source.name} is constant: all its pixels have the same spectrum, "
            "so there is nothing to classify. Check the file, and the mask if there is one."
        )
    return BandSet(
        source.shape[2], tuple(used.tolist()), source.wavelengths_nm, *units(source, used)
    )


def describe(source: Source) -> dict[str, Any]:
    """What was understood, as JSON. Bands are counted from 1."""
    screening, bands, nodata = screen(source), usable_bands(source), source.nodata
    dropped = {why: [band + 1 for band in own] for why, own in screening.dropped.items()}
    return {
        "name": source.name,
        **source.grid.to_json(),
        "bands": bands.count,
        "data_type": source.dtype.name,
        "wavelengths_nm": source.wavelengths_nm and list(source.wavelengths_nm),
        "used_bands": len(bands.used),
        "dropped_bands": sorted(band for own in dropped.values() for band in own),
        "dropped_because": dropped,
        "scale": bands.scale,
        "nodata": nodata if nodata is None or np.isfinite(nodata) else str(nodata),
        "nodata_share": 1 - screening.valid_share,
        "sampled": not screening.exact,
        "block_shape": list(source.block_shape),
        "files": [str(file) for file in source.files],
        "notes": [*source.notes, *screening.notes],
    }
