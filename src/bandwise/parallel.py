"""Threads for array code that releases the interpreter lock."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar, cast

import numpy  # noqa: F401  (loads the BLAS that the controller must find)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

_worker = threading.local()
_limiting_blas = threading.Lock()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def thread_count() -> int:
    """As many threads as the BLAS began with: it heeds CPU affinity and OMP_NUM_THREADS."""
    return max((int(pool["num_threads"]) for pool in _blas().info()), default=os.cpu_count() or 1)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold the BLAS to one thread, unless another call already does.

    The limit belongs to the process. A second caller would take the first one's limit for the
    host's own, and put it back for good.
    """
    if not _limiting_blas.acquire(blocking=False):
        yield
        return
    try:
        thread_count()  # Its first call must see the host's limit, and not this one.
        with _blas().limit(limits=1):
            yield
    finally:
        _limiting_blas.release()


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], most: int | None = None
) -> list[Result]:
    """Map over all cores, or at `most` so many. Each runs its own matrix products, in its cache.

    A nested call runs in line, on the thread that made it.
    """
    items, stop = list(items), getattr(_worker, "stop", None)

    def call(item: Item) -> Result:
        if stop is not None and stop.is_set():
            raise Cancelled
        return function(item)

    def begin() -> None:
        _worker.busy, _worker.stop = True, stop

    threads = min(most or thread_count(), len(items))
    if threads <= 1 or getattr(_worker, "busy", False):
        return [call(item) for item in items]
    with one_blas_thread(), ThreadPoolExecutor(threads, initializer=begin) as pool:
        return list(pool.map(call, items))


class Cancelled(BaseException):
    """The work is no longer wanted. Like Ctrl-C, it is no error for that work to handle."""


@contextmanager
def cancelled_by(stop: threading.Event) -> Iterator[None]:
    """Once the event is set, this thread's work raises `Cancelled` at its next mapped item."""
    _worker.stop = stop
    try:
        yield
    finally:
        _worker.stop = None


def chunks(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def even_chunks(length: int, count: int) -> list[slice]:
    """At most `count` of them."""
    return chunks(length, -(-length // count))


def compiled(
    *signatures: Any, for_c: bool = False, **options: Any
) -> Callable[[Function], Function]:
    """`numba.njit`, free of the interpreter lock, and cached on disk if any folder is writable."""
    from numba import cfunc, njit

    kind = cfunc if for_c else partial(njit, nogil=True)
    jit = partial(kind, *signatures, error_model="numpy", **options)

    def decorate(function: Function) -> Function:
        try:
            return cast(Function, jit(cache=True)(function))
        except RuntimeError:  # Numba found no folder, so each process compiles for itself.
            return cast(Function, jit()(function))

    return decorate
