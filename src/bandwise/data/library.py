"""A spectral library: spectra with classes, made to suit a cube, and random mixtures of them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bandwise.arrays import Floats, Integers, Mask
from bandwise.data.bands import BandSet, band_list
from bandwise.data.legend import Legend
from bandwise.errors import BandwiseError

_GAP_STEPS, _GAP_NM = 3.5, 45.0
"""Interpolation bridges a gap of this many of the library's usual steps, or of this length."""
_FEWEST_BANDS = 3
_OFFSETS = np.linspace(-1.5, 1.5, 121)
"""Where a band's Gaussian response is sampled, in its widths from its centre."""
_UNITS = ((2, 1, "0 to 1"), (200, 100, "per cent"), (np.inf, 10_000, "0 to 10,000"))
"""Ways to store reflectance: the limit of the bright values, the value of white, and the name."""
_SAME_UNITS = 5
"""Bright values within this factor of each other have one unit, whatever it is."""

_PARTS = (0.2, 0.45, 0.35)
"""The shares of the mixtures that hold one, two and three spectra."""
_BALANCE = 0.5
"""A class is drawn in proportion to this power of its count of spectra."""
_BRIGHTNESS = 0.15
"""The deviation of the logarithm of a mixture's brightness, which stands for slope and shade."""
_NOISE = 0.02
"""Added to each band of a mixture, as a share of the library's mean value."""


@dataclass(frozen=True, eq=False)
class Library:
    name: str
    spectra: Floats
    """(spectra, channels), NaN where a value is missing."""
    ids: Integers
    legend: Legend
    wavelengths_nm: Floats | None = None
    widths_nm: Floats | None = None
    """Each channel's full width at half maximum."""
    files: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def targets(self) -> Integers:
        return np.searchsorted(self.legend.ids, self.ids)

    def noting(self, *notes: str) -> "Library":
        return replace(self, notes=(*self.notes, *notes))


def resampled(
    library: Library, bands: BandSet, widths_nm: tuple[float, ...] | None, cube: str
) -> tuple[Library, BandSet]:
    """The library on those of a cube's bands that it covers, and those bands."""
    used, theirs, ours = np.array(bands.used), bands.wavelengths_nm, library.wavelengths_nm
    live = np.asarray(np.isfinite(library.spectra).all(axis=0) & library.spectra.any(axis=0))
    same_count = len(live) == bands.count
    if theirs is None or ours is None:
        silent = library.name if ours is None else cube
        if not same_count:
            raise BandwiseError(
                f"{library.name} has {len(live)} bands and {cube} has {bands.count}, and {silent} "
                "states no wavelengths to match them by. Add its wavelengths."
            )
        note = f"{silent} states no wavelengths, so the library's bands are matched by position."
        weights = np.eye(len(live))[:, used] * live[used]
    elif same_count and np.allclose(ours, theirs, 0, 0.051):
        note, weights = "The library has the cube's bands.", np.eye(len(live))[:, used] * live[used]
    else:
        centres = np.array(theirs)
        widths = _steps(centres) if widths_nm is None else np.array(widths_nm)
        basis = "taken from their spacing" if widths_nm is None else "as the cube states them"
        note = f"Resampled the library to the cube's bands, with their widths {basis}."
        weights = _responses(library, ours, live, centres[used], widths[used])
    covered = weights.any(axis=0)
    if covered.sum() < min(_FEWEST_BANDS, len(used)):
        raise BandwiseError(
            f"{library.name}{_span(ours)} covers {covered.sum()} of the usable bands of "
            f"{cube}{_span(bands.used_wavelengths_nm)} with a value in every spectrum. Check the "
            "wavelengths and their units, and take out any spectrum that is mostly empty."
        )
    library = library.noting(note)
    if not covered.all():
        library = library.noting(
            f"Left out {(~covered).sum()} of the cube's {len(used)} bands, for which not every "
            f"spectrum of the library has values: {band_list(used[~covered].tolist())}."
        )
    bands = replace(bands, used=tuple(used[covered].tolist()))
    spectra = library.spectra[:, live] @ weights[live][:, covered]
    return replace(library, spectra=spectra, wavelengths_nm=None, widths_nm=None), bands


def _span(centres: Floats | tuple[float, ...] | None) -> str:
    return "" if centres is None else f" ({min(centres):.0f} to {max(centres):.0f} nm)"


def _steps(centres: Floats) -> Floats:
    """The distance from each centre to the nearest other."""
    distinct, back = np.unique(centres, return_inverse=True)
    gaps = np.diff(distinct) if len(distinct) > 1 else np.zeros(1)
    steps: Floats = np.minimum(np.append(gaps[0], gaps), np.append(gaps, gaps[-1]))[back]
    return steps


def _responses(
    library: Library, own: Floats, live: Mask, centres: Floats, widths: Floats
) -> Floats:
    """(channels, bands): each band's weights, which sum to 1, or are zero if it is not covered."""
    weights = np.zeros((len(own), len(centres)))
    order = np.flatnonzero(live)[np.unique(own[live], return_index=True)[1]]
    if len(order) < 2:
        return weights
    known, steps = own[order], _steps(own)[order]
    # The library's channels have blurred the spectra already, so only the rest is added.
    blur = steps if library.widths_nm is None else library.widths_nm[order]
    widths = np.sqrt((widths**2 - np.interp(centres, known, blur) ** 2).clip(0))
    places = centres[:, None] + widths[:, None] * _OFFSETS
    upper = np.searchsorted(known, places).clip(1, len(known) - 1)
    gap, along = known[upper] - known[upper - 1], places - known[upper - 1]
    bridged = (along >= 0) & (along <= gap) & (gap <= max(_GAP_STEPS * np.median(steps), _GAP_NM))
    nearest = np.where(along < gap / 2, upper - 1, upper)
    inside = bridged | (np.abs(places - known[nearest]) <= np.minimum(steps[nearest], _GAP_NM) / 2)
    share = np.where(bridged, along / gap, nearest == upper)
    response = 0.5 ** (4 * _OFFSETS**2) * inside * inside[:, [len(_OFFSETS) // 2]]
    response /= np.maximum(response.sum(axis=1, keepdims=True), 1)
    band = np.arange(len(centres))[:, None]
    np.add.at(weights, (order[upper - 1], band), response * (1 - share))
    np.add.at(weights, (order[upper], band), response * share)
    return weights


def in_units_of(library: Library, sample: Floats) -> Library:
    """In the units of a sample of the cube, if the two store reflectance in different ways."""
    bright = [float(np.quantile(np.abs(values), 0.99)) for values in (library.spectra, sample)]
    ours, theirs = (next(unit for unit in _UNITS if value <= unit[0]) for value in bright)
    if ours == theirs or 1 / _SAME_UNITS < bright[0] / bright[1] < _SAME_UNITS:
        return library
    factor = theirs[1] / ours[1]
    return replace(library, spectra=library.spectra * factor).noting(
        f"The library's reflectance reads as {ours[2]} and the cube's, after any scale factor, "
        f"as {theirs[2]}, so the library was multiplied by {factor:g}."
    )


def mixtures(library: Library, count: int, seed: int) -> tuple[Floats, Integers]:
    """Random linear mixtures, and for each the leading spectrum of the class that covers most.

    After Okujeni et al. (2013), doi:10.1016/j.rse.2013.06.007. Every class leads at least one.
    """
    rng, targets, spectra = np.random.default_rng(seed), library.targets, library.spectra
    chances = np.bincount(targets)[targets] ** (_BALANCE - 1)
    chosen = rng.choice(len(targets), (count, len(_PARTS)), p=chances / chances.sum())
    firsts = np.unique(targets, return_index=True)[1]
    chosen[: len(firsts)] = firsts[:, None]
    present = np.arange(len(_PARTS)) <= rng.choice(len(_PARTS), (count, 1), p=_PARTS)
    shares = rng.exponential(size=chosen.shape) * present
    shares /= shares.sum(axis=1, keepdims=True)
    mixed = np.einsum("mp,mpb->mb", shares, spectra[chosen])
    mixed *= rng.lognormal(0, _BRIGHTNESS, (count, 1))
    mixed += rng.normal(0, _NOISE * np.abs(spectra).mean(), mixed.shape)
    alike = targets[chosen][:, :, None] == targets[chosen][:, None]
    cover = np.einsum("mpq,mq->mp", alike, shares)
    leading = np.where(cover == cover.max(axis=1, keepdims=True), shares, 0).argmax(axis=1)
    return mixed.astype(np.float32), chosen[np.arange(count), leading]
