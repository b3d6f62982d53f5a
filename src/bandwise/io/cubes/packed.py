"""Arrays that are compressed as one stream, which cannot be read by window until unpacked."""

import shutil
import threading
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import gettempdir, mkdtemp

import numpy as np

from bandwise.arrays import Array
from bandwise.data.grid import Window
from bandwise.data.source import Bands, Read, sliced
from bandwise.errors import BandwiseError
from bandwise.io.cubes.raw import RawArray
from bandwise.progress import progress

PIECE_BYTES = 1 << 22
_IN_MEMORY_BYTES = 1 << 26
_ALL_IN_MEMORY_BYTES = 1 << 27
"""Once the open cubes hold this much together, further ones are unpacked into files."""
_held: "weakref.WeakKeyDictionary[Packed, int]" = weakref.WeakKeyDictionary()
_held_lock = threading.Lock()


class Packed:
    """Unpacks on the first read: a small array into memory, a large one into a temporary file."""

    def __init__(self, raw: RawArray, pieces: Callable[[], Iterable[bytes]]) -> None:
        """`raw` has the packed file's path, and describes the unpacked stream."""
        self._raw, self._pieces = raw, pieces
        self._lock = threading.Lock()
        self._read: Read | None = None

    def __call__(self, window: Window, bands: Bands) -> Array:
        with self._lock:
            if self._read is None:
                self._read = self._unpack()
        return self._read(window, bands)

    def _copy(self, write: Callable[[bytes], object]) -> None:
        raw, size = self._raw, 0
        try:
            with progress(f"Unpacking {raw.path.name}", raw.end, "bytes") as advance:
                # Read to the end, where the checksum is.
                for piece in self._pieces():
                    size += len(piece)
                    if size > raw.end + PIECE_BYTES:
                        break
                    write(piece)
                    advance(len(piece))
        except (zlib.error, zipfile.BadZipFile, EOFError) as error:
            raise BandwiseError(f"{raw.path} is damaged ({error}). Copy it again.") from error
        if not raw.end <= size <= raw.end + PIECE_BYTES:
            raise BandwiseError(
                f"{raw.path} unpacks to {size} bytes, but declares {raw.end}. Copy it again."
            )

    def _unpack(self) -> Read:
        raw = self._raw
        with _held_lock:
            fits = raw.end <= _IN_MEMORY_BYTES and sum(_held.values()) < _ALL_IN_MEMORY_BYTES
            _held[self] = raw.end * fits
        if fits:
            data = bytearray()
            self._copy(data.extend)
            return sliced(np.ndarray(raw.stored_shape, raw.dtype, data, raw.offset), raw.order)
        if shutil.disk_usage(gettempdir()).free < raw.end:
            raise BandwiseError(
                f"{raw.path} cannot be read in parts, and unpacking it needs {raw.end / 1e9:.1f} "
                f"GB in {gettempdir()}. Free that space, set TMPDIR, or save it as ENVI."
            )
        folder = Path(mkdtemp(prefix="bandwise-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        with (folder / "cube").open("wb") as file:
            self._copy(file.write)
        return replace(raw, path=folder / "cube").read
