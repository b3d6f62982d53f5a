"""An open HDF5 file, as the reader of a product sees it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bandwise.data.source import Source
from bandwise.io.cubes.axes import Axes
from bandwise.io.cubes.named_array import Variable, first_of


@dataclass(frozen=True, eq=False)
class Hdf5File:
    name: str
    root: Any
    variables: Mapping[str, Variable]
    wanted: str | None
    """The array that the user named."""
    array: Callable[[str | None, Axes], Source]
    """Opens an array with what the common conventions say of it. The user's axes prevail."""

    def attribute(self, key: str, group: str = "/") -> Any:
        return first_of(self.root[group].attrs.get(key))

    def text(self, name: str) -> str:
        return str(first_of(self.variables[name].load())) if name in self.variables else ""

    def image(self, name: str) -> Source:
        return self.variables[name].source(self.name, (1, 2, 0))


def wkt(system: object) -> str:
    """Of an EPSG code or a description. An unknown one raises RuntimeError."""
    from pyproj import CRS

    text = str(system).strip().removesuffix(".0")
    return CRS.from_user_input(int(text) if text.isdecimal() else text).to_wkt()


def without_water_vapour(source: Source, windows_nm: Iterable[Sequence[float]]) -> Source:
    centres = source.wavelengths_nm or ()
    inside = {
        band for low, high in windows_nm for band, nm in enumerate(centres) if low <= nm <= high
    }
    return replace(source, absorbed_bands=tuple(sorted(inside)))
