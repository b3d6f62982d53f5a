"""PyTorch's process-wide switches, set for one job and then put back."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from typing import Any

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

# Random generators and GPU switches belong to the process, so threads take turns.
_turn = threading.RLock()
_OMP_PAUSE_SOFT = 1
_LARGE_STEP = 100_000_000
"""Multiply-adds. The products of a smaller step do not repay oneDNN's set-up."""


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


class _WideProducts:
    """While any thread is inside, float32 matrix products go to oneDNN and not to MKL.

    MKL leaves AVX-512 unused on AMD processors, and so runs at half the rate. The switch that
    moves the products also lets oneDNN round to bfloat16, which it does only with Intel's AMX.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._before = threading.Lock(), 0, ""

    @cached_property
    def help(self) -> bool:
        found = getattr(torch.cpu, "get_capabilities", dict)()
        return bool(found.get("avx512_bf16") and not found.get("amx_bf16", True))

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._before = torch.backends.mkldnn.matmul.fp32_precision
                torch.backends.mkldnn.matmul.fp32_precision = "bf16"
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                torch.backends.mkldnn.matmul.fp32_precision = self._before


_wide_products = _WideProducts()


@contextmanager
def arithmetic(device: str, *, step_multiply_adds: int | None = None) -> Iterator[None]:
    """Repeatable kernels: for mapping or, given the size of its steps, for training.

    TF32 keeps three digits: enough to train, too few to map exactly.
    """
    training = step_multiply_adds is not None
    large = step_multiply_adds is None or step_multiply_adds >= _LARGE_STEP
    wide = device == "cpu" and large and _wide_products.help
    with ExitStack() as stack:
        if wide:
            stack.enter_context(_wide_products)
        if device == "cuda":
            stack.enter_context(_turn)
            for owner, switch, value in (
                (torch.backends.cuda.matmul, "allow_tf32", training),
                (torch.backends.cudnn, "allow_tf32", training),
                (torch.backends.cudnn, "deterministic", True),
                (torch.backends.cudnn, "benchmark", False),
            ):
                stack.callback(setattr, owner, switch, getattr(owner, switch))
                setattr(owner, switch, value)
        # Fused attention sums gradients in no fixed order on CUDA, and is slow through oneDNN.
        if training and (wide or device == "cuda"):
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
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
