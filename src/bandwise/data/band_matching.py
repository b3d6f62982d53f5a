"""Making the bands that a model was fitted on from another cube's bands."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.data.bands import BandSet, band_list, runs
from bandwise.data.conversion import Step
from bandwise.data.cube import Cube
from bandwise.data.screening import screen, units
from bandwise.errors import BandwiseError

# Headers round their wavelengths.
_SAME_NM = 0.051
# Interpolation bridges two lost bands in a row, or a stretch too short to hide much.
_GAP_BANDS = 3.5
_GAP_NM = 45.0
# Among fewer pixels than this, a live band may be constant by chance.
_PIXELS_TO_TELL_DEAD = 64


@dataclass(frozen=True, eq=False)
class _Match:
    """Each wanted band is `lower + weight * (upper - lower)`, of these stored bands."""

    lower: Integers
    upper: Integers
    weight: Floats
    notes: tuple[str, ...] = ()

    @classmethod
    def exactly(cls, bands: Integers) -> "_Match":
        return cls(bands, bands, np.zeros(len(bands)))


@dataclass(frozen=True, eq=False)
class _Resampling(Step):
    """Its match counts the selected bands, and not the stored ones."""

    match: _Match
    factor: float
    bands: BandSet
    notes: tuple[str, ...]

    def __call__(self, spectra: Floats, rows: Integers, columns: Integers) -> Floats:
        if self.match.weight.any():
            lower, upper = (
                spectra.take(at, axis=-1) for at in (self.match.lower, self.match.upper)
            )
            spectra = (upper - lower) * self.match.weight.astype(np.float32) + lower
        if self.factor != 1:
            spectra *= np.float32(self.factor)
        return spectra


def _spacing(centres: Floats) -> float:
    steps = np.diff(np.unique(centres))
    return float(np.median(steps)) if len(steps) else 0.0


class LackingBandsError(BandwiseError):
    lacking: Integers
    """Positions among the model's bands."""


def _refusal(name: str, model: BandSet, lacking: Integers, has: Floats | None) -> BandwiseError:
    if has is None or model.used_wavelengths_nm is None:
        what = f"bands {band_list(np.array(model.used)[lacking].tolist())}"
    else:
        centres = np.array(model.used_wavelengths_nm)
        order = np.argsort(centres)
        ranges = [centres[order[run]] for run in runs(np.flatnonzero(np.isin(order, lacking)))]
        spans = (f"{r[0]:.0f}-{r[-1]:.0f}nm" if len(r) > 1 else f"{r[0]:.0f}nm" for r in ranges)
        what = f"{', '.join(spans)} (its usable bands span {has.min():.0f}-{has.max():.0f}nm)"
    error = LackingBandsError(
        f"{name} has no usable data for {what}, which the model needs. "
        "Train again with --exclude for that range, or use a cube that covers it."
    )
    error.lacking = lacking
    return error


def _match_bands(
    name: str, model: BandSet, count: int, wavelengths_nm: tuple[float, ...] | None, live: Integers
) -> _Match:
    """Match by wavelength where both sides have them, and otherwise by position."""
    used = np.array(model.used)
    by_wavelength = wavelengths_nm is not None and model.wavelengths_nm is not None
    if by_wavelength:
        stored, theirs = np.array(wavelengths_nm), np.array(model.wavelengths_nm)
    elif count == model.count:
        stored = theirs = np.array(model.wavelengths_nm or wavelengths_nm or range(count), float)
    else:
        lacks = "The model's cube" if wavelengths_nm else "It"
        raise BandwiseError(
            f"{name} has {count} bands, and the model was fitted on a cube of {model.count}. "
            f"{lacks} states no wavelengths to match them by. Add wavelengths to both, or use a "
            "cube with the same bands."
        )
    in_nm = bool(model.wavelengths_nm or wavelengths_nm)
    same_bands = count == model.count and bool((np.abs(stored - theirs) <= _SAME_NM).all())
    if same_bands and np.isin(used, live).all():
        return _Match.exactly(used)

    wanted = theirs[used]
    live = live[np.argsort(stored[live], kind="stable")]
    centres = stored[live]
    after = np.searchsorted(centres, wanted)
    lower, upper = live[np.maximum(after - 1, 0)], live[np.minimum(after, len(live) - 1)]
    nearest = np.where(wanted - stored[lower] <= stored[upper] - wanted, lower, upper)
    if same_bands:
        nearest = np.where(np.isin(used, live), used, nearest)
    distance, gap = np.abs(stored[nearest] - wanted), stored[upper] - stored[lower]
    exact = distance <= _SAME_NM
    spacing = _spacing(stored)
    widest = max(_GAP_BANDS * min(spacing, _spacing(theirs)), _GAP_NM if in_nm else 0)
    between = ~exact & (gap > 0) & (gap <= widest)
    # A band's width reaches half a step past its centre; a dead end band borrows its neighbour.
    at_dead_end = (gap == 0) & (wanted >= stored.min()) & (wanted <= stored.max())
    reach = np.where(at_dead_end, 1.5, 0.5) * min(spacing, widest)
    if len(lacking := np.flatnonzero(~(exact | between | (distance <= reach)))):
        raise _refusal(name, model, lacking, centres if in_nm else None)

    if same_bands:
        lost = band_list(used[~np.isin(used, live)].tolist())
        note = f"The model uses bands that {name} lacks ({lost}); their neighbours stand in."
    else:
        note = (
            f"Matched the bands of {name} to the model's by wavelength: "
            f"{exact.sum()} exactly and {(~exact).sum()} by resampling."
        )
    return _Match(
        np.where(between, lower, nearest),
        np.where(between, upper, nearest),
        np.divide(wanted - stored[lower], gap, out=np.zeros(len(used)), where=between),
        (note,),
    )


def _omitted_scale(model: BandSet, scale: float, level: float) -> float:
    """The factor that mends a scale that only one of the two cubes declares, or else 1.

    Only a declared factor is ever applied, and only if it alone explains the values' size.
    """
    if not model.level or not level or (model.scale == 1) == (scale == 1):
        return 1.0
    factor, ratio = model.scale / scale, level / model.level
    return factor if not 1 / 20 < ratio < 20 and 1 / 4 < ratio * factor < 4 else 1.0


def as_fitted(cube: Cube, bands: BandSet) -> Cube:
    """A model's own cube, without a scale or bad bands that were not read when it was fitted."""
    source = cube.source
    if bands.count != cube.shape[2] or cube.steps:
        return cube
    if marked := {*source.bad_bands} & {*bands.used}:
        source = replace(source, bad_bands=tuple(sorted({*source.bad_bands} - marked)))
    if bands.scale == 1 != units(source, np.array(bands.used))[0]:
        source = replace(source, scales=1.0, offsets=0.0)
    return cube if source is cube.source else replace(cube, source=source)


def matched(cube: Cube, bands: BandSet, *, own: bool = False) -> Cube:
    """A cube as it was opened, with `spectra` giving the bands that a model was fitted on.

    In the model's `own` cube, no neighbour stands in for a band that can be read.
    """
    screening = screen(cube.source)
    live = screening.live_bands
    if (cube.steps or len(live)) and cube.bands is bands:
        return cube
    if not len(live) or len(screening.pixels) < _PIXELS_TO_TELL_DEAD:
        live = np.union1d(live, np.array(screening.constant, int))
    among = partial(_match_bands, cube.name, bands, cube.shape[2], cube.wavelengths_nm)
    try:
        match = among(np.union1d(live, screening.spare_bands) if own else live)
    except BandwiseError:
        match = among(np.union1d(live, screening.spare_bands))
    factor, notes = _omitted_scale(bands, *units(cube.source, match.lower)), match.notes
    if factor != 1:
        notes += (
            f"Only one of {cube.name} and the model's cube declares a scale factor, and both "
            f"need it: the values were multiplied by {factor:g}.",
        )
    selected = np.union1d(match.lower, match.upper) if match.weight.any() else match.lower
    lower, upper = np.searchsorted(selected, [match.lower, match.upper])
    step = _Resampling(_Match(lower, upper, match.weight), factor, bands, notes)
    return replace(cube, selected=tuple(selected.tolist()), steps=(step,))
