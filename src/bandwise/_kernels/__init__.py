"""Hand-written vector kernels, each of which has a slower library form elsewhere.

They are built on Numba's internals and work on raw addresses. No address leaves this package:
its public names take NumPy arrays, and check their shapes, types and strides first.
Importing a module compiles it, so ask `compiles` before importing one.
"""

from functools import cache
from importlib import import_module
from typing import Literal

from bandwise.progress import log

Kernels = Literal["products", "filters", "transformer", "attention", "mish", "convolution"]


@cache
def compiles(module: Kernels) -> bool:
    """Whether this module of kernels can run here."""
    try:
        import_module(f"{__name__}.{module}")
    except Exception as error:  # noqa: BLE001  (Numba and LLVM fail in many ways)
        log.warning(
            f"Numba cannot compile the {module} kernels, so slower library code runs instead: "
            f"{type(error).__name__}: {error}"
        )
        return False
    return True
