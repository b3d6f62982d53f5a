"""The loops of `convolution`, for one group of patches.

A matrix takes the rows of the maps to points, and each point has a filter of its own over columns
and bands. Points are (point, column, patch, feature), so a column tap meets one unbroken run of
pixels, and no work is spent on padding.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import carray

from bandwise._kernels.registers import (
    LANES,
    ROWS,
    filled,
    load,
    maximum,
    multiply_add,
    start_of,
    store,
)
from bandwise._kernels.team import JOB, next_share
from bandwise.arrays import Floats, Integers
from bandwise.parallel import compiled

SIDE = np.dtype([(name, np.int64) for name in ("rows", "columns", "features", "basis", "points")])
"""The sizes of the inputs or of the results, and the address of their (points, rows) matrix."""
FILTERS = np.dtype([(name, np.int64) for name in ("panels", "taps", "padding", "weights", "step")])
"""The weights of one point begin a `step` after those of the last."""
BATCH = np.dtype(
    [(name, np.int64) for name in ("patches", "shares", "group", "rectified", "weights")]
)
"""`weights` counts those of all the points."""

_STAGGER = 16
"""Values between two points, which keep them from meeting in one set of the cache."""


class _Points(NamedTuple):
    start: int
    step: int
    pixels: int
    features: int
    """Rounded up to whole panels."""


@compiled()
def _points(side: Any, patches: int, room: Floats) -> _Points:
    features, pixels = -(-side.features // LANES) * LANES, side.columns * patches
    start = -(-start_of(room) // LANES) * LANES
    return _Points(start, pixels * features + _STAGGER, pixels, features)


@compiled()
def _room(side: Any, patches: int) -> Floats:
    step = side.columns * patches * (side.features + LANES) + _STAGGER
    return np.zeros(side.points * step + LANES, np.float32)


@compiled()
def _to_points(side: Any, maps: int, patches: int, points: _Points) -> None:
    pitch = side.columns * side.features
    for patch in range(patches):
        for column in range(side.columns):
            for lane in range(0, side.features, LANES):
                lane = min(lane, side.features - LANES)
                source = maps + patch * side.rows * pitch + column * side.features + lane
                target = points.start + (column * patches + patch) * points.features + lane
                for point in range(0, side.points, ROWS):
                    count, left = side.points - point, side.basis + point * side.rows
                    if side.basis:
                        total = multiply_add(
                            filled(0.0), left, side.rows, count, 1, source, pitch, side.rows
                        )
                    else:
                        total = load(source + point * pitch, pitch, count)
                    store(total, target + point * points.step, points.step, count)


@compiled()
def _to_rows(side: Any, maps: int, patches: int, points: _Points, bias: int, floor: float) -> None:
    pitch = side.columns * side.features
    for patch in range(patches):
        for column in range(side.columns):
            for lane in range(0, side.features, LANES):
                lane = min(lane, side.features - LANES)
                source = points.start + (column * patches + patch) * points.features + lane
                target = maps + patch * side.rows * pitch + column * side.features + lane
                for row in range(0, side.rows, ROWS):
                    count, left = side.rows - row, side.basis + row
                    total = load(bias + lane, 0, ROWS) if bias else filled(0.0)
                    if side.basis:
                        total = multiply_add(
                            total, left, 1, count, side.rows, source, points.step, side.points
                        )
                    else:
                        total = total + load(source + row * points.step, points.step, count)
                    store(maximum(total, floor), target + row * pitch, pitch, count)


@compiled()
def _filter(
    filters: Any, panels: Integers, count: int, patches: int, inputs: _Points, out: _Points
) -> None:
    for point in range(count):
        for panel in range(len(panels)):
            first, depth, place = panels[panel, 0], panels[panel, 1], panels[panel, 2]
            sums = out.start + point * out.step + panel * LANES
            for x in range(0, out.pixels, ROWS):
                store(filled(0.0), sums + x * out.features, out.features, out.pixels - x)
            for tap in range(filters.taps):
                shift = (tap - filters.padding) * patches
                right = filters.weights + point * filters.step + place + tap * depth * LANES
                stop = min(out.pixels, inputs.pixels - shift)
                for x in range(max(0, -shift), stop, ROWS):
                    left = inputs.start + point * inputs.step + (x + shift) * inputs.features
                    total = load(sums + x * out.features, out.features, stop - x)
                    total = multiply_add(
                        total, left + first, inputs.features, stop - x, 1, right, LANES, depth
                    )
                    store(total, sums + x * out.features, out.features, stop - x)


@compiled()
def _add_gradient(
    filters: Any,
    panels: Integers,
    count: int,
    patches: int,
    inputs: _Points,
    out: _Points,
    offset: int,
) -> None:
    """Of the weights, `offset` after the filters' address."""
    for point in range(count):
        for panel in range(len(panels)):
            first, depth, place = panels[panel, 0], panels[panel, 1], panels[panel, 2]
            for tap in range(filters.taps):
                shift = (tap - filters.padding) * patches
                x = max(0, -shift)
                pixels = min(out.pixels, inputs.pixels - shift) - x
                left = inputs.start + point * inputs.step + (x + shift) * inputs.features + first
                right = out.start + point * out.step + x * out.features + panel * LANES
                sums = filters.weights + offset + point * filters.step + place + tap * depth * LANES
                for k in range(0, depth, ROWS):
                    total = load(sums + k * LANES, LANES, depth - k)
                    total = multiply_add(
                        total, left + k, 1, depth - k, inputs.features, right, out.features, pixels
                    )
                    store(total, sums + k * LANES, LANES, depth - k)


@compiled()
def _pass_back(slopes: Floats, results: Floats, rectified: int, out: Floats, sums: Floats) -> None:
    """The gradient before any ReLU, and its sum over the pixels."""
    for pixel in range(len(slopes)):
        for feature in range(slopes.shape[1]):
            slope = slopes[pixel, feature]
            shut = (results[pixel, feature] <= 0) & (rectified != 0)
            out[pixel, feature] = slope = np.float32(0) if shut else slope
            sums[feature] += slope


@compiled()
def _groups(batch: Any, share: int) -> Integers:
    """The patches at which a share's even groups begin, and the last one ends."""
    first, last = batch.patches * share // batch.shares, batch.patches * (share + 1) // batch.shares
    count = -(-(last - first) // batch.group)
    edges: Integers = first + np.arange(count + 1) * (last - first) // count
    return edges


@compiled(JOB, for_c=True)
def forward(job: Any) -> None:
    """Its arrays: the batch, both sides, the filters, their panels, maps, results and biases."""
    batch, sides = carray(job[1], 1, BATCH)[0], carray(job[2], 2, SIDE)
    near, far, filters = sides[0], sides[1], carray(job[3], 1, FILTERS)[0]
    panels = carray(job[4], (filters.panels, 3), np.int64)
    maps = carray(job[5], (batch.patches, near.rows * near.columns * near.features), np.float32)
    results = carray(job[6], (batch.patches, far.rows * far.columns * far.features), np.float32)
    bias, floor = start_of(carray(job[7], 1, np.float32)), 0 if batch.rectified else -np.inf
    near_room, far_room = _room(near, batch.group), _room(far, batch.group)
    share = next_share(job)
    while share < batch.shares:
        edges = _groups(batch, share)
        for group in range(len(edges) - 1):
            first, patches = edges[group], edges[group + 1] - edges[group]
            inputs, out = _points(near, patches, near_room), _points(far, patches, far_room)
            _to_points(near, start_of(maps[first]), patches, inputs)
            _filter(filters, panels, near.points, patches, inputs, out)
            _to_rows(far, start_of(results[first]), patches, out, bias, floor)
        share = next_share(job)


@compiled(JOB, for_c=True)
def backward(job: Any) -> None:
    """Its arrays: the batch, both sides, the filters and the mirrored ones, the panels of each,
    maps, results, and the gradients of the results, the maps and each share's biases.

    The first filters' address is that of each share's gradient. With no mirrored panels, the
    maps get no gradient.
    """
    batch, sides = carray(job[1], 1, BATCH)[0], carray(job[2], 2, SIDE)
    near, far, both = sides[0], sides[1], carray(job[3], 2, FILTERS)
    panels = carray(job[4], (both[0].panels, 3), np.int64)
    mirrored = carray(job[5], (both[1].panels, 3), np.int64)
    near_shape = batch.patches, near.rows * near.columns * near.features
    far_shape = batch.patches * far.rows * far.columns, far.features
    maps, results = carray(job[6], near_shape, np.float32), carray(job[7], far_shape, np.float32)
    slopes, of_maps = carray(job[8], far_shape, np.float32), carray(job[9], near_shape, np.float32)
    of_bias = carray(job[10], (batch.shares, far.features), np.float32)
    near_room, far_room = _room(near, batch.group), _room(far, batch.group)
    passed = np.empty((batch.group * far.rows * far.columns, far.features), np.float32)
    share = next_share(job)
    while share < batch.shares:
        edges = _groups(batch, share)
        for group in range(len(edges) - 1):
            first, patches = edges[group], edges[group + 1] - edges[group]
            own = slice(first * far.rows * far.columns, (first + patches) * far.rows * far.columns)
            _pass_back(slopes[own], results[own], batch.rectified, passed, of_bias[share])
            inputs, out = _points(near, patches, near_room), _points(far, patches, far_room)
            _to_points(near, start_of(maps[first]), patches, inputs)
            _to_points(far, start_of(passed), patches, out)
            _add_gradient(both[0], panels, near.points, patches, inputs, out, share * batch.weights)
            if len(mirrored):
                _filter(both[1], mirrored, near.points, patches, out, inputs)
                _to_rows(near, start_of(of_maps[first]), patches, inputs, 0, -np.inf)
        share = next_share(job)
