"""A convolution over row, column and band for a batch of patches, and its gradients.

Maps are (patches, rows, columns, features), with at least `LANES` features. `winograd` has the
loops, and `networks.layers.training_convolutions` the matrices that they apply.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from bandwise._kernels import winograd
from bandwise._kernels.buffers import address, check, empty
from bandwise._kernels.panels import deal_panels
from bandwise._kernels.registers import LANES
from bandwise._kernels.team import run_on_team
from bandwise.arrays import Array, Floats

_GROUP_PIXELS = 64
"""Patches are taken together until a row has this many pixels. More would not stay in cache."""


class Packing:
    """Where the kernels want the weights of one row: (outputs, channels, band taps, columns)."""

    def __init__(self, shape: tuple[int, ...], bands: int, band_padding: int, padding: int) -> None:
        outputs, channels, band_taps, self.taps = shape
        starts = range(-band_padding, bands + band_padding - band_taps + 1)
        panels = deal_panels(
            np.arange(1, prod(shape) + 1).reshape(*shape[:3], 1, -1), bands, starts
        )
        blocks = {each.pattern: each.weights.ravel() for each in panels}
        places = dict(zip(blocks, np.cumsum([0, *map(len, blocks.values())]), strict=False))
        table = [(each.first, each.weights.shape[2], places[each.pattern]) for each in panels]
        self.panels, self.padding = np.array(table, np.int64), padding
        self.inputs, self.outputs = bands * channels, len(starts) * outputs
        self.order = np.concatenate(list(blocks.values()))
        """The weights' numbers, counted from 1. A 0 stands for a zero."""


class Filters(NamedTuple):
    packing: Packing
    weights: Floats
    """(points, values) in the packing's order, or (1, values) for every point."""

    def record(self, points: int) -> tuple[int, ...]:
        packing, shared = self.packing, len(self.weights) == 1
        check("weights", self.weights, 1 if shared else points, len(packing.order))
        step = 0 if shared else len(packing.order)
        return len(packing.panels), packing.taps, packing.padding, address(self.weights), step


class Bases(NamedTuple):
    """(points, rows) matrices for the maps and for the results. None keeps the rows as they are."""

    maps: Floats | None
    results: Floats | None


def _result_shape(maps: Floats, bases: Bases, packing: Packing) -> tuple[int, ...]:
    check("maps", maps, None, None, None, max(packing.inputs, LANES))
    patches, rows, columns, _ = maps.shape
    rows = rows if bases.results is None else bases.results.shape[1]
    shape = patches, rows, columns + 2 * packing.padding - packing.taps + 1, packing.outputs
    if min(shape) < 1 or packing.outputs < LANES:
        raise ValueError(f"The results need {LANES} features of a pixel, and would be {shape}.")
    return shape


def _sizes(
    maps: Floats, results: Floats, bases: Bases, threads: int, rectified: bool, weights: int = 0
) -> tuple[Array, Array, int]:
    """The kernels' batch and sides, and the number of points."""
    points = maps.shape[1] if bases.maps is None else len(bases.maps)
    sides = []
    for values, basis in zip((maps, results), bases, strict=True):
        if basis is not None:
            check("basis", basis, points, values.shape[1])
        elif values.shape[1] != points:
            raise ValueError("Rows that change their basis must change it back.")
        sides.append((*values.shape[1:], 0 if basis is None else address(basis), points))
    shares = min(threads, len(maps))
    group = min(-(-_GROUP_PIXELS // results.shape[2]), -(-len(maps) // shares))
    batch = np.array([(len(maps), shares, group, rectified, weights)], winograd.BATCH)
    return batch, np.array(sides, winograd.SIDE), points


def convolve(
    maps: Floats, bases: Bases, filters: Filters, bias: Floats, *, rectified: bool, threads: int
) -> Floats:
    results = empty(*_result_shape(maps, bases, filters.packing))
    check("biases", bias, results.shape[3])
    batch, sides, points = _sizes(maps, results, bases, threads, rectified)
    record = np.array([filters.record(points)], winograd.FILTERS)
    panels = filters.packing.panels
    run_on_team(winograd.forward, threads, batch, sides, record, panels, maps, results, bias)
    return results


def gradients(
    maps: Floats,
    bases: Bases,
    packing: Packing,
    mirrored: Filters | None,
    rectified: Floats | None,
    slopes: Floats,
    threads: int,
) -> tuple[Floats, Floats, Floats]:
    """Of the maps, and each thread's part of those of the packed weights and of the biases.

    `slopes` is the gradient of the results, and `rectified` the results if a ReLU made them.
    Without the `mirrored` filters, which lead from results to maps, the first is empty.
    """
    results = slopes if rectified is None else rectified
    for name, values in ("slopes", slopes), ("results", results):
        check(name, values, *_result_shape(maps, bases, packing))
    if mirrored and _result_shape(slopes, Bases(*bases[::-1]), mirrored.packing) != maps.shape:
        raise ValueError("The mirrored filters must lead back to the maps.")
    distinct = 1 if bases.maps is None else len(bases.maps)
    of_weights = np.zeros((threads, distinct, len(packing.order)), np.float32)
    of_bias = np.zeros((threads, packing.outputs), np.float32)
    of_maps = empty(len(maps) if mirrored else 0, *maps.shape[1:])
    batch, sides, points = _sizes(
        maps, slopes, bases, threads, rectified is not None, of_weights[0].size
    )
    records = np.zeros(2, winograd.FILTERS)
    records[0] = Filters(packing, of_weights[0]).record(points)
    if mirrored:
        records[1] = mirrored.record(points)
    panels = packing.panels, (mirrored.packing if mirrored else packing).panels
    arrays = maps, results, slopes, of_maps, of_bias
    run_on_team(winograd.backward, threads, batch, sides, records, *panels, *arrays)
    return of_maps, of_weights, of_bias
