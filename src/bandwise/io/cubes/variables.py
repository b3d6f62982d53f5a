"""Finding a cube and its description among named arrays: HDF5, NetCDF, MATLAB and xarray."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bandwise.arrays import Array
from bandwise.data.source import MAX_BANDS, Order, Source, stacked
from bandwise.io.cubes.axes import Axes, axis_role, infer_axes, parse_axes
from bandwise.io.cubes.choosing import choose_cube
from bandwise.io.cubes.conventions import coordinate_of, place_of, with_values
from bandwise.io.cubes.named_array import Variable, first_of
from bandwise.io.cubes.wavelengths import (
    from_band_names,
    in_nanometres,
    list_items,
    names_wavelengths,
)

_GOOD_BANDS = re.compile(r"bbl|good_(wavelengths|bands)")


def _band_images(variables: Sequence[Variable]) -> list[Variable]:
    """Images such as Band1, Band2, ... in order, as GDAL writes a cube to NetCDF."""
    families: dict[tuple[str, tuple[int, ...]], dict[int, Variable]] = {}
    for variable in variables:
        stem = variable.name.rstrip("0123456789")
        if stem != variable.name and len(variable.shape) == 2 and not variable.length:
            number = int(variable.name[len(stem) :][:9])
            families.setdefault((stem, variable.shape), {})[number] = variable
    large = [family for family in families.values() if len(family) > 2]
    return [large[0][number] for number in sorted(large[0])] if len(large) == 1 else []


def _numbers(value: object) -> Array | None:
    """A list of numbers, which some tools store as text."""
    values = np.ravel(np.array(value))
    if values.dtype.kind in "biuf":
        return values
    try:
        texts = [str(first_of(item)) for item in values[:MAX_BANDS]]
        return np.array([item.split()[0] for text in texts for item in list_items(text)], float)
    except ValueError:
        return None


def _band_lists(
    cube: Variable, variables: Sequence[Variable], named: Callable[[str], object]
) -> list[tuple[Array, str | None]]:
    """Lists with such names and their units, those nearest to the cube in the file first."""
    unit = cube.attribute("wavelength_units", "wavelength units", "wavelengths_units")
    found = [
        (values, unit)
        for key, value in cube.attributes.items()
        if named(str(key).lower()) and (values := _numbers(value)) is not None
    ]
    groups = set(cube.name.split("/"))
    for variable in sorted(variables, key=lambda each: -len(groups & set(each.name.split("/")))):
        short = len(variable.shape) == 1 and variable.shape[0] <= MAX_BANDS
        listed = named(variable.key) and (short or 0 < variable.length <= MAX_BANDS)
        if listed and (values := _numbers(variable.load())) is not None and len(values):
            found.append((values, variable.attribute("units", "unit") or unit))
    return found


def _named_wavelengths(
    cube: Variable, variables: Sequence[Variable], axis: int
) -> tuple[float, ...] | None:
    """From the coordinate along the band axis, or from the bands' descriptions."""
    count, lists = cube.shape[axis], []
    if coordinate := coordinate_of(cube, variables, axis):
        unit = coordinate.attribute("units") or ""
        lists.append([f"{value} {unit}" for value in coordinate.load()])
    for names in cube.attributes_named("long_name", "band_names", "descriptions"):
        lists.append([str(first_of(name)) for name in np.ravel(names)[:MAX_BANDS]])
    return next(filter(None, (from_band_names(n) for n in lists if len(n) == count)), None)


def open_variables(
    name: str,
    variables: Sequence[Variable],
    wanted: str | None,
    axes: Axes,
    usual: Order | None = None,
    *,
    matlab: bool = False,
) -> Source:
    """`usual` is the format's customary axis order, which holds unless the file shows another."""
    if not any(len(each.shape) == 3 for each in variables) and (images := _band_images(variables)):
        return _open_images(name, images, variables)
    cube = choose_cube(name, variables, wanted, matlab=matlab)
    lists = _band_lists(cube, variables, names_wavelengths)
    counts = {len(values) for values, _ in lists}
    if axes is not None:
        order = parse_axes(axes)
    else:
        shapes: set[tuple[int, ...]] = {each.shape for each in variables if len(each.shape) == 2}
        order = infer_axes(name, cube.shape, cube.dimensions, counts, shapes, usual)
    source = with_values(cube.source(name, order), cube)
    count = source.shape[2]
    found = (in_nanometres(values, unit) for values, unit in lists if len(values) == count)
    centres = next(filter(None, found), None) or _named_wavelengths(cube, variables, order[2])
    if centres is None and counts - {1, count}:
        source = source.noting(f"Ignored the wavelengths in {name}: they are not {count} numbers.")
    listed = _band_lists(cube, variables, _GOOD_BANDS.fullmatch)
    flags = [values for values, _ in listed] + [centres or ()]
    bad = {band for good in flags if len(good) == count for band in range(count) if not good[band]}
    transform, crs = place_of(cube, variables, *order[:2])
    return replace(
        source, wavelengths_nm=centres, bad_bands=(*sorted(bad),), transform=transform, crs=crs
    )


def _open_images(name: str, images: Sequence[Variable], variables: Sequence[Variable]) -> Source:
    first = images[0]
    across_first = bool(first.dimensions) and axis_role(first.dimensions[0]) == 1
    order = (2, 1, 0) if across_first else (1, 2, 0)
    source = stacked([image.source(name, order) for image in images])
    described = [with_values(source, image) for image in images]
    stem = len(first.name.rstrip("0123456789"))
    names = [
        str(image.attribute("wavelength", "radiation_wavelength") or image.name[stem:])
        for image in images
    ]
    transform, crs = place_of(first, variables, order[0] - 1, order[1] - 1)
    return replace(
        described[0],
        scales=np.array([each.scales for each in described]),
        offsets=np.array([each.offsets for each in described]),
        wavelengths_nm=from_band_names(names),
        transform=transform,
        crs=crs,
    )
