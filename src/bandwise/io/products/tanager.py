"""Planet's Tanager, as an orthorectified grid or as a swath."""

import re
from dataclasses import replace

from affine import Affine

from bandwise.data.source import Source
from bandwise.io.products.hdf5_file import Hdf5File, wkt

_GRID, _SWATH = "HDFEOS/GRIDS/HYP", "HDFEOS/SWATHS/HYP"
_CUBES = ("surface_reflectance", "toa_radiance")


def open_tanager(file: Hdf5File) -> Source | None:
    names = (f"{group}/Data Fields/{cube}" for group in (_GRID, _SWATH) for cube in _CUBES)
    if (name := next((name for name in names if name in file.variables), None)) is None:
        return None
    source = file.array(file.wanted or name, "bsq")
    flags = name.rpartition("/")[0] + "/nodata_pixels"
    if flags in file.variables and (image := file.image(flags)).shape[:2] == source.shape[:2]:
        source = replace(source, areas=(lambda window: image.read(window, None)[:, :, 0] == 0,))
    return _placed(source, file) if name.startswith(_GRID) else source


def _placed(source: Source, file: Hdf5File) -> Source:
    text = file.text("HDFEOS INFORMATION/StructMetadata.0")
    # Other grids may be described before this one.
    text = text.partition('GridName="HYP"')[2] or text
    fields = dict(reversed(re.findall(r"(\w+) ?= ?(\([^)]*\)|\S+)", text)))
    if not {"UpperLeftPointMtrs", "LowerRightMtrs"} <= fields.keys():
        return source.noting(f"{source.name} states no corners, so it opens without a grid.")
    (left, top), (right, bottom) = (
        map(float, fields[key].strip("()").split(","))
        for key in ("UpperLeftPointMtrs", "LowerRightMtrs")
    )
    rows, columns = source.shape[:2]
    code = file.attribute("epsg_code", _GRID)
    if not code and fields.get("Projection") == "HE5_GCTP_UTM":
        zone = int(fields["ZoneCode"])
        code = 32600 + zone if zone > 0 else 32700 - zone
    transform = Affine((right - left) / columns, 0, left, 0, (bottom - top) / rows, top)
    return replace(source, transform=transform, crs=wkt(code) if code else None)
