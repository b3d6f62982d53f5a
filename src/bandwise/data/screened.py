"""What screening found out about a cube."""

from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Array, Integers
from bandwise.data.bands import band_list
from bandwise.data.validity import ValidityRule

ABSORBED = "absorbed by water vapour"


@dataclass(frozen=True, eq=False)
class Screening:
    pixels: Array
    """Stored values (pixels, bands) of the valid pixels that were seen."""
    places: Integers
    """Their (row, column)."""
    valid_share: float
    exact: bool
    """Whether every pixel was seen."""
    unwanted: dict[str, tuple[int, ...]]
    """Bands that the user or the file ruled out, by reason."""
    empty: tuple[int, ...]
    """Bands without data in all or much of the scene."""
    patchy: tuple[int, ...]
    """Bands that go so that the pixels which lack them can stay."""
    constant: tuple[int, ...]
    rule: ValidityRule
    spikes: int = 0
    """How many pixels were seen with a value beyond the rule's size."""
    border_pixels: int = 0
    """How many of the cube's pixels hold a border's fill, as far as the sample tells."""

    @property
    def dropped(self) -> dict[str, tuple[int, ...]]:
        """Zero-based positions of the bands that are not used, by reason."""
        constant = self.constant if len(self.pixels) > 1 else ()
        found = {"without data": self.empty, "with gaps": self.patchy, "constant": constant}
        reasons = self.unwanted | found
        return {reason: bands for reason, bands in reasons.items() if bands}

    @property
    def live_bands(self) -> Integers:
        gone = [band for bands in self.dropped.values() for band in bands]
        return np.setdiff1d(np.arange(self.pixels.shape[1]), gone)

    @property
    def spare_bands(self) -> Integers:
        """Dropped bands that a model which needs them can still read."""
        return np.array([*self.unwanted[ABSORBED], *self.patchy], int)

    @property
    def notes(self) -> list[str]:
        dropped = "; ".join(f"{band_list(bands)} {why}" for why, bands in self.dropped.items())
        count = sum(map(len, self.dropped.values()))
        notes = [f"Dropped {count} of {self.pixels.shape[1]} bands: {dropped}."] if count else []
        if self.spikes:
            notes.append(
                f"Pixels with a value beyond {self.rule.size:.3g} in size, a thousand times "
                f"the scene's brightest, are taken as no-data ({self.spikes:,} seen)."
            )
        if self.rule.borders:
            count = self.border_pixels
            share = f"{count:,}" if self.exact else f"about {count:,}" if count else "a few"
            starts = (f"{spectrum[self.live_bands[0]]:g}" for spectrum in self.rule.borders)
            notes.append(
                f"A border of one exactly repeated spectrum ({', '.join(starts)} in the first "
                f"band) is taken as no-data: {share} pixels. If it is a class, label it."
            )
        for outage in self.rule.outages:
            notes.append(
                f"Bands {band_list(np.flatnonzero(outage.silent).tolist())} are all zero in some "
                "bright pixels. That is taken as a gap in one detector's data."
            )
        if self.rule.bridges:
            notes.append(
                "Many pixels lack a few values. Those are interpolated from the bands beside them."
            )
        return notes
