"""The memory that reading labels takes, known before it is taken."""

from bandwise.data.grid import Grid
from bandwise.data.regions import piece_size
from bandwise.errors import RunError

# The table takes 13 to 16 bytes a label, and is copied once to leave out those on no-data.
_BYTES_PER_LABEL = 36
# A run of pixels along a row, while it is traced from an outline or joined to its neighbours.
BYTES_PER_RUN = 160


class LabelMemoryError(RunError):
    """Reading the labels needs more memory than the caller has room for."""

    needed: int
    """Bytes, beyond what the process held before."""


def reading_memory(grid: Grid, labels: int, runs: int = 0) -> int:
    """Bytes at the peak, for so many labelled pixels and so many runs traced from features."""
    runs += min(labels, piece_size(grid.columns))
    return _BYTES_PER_LABEL * labels + BYTES_PER_RUN * runs


def require_room(name: str, needed: int, room: float) -> None:
    if needed > room:
        error = LabelMemoryError(
            f"Reading {name} needs about {needed / 1e6:,.0f} MB of memory, and there is room for "
            f"{max(room, 0) / 1e6:,.0f} MB. Allow more memory, or label a sample of the scene."
        )
        error.needed = needed
        raise error
