"""Checks of what a model file holds. Compiled loops trust every shape and index they are given."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bandwise.arrays import Array
from bandwise.errors import BandwiseError
from bandwise.features.projection import Projection

FLOAT = (np.float32, np.float64)
INTEGER = (np.int32, np.int64)


def require(condition: object, fault: str) -> None:
    """Refuse the model unless the condition holds. The caller names the file."""
    if not condition:
        raise BandwiseError(f"Its {fault}. Copy it again, or fit it again.")


def whole_number(values: Mapping[str, Any], name: str, lowest: int, highest: float) -> int:
    value = values.get(name)
    require(
        type(value) is int and lowest <= value <= highest,
        f"value {name!r} is {value!r}, and must be a whole number from {lowest} to {highest}",
    )
    return int(values[name])


def positive_number(values: Mapping[str, Any], name: str) -> float:
    value = values.get(name)
    require(
        isinstance(value, int | float) and 0 < value < math.inf,
        f"value {name!r} is {value!r}, and must be a positive number",
    )
    return float(values[name])


class StoredArrays:
    """Hands out a model's arrays, each checked against those that were taken before it."""

    def __init__(self, arrays: Mapping[str, Array], **sizes: int) -> None:
        self.remaining = dict(arrays)
        self.sizes = sizes
        """The length of each named dimension met so far."""

    def take(
        self, name: str, dtypes: DTypeLike | tuple[DTypeLike, ...], *dimensions: int | str
    ) -> Array:
        """The array, if it is finite and has one of these types and these dimensions.

        A dimension is a length or a name. The first array to use a name sets its length, which
        may not be zero.
        """
        require(name in self.remaining, f"array {name!r} is missing")
        array = self.remaining.pop(name)
        allowed = dtypes if isinstance(dtypes, tuple) else (dtypes,)
        require(array.dtype in allowed, f"array {name!r} has the wrong type, {array.dtype}")
        for dimension, length in zip(dimensions, array.shape, strict=False):
            if isinstance(dimension, str) and length:
                self.sizes.setdefault(dimension, length)
        shape = tuple(self.sizes.get(d, d) if isinstance(d, str) else d for d in dimensions)
        require(array.shape == shape, f"array {name!r} has the shape {array.shape}, not {shape}")
        require(np.isfinite(array).all(), f"array {name!r} holds values that are not finite")
        return array

    def take_projection(self, *, may_scale_bands: bool = False) -> Projection:
        """The projection, which sets the dimensions "bands" and "features".

        With `may_scale_bands`, its weights may be one factor for each band, instead of a matrix.
        """
        centre = self.take("projection.centre", FLOAT, "bands")
        if may_scale_bands and np.ndim(self.remaining.get("projection.weights", 0)) == 1:
            weights = self.take("projection.weights", FLOAT, "bands")
            self.sizes["features"] = len(weights)
        else:
            weights = self.take("projection.weights", FLOAT, "bands", "features")
        return Projection(centre, weights, bool(self.take("projection.unit_range", bool, 1)[0]))

    def require_all_taken(self) -> None:
        require(not self.remaining, f"arrays {sorted(self.remaining)} are no part of such a model")
