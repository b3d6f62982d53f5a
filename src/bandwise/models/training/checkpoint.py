"""A run's progress, kept in a safetensors file."""

import json
import time
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from torch import Tensor

from bandwise.files import atomic
from bandwise.progress import log

INTERVAL = 10.0
"""The least time between saves, in seconds."""
_FORMAT = 2
"""Part of a file's identity, so that one whose tensors have other names is passed over."""
_TIME_SHARE = 0.02
_ASSUMED_BYTES_PER_SECOND = 5e8


class Checkpoint:
    """`identity` stands for the data and settings. A file with another is passed over."""

    def __init__(self, path: Path | None, identity: str, size: int) -> None:
        self._path, self._identity = path, f"{_FORMAT}:{identity}"
        self.written = False
        self._wait(size / _ASSUMED_BYTES_PER_SECOND)

    def _wait(self, cost: float) -> None:
        self._next = time.monotonic() + max(INTERVAL, cost / _TIME_SHARE)

    @property
    def due(self) -> bool:
        return self._path is not None and time.monotonic() >= self._next

    def save(self, values: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        if self._path is None:
            return
        start = time.monotonic()
        arrays = {name: each.detach().cpu().contiguous().numpy() for name, each in tensors.items()}
        try:
            with atomic(self._path) as scratch:
                save_file(arrays, scratch, {"identity": self._identity, "run": json.dumps(values)})
            self.written = True
        except (OSError, SafetensorError) as error:
            log.warning(f"Cannot write {self._path} ({error}). Training goes on without it.")
            self._path = None
        self._wait(time.monotonic() - start)

    def load(self) -> tuple[dict[str, Any], dict[str, Tensor]] | None:
        if self._path is None or not self._path.exists():
            return None
        try:
            with safe_open(self._path, "pt") as file:
                header = file.metadata() or {}
                if header.get("identity") == self._identity:
                    self.written = True
                    names = file.keys()
                    return json.loads(header["run"]), {n: file.get_tensor(n) for n in names}
            cause = "comes from other data, settings or code"
        except (OSError, SafetensorError):
            cause = "is damaged"
        log.info(f"The checkpoint {self._path} {cause}, so training starts afresh.")
        return None
