"""The bands on which several cubes can train one model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from bandwise.data.band_matching import LackingBandsError, matched
from bandwise.data.bands import BandSet
from bandwise.data.cube import Cube
from bandwise.errors import BandwiseError

_FEW = 0.2
"""A few cubes may not take more than a few bands from the rest; this share of either."""


def common_bands(cubes: Sequence[Cube]) -> tuple[BandSet, set[int]]:
    """Those of the commonest sensor that the other cubes can give too, and those that they cannot.

    A stray cube with odd bands is passed over, so that `matched` then refuses it.
    """
    sensors = [(cube.shape[2], cube.wavelengths_nm) for cube in cubes]
    commonest = Counter(sensors).most_common(1)[0][0]
    own = (cube.bands for cube, sensor in zip(cubes, sensors, strict=True) if sensor == commonest)
    whole = max(own, key=lambda bands: len(bands.used))
    lacked, count = [_lacked(cube, whole) for cube in cubes], len(whole.used)
    mild = [bands for bands in lacked if len(bands) <= _FEW * count]
    severe = [bands for bands in lacked if _FEW * count < len(bands) < count - 1]
    lost = set[int]().union(*mild, *(severe if len(severe) > _FEW * len(cubes) else []))
    used = tuple(band for band in whole.used if band not in lost)
    return (replace(whole, used=used), lost) if lost and len(used) > 1 else (whole, set())


def _lacked(cube: Cube, bands: BandSet) -> set[int]:
    own = cube.bands
    if (own.count, own.wavelengths_nm) == (bands.count, bands.wavelengths_nm):
        return {*bands.used} - {*own.used}
    try:
        matched(cube, bands)
    except LackingBandsError as error:
        return {bands.used[position] for position in error.lacking}
    except BandwiseError:
        return {*bands.used}
    return set()
