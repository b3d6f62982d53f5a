"""What every figure shares: a style, and images as data that a page can hold."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from bandwise.arrays import Array, Integers
from bandwise.data.colours import UNKNOWN_COLOUR
from bandwise.data.legend import Legend

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@contextmanager
def figure(width: float, height: float) -> Iterator["Figure"]:
    """A figure, in inches. Draw and save it inside the block, where the style holds."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(
        {
            # A class named "$5 to $10" is no formula.
            "text.parse_math": False,
            "text.usetex": False,
            "font.size": 10,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
            # The browser sets the text, in any script that the reader has a font for.
            "svg.fonttype": "none",
            "svg.hashsalt": "bandwise",
        }
    ):
        yield Figure(figsize=(width, height), layout="constrained")


def data_uri(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def figure_bytes(drawn: "Figure", kind: str) -> bytes:
    buffer = io.BytesIO()
    drawn.savefig(buffer, format=kind, metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def image_uri(pixels: Array, *, photograph: bool = False) -> str:
    """uint8 RGBA, pixel for pixel, or with some loss if it is a large photograph."""
    buffer = io.BytesIO()
    lossy = photograph and pixels.size > 400_000
    Image.fromarray(pixels).save(buffer, "webp" if lossy else "png", quality=85, method=0)
    return data_uri(buffer.getvalue(), "webp" if lossy else "png")


def paint(ids: Integers, legend: Legend) -> Array:
    """A map as uint8 RGBA: clear where it holds no class."""
    colours = np.array([(*entry.colour, 255) for entry in legend], np.uint8)
    positions = np.searchsorted(legend.ids, ids) % len(legend)
    pixels: Array = colours[positions] * (legend.ids[positions] == ids)[..., None]
    pixels[ids == legend.unknown] = (*UNKNOWN_COLOUR, 255)
    return pixels
