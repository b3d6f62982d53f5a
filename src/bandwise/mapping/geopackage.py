"""Writing features to a GeoPackage that QGIS opens without a warning."""

import errno
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyogrio.errors
import pyogrio.raw
import shapely
from affine import Affine

from bandwise.arrays import Array
from bandwise.data.grid import Grid
from bandwise.quiet import ignoring_warnings


def on_the_ground(shapes: Array, grid: Grid) -> Array:
    """From (column, row). QGIS shows an image with no georeference below the x axis."""
    a, b, c, d, e, f = (grid.transform or Affine.scale(1, -1))[:6]
    return np.asarray(shapely.transform(shapes, lambda points: points @ [[a, d], [b, e]] + [c, f]))


def append_features(
    path: Path, layer: str, kind: str, crs: str | None, shapes: Array, fields: Mapping[str, Array]
) -> None:
    """The file is made if need be. NaN, None and masked values are written as null."""
    try:
        with ignoring_warnings(UserWarning):
            pyogrio.raw.write(
                path,
                shapely.to_wkb(shapes),
                [np.ma.getdata(values) for values in fields.values()],
                list(fields),
                field_mask=[np.ma.getmaskarray(values) for values in fields.values()],
                layer=layer,
                driver="GPKG",
                geometry_type=kind,
                promote_to_multi=kind.startswith("Multi"),
                crs=crs,
                append=path.exists(),
                # Later versions make the GDAL in long-term QGIS releases warn.
                dataset_options=None if path.exists() else {"VERSION": "1.2"},
            )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OSError(errno.ENOSPC, f"the disk seems to be full ({error})") from error
