"""MATLAB 5 files. SciPy lists their variables, but can only load one whole."""

import math
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.io import loadmat, whosmat
from scipy.io.matlab import MatReadError

from bandwise.data.source import Order, Source
from bandwise.errors import BandwiseError
from bandwise.io.cubes.axes import Axes
from bandwise.io.cubes.named_array import Variable
from bandwise.io.cubes.packed import PIECE_BYTES, Packed
from bandwise.io.cubes.raw import RawArray
from bandwise.io.cubes.variables import open_variables

_HEADER_BYTES = 128
_COMPRESSED = 15
_COMPLEX_FLAG = 0x800
_TYPES = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}
_DAMAGE = (ValueError, TypeError, LookupError, OSError, MatReadError, zlib.error, struct.error)


def _inflated(path: Path, start: int) -> Iterator[bytes]:
    stream = zlib.decompressobj()
    with path.open("rb") as file:
        file.seek(start)
        while not stream.eof:
            packed = stream.unconsumed_tail or file.read(PIECE_BYTES // 16)
            piece = stream.decompress(packed, PIECE_BYTES)
            if not packed and not piece:
                raise EOFError("it is cut short")
            yield piece


def _source(path: Path, position: int, shape: tuple[int, ...], name: str, order: Order) -> Source:
    """Find the values of the file's variable at this position, as the MAT-file format lays out."""
    with path.open("rb") as file:
        endian = "<" if file.read(_HEADER_BYTES).endswith(b"IM") else ">"
        tag = struct.Struct(endian + "II")
        for _ in range(position):
            file.seek(tag.unpack(file.read(8))[1], 1)
        start, head = file.tell(), file.read(1024)
    kind, size = tag.unpack_from(head)
    if start + 8 + size > path.stat().st_size:
        raise BandwiseError(
            f"{path} has {path.stat().st_size} bytes, but describes {start + 8 + size}. "
            "It is cut short: copy it again."
        )
    pieces = partial(_inflated, path.absolute(), start + 8)
    if kind == _COMPRESSED:
        head = next(pieces())
    if tag.unpack_from(head, 16)[0] & _COMPLEX_FLAG:
        raise BandwiseError(f"{path} holds complex numbers. Save the cube as real numbers.")
    # Four elements follow the matrix's tag: flags, dimensions, name and values.
    following = 8
    for _ in range(4):
        code, length = tag.unpack_from(head, following)
        if code >> 16:
            # Up to four bytes share the tag's eight.
            code, length, at, following = code & 0xFFFF, code >> 16, following + 4, following + 8
        else:
            at, following = following + 8, following + 8 + -(-length // 8) * 8
    dtype = np.dtype(endian + _TYPES[code])
    if length != math.prod(shape) * dtype.itemsize:
        raise ValueError("an array's size does not fit its shape")
    # MATLAB stores the first axis fastest.
    reverse = tuple(2 - axis for axis in order)
    raw = RawArray(path.absolute(), at, (1, *shape)[-3:][::-1], dtype, reverse)
    if kind == _COMPRESSED:
        return replace(raw.source(name), read=Packed(raw, pieces))
    return replace(raw, offset=start + at).source(name)


def open_matlab5(path: Path, variable: str | None, axes: Axes) -> Source:
    def load(name: str) -> object:
        return loadmat(path, variable_names=[name])[name]

    try:
        variables = [
            Variable(
                name,
                shape,
                partial(load, name),
                partial(_source, path, position, shape),
                numeric=kind in ("double", "single", "logical") or "int" in kind,
            )
            for position, (name, shape, kind) in enumerate(whosmat(path))
        ]
        return open_variables(str(path), variables, variable, axes, usual=(0, 1, 2), matlab=True)
    except BandwiseError:
        raise
    except (*_DAMAGE, EOFError) as error:
        raise BandwiseError(
            f"Cannot read {path} as a MATLAB file: {error}. Copy it again, or save it with -v7.3."
        ) from error
