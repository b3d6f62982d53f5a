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
    r"cm|centimet(er|re)s?": 1e7,
    r"angstroms?|å": 0.1,
}
_NUMBER = r"(?<![\d.])(\d{1,6}(?:[.,]\d+)?(?:e[-+]?\d+)?)"
_WITH_UNIT = re.compile(_NUMBER + r"[ _(\[]{0,2}(nm|nanomet|[uµμ]m|micro)", re.IGNORECASE)
# A number that ends a name, after nothing, a bracket, or a word that can stand for a band.
_BARE = re.compile(
    r"(?:^|[(\[]|(?<![a-z])(?:(?:b|band|channel)[ _]?(?:\d+[^a-z\d.])?|wave_?length|w|wv?l|lambda"
    r"|^nm|[rx]|sr|rrs|rho[a-z]?|refl(?:ectance)?|rad(?:iance)?))[\s_:=)\]-]{0,4}"
    + _NUMBER
    + r"[)\]]?$",
    re.IGNORECASE,
)
_KEY = re.compile(
    r"(?!good|bad|.*(fwhm|width|unit|range|min|max|shift|offset|error|uncert|resol|step|_def$))"
    r"(.*wave_?lengths?.*|wls?|wvls?|wavelen|waves?|lambdas?|list_cw_[a-z]+|cwl?"
    r"|(bands?_?)?cent(er|re)s|bands?_?cent(er|re))(_(nm|um))?"
)


def names_wavelengths(key: str) -> bool:
    """Whether a field, tag or variable of this name holds band centres."""
    return bool(_KEY.fullmatch(re.sub(r"\W+", "_", key[:100].lower()).strip("_")))


def list_items(text: str) -> list[str]:
    """The items of a list such as `{450, 550}`, `[450 550]` or `450 nm; 550 nm`."""
    return re.findall(r"""[^][(){}'"\s,;]+(?: (?:nm|nanomet|[uµμ]m|micro)\w*)?""", text, re.I)


def from_texts(texts: Sequence[str], unit: str | None) -> tuple[float, ...] | None:
    """Wavelengths from a text for each band, which holds a number and perhaps its unit."""
    found = [re.fullmatch(r"([-+.\d]+(?:e[-+]?\d+)?) *(\D*)", text.strip(), re.I) for text in texts]
    if not (matches := [match for match in found if match]) or len(matches) < len(texts):
        return None
    try:
        return in_nanometres([float(match[1]) for match in matches], matches[0][2] or unit)
    except ValueError:
        return None


def in_nanometres(centres: ArrayLike, unit: str | None) -> tuple[float, ...] | None:
    """None unless these are wavelengths. Without a unit, their size tells nm from micrometres."""
    values = np.asarray(centres, np.float64).ravel()
    unit = (unit or "").strip().lower()
    # Some products give a band that is switched off the wavelength 0.
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        return None
    if unit in ("index", "ghz", "mhz") or values.max() > 1e12:
        return None
    if re.fullmatch(r"wavenumbers?|cm\^?-1|1/cm", unit):
        values = np.divide(1e7, values, out=np.zeros_like(values), where=values > 1e-3)
        unit = "nm"
    factors = (factor for key, factor in _NANOMETRES_PER_UNIT.items() if re.fullmatch(key, unit))
    factor = next(factors, None)
    if factor is None and len(values) > 2 and values[0] <= 1 and (np.diff(values) == 1).all():
        return None
    # Headers often name the wrong one of these two units, and no imager leaves room for doubt.
    if factor in (None, 1.0, 1e3):
        factor = 1e9 if values.max() < 1e-4 else 1e3 if values.max() < 100 else 1.0
    return tuple(round(float(value) * factor, 4) for value in values)


def widths_in_nanometres(
    widths: ArrayLike, centres_nm: tuple[float, ...] | None
) -> tuple[float, ...] | None:
    """None unless there is one for each band. Their size beside the bands' span tells the unit."""
    values = np.asarray(widths, np.float64).ravel()
    if not centres_nm or len(values) != len(centres_nm) or not 0 < values.sum() < np.inf:
        return None
    in_micrometres = values.sum() < np.ptp(centres_nm) / 100
    return tuple((values * (1000 if in_micrometres else 1)).tolist())


def from_band_names(names: Sequence[str | None]) -> tuple[float, ...] | None:
    """Wavelengths in names such as "band 1 (418.24 Nanometers)", "0.418um", "Rrs_418" or "418"."""
    texts = [(name or "").strip()[-300:] for name in names]

    def numbers(pattern: re.Pattern[str]) -> list[float] | None:
        found = [float(m[1].replace(",", ".")) for text in texts if (m := pattern.search(text))]
        # One number for all the bands is part of some other name.
        return found if len(found) == len(texts) and len(set(found)) >= len(found) / 2 else None

    if (with_unit := numbers(_WITH_UNIT)) is not None:
        return in_nanometres(with_unit, "nm")
    if not (bare := numbers(_BARE)):
        return None
    # Small whole numbers count bands, and so do numbers that go up in ones.
    counting = all(value.is_integer() for value in bare) and (
        min(bare) < 300 or (np.diff(bare) == 1).all()
    )
    return None if counting else in_nanometres(bare, None)
