"""Matrix products and kernel sums in which every sum runs from its first term to its last."""

import numpy as np

from bandwise._kernels.buffers import address, check, empty, packed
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
from bandwise.arrays import Floats
from bandwise.parallel import compiled

_CACHED_ROWS = 96
"""As many rows of a factor as stay in the nearest cache. A multiple of `ROWS`."""


@compiled("void(i8, i8, i8, i8, i8, i8)")
def _multiply(left: int, rows: int, depth: int, panels: int, out: int, width: int) -> None:
    """(rows, depth) times panels of (depth, LANES), into (rows, width)."""
    for first in range(0, rows, _CACHED_ROWS):
        for column in range(0, width, LANES):
            right = panels + column * depth
            for row in range(first, min(first + _CACHED_ROWS, rows), ROWS):
                count = rows - row
                total = multiply_add(
                    filled(0.0), left + row * depth, depth, count, 1, right, LANES, depth
                )
                store(total, out + row * width + column, width, count)


class PackedMatrix:
    """`values @ matrix`."""

    def __init__(self, matrix: Floats) -> None:
        check("weights", matrix, None, None, contiguous=False)
        self._depth, self._width = matrix.shape
        padded = np.pad(matrix, ((0, 0), (0, -self._width % LANES)))
        panels = padded.reshape(self._depth, padded.shape[1] // LANES, LANES)
        self._panels = packed(panels.swapaxes(0, 1))

    def __call__(self, values: Floats) -> Floats:
        check("values", values, None, self._depth)
        rows, width = len(values), len(self._panels) * LANES
        out = empty(rows, width)
        _multiply(address(values), rows, self._depth, address(self._panels), address(out), width)
        return out[:, : self._width]


@compiled("void(f4[:, :, ::1], i8, f4[:, ::1])")
def _lay_along_lanes(points: Floats, scale: int, lanes: Floats) -> None:
    """Give each point a lane: its features at this scale, then its square, then a 1."""
    features = points.shape[2]
    for point in range(len(points)):
        square = np.float32(0)
        for feature in range(features):
            value = points[point, scale, feature]
            lanes[feature, point] = value
            square += value * value
        lanes[features, point], lanes[features + 1, point] = square, 1


@compiled("void(f4[::1], f4, f4[::1])", fastmath={"contract"})
def _add_askey(squares: Floats, share: float, total: Floats) -> None:
    """Askey's kernel (1 - d / 32)^32. The floor keeps slow subnormal numbers away."""
    for i in range(len(total)):
        value = np.float32(1) - np.sqrt(abs(squares[i])) * np.float32(1 / 32)
        value = value if value > np.float32(0.5) else np.float32(0.5)
        for _ in range(5):
            value *= value
        total[i] += share * value


@compiled("void(f4[:, :, ::1], f4[:, :, ::1], f4[:, ::1], f4[::1], f4[::1])")
def _kernel_of_lanes(
    points: Floats, landmarks: Floats, lanes: Floats, squares: Floats, kernel: Floats
) -> None:
    """Fill a flat (landmarks, LANES) kernel for at most `LANES` points."""
    scales, count, depth = landmarks.shape
    kernel.fill(0)
    for scale in range(scales):
        _lay_along_lanes(points, scale, lanes)
        for first in range(0, count, _CACHED_ROWS):
            some = landmarks[scale, first : first + _CACHED_ROWS]
            _multiply(start_of(some), len(some), depth, start_of(lanes), start_of(squares), LANES)
            _add_askey(squares, 1 / scales, kernel[first * LANES : (first + len(some)) * LANES])


@compiled("void(f4[:, :, ::1], f4[:, :, ::1], f4[:, ::1], f4[::1], f4[::1], f4[:, ::1])")
def _kernel(
    points: Floats, landmarks: Floats, lanes: Floats, squares: Floats, kernel: Floats, out: Floats
) -> None:
    for first in range(0, len(points), LANES):
        some = points[first : first + LANES]
        _kernel_of_lanes(some, landmarks, lanes, squares, kernel)
        for point in range(len(some)):
            for landmark in range(out.shape[1]):
                out[first + point, landmark] = kernel[landmark * LANES + point]


@compiled(
    "void(f4[:, :, ::1], f4[:, :, ::1], f4[:, ::1], f4[::1], f4[::1], "
    "f4[:, ::1], i8, f4[:, ::1], f4[::1])"
)
def _kernel_sums(
    points: Floats,
    landmarks: Floats,
    lanes: Floats,
    squares: Floats,
    kernel: Floats,
    coefficients: Floats,
    candidates: int,
    sums: Floats,
    greatest: Floats,
) -> None:
    outputs, count = coefficients.shape
    results = np.empty((max(outputs, ROWS), LANES), np.float32)
    for first in range(0, len(points), LANES):
        some = points[first : first + LANES]
        _kernel_of_lanes(some, landmarks, lanes, squares, kernel)
        largest = filled(0.0)
        for row in range(0, candidates, ROWS):
            largest = maximum(
                largest, load(start_of(kernel) + row * LANES, LANES, candidates - row)
            )
        store(largest, start_of(results), LANES, ROWS)
        for point in range(len(some)):
            greatest[first + point] = 0
            for row in range(ROWS):
                greatest[first + point] = max(greatest[first + point], results[row, point])
        _multiply(
            start_of(coefficients), outputs, count, start_of(kernel), start_of(results), LANES
        )
        for point in range(len(some)):
            for output in range(outputs):
                sums[first + point, output] = results[output, point]


def _checked(points: Floats, landmarks: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """The arguments of `_kernel_of_lanes`."""
    check("landmarks", landmarks, None, None, None)
    scales, count, depth = landmarks.shape
    check("points", points, None, scales, depth - 2)
    lanes = packed(np.zeros((depth, LANES)))
    # Numba would take a read-only array for another type.
    points, landmarks = (np.require(each, requirements="W") for each in (points, landmarks))
    return points, landmarks, lanes, empty(_CACHED_ROWS * LANES), empty(count * LANES)


def kernel(points: Floats, landmarks: Floats) -> Floats:
    """(points, landmarks): the mean over scales of Askey's kernel.

    `points` is (count, scales, features). `landmarks` is (scales, count, features + 2): rows whose
    product with a point, followed by its square and a 1, is a squared distance.
    """
    arguments = _checked(points, landmarks)
    out = empty(len(points), landmarks.shape[1])
    _kernel(*arguments, out)
    return out


def kernel_sums(
    points: Floats, landmarks: Floats, coefficients: Floats, candidates: int
) -> tuple[Floats, Floats]:
    """`kernel(points, landmarks) @ coefficients.T`, and each point's greatest kernel.

    The greatest is sought among the first `candidates` landmarks, and is 0 if there are none.
    """
    arguments = _checked(points, landmarks)
    check("coefficients", coefficients, None, landmarks.shape[1])
    if candidates > landmarks.shape[1]:
        raise ValueError(f"There are fewer landmarks than the {candidates} candidates.")
    sums, greatest = empty(len(points), len(coefficients)), empty(len(points))
    _kernel_sums(*arguments, coefficients, candidates, sums, greatest)
    return sums, greatest
