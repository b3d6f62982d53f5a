"""How a model will read another cube: whether its light is corrected, and how far to trust it."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.data import coordinates
from bandwise.data.cube import Cube
from bandwise.data.footprints import may_overlap
from bandwise.data.screening import screen
from bandwise.data.statistics import screened_spectra
from bandwise.errors import BandwiseError, unknown_name
from bandwise.light.alignment import FEWEST_PIXELS, Alignment
from bandwise.light.correction import LightCorrection
from bandwise.light.evidence import Sample, SharedGround, best_of, familiar_share
from bandwise.light.kept import KeptSpectra
from bandwise.light.spaces import Space
from bandwise.models.fitted import FittedModel
from bandwise.models.reading import Reading
from bandwise.progress import log

MODES = ("auto", "never")

_SAMPLE_PIXELS = 24_000
_ALREADY_FAMILIAR = 0.97
"""A cube with this share of familiar pixels is not corrected, unless shared ground has changed."""
_CAUTIOUS = 0.7
"""Below this familiar share, a model leans on whatever it has that is steadier."""
_LOW = 0.5
"""Below this, there is a warning."""
_OTHER_UNITS = 300
"""No change of light or of cover makes values this many times larger or smaller."""


@dataclass(frozen=True, eq=False)
class Adaptation:
    """It is settled before mapping, so that no tile or worker decides anything for itself."""

    familiar_share: float
    correction: LightCorrection | None = None
    cautious: bool = False
    notes: tuple[str, ...] = ()
    warning: str | None = None
    reading: Reading = field(default_factory=Reading)

    def apply(self, cube: Cube, fitted: FittedModel) -> tuple[Cube, FittedModel]:
        """To a cube as it was opened. It comes back as the classifier reads it."""
        cube, fitted = self.corrected(self.reading.apply(cube, fitted), fitted)
        return fitted.preparation.cube(cube), fitted

    def corrected(self, cube: Cube, fitted: FittedModel) -> tuple[Cube, FittedModel]:
        """Of a cube that has the model's bands. It is not yet prepared."""
        if self.cautious:
            fitted = replace(fitted, classifier=fitted.classifier.for_unfamiliar_cube())
        return cube.then(self.correction) if self.correction else cube, fitted

    def report(self) -> list[str]:
        """Log the notes and any warning, and give them."""
        for note in self.notes:
            log.info(note)
        if self.warning:
            log.warning(self.warning)
        return [*self.notes, *filter(None, [self.warning])]


def check_mode(mode: str) -> None:
    if mode not in MODES:
        raise unknown_name("way to adapt", str(mode), MODES)


def adapt(cube: Cube, fitted: FittedModel, mode: str = "auto") -> Adaptation:
    check_mode(mode)
    reading = Reading.of(cube, fitted)
    settled = adapt_matched(reading.apply(cube, fitted), fitted, mode, trained=reading.own)
    return replace(settled, reading=reading)


def adapt_matched(cube: Cube, fitted: FittedModel, mode: str, *, trained: bool) -> Adaptation:
    """For a cube that has the model's bands."""
    kept = fitted.kept
    notes = [note for step in cube.steps for note in step.notes]
    valid_pixels = screen(cube.source).valid_share * cube.grid.window.pixels
    sample, correction = Sample(*screened_spectra(cube, _SAMPLE_PIXELS), valid_pixels), None
    if not len(sample.spectra):
        return Adaptation(0, notes=tuple(notes))
    if kept is None:
        share, remedy = _share_near_band_means(sample, fitted), _REFIT
    else:
        space = kept.by_shape if fitted.withstands_brightness else kept.as_measured
        share, remedy = familiar_share(sample, space, None), _CHECK
        if mode == "auto" and not trained:
            alignment = Alignment(kept, fitted.bands.used)
            shared = _shared_ground(cube, fitted, kept, valid_pixels)
            if share < _ALREADY_FAMILIAR or (shared and shared.has_changed(space)):
                correction, reason = _correct(alignment, sample, shared, space)
            if correction:
                before, share = share, familiar_share(sample, space, correction)
                notes.append(
                    f"Corrected the light of {cube.name}, {reason}: "
                    f"{_describe(correction)}. Uncorrected, {before:.0%} of it was familiar."
                )
            elif share < _LOW:
                _refuse_reversed_bands(cube.name, alignment, sample)
    sentence, cautious = f"{share:.0%} of {cube.name} is familiar to the model.", share < _CAUTIOUS
    if share >= _LOW or trained:
        return Adaptation(share, correction, cautious and not trained, (*notes, sentence))
    return Adaptation(share, correction, cautious, tuple(notes), f"Only {sentence} {remedy}")


_CHECK = (
    "The rest is other ground, or is in other light or from another sensor, so the model's "
    "reported accuracy may not hold. Check the map against labels from this cube."
)
_REFIT = (
    "Its file has format 1, and keeps no spectra by which to correct a change of light or units. "
    "Fit the model again, or check the map against labels from this cube."
)


def _share_near_band_means(sample: Sample, fitted: FittedModel) -> float:
    deviations = np.maximum(fitted.band_deviations, np.finfo(np.float32).tiny)
    distances = np.abs(sample.spectra - fitted.band_means) / deviations
    return float((distances.mean(axis=1) < 2).mean())


def _correct(
    alignment: Alignment, sample: Sample, shared: SharedGround | None, space: Space
) -> tuple[LightCorrection | None, str]:
    """The best correction of those that hold up, and its grounds."""
    kept, reasons = alignment.kept, {}
    if units := _change_of_units(sample.spectra, kept.spectra):
        reasons[units] = "whose values are in other units"
    direct = alignment.on_shared_ground(shared) if shared else []
    reasons |= dict.fromkeys(direct, "by ground that it shares with a training cube")
    if len(sample.spectra) >= FEWEST_PIXELS:
        alike = alignment.by_likeness(sample)
        if direct and not alike:  # The cube may hold much ground of other kinds.
            alike = alignment.by_likeness(sample, direct[0])
        reasons |= dict.fromkeys(alike, "by its fit to the training scene's spectra")
    for judge in dict.fromkeys([space, kept.by_shape]):
        if best := best_of(list(reasons), sample, shared if direct else None, judge):
            return best, reasons[best]
    return None, ""


def _change_of_units(spectra: Floats, kept: Floats) -> LightCorrection | None:
    ours, theirs = (np.abs(values).mean(dtype=float) for values in (spectra, kept))
    # A dark frame is tiny too, but it is noise about zero.
    if (
        np.abs(spectra.mean(axis=0)).mean() <= ours / 2
        or 1 / _OTHER_UNITS < theirs / ours < _OTHER_UNITS
    ):
        return None
    return LightCorrection.scaling(10.0 ** round(np.log10(theirs / ours)), spectra.shape[1])


def _shared_ground(
    cube: Cube, fitted: FittedModel, kept: KeptSpectra, valid_pixels: float
) -> SharedGround | None:
    """Without a georeference, a cube of a lone training cube's size may be the same ground."""
    parts: list[Integers] = [np.empty((3, 0), int)]
    for number, grid in enumerate(record.grid for record in fitted.training_pixels):
        twin = len(fitted.training_pixels) == 1 and grid.shape == cube.grid.shape
        placed = None not in (grid.transform, cube.grid.transform)
        if may_overlap(grid, cube.grid) if placed else twin:
            (own,) = np.nonzero(kept.places[:, 0] == number)
            with suppress(BandwiseError):  # No transformation may join the two systems.
                _, rows, columns = kept.places[own].T
                rows, columns, inside = coordinates.carry(rows, columns, grid, cube.grid)
                parts.append(np.stack([own[inside], rows, columns]))
    which, rows, columns = np.hstack(parts)
    spectra, valid = cube.spectra_at(rows, columns)
    if valid.sum() < FEWEST_PIXELS:
        return None
    places = np.column_stack([rows, columns])[valid]
    pixels = min(valid_pixels, np.prod(np.ptp(places, axis=0) + 1))
    return SharedGround(Sample(spectra[valid], places, pixels), which[valid])


def _refuse_reversed_bands(name: str, alignment: Alignment, sample: Sample) -> None:
    kept = alignment.kept
    ours, theirs = (
        values.mean(axis=0) - values.mean() for values in (sample.spectra, kept.spectra)
    )
    if len(sample.spectra) < FEWEST_PIXELS or ours[::-1] @ theirs <= max(ours @ theirs, 0):
        return
    reverse = replace(sample, spectra=np.ascontiguousarray(sample.spectra[:, ::-1]))
    if familiar_share(reverse, kept.by_shape, None) > _LOW or alignment.by_likeness(reverse):
        raise BandwiseError(
            f"The bands of {name} are in reverse order: read backwards, they fit the model's "
            "training scene. Reverse them, or state each band's wavelength in both cubes. To map "
            "it as it is, set adapt to never."
        )


def _describe(correction: LightCorrection) -> str:
    low, usual, high = np.quantile(correction.gain, [0.05, 0.5, 0.95])
    parts = [f"a gain of {usual:.3g}"]
    if high > 1.01 * low:
        parts[0] += f" ({low:.3g} to {high:.3g} by band)"
    if correction.offset.any():
        parts.append("an offset")
    if correction.shift and correction.shift.bands > 0.03:
        parts.append(f"a shift of {correction.shift.bands:.2f} bands")
    if correction.local:
        parts.append("light that varies across the cube")
    return ", ".join(parts)
