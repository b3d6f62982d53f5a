"""Which of a cube's bands a model uses."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BandSet:
    """Plain values only: a model file stores these fields as JSON."""

    count: int
    """Stored bands, dropped or not."""
    used: tuple[int, ...]
    """Zero-based positions of the bands that `Cube.spectra` gives, in its order."""
    wavelengths_nm: tuple[float, ...] | None = None
    """One per stored band."""

    @property
    def used_wavelengths_nm(self) -> tuple[float, ...] | None:
        return self.wavelengths_nm and tuple(self.wavelengths_nm[band] for band in self.used)
