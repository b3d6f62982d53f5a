"""How many test pixels have a training pixel inside the patch that a network reads."""

from collections.abc import Collection

import numpy as np

from bandwise.arrays import Floats
from bandwise.assess.ground import tree_of

USUAL_PATCH = 13
"""The side that stands in for a model with no patch. It is HybridSN's, and typical of papers."""


def patches_with_training(train: Floats, test: Floats, sides: Collection[int]) -> dict[int, int]:
    """For each side of patch, the count among these test places. Places are (pixels, 2)."""
    tree, reach = tree_of(train), max(sides) / 2
    # An even patch spans -side / 2 to side / 2 - 1, so its middle lies between pixels.
    apart = {
        odd: tree.query(test - (0 if odd else 0.5), p=np.inf, distance_upper_bound=reach)[0]
        for odd in {side % 2 for side in sides}
    }
    return {side: int((apart[side % 2] < side / 2).sum()) for side in sides}
