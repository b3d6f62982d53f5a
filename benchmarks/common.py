"""Timing, scenes and tables for the benchmarks."""

import time

import numpy as np

import bandwise


def best_times(*functions, repeats=3):
    """Each function's best time in seconds. They take turns, so noise falls on all alike."""
    best = [float("inf")] * len(functions)
    for _ in range(repeats):
        for position, function in enumerate(functions):
            start = time.perf_counter()
            function()
            best[position] = min(best[position], time.perf_counter() - start)
    return best


def matrix_product_rate():
    """Float32 multiply-adds per second: the best of NumPy, PyTorch's BLAS and oneDNN."""
    import torch

    side = 2048
    matrix = torch.randn(side, side)
    image = matrix.view(1, 64, -1, side).permute(0, 3, 1, 2)
    kernel = matrix[:, :, None, None].contiguous(memory_format=torch.channels_last)
    products = (
        # The dilation changes nothing, but keeps the product in oneDNN on one thread too.
        lambda: torch.conv2d(image, kernel, dilation=2),
        lambda: matrix @ matrix,
        lambda: matrix.numpy() @ matrix.numpy(),
    )
    # One library at a time: a pool's idle threads spin for a while and slow the next.
    return side**3 / min(best_times(product, repeats=5)[0] for product in products)


def indian_pines():
    """The bundled scene as (cube, labels)."""
    cube = bandwise.open_cube("indian-pines")
    return cube, bandwise.read_labels("indian-pines", cube)


def large_cube(rows, columns, seed=0):
    """Indian Pines mirrored out to a size, with fresh noise so that no two pixels are equal."""
    values = bandwise.open_cube("indian-pines").read()
    widths = [(0, max(rows - values.shape[0], 0)), (0, max(columns - values.shape[1], 0)), (0, 0)]
    cube = np.pad(values, widths, mode="symmetric")[:rows, :columns].astype(np.uint16)
    cube += np.random.default_rng(seed).integers(0, 8, cube.shape, dtype=np.uint8)
    return cube


def print_table(headings, rows):
    """Print a Markdown table, each row as soon as it is measured."""
    print("|", " | ".join(headings), "|")
    print("|---" * len(headings) + "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
