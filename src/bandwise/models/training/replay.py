"""Whole training steps, replayed as CUDA graphs.

A GPU runs a small network's kernels several times faster than Python can launch them one by one.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bandwise.networks.spec import is_built_in


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    result: Tensor


def replayable(module: nn.Module) -> bool:
    """A replay skips the Python, so it serves only networks known to decide nothing there."""
    return is_built_in(module) and not hasattr(module, "auxiliary_loss")


class Replay:
    """Equal to `work`, whose result lasts until the next call.

    Each shape of the inputs runs once as it is, and is then recorded.
    """

    def __init__(self, work: Callable[..., Tensor]) -> None:
        self._work = work
        self._recordings: dict[tuple[torch.Size, ...], _Recording | None] = {}

    def _record(self, inputs: list[Tensor]) -> _Recording:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            return _Recording(graph, inputs, self._work(*inputs))

    def __call__(self, *inputs: Tensor) -> Tensor:
        shapes = tuple(each.shape for each in inputs)
        if shapes not in self._recordings:
            self._recordings[shapes] = None
            return self._work(*inputs)
        recording = self._recordings[shapes] or self._record([each.clone() for each in inputs])
        self._recordings[shapes] = recording
        for place, values in zip(recording.inputs, inputs, strict=True):
            place.copy_(values)
        recording.graph.replay()
        return recording.result
