"""What the CF conventions and their kin say of an array: its place, its scale and its fills."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from affine import Affine

from bandwise.arrays import Floats
from bandwise.data.source import MAX_SIDE, Source
from bandwise.io.cubes.named_array import Variable, first_of

_NODATA = ("_fillvalue", "missing_value", "data_ignore_value", "nodata", "nodatavals")
_SMALLEST_PACKED_LIMIT = 100
_MAPPINGS = ("spatial_ref", "crs", "transverse_mercator", "projection")


def coordinate_of(cube: Variable, variables: Sequence[Variable], axis: int) -> Variable | None:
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


def place_of(
    cube: Variable, variables: Sequence[Variable], rows: int, columns: int
) -> tuple[Affine | None, str | None]:
    named = {each.key: each for each in variables}
    if "map_info" in named and not named["map_info"].numeric:
        from bandwise.io.cubes.envi import place

        keys = {key: key.replace("_", " ") for key in ("map_info", "coordinate_system_string")}
        return place({keys[key]: str(first_of(named[key].load())) for key in keys if key in named})
    # A transform for the whole file is not used: EMIT's describes another grid than its cube's.
    mapping = named.get(str(cube.attribute("grid_mapping")).lower())
    mapping = mapping or next(filter(None, map(named.get, _MAPPINGS)), None)
    crs = (mapping and mapping.attribute("crs_wkt", "spatial_ref")) or cube.attribute("crs")
    y, x = (coordinate_of(cube, variables, axis) for axis in (rows, columns))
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
        terms = {key: first_of(v) for key, v in (mapping.attributes if mapping else {}).items()}
        return transform, (CRS.from_user_input(crs) if crs else CRS.from_cf(terms)).to_wkt()
    except CRSError as error:
        raise ValueError(f"its coordinate system is not valid: {error}") from error


def with_values(source: Source, cube: Variable) -> Source:
    count = source.shape[2]

    def factor(key: str, usual: float) -> Floats | float:
        values = np.array(cube.attributes_named(key), float).ravel()
        return values if len(values) == count > 1 else float(next(iter(values), 0) or usual)

    scale, offset = factor("scale_factor", 1), factor("add_offset", 0)
    # The CF conventions multiply by `scale_factor`; NEON divides by `Scale_Factor`.
    if "Scale_Factor" in cube.attributes and np.all(scale > 1):
        scale = 1 / scale
    stated = np.ravel(cube.attributes_named("valid_range")).tolist()
    low, high = stated if len(stated) == 2 else map(cube.attribute, ("valid_min", "valid_max"))
    nodata = cube.attribute(*_NODATA)
    if str(cube.attribute("_unsigned")).lower() == "true" and source.dtype.kind == "i":
        signed, dtype = source.read, np.dtype(f"u{source.dtype.itemsize}")
        source = replace(source, dtype=dtype, read=lambda *at: signed(*at).view(dtype))
        low, high, nodata = (
            value + 256**dtype.itemsize if isinstance(value, int) and value < 0 else value
            for value in (low, high, nodata)
        )
    bounds = float(-np.inf if low is None else low), float(np.inf if high is None else high)
    # Limits describe the stored values, except small fractions beside packed integers.
    if source.dtype.kind != "f" and isinstance(high, float) and abs(high) < _SMALLEST_PACKED_LIMIT:
        low, high = np.round((np.array(bounds) - np.mean(offset)) / np.mean(scale)).tolist()
        bounds = low, high
    return replace(
        source,
        scales=scale / factor("reflectance_scale_factor", 1),
        offsets=offset,
        nodata=None if nodata is None else float(nodata),
        valid_range=bounds if bounds[0] < bounds[1] else source.valid_range,
    )
