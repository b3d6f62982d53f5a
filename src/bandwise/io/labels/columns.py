"""An attribute of many features, as the distinct values that people meant by it."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from bandwise.arrays import Array, Integers
from bandwise.data.legend import MAX_ID
from bandwise.data.matching import name_key

_QUANTITY = re.compile(r"[<>+-]?\d*[.,]?\d+(e[+-]?\d+)? ?%?")


@dataclass(frozen=True, eq=False)
class Column:
    """An attribute as its distinct values, with the spellings of one value merged."""

    codes: Integers
    """Each feature's position in `values`, or -1 where it has none."""
    values: list[int | float | str]
    respelled: list[str]

    @classmethod
    def of(cls, cells: Array) -> "Column":
        if cells.dtype.kind in "iuf":
            numbers, codes = np.unique(cells, return_inverse=True)
            known = ~np.isnan(numbers)
            cleaned = [int(n) if float(n).is_integer() else n for n in numbers[known].tolist()]
            return cls(np.where(known[codes], codes, -1), cleaned, [])
        raw = cells.tolist()
        if not set(map(type, raw)) <= {str, int, float, type(None)}:
            raw = [cell if isinstance(cell, int | float | None) else str(cell) for cell in raw]
        positions: dict[object, int] = {}
        code_of: dict[Any, int] = {}
        values: list[int | float | str] = []
        respelled = []
        for cell, _ in Counter(raw).most_common():
            if (value := clean(cell)) is None:
                code_of[cell] = -1
                continue
            key = name_key(value) if isinstance(value, str) else value
            code = code_of[cell] = positions.setdefault(key, len(values))
            if code == len(values):
                values.append(value)
            elif value != values[code]:
                respelled.append(f"{value!r} as {values[code]!r}")
        return cls(
            np.fromiter(map(code_of.__getitem__, raw), np.int64, len(raw)), values, respelled
        )

    @property
    def numeric(self) -> bool:
        return all(isinstance(value, int) and abs(value) <= MAX_ID for value in self.values)

    @property
    def measured(self) -> bool:
        """Whether these are quantities, which cannot be classes."""
        texts = [value for value in self.values if isinstance(value, str)]
        # Codes such as 2.1 are written as decimals too, but they repeat.
        varied = len(self.values) > 4 and self.variety > 1 / 3
        quantities = all(_QUANTITY.fullmatch(text) for text in texts)
        return not self.numeric and (not texts or (varied and quantities))

    @property
    def repeats(self) -> bool:
        return bool(len(self.values) < (self.codes >= 0).sum())

    @property
    def variety(self) -> float:
        """Distinct values for each feature that has one."""
        return len(self.values) / max(int((self.codes >= 0).sum()), 1)

    def twin_of(self, other: "Column") -> bool:
        """Whether the two say the same thing, as a class's id and its name do."""
        if len(self.values) != len(other.values) or ((self.codes < 0) != (other.codes < 0)).any():
            return False
        partner = np.full(len(self.values) + 1, -1)
        partner[self.codes] = other.codes
        return bool((partner[self.codes] == other.codes).all())


def clean(cell: float | str | None) -> int | float | str | None:
    if isinstance(cell, str):
        text = re.sub(r"[\s\x00-\x1f]+", " ", unicodedata.normalize("NFC", cell)).strip()
        if re.fullmatch(r"[+-]?\d{1,18}([.,]0{0,2}|\.0{4,})?", text):
            return int(re.split("[.,]", text)[0])
        return text or None
    if cell is None or cell != cell:
        return None
    return int(cell) if float(cell).is_integer() else cell
