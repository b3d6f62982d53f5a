"""Float32 matrix products at the full rate of AMD's AVX-512 processors.

PyTorch sends them to MKL, which leaves those instructions unused on AMD. Allowing bfloat16 sends
them to oneDNN instead, which is twice as fast, and rounds to bfloat16 only with Intel's AMX.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

_lock = threading.Lock()
_hosts_setting: list[str] = []
"""Once for each thread that is inside `wide_products`."""


@cache
def onednn_is_faster() -> bool:
    found: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    amd = found.get("avx512_bf16") and not found.get("amx_bf16", True)
    return bool(amd and torch.backends.mkldnn.is_available())


def products_are_wide() -> bool:
    return bool(_hosts_setting)


@contextmanager
def wide_products(wanted: bool) -> Iterator[None]:
    """The switch belongs to the process, so the last thread to leave puts it back."""
    if not (wanted and onednn_is_faster()):
        yield
        return
    switch = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    with _lock:
        _hosts_setting.append(_hosts_setting[0] if _hosts_setting else switch.fp32_precision)
        switch.fp32_precision = "bf16"
    try:
        yield
    finally:
        with _lock:
            setting = _hosts_setting.pop()
            if not _hosts_setting:
                switch.fp32_precision = setting
