"""Joining groups of labels."""

import numpy as np

from bandwise.arrays import Integers


def joined_groups(groups: Integers, first: Integers, second: Integers) -> Integers:
    """Number the groups from 0, making one of those of pixels `first[i]` and `second[i]`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    names, groups = np.unique(groups, return_inverse=True)
    apart = groups[first] != groups[second]
    links = groups[first[apart]], groups[second[apart]]
    graph = coo_array((np.ones(apart.sum(), bool), links), (len(names), len(names)))
    joined: Integers = connected_components(graph, directed=False)[1][groups]
    return joined
