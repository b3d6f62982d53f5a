"""One array of a file that holds many, whatever the file's format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bandwise.data.source import Order, Source


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    shape: tuple[int, ...]
    load: Callable[[], Any]
    """All its values. Called only for short lists and texts."""
    source: Callable[[str, Order], Source]
    """Its values by window, given the cube's name. An image counts as (1, rows, columns)."""
    dimensions: tuple[str, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    numeric: bool = True

    @property
    def key(self) -> str:
        return self.name.rpartition("/")[2].lower()

    @property
    def length(self) -> int:
        """The length of a list of numbers, which MATLAB stores as a matrix; otherwise 0."""
        longest = max(self.shape, default=0)
        return longest if self.numeric and np.prod(self.shape, dtype=float) == longest else 0

    def attributes_named(self, *keys: str) -> list[Any]:
        found = {str(key).lower(): value for key, value in self.attributes.items()}
        return [found[key] for key in keys if key in found]

    def attribute(self, *keys: str) -> Any:
        return next(map(first_of, self.attributes_named(*keys)), None)


def first_of(value: Any) -> Any:
    """The first item of an attribute or a list, as a plain number or text."""
    items = np.ravel(value)[:1].tolist()
    first = items[0] if items else None
    return first.decode("utf-8", "replace") if isinstance(first, bytes) else first
