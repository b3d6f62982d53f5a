"""PyTorch's process-wide switches, set for one job and then put back."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

# Random generators and GPU switches belong to the process, so threads take turns.
_turn = threading.RLock()
_OMP_PAUSE_SOFT = 1


def random_state(device: str) -> dict[str, Tensor]:
    return {
        name: (torch if name == "cpu" else getattr(torch, name)).get_rng_state()
        for name in {"cpu", device}
    }


def set_random_state(state: dict[str, Tensor]) -> None:
    for name, values in state.items():
        (torch if name == "cpu" else getattr(torch, name)).set_rng_state(values.clone())


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    with _turn:
        before = random_state(device)
        torch.default_generator.manual_seed(seed)
        if device != "cpu":
            getattr(torch, device).manual_seed(seed)
        try:
            yield
        finally:
            set_random_state(before)


@contextmanager
def cuda_arithmetic(device: str, *, training: bool = False) -> Iterator[None]:
    """Repeatable kernels. TF32 keeps three digits: enough to train, too few to map exactly."""
    with ExitStack() as stack:
        if device == "cuda":
            stack.enter_context(_turn)
            if training:  # The fused attention kernels sum their gradients in no fixed order.
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            for owner, switch, value in (
                (torch.backends.cuda.matmul, "allow_tf32", training),
                (torch.backends.cudnn, "allow_tf32", training),
                (torch.backends.cudnn, "deterministic", True),
                (torch.backends.cudnn, "benchmark", False),
            ):
                stack.callback(setattr, owner, switch, getattr(owner, switch))
                setattr(owner, switch, value)
        yield


@cache
def _gnu_openmp() -> list[Any]:
    """The loaded copies of GNU OpenMP, on which PyTorch runs its threads under Linux."""
    pools = ThreadpoolController().select(prefix="libgomp").lib_controllers
    return [pool.dynlib for pool in pools]


def _stop_workers() -> None:
    """End this thread's OpenMP workers. The next parallel operation starts new ones."""
    for library in _gnu_openmp():
        if hasattr(library, "omp_pause_resource_all"):
            library.omp_pause_resource_all(_OMP_PAUSE_SOFT)


def _after_fork() -> None:
    global _turn
    _turn = threading.RLock()
    if not all(hasattr(library, "omp_pause_resource_all") for library in _gnu_openmp()):
        torch.set_num_threads(1)  # An old OpenMP cannot stop its workers, so do without them.


# A forked child would wait for ever on OpenMP workers that only its parent has.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_stop_workers, after_in_child=_after_fork)


@contextmanager
def denormals_flushed() -> Iterator[None]:
    """Small gradients and moments sink into a range that many processors compute slowly."""

    def flush(on: bool) -> None:
        torch.set_flush_denormal(on)
        # The mode belongs to a thread, and GNU OpenMP's workers inherit it only as they start.
        _stop_workers()

    before = bool(torch.tensor(torch.finfo(torch.float32).tiny, device="cpu") / 2 == 0)
    flush(True)
    try:
        yield
    finally:
        flush(before)


class SkipInitialisation(TorchFunctionMode):
    """Leaves parameters unfilled, and their memory untouched. Buffers are built as usual."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        name = getattr(func, "__name__", "")
        in_place = name.endswith("_") and not name.endswith(("__", "requires_grad_"))
        return target if in_place and isinstance(target, nn.Parameter) else func(*args, **kwargs)
