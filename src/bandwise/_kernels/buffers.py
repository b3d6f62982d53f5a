"""The arrays that kernels read and write: checking them, making them and finding them."""

from math import prod

import numpy as np

from bandwise.arrays import Array, Floats

_CACHE_LINE = 64
"""In bytes. A vector that straddles two lines takes longer to load."""


def check(name: str, values: Array, *shape: int | None, contiguous: bool = True) -> None:
    """Refuse all but float32 values of this shape, in which None stands for any length.

    Unless they must be `contiguous`, it is enough that they are adjacent along the last axis.
    """
    if values.dtype != np.float32 or not values.flags.aligned:
        raise TypeError(f"The {name} must be aligned float32 values, and are {values.dtype}.")
    if values.ndim != len(shape) or any(
        wanted not in (None, found) for wanted, found in zip(shape, values.shape, strict=True)
    ):
        raise ValueError(f"The {name} must have the shape {shape}, and have {values.shape}.")
    adjacent = values.shape[-1] == 1 or values.strides[-1] == values.itemsize
    if not values.flags.c_contiguous and (contiguous or not adjacent):
        raise ValueError(f"The {name} must be contiguous, and have the strides {values.strides}.")


def address(values: Floats) -> int:
    """Where an array begins, counted in float32 values. It must outlive every use of that."""
    return values.ctypes.data // 4


def empty(*shape: int) -> Floats:
    """Uninitialised float32 values that begin on a cache line."""
    size = 4 * prod(shape)
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, np.float32, memory, -memory.ctypes.data % _CACHE_LINE)


def packed(values: Floats) -> Floats:
    """A contiguous float32 copy, which nothing outside the kernel's owner can change."""
    copy = empty(*values.shape)
    copy[...] = values
    return copy
