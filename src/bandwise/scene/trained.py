"""The record of which pixels trained a model. It travels in the model file and in its maps."""

import base64
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from bandwise.arrays import Integers
from bandwise.scene.grid import Grid


@dataclass(frozen=True, eq=False)
class TrainedPixels:
    grid: Grid
    """The grid of the cube that trained the model."""
    flat: Integers
    """Ascending row-major indices on that grid."""
    fingerprint: str
    """That cube's `fingerprint`, which recognises it when it has no georeference."""

    def to_json(self) -> dict[str, Any]:
        # Labelled pixels come in runs, so their steps compress a thousandfold.
        steps = np.diff(self.flat, prepend=0).astype("<i8")
        return {
            "grid": self.grid.to_json(),
            "fingerprint": self.fingerprint,
            "count": len(steps),
            "steps": base64.b64encode(zlib.compress(steps.tobytes())).decode(),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "TrainedPixels":
        packed = base64.b64decode(stored["steps"])
        steps = np.frombuffer(zlib.decompressobj().decompress(packed, 8 * stored["count"]), "<i8")
        return cls(Grid.from_json(stored["grid"]), np.cumsum(steps), stored["fingerprint"])
