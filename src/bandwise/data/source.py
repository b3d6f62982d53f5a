"""What every format hands to `Cube`: stored values by window, and what the file says of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine

from bandwise.arrays import Array, Floats, Mask
from bandwise.data.grid import Grid, Lookup, Window
from bandwise.data.references import References
from bandwise.errors import BandwiseError

MAX_BANDS = 10_000
MAX_SIDE = 2_000_000
MAX_VALUES = 10**12

Order = tuple[int, ...]
"""The stored positions of the row, column and band axes."""
Bands = Sequence[int] | None
Read = Callable[[Window, Bands], Array]
Area = Callable[[Window], Mask]


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Read
    """(rows, columns, bands) of the given bands or of all, in any memory order. Thread-safe."""
    block_shape: tuple[int, int] = (1, 1)
    """The rows and columns that the file stores together; part of a block costs all of it."""
    files: tuple[Path, ...] = ()
    transform: Affine | None = None
    crs: str | None = None
    lookup: Lookup | None = None
    wavelengths_nm: tuple[float, ...] | None = None
    widths_nm: tuple[float, ...] | None = None
    """Each band's full width at half maximum."""
    bad_bands: tuple[int, ...] = ()
    absorbed_bands: tuple[int, ...] = ()
    """Bands in which water vapour hides the ground. Only a model that has them reads them."""
    excluded: tuple[int, ...] = ()
    """Bands that the user left out."""
    nodata: float | None = None
    valid_range: tuple[float, float] = (-np.inf, np.inf)
    """A stored value outside it is no measurement."""
    ground_spectra: tuple[bytes, ...] = ()
    """Stored spectra that repeat as a border's fill does, and are known to be a class."""
    scales: Floats | float = 1.0
    """A value means `stored * scale + offset`; each is one number, or one per band."""
    offsets: Floats | float = 0.0
    references: References | None = None
    """They apply after the scale and the offset."""
    areas: tuple[Area, ...] = ()
    """A pixel outside any of these has no data."""
    notes: tuple[str, ...] = ()
    dataset: str | None = None
    """The name of the data set that it is, whose labels it then has."""

    def __post_init__(self) -> None:
        check_shape(self.name, self.shape)
        if self.dtype.kind not in "iuf":
            raise BandwiseError(
                f"{self.name} holds values of type {self.dtype}, and a cube needs real numbers. "
                "Save it as integers or floats."
            )
        factors = np.append(self.scales, self.offsets)
        if not (np.isfinite(factors).all() and np.all(self.scales)):
            raise BandwiseError(
                f"{self.name} declares a scale of zero, or a scale or offset that is not finite. "
                "Correct or remove it."
            )

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.shape[0], self.shape[1], self.transform, self.crs, self.lookup)

    @property
    def window(self) -> Window:
        return Window(0, 0, *self.shape[:2])

    @property
    def units(self) -> tuple[tuple[float, ...], ...]:
        """The distinct scales and the distinct offsets."""
        return tuple((*np.unique(values).tolist(),) for values in (self.scales, self.offsets))

    @property
    def scaled(self) -> bool:
        return self.units != ((1.0,), (0.0,))

    def noting(self, *notes: str) -> "Source":
        return replace(self, notes=(*self.notes, *notes))

    def inside(self, window: Window) -> Mask:
        inside = np.ones((window.rows, window.columns), bool)
        for area in self.areas:
            inside &= area(window)
        return inside


def check_shape(name: str, shape: Sequence[int]) -> None:
    size = " x ".join(map(str, shape))
    if len(shape) != 3 or min(shape) < 1:
        raise BandwiseError(
            f"{name} has the shape {size or '()'}, and a cube needs rows x columns x bands. "
            "Check that this is the image and not its labels."
        )
    rows, columns, bands = shape
    if bands > MAX_BANDS or max(rows, columns) > MAX_SIDE or rows * columns * bands > MAX_VALUES:
        raise BandwiseError(
            f"{name} declares {size} (rows x columns x bands). The limits are {MAX_SIDE:,} rows or "
            f"columns, {MAX_BANDS:,} bands and {MAX_VALUES:.0e} values. Check the header, or the "
            "axis order (--axes)."
        )


def stored_slices(window: Window, order: Order) -> tuple[slice, ...]:
    """The window as an index into an array whose axes lie in this order."""
    wanted = (*window.slices, slice(None))
    return tuple(wanted[order.index(axis)] for axis in range(3))


def sliced(values: Any, order: Order) -> Read:
    """Read anything that slices as an array does."""

    def read(window: Window, bands: Bands) -> Array:
        part = np.asarray(values[stored_slices(window, order)]).transpose(order)
        part = part if bands is None else part[:, :, bands]
        return part.astype(part.dtype.newbyteorder("="), copy=False)

    return read


def sliceable(name: str, values: Any, order: Order, chunks: Sequence[int] = (1, 1, 1)) -> Source:
    shape = tuple(values.shape[axis] for axis in order)
    block = (chunks[order[0]], chunks[order[1]])
    return Source(name, shape, values.dtype.newbyteorder("="), sliced(values, order), block)


def squeezed(shape: Sequence[int]) -> tuple[int, ...]:
    """Without leading axes of length one, such as a single time, that make more than three."""
    extra = max(len(shape) - 3, 0)
    return tuple(shape[extra:] if set(shape[:extra]) <= {1} else shape)


def stacked(images: Sequence[Source]) -> Source:
    """Sources of one band each, as the bands of one."""
    dtype = np.result_type(*{image.dtype for image in images})

    def read(window: Window, bands: Bands) -> Array:
        chosen = range(len(images)) if bands is None else bands
        planes = np.empty((len(chosen), window.rows, window.columns), dtype)
        for plane, band in zip(planes, chosen, strict=True):
            plane[...] = images[band].read(window, None)[:, :, 0]
        return planes.transpose(1, 2, 0)

    return replace(images[0], shape=(*images[0].shape[:2], len(images)), dtype=dtype, read=read)
