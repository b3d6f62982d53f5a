"""How many test pixels have a training pixel inside the patch that a network reads."""

from collections.abc import Iterable

import numpy as np

from bandwise.arrays import Floats
from bandwise.assess.ground import tree_of

USUAL_PATCH = 13
"""The side that stands in for a model with no patch. It is HybridSN's, and typical of papers."""


def patches_with_training(train: Floats, test: Floats, sides: Iterable[int]) -> dict[int, int]:
    """For each side of patch, the count among these test places. Places are (pixels, 2)."""
    tree, counts = tree_of(train), {}
    for side in sides:
        # An even patch spans -side / 2 to side / 2 - 1, so its middle lies between pixels.
        middles = test - 0.5 * (side % 2 == 0)
        apart = tree.query(middles, p=np.inf, distance_upper_bound=side / 2)[0]
        counts[side] = int(np.isfinite(apart).sum())
    return counts
