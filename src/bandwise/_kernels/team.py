"""Kernels on PyTorch's own OpenMP threads.

Those threads spin between PyTorch's operations, so any others would have to share their cores.
"""

import ctypes
from typing import Any

import numpy as np
import torch
from numba import types
from numba.extending import intrinsic

from bandwise.arrays import Array

JOB = types.void(types.CPointer(types.voidptr))
"""A kernel's signature. It gets pointers: one for `next_share`, then one to each array."""

# A name is also sought in the libraries that this one loads. Microsoft's OpenMP lacks it.
_parallel: Any = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
EXISTS = _parallel is not None


def _next_share(context: Any, job: Any) -> tuple[Any, Any]:
    """The lowest number that no thread has taken."""

    def emit(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
        one = context.get_constant(types.int64, 1)
        taken = builder.bitcast(builder.load(values[0]), one.type.as_pointer())
        return builder.atomic_rmw("add", taken, one, "monotonic")

    return types.int64(job), emit


next_share = intrinsic(_next_share)


def run_on_team(kernel: Any, threads: int, *arrays: Array) -> None:
    taken = np.zeros(1, np.int64)
    job = np.array([array.ctypes.data for array in (taken, *arrays)], np.uintp)
    _parallel(kernel.ctypes, job.ctypes, threads, 0)
