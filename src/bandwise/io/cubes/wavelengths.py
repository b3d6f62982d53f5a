"""Band centres as files write them, turned into nanometres."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

_NANOMETRES_PER_UNIT = {
    r"nm|nanomet(er|re)s?": 1.0,
    r"[uµμ]m|microns?|micromet(er|re)s?": 1e3,
    r"mm|millimet(er|re)s?": 1e6,
    r"m|met(er|re)s?": 1e9,
    r"angstroms?": 0.1,
}
_NUMBER = r"(?<![\d.])(\d{1,6}(?:\.\d+)?(?:e[-+]?\d+)?)"
_WITH_UNIT = re.compile(_NUMBER + r"[ _]?(nm|nanomet|[uµμ]m|micro)", re.IGNORECASE)
_BARE = re.compile(r"(?:wavelength\W*)?" + _NUMBER, re.IGNORECASE)


def in_nanometres(centres: ArrayLike, unit: str | None) -> tuple[float, ...] | None:
    """None unless these are wavelengths. Without a unit, their size tells nm from micrometres."""
    values = np.asarray(centres, np.float64).ravel()
    unit = (unit or "").strip().lower()
    # Some products give a band that is switched off the wavelength 0.
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        return None
    if unit in ("index", "ghz", "mhz"):
        return None
    if re.fullmatch(r"wavenumbers?|cm\^?-1|1/cm", unit):
        values = np.divide(1e7, values, out=np.zeros_like(values), where=values > 0)
        unit = "nm"
    factors = (factor for key, factor in _NANOMETRES_PER_UNIT.items() if re.fullmatch(key, unit))
    factor = next(factors, None)
    if factor is None and len(values) > 2 and values[0] <= 1 and (np.diff(values) == 1).all():
        return None
    # Headers often name the wrong one of these two units, and no imager leaves room for doubt.
    if factor in (None, 1.0, 1e3):
        factor = 1e3 if values.max() < 100 else 1.0
    return tuple(round(float(value) * factor, 4) for value in values)


def from_band_names(names: Sequence[str | None]) -> tuple[float, ...] | None:
    """Wavelengths in names such as "band 1 (418.24 Nanometers)", "0.418um" or "418.24"."""
    texts = [(name or "").strip() for name in names]
    with_unit = [match for text in texts if (match := _WITH_UNIT.search(text))]
    if len(with_unit) == len(texts):
        return in_nanometres([match[1] for match in with_unit], "nm")
    bare = [float(match[1]) for text in texts if (match := _BARE.fullmatch(text))]
    # Small whole numbers count bands, and so do numbers that go up in ones.
    counting = all(value.is_integer() for value in bare) and (
        min(bare, default=0) < 300 or (np.diff(bare) == 1).all()
    )
    return in_nanometres(bare, None) if len(bare) == len(texts) and not counting else None
