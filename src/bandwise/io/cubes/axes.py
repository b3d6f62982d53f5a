"""Which stored axis is the row, the column and the band."""

import re
from collections.abc import Sequence

from bandwise.data.source import Order
from bandwise.errors import BandwiseError

Axes = str | Sequence[str] | None

INTERLEAVES: dict[str, Order] = {"bip": (0, 1, 2), "bil": (0, 2, 1), "bsq": (1, 2, 0)}

_NAMES = (
    r"r|y|rows?|lines?|lat(itude)?|northing|height|(down|along)_?track|(number_of_)?(scan|line)s?",
    r"c|x|col(umn)?s?|samples?|lon(gitude)?|easting|width|(a?cross)_?track|pixels(_per_line)?",
    r"b|(\w+_)?(bands?|wavelengths?|channels?)(_\w+)?|wl|wvl|lambda|spectral",
)


def axis_role(name: str) -> int | None:
    """0 for a name of the row axis, 1 for the column's and 2 for the band's."""
    roles = (role for role, names in enumerate(_NAMES) if re.fullmatch(names, name.lower()))
    return next(roles, None)


def parse_axes(axes: str | Sequence[str]) -> Order:
    names = re.findall(r"[^\s,;()]+", axes) if isinstance(axes, str) else list(axes)
    if len(names) == 1 and names[0].lower() in INTERLEAVES:
        return INTERLEAVES[names[0].lower()]
    roles = [axis_role(str(name)) for name in names]
    if len(roles) != 3 or set(roles) != {0, 1, 2}:
        raise BandwiseError(
            f"Cannot understand --axes {axes!r}. Name row, column and band once each, in the "
            "order in which they are stored, such as --axes row,band,column."
        )
    return tuple(roles.index(role) for role in range(3))


def infer_axes(
    name: str,
    shape: Sequence[int],
    dimensions: Sequence[str],
    band_counts: set[int],
    images: set[tuple[int, ...]],
    usual: Order | None,
) -> Order:
    """From dimension names, the lengths of the file's wavelength lists, or its images' shapes."""
    roles = [axis_role(dimension) for dimension in dimensions] or [None] * 3
    candidates = [axis for axis in range(3) if shape[axis] in band_counts] or [0, 1, 2]
    if roles.count(2) == 1:
        candidates = [roles.index(2)]
    elif roles.count(0) == roles.count(1) == 1:
        candidates = [roles.index(None)]
    candidates = [
        axis for axis in candidates if (*shape[:axis], *shape[axis + 1 :]) in images
    ] or candidates
    if usual and usual[2] in candidates and roles[usual[2]] not in (0, 1):
        candidates = [usual[2]]
    if len(candidates) != 1:
        raise BandwiseError(
            f"{name} has the shape {' x '.join(map(str, shape))}, and neither dimension names nor "
            "a list of wavelengths say which axis holds the bands. Give the stored order, such as "
            "--axes row,column,band or --axes band,row,column."
        )
    first, second = (axis for axis in range(3) if axis != candidates[0])
    if roles[first] == 1 or roles[second] == 0:
        first, second = second, first
    return first, second, candidates[0]
