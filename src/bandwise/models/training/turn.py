"""A training run's hold on what PyTorch shares between threads."""

import threading
from contextlib import ExitStack
from typing import Self

import torch

from bandwise.models.training.runtime import cuda_arithmetic, random_state, seeded, set_random_state
from bandwise.parallel import waiting

_thread = threading.local()


class Turn(ExitStack):
    """A context in which the random generators go on from their state when it was made.

    On CUDA each thread queues its kernels on a stream of its own, and gives up its turn while
    they run. So several runs can share a GPU, and each ends as it would have alone.
    """

    def __init__(self, device: str) -> None:
        super().__init__()
        self._device = device
        self._state = random_state(device)
        if device == "cuda":
            self._default = torch.cuda.default_generators[torch.cuda.current_device()]
            # Graphs that drew from one generator would also share its counter on the device.
            self._generator = self._default.clone_state()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(seeded(0, self._device))
            if self._device == "cuda":
                self._use_own_stream(stack)
            set_random_state(self._state)
            stack.enter_context(cuda_arithmetic(self._device, training=True))
            self.push(stack.pop_all())
        return self

    def _use_own_stream(self, stack: ExitStack) -> None:
        streams, host = vars(_thread), torch.cuda.current_stream()
        own = streams[str(host.device)] = streams.get(str(host.device)) or torch.cuda.Stream()
        own.wait_stream(host)
        stack.enter_context(torch.cuda.stream(own))
        # After an error, no tensor may be freed while queued kernels still use it.
        stack.push(lambda error, *_: own.synchronize() if error else None)
        stack.callback(self._default.graphsafe_set_state, self._default.graphsafe_get_state())
        self._default.graphsafe_set_state(self._generator)

    def wait(self) -> None:
        """Until the device has done all that it was given."""
        if self._device != "cuda":
            return
        self._state, done = random_state("cuda"), torch.cuda.current_stream().record_event()
        self.close()
        with waiting():
            done.synchronize()
        self.__enter__()
