"""Float32 matrix products at the full rate of AMD's AVX-512 processors.

PyTorch sends them to MKL, which leaves those instructions unused on AMD. Allowing bfloat16 sends
them to oneDNN instead, which is twice as fast, and rounds to bfloat16 only with Intel's AMX.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

_lock = threading.RLock()
_hosts_setting: list[str] = []
"""Once for each thread that is inside `wide_products`."""


@cache
def onednn_is_faster() -> bool:
    found: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    amd = found.get("avx512_bf16") and not found.get("amx_bf16", True)
    return bool(amd and torch.backends.mkldnn.is_available())


def _switch(*, wide: bool) -> None:
    with _lock:
        if _hosts_setting:
            setting = "bf16" if wide else _hosts_setting[0]
            torch.backends.mkldnn.matmul.fp32_precision = setting  # type: ignore[attr-defined]


@contextmanager
def wide_products(wanted: bool) -> Iterator[None]:
    """The switch belongs to the process, so the last thread to leave puts it back."""
    if not (wanted and onednn_is_faster()):
        yield
        return
    with _lock:
        setting = torch.backends.mkldnn.matmul.fp32_precision  # type: ignore[attr-defined]
        _hosts_setting.append(_hosts_setting[0] if _hosts_setting else setting)
        _switch(wide=True)
    try:
        yield
    finally:
        with _lock:
            _switch(wide=len(_hosts_setting) > 1)
            _hosts_setting.pop()


def through_mkl(operation: Callable[[], Tensor]) -> Tensor:
    """Exempt one operation and its gradient, whose products are too small for oneDNN's set-up."""
    if not _hosts_setting:
        return operation()
    _switch(wide=False)
    result = operation()
    _switch(wide=True)
    if result.grad_fn:
        result.grad_fn.register_prehook(lambda *_: _switch(wide=False))
        result.grad_fn.register_hook(lambda *_: _switch(wide=True))
    return result
