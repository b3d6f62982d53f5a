"""Simulated captures of a laboratory: fruit on a dark belt, as a line camera's counts."""

from pathlib import Path

import numpy as np

from bandwise.arrays import Floats

_WAVELENGTHS = np.linspace(420, 1000, 30)
_COLUMNS = 40
_DARK = 100
_CHLOROPHYLL = {"ripe": 0.45, "unripe": 0.7}
"""The depth of the absorption at 675 nm, which varies a little from fruit to fruit."""
_FRUITS = 8


def write_captures(folder: Path) -> None:
    """Both sides of each fruit, their references and manifest, and a later capture of four more."""
    folder.mkdir()
    rng, classes = np.random.default_rng(0), list(_CHLOROPHYLL)
    lamp = 3000 * rng.uniform(0.8, 1.2, (1, _COLUMNS, len(_WAVELENGTHS)))

    def capture(name: str, *spectra: Floats) -> None:
        reflectance = np.vstack([_on_belt(spectrum, rng) for spectrum in spectra])
        _write_envi(folder / name, _DARK + lamp * rng.normal(reflectance, 0.005))

    _write_envi(folder / "white", _DARK + lamp)
    _write_envi(folder / "dark", np.full(lamp.shape, _DARK))
    rows = ["cube,class,group,white,dark"]
    for number in range(1, _FRUITS + 1):
        spectrum = _spectrum(state := classes[number % 2], rng)
        for name in (f"fruit{number}-front", f"fruit{number}-back"):
            capture(name, spectrum)
            rows.append(f"{name}.hdr,{state},fruit{number},white.hdr,dark.hdr")
    (folder / "captures.csv").write_text("\n".join(rows) + "\n", encoding="utf-8")
    capture("belt", *(_spectrum(state, rng) for state in ("ripe", "unripe", "unripe", "ripe")))


def _spectrum(state: str, rng: np.random.Generator) -> Floats:
    absorbed = rng.normal(_CHLOROPHYLL[state], 0.03) * np.exp(-(((_WAVELENGTHS - 675) / 50) ** 2))
    spectrum: Floats = np.interp(_WAVELENGTHS, [480, 560, 750], [0.1, 0.45, 0.7]) * (1 - absorbed)
    return spectrum


def _on_belt(spectrum: Floats, rng: np.random.Generator) -> Floats:
    """A round fruit, darker toward its rim."""
    rows, columns = np.indices((_COLUMNS, _COLUMNS)) - rng.uniform(17, 23, (2, 1, 1))
    outward = np.hypot(rows, columns)[..., None] / rng.uniform(10, 14)
    return np.where(outward < 1, spectrum * (1 - 0.3 * outward**2), 0.04)


def _write_envi(stem: Path, counts: Floats) -> None:
    rows, columns, bands = counts.shape
    counts.round().astype("<u2").tofile(stem.with_suffix(".raw"))
    stem.with_suffix(".hdr").write_text(
        f"ENVI\nlines = {rows}\nsamples = {columns}\nbands = {bands}\n"
        "data type = 12\ninterleave = bip\nbyte order = 0\nwavelength units = nm\n"
        f"wavelength = {{{', '.join(f'{centre:g}' for centre in _WAVELENGTHS)}}}\n",
        encoding="utf-8",
    )
