"""Labels that a model firmly contradicts while they are held out. They are often slips."""

from typing import NamedTuple

import numpy as np

from bandwise.arrays import Floats, Integers

_FIRM = 0.5
"""The least confidence in the other class."""
_MOST = 20


class Doubt(NamedTuple):
    row: int
    """With `column`, a pixel of the point or polygon, on the scene's grid."""
    column: int
    pixels: int
    reference: int
    verdict: int
    confidence: float


def firmest(
    rows: Integers,
    columns: Integers,
    pixels: Integers,
    reference: Integers,
    verdict: Integers,
    confidence: Floats,
) -> list[Doubt]:
    """Of groups with these figures, those that are most firmly contradicted."""
    order = np.argsort(-confidence, kind="stable")
    order = order[((verdict != reference) & (confidence > _FIRM))[order]][:_MOST]
    table = rows, columns, pixels, reference, verdict, confidence.astype(float).round(4)
    return list(map(Doubt, *(column[order].tolist() for column in table)))
