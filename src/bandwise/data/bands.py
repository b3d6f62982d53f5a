"""Which of a cube's bands a model uses."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bandwise.errors import BandwiseError

Exclude = str | Iterable[int | str] | None

_NUMBER = r"(\d{1,9}(?:\.\d*)?|\.\d+)"
_UNIT = r"(nm|[uµμ]m)?"
_RANGE = re.compile(rf"{_NUMBER}{_UNIT}(?:[-\u2013:]{_NUMBER}{_UNIT})?", re.IGNORECASE)


@dataclass(frozen=True)
class BandSet:
    """Plain values only: a model file stores these fields as JSON."""

    count: int
    """Stored bands, dropped or not."""
    used: tuple[int, ...]
    """Zero-based positions of the bands that `Cube.spectra` gives, in its order."""
    wavelengths_nm: tuple[float, ...] | None = None
    """One per stored band."""
    scale: float = field(default=1.0, compare=False)
    """The scale factor that the file declares. With `level`, it reveals a file that omits it."""
    level: float | None = field(default=None, compare=False)
    """The typical size of a value, once scaled."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "BandSet":
        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()
        }
        return cls(**fields)

    @property
    def used_wavelengths_nm(self) -> tuple[float, ...] | None:
        return self.wavelengths_nm and tuple(self.wavelengths_nm[band] for band in self.used)


def runs(bands: Iterable[int]) -> list[range]:
    """Band positions as runs of consecutive ones, in the order given."""
    found: list[range] = []
    for band in bands:
        if found and found[-1].stop == band:
            found[-1] = range(found[-1].start, band + 1)
        else:
            found.append(range(band, band + 1))
    return found


def band_list(bands: Iterable[int]) -> str:
    """Zero-based positions as users count and type them: "1-4, 220"."""
    return ", ".join(
        f"{run.start + 1}-{run.stop}" if len(run) > 1 else str(run.stop)
        for run in runs(sorted(bands))
    )


def excluded_bands(
    exclude: str, name: str, count: int, wavelengths_nm: tuple[float, ...] | None
) -> tuple[int, ...]:
    """Zero-based positions of the bands that text such as "1-4,220,1340-1460nm" names."""
    excluded: set[int] = set()
    tight = re.sub(r" ?([-\u2013:]) ?| (?=[^\d.])", r"\1", " ".join(exclude.split()))
    for item in re.findall(r"[^\s,;\[\]]+", tight):
        if not (match := _RANGE.fullmatch(item)):
            raise BandwiseError(
                f"Cannot understand {item!r} in --exclude. Write band numbers, counted from 1, "
                "or wavelengths with their unit: 1-4,220,1340-1460nm."
            )
        low, high = sorted((float(match[1]), float(match[3] or match[1])))
        if not (unit := match[4] or match[2]):
            if low < 1 or high > count or low % 1 or high % 1:
                raise BandwiseError(
                    f"--exclude names band {item}, but {name} has bands 1 to {count}. "
                    f"For wavelengths, add the unit: {item}nm."
                )
            excluded.update(range(int(low) - 1, int(high)))
            continue
        if wavelengths_nm is None:
            raise BandwiseError(
                f"--exclude names {item}, but {name} states no wavelengths. Give band numbers."
            )
        centres = np.array(wavelengths_nm) / (1 if unit.lower() == "nm" else 1000)
        if match[3]:
            within = (centres >= low * (1 - 1e-9)) & (centres <= high * (1 + 1e-9))
            excluded.update(np.flatnonzero(within).tolist())
        elif (distances := np.abs(centres - low)).min() <= np.ptp(centres) / count:
            excluded.add(int(distances.argmin()))
    return tuple(sorted(excluded))
