"""The kernels check no bounds, so every array that would take them astray must be refused."""

import numpy as np
import pytest

from bandwise._kernels.attention import attend
from bandwise._kernels.convolution import Bases, Filters, Packing, convolve, gradients
from bandwise._kernels.filters import PackedFilter, filter_row
from bandwise._kernels.mish import mish_and_slope
from bandwise._kernels.products import PackedMatrix, kernel, kernel_sums
from bandwise._kernels.transformer import PackedAttention, PackedMlp


def ones(*shape):
    return np.ones(shape, np.float32)


def packed_filter(weight, bias, tap=(0, 0, 0)):
    sizes = {"variants": 1, "bands": 1, "band_starts": [0]}
    return PackedFilter(weight, bias, {(0,): [tap]}, activation="relu", **sizes)


def convolution(maps, to_points, from_points, weights, bias, *slopes):
    bases, filters = Bases(to_points, from_points), Filters(PACKING, weights)
    convolve(maps, bases, filters, bias, rectified=False, threads=1)
    gradients(maps, bases, PACKING, filters, *slopes, 1)


PACKING = Packing((32, 32, 1, 3), 1, 0, 1)
MAPS = 2, 4, 5, 32
CALLS = {
    "convolution": (convolution, [MAPS, (6, 4), (6, 4), (6, 3072), (32,), MAPS, MAPS]),
    "product": (lambda matrix, values: PackedMatrix(matrix)(values), [(4, 3), (5, 4)]),
    "kernel": (kernel, [(5, 2, 3), (2, 7, 5)]),
    "sums": (lambda *arrays: kernel_sums(*arrays, 7), [(5, 2, 3), (2, 7, 5), (4, 7)]),
    "mish": (mish_and_slope, [(40,), (40,), (40,)]),
    "filter": (
        lambda weight, bias, *rows: filter_row(packed_filter(weight, bias), None, rows),
        [(4, 3, 1, 2, 2), (4,), (1, 9, 3), (1, 9, 3)],
    ),
    "attention": (
        lambda keys, values, bias, tokens: PackedAttention(keys, values, bias, 1e-6)(tokens),
        [(2, 32, 32), (2, 32, 32), (32,), (3, 5, 32)],
    ),
    "heads": (
        lambda *arrays: attend(*arrays, 2, 1.0, None),
        [(3, 5, 8), (3, 7, 8), (3, 7, 8)],
    ),
    "mlp": (
        lambda *arrays: PackedMlp(arrays[:2], arrays[2:4], 1e-6)(arrays[4]),
        [(64, 32), (64,), (32, 64), (32,), (3, 5, 32)],
    ),
}
DAMAGE = {
    "type": lambda values: values.astype(np.float16),
    "axes": lambda values: values[None],
    "shape": lambda values: ones(*(length + 1 for length in values.shape)),
    "stride": lambda values: values[..., ::-1],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", CALLS)
def test_each_array_is_checked(name, damage):
    call, shapes = CALLS[name]
    call(*(ones(*shape) for shape in shapes))
    for position in range(len(shapes)):
        arrays = [ones(*shape) for shape in shapes]
        arrays[position] = DAMAGE[damage](arrays[position])
        with pytest.raises((TypeError, ValueError), match=r"must|needs"):
            call(*arrays)


def test_a_filter_reads_nothing_outside_its_rows():
    weight, bias, row = ones(4, 3, 1, 1, 1), ones(4), ones(1, 9, 3)
    with pytest.raises(ValueError, match="outside"):
        packed_filter(weight, bias, tap=(0, 1, 0))
    with pytest.raises(ValueError, match="too small"):
        filter_row(packed_filter(weight, bias, tap=(0, 0, 1)), None, [row])
    with pytest.raises(ValueError, match="second filter"):
        filter_row(packed_filter(weight, bias), packed_filter(weight, bias), [row])


def test_there_are_no_more_candidates_than_landmarks():
    with pytest.raises(ValueError, match="fewer landmarks"):
        kernel_sums(ones(5, 2, 3), ones(2, 7, 5), ones(4, 7), 8)
