"""Choosing bands by the structural similarity (SSIM) of their images, with no labels.

The ranking is SR-SSIM: Xu et al., IEEE TGRS 59(11), 2021, doi:10.1109/TGRS.2020.3048138.
"""

from functools import reduce
from itertools import pairwise

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.parallel import chunks, thread_map

_CHUNK_VALUES = 1 << 18
_MOST_ROUNDS = 100
"""Moving boundaries in turn settles in a few rounds, but nothing rules out a cycle."""


def structural_similarity(spectra: Floats, windows: Integers, value_range: float) -> Floats:
    """(bands, bands): the mean SSIM of Wang et al. (2004). A window lists rows of `spectra`."""
    (count, pixels), bands = windows.shape, spectra.shape[1]

    def total(part: slice) -> Floats:
        values = spectra[windows[part]].mT / np.float32(value_range)
        means = values.mean(axis=2, keepdims=True)
        centred = (values - means) / np.float32(np.sqrt(pixels - 1))
        similarity: Floats = np.ones(1, np.float32)
        for vectors, floor in (means, 0.01**2), (centred, 0.03**2):
            halves = (np.square(vectors).sum(axis=2, keepdims=True) + floor / 2) / 2
            similarity = similarity * (vectors @ vectors.mT + floor / 2) / (halves + halves.mT)
        summed: Floats = similarity.sum(axis=0, dtype=np.float64)
        return summed

    # Each thread's task adds up many chunks, so that few partial sums are held.
    small = chunks(count, _CHUNK_VALUES // bands**2 + 1)
    tasks = chunks(len(small), 256)
    sums = thread_map(lambda some: reduce(np.add, map(total, small[some])), tasks)
    mean: Floats = np.sum(sums, axis=0) / count
    return mean


def _stretched(values: Floats) -> Floats:
    stretched: Floats = (values - values.min()) / (np.ptp(values) or 1)
    return stretched


def ranked_bands(similarity: Floats) -> Integers:
    """Best first: a good band is very like its nearest, and unlike any that is more so."""
    bands = len(similarity)
    if bands == 1:
        return np.zeros(1, np.intp)
    pairs = np.sort(similarity[np.triu_indices(bands, 1)])[::-1]
    first = max(len(pairs) // 20, 1)
    cut_off = pairs[first - 1 : max(len(pairs) // 10 - 1, first)].mean()
    near = (similarity > cut_off) & ~np.eye(bands, dtype=bool)
    closeness = (similarity * near).sum(axis=1) / np.maximum(near.sum(axis=1), 1)
    order = np.argsort(-closeness, kind="stable")
    likeness = np.empty(bands)
    likeness[order] = np.tril(similarity[np.ix_(order, order)], -1).max(axis=1)
    likeness[order[0]] = likeness[order[1:]].min()
    distance = np.sqrt(1 - likeness.clip(0, 1) ** 2)
    return np.argsort(-_stretched(closeness) * _stretched(distance), kind="stable")


def _best_cut(correlation: Floats) -> int:
    """Where correlation across the cut is least for that within its sides, of two or more."""
    pairs = np.triu(correlation)
    before = np.cumsum(pairs.sum(axis=0))[1:-2]
    after = np.cumsum(pairs.sum(axis=1)[::-1])[::-1][2:-1]
    across = pairs.sum() - before - after
    return 2 + int((across / np.maximum(before * after, 1e-12)).argmin())


def band_runs(covariance: Floats, count: int) -> list[slice]:
    """`count` runs of neighbouring bands: equal at first, then moved to where correlation dips."""
    deviations = np.sqrt(np.maximum(np.diag(covariance), 1e-150))
    correlation = np.abs(covariance / np.outer(deviations, deviations))
    edges = [len(covariance) * n // count for n in range(count + 1)]
    for _ in range(_MOST_ROUNDS):
        earlier = edges.copy()
        for n in range(1, count):
            start, stop = edges[n - 1], edges[n + 1]
            if stop - start >= 4:
                edges[n] = start + _best_cut(correlation[start:stop, start:stop])
        if edges == earlier:
            break
    return [slice(*ends) for ends in pairwise(edges)]
