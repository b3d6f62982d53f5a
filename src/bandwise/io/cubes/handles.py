"""Open files that wait for their next read. A campaign has more cubes than a process has files."""

import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

_MOST_IDLE = 32
_recent: deque["weakref.ref[Handles]"] = deque()
"""The owner of each idle handle, in the order in which they were given back."""


class Handles:
    """Lends each reading thread a handle of its own. A handle closes when nothing refers to it.

    Every step is one atomic operation on a list, so no lock is needed, nor inherited by a fork.
    """

    def __init__(self, open_handle: Callable[[], Any]) -> None:
        self._open, self._reference = open_handle, weakref.ref(self)
        self._idle: list[Any] = []

    @contextmanager
    def lent(self) -> Iterator[Any]:
        try:
            handle = self._idle.pop()
        except IndexError:
            handle = self._open()
        else:
            with suppress(ValueError, IndexError, RuntimeError):
                _recent.remove(self._reference)
        yield handle
        self._idle.append(handle)
        _recent.append(self._reference)
        with suppress(IndexError):
            while len(_recent) > _MOST_IDLE:
                if oldest := _recent.popleft()():
                    oldest._idle.pop()
