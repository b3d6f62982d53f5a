"""Where a layer may take a path of its own for the processor."""

import torch
from torch import Tensor


def runs_eagerly_on_cpu(values: Tensor) -> bool:
    """False on a GPU, in other precisions, and while a network is exported or its work counted."""
    return (
        values.device.type == "cpu"
        and values.dtype == torch.float32
        and not torch.overrides.has_torch_function((values,))
        and not (torch.compiler.is_compiling() or torch.jit.is_tracing())  # type: ignore[attr-defined, no-untyped-call]
    )
