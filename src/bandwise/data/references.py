"""White and dark references, which turn a camera's counts into reflectance, column by column."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.errors import BandwiseError
from bandwise.memo import once_each_within

LARGEST_REFLECTANCE = 2.0
"""A cube whose typical value is larger holds counts, or has lost its scale."""

_DEAD = 0.02
"""A detector element is dead if its white signal is below this share of its band's usual one."""
_KEPT_BYTES = 1 << 26


@dataclass(frozen=True, eq=False)
class References:
    white: str
    """This and `dark` are the files' names."""
    dark: str | None
    load: Callable[[], tuple[Floats, Floats]]
    """The mean line of each, (columns, stored bands)."""
    found: bool = False
    """Whether they lay beside the cube, and were not asked for."""

    @property
    def note(self) -> str:
        dark = f"the dark reference {self.dark}" if self.dark else "no dark one"
        return f"Turned counts into reflectance by the white reference {self.white} and {dark}."

    def apply(self, spectra: Floats, columns: Integers, bands: Integers) -> None:
        """Calibrate (rows, columns, bands) in place. A dead element takes a neighbouring band's."""
        dark, gain = _table(self)[:, columns][..., bands]
        spectra -= dark
        spectra *= gain
        if (dead := gain == 0).any():
            positions = np.arange(len(bands))
            before = np.maximum.accumulate(np.where(dead, -1, positions), axis=1)
            stand_in = np.where(before < 0, dead.argmin(axis=1)[:, None], before)
            column, band = np.nonzero(dead)
            spectra[:, column, band] = spectra[:, column, stand_in[dead]]


@once_each_within(_KEPT_BYTES, lambda table: table.nbytes)
def _table(references: References) -> Floats:
    """The dark level and the gain, which is 0 for a dead element."""
    white, dark = references.load()
    signal = np.nan_to_num(white - dark, posinf=0, neginf=0)
    live = signal > _DEAD * np.abs(np.median(signal, axis=0))
    if live.mean() < 0.5:
        raise BandwiseError(
            f"The white reference {references.white} is no brighter than "
            f"{references.dark or 'zero'}. Check that the white and dark files are not swapped."
        )
    gain = np.divide(1, signal, out=np.zeros(signal.shape), where=live)
    return np.stack([np.where(live, dark, 0), gain]).astype(np.float32)
