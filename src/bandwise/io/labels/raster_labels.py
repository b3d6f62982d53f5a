"""Labels from a raster of ids or colours: which values are classes, and where they lie."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bandwise.arrays import Array, Integers, Mask
from bandwise.data import coordinates
from bandwise.data.grid import Grid, Window
from bandwise.data.labels import Audit, Labels
from bandwise.data.legend import MAX_CLASSES, MAX_LABELLED_PIXELS, Colour, Legend
from bandwise.data.matching import means_no_class
from bandwise.data.regions import connected_regions, distinct
from bandwise.errors import BandwiseError
from bandwise.io.labels.blur import refuse_blur
from bandwise.io.labels.id_raster import TRANSPARENT, IdRaster
from bandwise.io.labels.memory import reading_memory, require_room
from bandwise.io.labels.styles import parse_colour

_WHITE, _GREY = 0xFFFFFF, 0x010101
_TOP_VALUES = (255, 65535)


def raster_labels(
    raster: IdRaster, grid: Grid, unlabelled: list[str] | None, room: float
) -> Labels:
    """`unlabelled` lists the user's values that are no class; None leaves the choice here."""
    raster.check_fits(grid)
    if raster.coloured and all(
        (values[values > 0] % _GREY == 0).all() for _, values in raster.tiles()
    ):
        raster = _as_grey(raster)
    if unlabelled is None:
        blank, remark = _usual_blanks(raster)
    else:
        blank, remark = [_parse_value(text, raster) for text in unlabelled], ""
        if raster.nodata is not None and (unlabelled or raster.nodata != 0):
            blank.append(raster.nodata)
    blank = sorted({value for value in blank if np.isfinite(value)})

    def labelled(values: Array) -> Mask:
        kept: Mask = np.isfinite(values)
        for value in blank:
            kept &= values != value
        return kept

    rows, columns, ids = _collect(raster, grid, labelled, room)
    present = distinct(ids)
    if len(present) > (256 if raster.coloured else MAX_CLASSES):
        raise BandwiseError(
            f"{raster.name} holds {len(present):,} different values, too many to be classes. "
            "Check that it is the label file, and that it was saved without smoothing or JPEG loss."
        )
    if raster.coloured:
        ids = np.searchsorted(present, ids)
        ids += 1
        packed = dict(enumerate(present.tolist(), 1))
        legend = Legend.of(
            packed,
            {i: f"#{value:06x}" for i, value in packed.items()},
            {i: _unpack(value) for i, value in packed.items()},
            own_ids=False,
        )
    else:
        legend = Legend.of(present, raster.names, raster.colours)
    ids = ids.astype(legend.dtype) if len(legend) else ids
    _sort_by_row(rows, columns, ids)
    if raster.coloured or raster.dtype == np.uint8:
        refuse_blur(raster, rows, columns, ids, legend.ids)

    shown = [_show(value, raster) for value in blank]
    audit = Audit().plus(
        f"Taken as unlabelled: {', '.join(shown) or 'no value'}.{remark} "
        "Change this with --unlabelled VALUE or --unlabelled none.",
        unlabelled=shown if raster.coloured else [int(v) if v == int(v) else v for v in blank],
    )
    if coordinates.offset(raster.grid, grid) is None:
        audit = audit.plus(
            "The labels lie on another grid, and were aligned by nearest neighbour.", resampled=True
        )
    elif off := _count_off_image(raster, grid, labelled, len(ids)):
        audit = audit.plus(f"Left out {off:,} labelled pixels off the image.", pixels_off_image=off)
    groups = connected_regions(rows, columns, ids)
    return Labels(rows, columns, ids, groups, legend, grid, raster.name, raster.files, audit)


def _usual_blanks(raster: IdRaster) -> tuple[list[float], str]:
    """No-data, the usual negative markers, and 0 unless one of those is plainly the background."""
    declared = [] if raster.nodata is None else [raster.nodata]
    if raster.coloured:
        found = {
            v
            for _, values in raster.tiles()
            for v in (TRANSPARENT, 0, _WHITE)
            if (values == v).any()
        }
        return declared + [v for v in (TRANSPARENT, 0, _WHITE) if v in found][:1], ""
    if not declared and (top := _top_background(raster)):
        raster, declared = replace(raster, nodata=top), [top]
    if raster.nodata == 0 or (raster.dtype.kind == "u" and not declared and 0 not in raster.names):
        return [0], ""
    zeros = others = missing = 0
    markers: set[float] = set()
    lowest, highest = np.inf, 0.0
    for _, values in raster.tiles():
        data = raster.has_data(values)
        negative, positive = values[data & (values < 0)], values[data & (values > 0)]
        markers.update(distinct(negative)[:3].tolist())
        here = np.count_nonzero(values == 0)
        zeros, others = zeros + int(here), others + len(positive)
        missing += values.size - int(here) - len(positive)
        if len(positive):
            lowest, highest = min(lowest, positive.min()), max(highest, positive.max())
    # Several negative values are ids, or no labels at all; a single one is a marker.
    blank = declared + (list(markers) if len(markers) == 1 else [])
    if 0 in raster.names:
        zero_is_class = not means_no_class(raster.names[0])
    else:
        zero_is_class = (
            len(markers) < 2 and zeros <= missing and (zeros <= others or lowest == highest)
        )
    if zeros and zero_is_class:
        reason = "the file names it" if 0 in raster.names else "another value fills the background"
        return blank, f" 0 is a class, because {reason}."
    return [*blank, 0], ""


def _top_background(raster: IdRaster) -> int | None:
    """255 or 65535, where it fills most of a raster and is not one level of a grey mask."""
    height, width = raster.grid.shape
    rows = {height * quarter // 4 for quarter in range(4)}
    glimpse = np.hstack([raster.read(Window(row, 0, 1, width)) for row in rows])
    for top in (top for top in _TOP_VALUES if (glimpse == top).any()):
        if top in raster.names and not means_no_class(raster.names[top]):
            continue
        rest, zeros, highest = 0, False, 0.0
        for _, values in raster.tiles():
            rest += int(np.count_nonzero(other := values != top))
            if 2 * rest >= raster.grid.window.pixels:
                break
            zeros = zeros or not values.all()
            highest = max(highest, float(np.nanmax(values, initial=0, where=other)))
        else:
            return top if highest and (not zeros or highest < top / 4) else None
    return None


def _collect(
    raster: IdRaster, grid: Grid, labelled: Callable[[Array], Mask], room: float
) -> tuple[Integers, Integers, Integers]:
    """The rows, columns and values of the labelled pixels, as int32, tile after tile."""
    # These grow in place, whereas joining a list of pieces would hold everything twice.
    table, count = (bytearray(), bytearray(), bytearray()), 0
    for rows, columns, values in raster.over(grid, grid.window, labelled):
        if (count := count + len(values)) > MAX_LABELLED_PIXELS:
            raise BandwiseError(
                f"{raster.name} labels more than the limit of {MAX_LABELLED_PIXELS:,} pixels. "
                "If a value is the background, name it with --unlabelled; else label a sample."
            )
        # Once the room is used up, only the count goes on, for the refusal to state.
        if reading_memory(grid, count) <= room:
            for column, piece in zip(
                table, (rows, columns, raster.whole_numbers(values)), strict=True
            ):
                column.extend(piece.astype(np.int32).data)
    require_room(raster.name, reading_memory(grid, count), room)
    rows, columns, values = (np.frombuffer(column, np.int32) for column in table)
    return rows, columns, values


def _sort_by_row(rows: Integers, columns: Integers, ids: Integers) -> None:
    """Put the pixels of tiles that lay side by side into row-major order, in place."""
    if (rows[1:] < rows[:-1]).any():
        order = np.argsort(rows, kind="stable")
        for column in (rows, columns, ids):
            column[:] = column[order]


def _count_off_image(
    raster: IdRaster, grid: Grid, labelled: Callable[[Array], Mask], inside: int
) -> int:
    covered = Window(*coordinates.offset(raster.grid, grid) or (0, 0), *raster.grid.shape)
    # A national land-cover raster under one flight is not worth reading for a count.
    if covered.clipped(grid.window) == covered or covered.pixels > max(
        4 * grid.window.pixels, 2**24
    ):
        return 0
    return sum(int(labelled(values).sum()) for _, values in raster.tiles()) - inside


def _as_grey(raster: IdRaster) -> IdRaster:
    """A grey mask that was saved as a colour picture: its levels are the ids."""
    return replace(
        raster,
        read=lambda window: raster.read(window) // _GREY,
        nodata=None if raster.nodata is None else raster.nodata // _GREY,
        coloured=False,
    )


def _parse_value(text: str, raster: IdRaster) -> float:
    if raster.coloured:
        colour = parse_colour(
            {"black": "#000000", "0": "#000000", "white": "#ffffff"}.get(text.lower(), text)
        )
        if colour is None:
            raise BandwiseError(
                f"{raster.name} is a colour picture. Give --unlabelled a colour such as '#ffffff'."
            )
        return int.from_bytes(bytes(colour))
    for value, name in raster.names.items():
        if name.casefold() == text.casefold():
            return value
    try:
        return float(text)
    except ValueError:
        raise BandwiseError(
            f"{raster.name} has no class {text!r}. Give --unlabelled a number, or 'none'."
        ) from None


def _show(value: float, raster: IdRaster) -> str:
    if not raster.coloured:
        return f"{value:.10g}"
    return "transparent" if value == TRANSPARENT else f"#{int(value):06x}"


def _unpack(value: int) -> Colour:
    return value >> 16, value >> 8 & 255, value & 255
