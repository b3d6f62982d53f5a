"""Evaluating a network on every core, each with a batch of its own.

That keeps a batch in one core's cache, and no core waits for another between layers.
"""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from bandwise.parallel import Item, thread_count, thread_map

_MOST_WORKERS = 8
"""More would queue for the interpreter's lock, so further cores help these with their layers."""


@cache
def _openmp() -> ThreadpoolController:
    """The OpenMP libraries whose limit binds only the calling thread. Microsoft's binds all."""
    return ThreadpoolController().select(prefix=["libgomp", "libiomp", "libomp"])


def core_count() -> int:
    return min(thread_count(), torch.get_num_threads())


def worker_count() -> int:
    return min(core_count(), _MOST_WORKERS)


def map_on_cores(
    function: Callable[[Item], Tensor], items: Sequence[Item], workers: int
) -> list[Tensor]:
    """Without gradients. The cores are divided among the workers."""
    cores = core_count() // max(min(workers, len(items)), 1)

    def work(item: Item) -> Tensor:
        # PyTorch sets a new thread's limit when first asked, which must not undo ours.
        torch.get_num_threads()
        with _openmp().limit(limits=cores), torch.no_grad():
            return function(item)

    return thread_map(work, items, workers)
