"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

CubeArgument = Annotated[
    str, Argument(metavar="CUBE", help="A cube's file or URL, or a data set's name.")
]

Variable = Annotated[
    str | None, Option(metavar="NAME", help="The array to read in a MATLAB, HDF5 or NetCDF file.")
]
Axes = Annotated[
    str | None, Option(metavar="ORDER", help="The stored axis order, such as row,band,column.")
]
Exclude = Annotated[
    str | None,
    Option(metavar="BANDS", help="Bands (from 1) or wavelengths to drop: 1-4,220,1340-1460nm."),
]
AreaMask = Annotated[
    Path | None, Option("--mask", metavar="FILE", help="A raster or polygons that limit the area.")
]

LabelField = Annotated[
    str | None, Option(metavar="NAME", help="The attribute that holds the class.")
]
GroupField = Annotated[
    str | None, Option(metavar="NAME", help="The attribute whose features are held out together.")
]
Layer = Annotated[
    str | None, Option(metavar="NAME", help="The layer or array to read in the label file.")
]
Unlabelled = Annotated[
    str | None, Option(metavar="VALUE", help="The label value that is no class, or 'none'.")
]

Seed = Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="Seeds every random choice.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda|mps", help="Where networks run.")]
Memory = Annotated[
    str | None, Option(metavar="SIZE", help="The limit on the process's memory. [default: 2GB]")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler, or 'local' to start workers.")
]
Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE.py", help="Python code that registers a network."),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace outputs that exist.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def print_json(value: Any) -> None:
    import json

    print(json.dumps(value, indent=2, allow_nan=False))
