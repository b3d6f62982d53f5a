"""Bandwise's simulated changes of light, on an array of (rows, columns, bands)."""

import numpy as np

from bandwise.light import simulation

CHANGES = {kind.title: kind.draw for kind in simulation.CHANGES.values()}


def relit(cube, names, dark=0, seed=0):
    """The cube under these changes. `dark` is the part of each value that is not light."""
    rng, cube = np.random.default_rng(seed), np.asarray(cube, np.float32) - dark
    for name in names:
        change = CHANGES[name](simulation.Frame(*cube.shape, np.nanmean(cube)), rng)
        cube = change(cube, *np.indices(cube.shape[:2]))
    return (cube + dark).astype(np.float32)
