"""Finding a cube and its description among named arrays: HDF5, NetCDF, MATLAB and xarray."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from affine import Affine

from bandwise.arrays import Array
from bandwise.data.source import MAX_BANDS, MAX_SIDE, Order, Source, stacked
from bandwise.errors import BandwiseError, unknown_name
from bandwise.io.cubes.axes import Axes, axis_role, infer_axes, parse_axes
from bandwise.io.cubes.wavelengths import from_band_names, in_nanometres

_WAVELENGTHS = re.compile(
    r"(?!good|bad|.*(fwhm|width|unit))(.*wave_?lengths?.*|wls?|wvls?|wave|lambdas?|list_cw_[a-z]+"
    r"|(band_?)?cent(er|re)s)"
)
_GOOD_BANDS = re.compile(r"bbl|good_(wavelengths|bands)")
_NODATA = ("_fillvalue", "missing_value", "data_ignore_value", "nodata", "nodatavals")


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

    def attribute(self, *keys: str) -> Any:
        found = {str(key).lower(): value for key, value in self.attributes.items()}
        return next((_first(found[key]) for key in keys if key in found), None)


def _first(value: Any) -> Any:
    items = np.ravel(value)[:1].tolist()
    first = items[0] if items else None
    return first.decode("utf-8", "replace") if isinstance(first, bytes) else first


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


def _choose(name: str, variables: Sequence[Variable], wanted: str | None) -> Variable:
    cubes = [each for each in variables if each.numeric and len(each.shape) == 3]

    def listed(chosen: Sequence[Variable]) -> str:
        shown = [f"{each.name} ({' x '.join(map(str, each.shape))})" for each in chosen[:30]]
        return ", ".join(shown) or "nothing"

    if wanted is not None:
        wanted = wanted.strip("/")
        cubes = [each for each in cubes if each.name == wanted] or [
            each for each in cubes if each.name.endswith("/" + wanted)
        ]
        if not cubes:
            names = (each.name for each in variables if len(each.shape) == 3)
            raise unknown_name(f"--variable for a cube in {name}:", wanted, names)
    if len(cubes) > 1:
        raise BandwiseError(f"{name} holds {listed(cubes)}. Choose the cube with --variable.")
    if not cubes:
        raise BandwiseError(
            f"{name} holds no array of numbers with three axes, only {listed(variables)}. "
            "Check that this is the image and not its labels."
        )
    return cubes[0]


def _band_lists(
    cube: Variable, variables: Sequence[Variable], names: re.Pattern[str]
) -> list[tuple[Array, str | None]]:
    """Lists with such names and their units, those nearest to the cube in the file first."""
    unit = cube.attribute("wavelength_units", "wavelength units")
    found = [
        (np.ravel(value), unit)
        for key, value in cube.attributes.items()
        if names.fullmatch(str(key).lower()) and np.ravel(value).dtype.kind in "biuf"
    ]
    groups = set(cube.name.split("/"))
    for variable in sorted(variables, key=lambda each: -len(groups & set(each.name.split("/")))):
        if names.fullmatch(variable.key) and 0 < variable.length <= MAX_BANDS:
            found.append((np.ravel(variable.load()), variable.attribute("units", "unit") or unit))
    return found


def _coordinate(cube: Variable, variables: Sequence[Variable], axis: int) -> Variable | None:
    key = cube.dimensions[axis].lower() if cube.dimensions else None
    matches = (each for each in variables if each.key == key and each.shape == (cube.shape[axis],))
    return next((each for each in matches if 0 < each.length <= MAX_SIDE), None)


def _steps(coordinate: Variable | None) -> tuple[float, float] | None:
    """The first pixel's edge and the pixel size, if the centres are evenly spaced."""
    if coordinate is None or coordinate.length < 2:
        return None
    stored = np.asarray(coordinate.load())
    centres = stored.astype(np.float64)
    step = (centres[-1] - centres[0]) / (len(centres) - 1)
    rounding = float(np.spacing(np.abs(stored).max())) if stored.dtype.kind == "f" else 0.0
    even = np.allclose(np.diff(centres), step, rtol=1e-3, atol=2 * rounding)
    return (float(centres[0] - step / 2), float(step)) if step and even else None


def _place(
    cube: Variable, variables: Sequence[Variable], rows: int, columns: int
) -> tuple[Affine | None, str | None]:
    named = {each.key: each for each in variables}
    if "map_info" in named and not named["map_info"].numeric:
        from bandwise.io.cubes.envi import place

        keys = {key: key.replace("_", " ") for key in ("map_info", "coordinate_system_string")}
        return place({keys[key]: str(_first(named[key].load())) for key in keys if key in named})
    # A transform for the whole file is not used: EMIT's describes another grid than its cube's.
    mapping = named.get(str(cube.attribute("grid_mapping")).lower())
    mapping = mapping or named.get("spatial_ref") or named.get("crs")
    crs = (mapping and mapping.attribute("crs_wkt", "spatial_ref")) or cube.attribute("crs")
    y, x = (_coordinate(cube, variables, axis) for axis in (rows, columns))
    down, across = _steps(y), _steps(x)
    stated = str(mapping and mapping.attribute("geotransform")).split()
    if down and across and (crs or (down, across) != ((-0.5, 1), (-0.5, 1))):
        transform = Affine(across[1], 0, across[0], 0, down[1], down[0])
    elif len(stated) == 6:
        transform = Affine.from_gdal(*map(float, stated))
    else:
        return None, None
    if not crs and y and y.key in ("lat", "latitude"):
        crs = "EPSG:4326"
    if not crs and not (mapping and mapping.attribute("grid_mapping_name")):
        return transform, None
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        terms = {key: _first(v) for key, v in (mapping.attributes if mapping else {}).items()}
        return transform, (CRS.from_user_input(crs) if crs else CRS.from_cf(terms)).to_wkt()
    except CRSError as error:
        raise ValueError(f"its coordinate system is not valid: {error}") from error


def _with_values(source: Source, cube: Variable) -> Source:
    scale = float(cube.attribute("scale_factor") or 1)
    # The CF conventions multiply by `scale_factor`; NEON divides by `Scale_Factor`.
    if "Scale_Factor" in cube.attributes and scale > 1:
        scale = 1 / scale
    nodata = cube.attribute(*_NODATA)
    return replace(
        source,
        scales=scale / float(cube.attribute("reflectance_scale_factor") or 1),
        offsets=float(cube.attribute("add_offset") or 0),
        nodata=None if nodata is None else float(nodata),
    )


def open_variables(
    name: str,
    variables: Sequence[Variable],
    wanted: str | None,
    axes: Axes,
    usual: Order | None = None,
) -> Source:
    """`usual` is the format's customary axis order, which holds unless the file shows another."""
    if not any(len(each.shape) == 3 for each in variables) and (images := _band_images(variables)):
        return _open_images(name, images, variables)
    cube = _choose(name, variables, wanted)
    lists = _band_lists(cube, variables, _WAVELENGTHS)
    counts = {len(values) for values, _ in lists}
    if axes is not None:
        order = parse_axes(axes)
    else:
        shapes: set[tuple[int, ...]] = {each.shape for each in variables if len(each.shape) == 2}
        order = infer_axes(name, cube.shape, cube.dimensions, counts, shapes, usual)
    source = _with_values(cube.source(name, order), cube)
    count = source.shape[2]
    found = (in_nanometres(values, unit) for values, unit in lists if len(values) == count)
    centres = next(filter(None, found), None)
    if centres is None and (coordinate := _coordinate(cube, variables, order[2])):
        unit = coordinate.attribute("units") or ""
        centres = from_band_names([f"{value} {unit}" for value in coordinate.load()])
    flags = [values for values, _ in _band_lists(cube, variables, _GOOD_BANDS)] + [centres or ()]
    bad = {band for good in flags if len(good) == count for band in range(count) if not good[band]}
    transform, crs = _place(cube, variables, *order[:2])
    return replace(
        source, wavelengths_nm=centres, bad_bands=(*sorted(bad),), transform=transform, crs=crs
    )


def _open_images(name: str, images: Sequence[Variable], variables: Sequence[Variable]) -> Source:
    first = images[0]
    across_first = bool(first.dimensions) and axis_role(first.dimensions[0]) == 1
    order = (2, 1, 0) if across_first else (1, 2, 0)
    source = stacked([image.source(name, order) for image in images])
    described = [_with_values(source, image) for image in images]
    stem = len(first.name.rstrip("0123456789"))
    names = [str(image.attribute("wavelength") or image.name[stem:]) for image in images]
    transform, crs = _place(first, variables, order[0] - 1, order[1] - 1)
    return replace(
        described[0],
        scales=np.array([each.scales for each in described]),
        offsets=np.array([each.offsets for each in described]),
        wavelengths_nm=from_band_names(names),
        transform=transform,
        crs=crs,
    )
