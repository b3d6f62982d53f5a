"""Threads for array code that releases the interpreter lock."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar, cast

import numpy  # noqa: F401  (loads the BLAS that the controller must find)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

_worker = threading.local()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def thread_count() -> int:
    """As many threads as the BLAS began with: it heeds CPU affinity and OMP_NUM_THREADS."""
    return max((int(pool["num_threads"]) for pool in _blas().info()), default=os.cpu_count() or 1)


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map over all cores. Each thread runs its own matrix products, so its data stays in cache.

    A nested call runs in line, on the thread that made it.
    """
    items = list(items)
    threads = min(thread_count(), len(items))
    if threads <= 1 or getattr(_worker, "busy", False):
        return [function(item) for item in items]
    with (
        _blas().limit(limits=1),
        ThreadPoolExecutor(threads, initializer=setattr, initargs=(_worker, "busy", True)) as pool,
    ):
        return list(pool.map(function, items))


def chunks(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def compiled(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit`, cached on disk and free of the interpreter lock, keeping the signature."""
    from numba import njit

    return cast(
        "Callable[[Function], Function]",
        njit(cache=True, nogil=True, error_model="numpy", **options),
    )
